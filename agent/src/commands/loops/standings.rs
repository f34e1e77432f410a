//! Agents side by side, each over its trials.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_ladder::judge::ranks_with_ties;
use tailbench_ladder::judge::stats::{Estimate, mean};

use super::{Loop, Usage};

/// A smaller difference in score is a tie, however sure it is.
const LEAST_DIFFERENCE: f64 = 0.02;

/// One label. Its figures are means over its finished trials.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Standing {
    pub label: String,
    /// From 1. Those that cannot be told apart share one. `None` with no finished trial, or if loops cannot be ranked.
    pub rank: Option<usize>,
    /// Whether it shares its rank.
    pub tied: bool,
    /// How many trials have finished.
    pub trials: usize,
    /// How many trials have not.
    pub unfinished: usize,
    /// The geometric mean of the scores on unseen levels. A trial whose best broke a limit counts as at most 1.
    pub unseen_score: Option<f64>,
    /// At 95%, over the trials. `None` with fewer than two.
    pub unseen_interval: Option<[f64; 2]>,
    /// On families: how much of the way to a cost that no program can beat it came, on a log scale, in each last eval.
    pub ceiling_share: Option<f64>,
    /// How many trials ended over a limit.
    pub over_limit: usize,
    /// The best program's extra load, on the level where it is highest.
    pub extra_load: Option<f64>,
    /// The agent's evals and the loop's.
    pub evals: Option<f64>,
    /// The agent's own time, in seconds.
    pub agent_s: Option<f64>,
    /// The rest of a trial's time: building and measuring.
    pub waiting_s: Option<f64>,
    /// As the agent reported it. So are the three that follow, which are `None` unless every round has them.
    pub model: Option<String>,
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub cost_usd: Option<f64>,
    /// The logarithm of each trial's score.
    #[serde(skip)]
    logs: Vec<f64>,
    /// How far the last eval's own noise could have moved one of those.
    #[serde(skip)]
    noise: f64,
}

impl Loop {
    /// What its trials have in common.
    pub(crate) fn agent_label(&self) -> &str {
        self.trial_of.as_ref().unwrap_or(&self.label)
    }

    /// Zero if it kept nothing, and at most that if its best broke a limit.
    fn ceiling_share(&self) -> Option<f64> {
        let Some(verdict) = &self.verdict else {
            return Some(0.0);
        };
        let share = verdict.ceiling?.share;
        Some(if self.is_over_limit() {
            share.min(0.0)
        } else {
            share
        })
    }

    fn agent_s(&self) -> Option<f64> {
        self.rounds.iter().map(|round| round.agent_s).sum()
    }

    fn used(&self, figure: fn(&Usage) -> Option<f64>) -> Option<f64> {
        self.rounds
            .iter()
            .map(|round| figure(round.usage.as_ref()?))
            .sum()
    }

    /// Half the width of an interval for the logarithm of its unseen score.
    fn noise(&self) -> Option<f64> {
        let levels = &self.verdict.as_ref()?.holdout.as_ref()?.levels;
        let intervals = levels.iter().filter_map(|level| level.ratio_interval);
        let squares: f64 = intervals
            .map(|[low, high]| ((high / low).ln() / 2.0).powi(2))
            .sum();
        Some(squares.sqrt() / levels.len() as f64)
    }
}

impl Standing {
    fn of(all: &[&Loop]) -> Self {
        let done = Vec::from_iter(all.iter().copied().filter(|trial| trial.score.is_some()));
        let over_trials = |figure: fn(&Loop) -> Option<f64>| {
            let each: Vec<f64> = done.iter().copied().map(figure).collect::<Option<_>>()?;
            (!each.is_empty()).then(|| mean(each))
        };
        let log_score = |trial: &&Loop| {
            let score = trial.unseen_score()?.max(1e-6);
            let most = if trial.is_over_limit() { 1.0 } else { score };
            Some(score.min(most).ln())
        };
        let logs = Vec::from_iter(done.iter().filter_map(log_score));
        let has_ceiling = done.iter().any(|trial| trial.verdict.is_some());
        let rounds = all.iter().flat_map(|trial| &trial.rounds);
        let models =
            BTreeSet::from_iter(rounds.filter_map(|round| round.usage.as_ref()?.model.as_deref()));
        Self {
            label: all[0].agent_label().into(),
            rank: None,
            tied: false,
            trials: done.len(),
            unfinished: all.len() - done.len(),
            unseen_score: (!logs.is_empty()).then(|| mean(logs.iter().copied()).exp()),
            unseen_interval: (logs.len() > 1)
                .then(|| Estimate::of(&logs, 1).interval(0.0).map(f64::exp)),
            ceiling_share: over_trials(Loop::ceiling_share).filter(|_| has_ceiling),
            over_limit: done.iter().filter(|trial| trial.is_over_limit()).count(),
            extra_load: over_trials(|trial| match &trial.verdict {
                Some(last) => Some(last.extra_load()?.0),
                None => Some(0.0),
            }),
            evals: over_trials(|trial| Some(trial.evals.into())),
            agent_s: over_trials(Loop::agent_s),
            waiting_s: over_trials(|trial| Some((trial.elapsed_s - trial.agent_s()?).max(0.0))),
            model: (!models.is_empty()).then(|| Vec::from_iter(models).join(", ")),
            input_tokens: over_trials(|trial| trial.used(|usage| Some(usage.input_tokens? as f64))),
            output_tokens: over_trials(|trial| {
                trial.used(|usage| Some(usage.output_tokens? as f64))
            }),
            cost_usd: over_trials(|trial| trial.used(|usage| usage.cost_usd)),
            noise: done
                .iter()
                .filter_map(|trial| trial.noise())
                .fold(0.0, f64::max),
            logs,
        }
    }

    /// By Welch's test over the trials. With one trial each, only the evals' own noise is known.
    fn differs(&self, other: &Self) -> bool {
        let of_evals = || Estimate {
            mean: other.logs[0] - self.logs[0],
            sd: 0.0,
            half_width: self.noise.hypot(other.noise),
        };
        Estimate::of_change(&self.logs, &other.logs)
            .unwrap_or_else(of_evals)
            .counts(LEAST_DIFFERENCE)
    }
}

/// Loops are trials of one agent if they share a label, a command and their terms.
pub(super) fn of(loops: &[Loop], can_rank: bool) -> Vec<Standing> {
    let mut groups: Vec<Vec<&Loop>> = Vec::new();
    for one in loops {
        let is_same = |first: &Loop| {
            first.agent_label() == one.agent_label()
                && first.agent == one.agent
                && first.terms == one.terms
        };
        match groups.iter_mut().find(|group| is_same(group[0])) {
            Some(group) => group.push(one),
            None => groups.push(vec![one]),
        }
    }
    let mut all = Vec::from_iter(groups.iter().map(|group| Standing::of(group)));
    if !can_rank {
        return all;
    }
    let score = |agent: &Standing| agent.unseen_score.unwrap_or(-1.0);
    all.sort_by(|a, b| score(b).total_cmp(&score(a)));
    let finished = all.partition_point(|agent| agent.trials > 0);
    let ranks = ranks_with_ties(&all[..finished], Standing::differs);
    for (agent, (rank, tied)) in all.iter_mut().zip(ranks) {
        agent.rank = Some(rank);
        agent.tied = tied;
    }
    all
}
