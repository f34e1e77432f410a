//! From a level's figures to its verdict. `docs/verdict.md` gives the rule and its reasons.

use super::Figures;
use super::case::{Case, Differences, nearly_all};
use super::evidence::{Lack, LevelFigures};
use super::figures::{centres, means, share_failures};
use super::level::{Delta, LevelVerdict, Noise, Outcome, Reason, RestOfLevel, Settle, Wall};
use super::seeds::{Bar, LARGE, Sight, fails_more};
use super::standard_error::StandardError;
use super::stats::{LEAST_COST, mean};
use super::view::View;
use crate::plan::{Pair, Side};

/// A level's verdict, with what the eval's own verdict needs of it.
#[derive(Clone, Debug)]
pub struct Judged {
    pub verdict: LevelVerdict,
    /// Baseline cost over candidate cost.
    pub ratio: f64,
    /// What evidence was missing, if any.
    pub lack: Option<Lack>,
    /// Set if the level is still open and looks much worse: in which figure, and by how many percent.
    ///
    /// A few seeds on which a program collapses give a small t however bad they are, so not being shown to be
    /// worse is not enough.
    pub looks_worse: Option<(&'static str, f64)>,
    /// The error of the ratio's logarithm.
    pub(super) error: StandardError,
}

fn means_if_any(pairs: &[Pair<Figures>]) -> Option<Pair<Figures>> {
    (!pairs.is_empty()).then(|| means(pairs))
}

/// A level, in each figure on which it is judged.
struct Cases<'a> {
    figures: &'a LevelFigures,
    bar: &'a Bar,
    cost: Case<'a>,
    /// `None` unless both programs failed some request.
    rest: Option<Case<'a>>,
    mean: Case<'a>,
}

impl<'a> Cases<'a> {
    fn new(figures: &'a LevelFigures, bar: &'a Bar) -> Self {
        let has_rest = share_failures(&figures.seeds) || share_failures(&figures.walls());
        Self {
            figures,
            bar,
            cost: Case::new(figures, bar, View::Cost),
            rest: has_rest.then(|| Case::new(figures, bar, View::Rest)),
            mean: Case::new(figures, bar, View::Mean),
        }
    }

    /// A loss that the cost does not show.
    fn hidden_loss(&self) -> Option<Reason> {
        match self.rest.as_ref().map(Case::reason) {
            Some(Reason::HigherTail) => Some(Reason::HigherTailOfRest),
            Some(Reason::CostsRealTime) => Some(Reason::CostsRealTime),
            _ => (self.mean.reason().outcome() == Outcome::Regressed).then_some(Reason::HigherMean),
        }
    }

    /// The figure other than cost that is still open and looks much worse, with its name.
    fn hidden_doubt(&self) -> Option<(&'static str, &Case<'a>)> {
        let is_over =
            |case: &Case<'_>, ms| case.sight == Sight::Open && case.cost.estimate.mean > ms;
        let rest = self.rest.as_ref();
        rest.filter(|rest| is_over(rest, LARGE * rest.costs.baseline))
            .map(|rest| ("cost without the failures that both share", rest))
            .or(is_over(&self.mean, self.mean.least).then_some(("mean latency", &self.mean)))
    }

    /// The reason if no evidence were missing, and the case that gave it.
    fn decide(&self) -> (Reason, &Case<'a>) {
        let own = self.cost.reason();
        if own.outcome() == Outcome::Regressed {
            return (own, &self.cost);
        } else if let Some(loss) = self.hidden_loss() {
            return (loss, &self.cost);
        } else if let Some((_, case)) = self.hidden_doubt() {
            return (Reason::TooFewSeeds, case);
        }
        let is_undecided = matches!(own, Reason::WithinNoise | Reason::TooFewSeeds);
        let may_gain = is_undecided && !fails_more(&self.figures.shown());
        let Some(rest) = self.rest.as_ref().filter(|_| may_gain) else {
            return (own, &self.cost);
        };
        match rest.reason() {
            Reason::LowerTail | Reason::SavesRealTime => (Reason::LowerTailOfRest, rest),
            Reason::WithinNoise => (own, &self.cost),
            _ if own == Reason::TooFewSeeds => (own, &self.cost),
            open => (open, rest),
        }
    }

    /// The level's ratio, and the error of its logarithm.
    ///
    /// A change that the cost does not show counts for no more than the smallest that it can show. Otherwise a
    /// program could raise its score by failing just enough requests to be judged on the other figure.
    fn ratio(&self, reason: Reason) -> (f64, StandardError) {
        let own = match reason {
            Reason::TooSlow | Reason::Disturbed | Reason::SlowsWithAge => reason,
            _ => self.cost.reason(),
        };
        let of_cost = (self.cost.ratio(own), self.cost.error(own));
        let min_effect = self.bar.min_effect;
        if let Some(rest) = &self.rest
            && reason == Reason::LowerTailOfRest
        {
            let ratio = rest.ratio(rest.reason());
            // The whole is the tail of the baseline's `ok` requests, which no candidate can move.
            let whole = centres(&self.figures.shown(), Figures::ok_tail).baseline;
            let left = rest.costs.baseline / ratio / whole.max(LEAST_COST);
            let saved = (left * (ratio - 1.0)).min(1.0);
            let of_rest = 1.0 / (1.0 - min_effect * saved);
            if of_rest > of_cost.0 {
                let error = rest.error(rest.reason()).times(min_effect * left.min(1.0));
                return (of_rest, error);
            }
        }
        let least_loss = 1.0 / (1.0 + min_effect);
        let is_hidden = own.outcome() != Outcome::Regressed;
        if reason.outcome() == Outcome::Regressed && is_hidden && of_cost.0 > least_loss {
            return (least_loss, StandardError::default());
        }
        of_cost
    }

    fn looks_worse(&self, reason: Reason) -> Option<(&'static str, f64)> {
        let Self { cost, .. } = self;
        let rise = match reason {
            Reason::TooFewSeeds | Reason::NotConfirmed => 1.0 / cost.ratio(cost.reason()) - 1.0,
            // What keeps the wall clock from its say cannot touch the virtual seeds, so it is no excuse for them.
            Reason::Disturbed | Reason::SlowsWithAge => {
                cost.costs.candidate / cost.costs.baseline - 1.0
            }
            _ => return None,
        };
        let hidden = |(name, case): (_, &Case<'_>)| (name, case.percent(case.cost.estimate.mean));
        (rise > LARGE)
            .then_some(("cost", 100.0 * rise))
            .or_else(|| self.hidden_doubt().map(hidden))
    }

    /// What more would settle the level, going by the `case` that decided it.
    fn settle(&self, reason: Reason, case: &Case<'_>) -> Option<Settle> {
        let rest = self.rest.as_ref().filter(|_| reason == Reason::WithinNoise);
        case.settle(reason, self.bar)
            .or_else(|| rest?.settle(reason, self.bar))
    }
}

/// Decides the level `name`, on the seeds that [`Bar::seeds_wanted_by`] asked for.
pub fn judge_level(name: &str, figures: &LevelFigures, bar: &Bar) -> Judged {
    let cases = Cases::new(figures, bar);
    let (measured, decider) = cases.decide();
    let reason = match figures.lack {
        _ if measured.outcome() == Outcome::Regressed => measured,
        Some(Lack::TooSlow) => Reason::TooSlow,
        Some(Lack::Disturbed) => Reason::Disturbed,
        Some(Lack::Ageing) => Reason::SlowsWithAge,
        None => measured,
    };

    let pairs = figures.shown();
    let shown = means_if_any(&pairs);
    let case = &cases.cost;
    let cost = &case.cost;
    let repeats = figures.on_one_scale(View::Cost.time());
    let cvar_99 = Differences::of(&figures.seeds, &repeats, bar, |figures| figures.cvar_99);
    let has_overhead = !cost.overheads.is_empty();
    let saturates = |figures: Figures| figures.failure_rate() > 0.01;
    let verdict = LevelVerdict {
        level: name.into(),
        verdict: reason.outcome(),
        reason,
        saturated: shown.is_some_and(|pair| saturates(pair.baseline) || saturates(pair.candidate)),
        baseline: shown.map(|pair| pair.baseline),
        candidate: shown.map(|pair| pair.candidate),
        wall: means_if_any(&figures.walls()).map(|wall| Wall {
            baseline_cvar_99: wall.baseline.cvar_99,
            candidate_cvar_99: wall.candidate.cvar_99,
            overhead: has_overhead.then(|| cost.overhead()),
            overhead_cvar_99: has_overhead.then(|| cvar_99.overhead()),
        }),
        delta: shown.map(|_| Delta {
            cvar_99: cvar_99.delta(),
            cvar_99_interval: cvar_99.interval(),
            cost: cost.delta(),
            cost_interval: cost.interval(),
            cost_pct: case.percent(cost.delta()),
            mean_pct: Some(cases.mean.percent(cases.mean.cost.delta())),
        }),
        rest: cases.rest.as_ref().map(|rest| RestOfLevel {
            left_out: mean(pairs.iter().map(|pair| pair.baseline.left_out())),
            baseline_cost: rest.costs.baseline,
            cost_pct: rest.percent(rest.cost.delta()),
        }),
        noise: Noise {
            replay_sd: case.overhead.noise(Side::Baseline),
            seed_sd: (!figures.seeds.is_empty()).then_some(cost.estimate.sd),
            detectable_pct: shown.map(|_| case.percent(cost.estimate.half_width.max(case.least))),
            seeds: figures.seeds.len() as u32,
            repeats: figures.repeats.len() as u32,
        },
        settle: cases.settle(reason, decider),
        ceiling: None,
        diagnosis: None,
    };
    let (ratio, error) = cases.ratio(reason);
    Judged {
        verdict,
        ratio,
        lack: figures.lack,
        looks_worse: cases.looks_worse(reason),
        error,
    }
}

/// For a candidate that is too slow for the virtual clock: whether the wall replays show that it is no worse.
pub fn is_cleared_by_the_wall(figures: &LevelFigures, bar: &Bar) -> bool {
    [View::Cost, View::Rest, View::Mean].iter().all(|view| {
        let repeats = figures.on_one_scale(view.time());
        let times = Vec::from_iter(repeats.iter().map(|repeat| repeat.wall.map(view.time())));
        let least = view.least(bar, mean(times.iter().map(|pair| pair.baseline)));
        let raw: Vec<f64> = times.into_iter().map(Pair::difference).collect();
        mean(raw.iter().copied()) < least && nearly_all(&raw, 5, |raw| raw < least)
    })
}
