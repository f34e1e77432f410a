//! A loop's rounds, and agents side by side.

use std::collections::BTreeSet;

use tailbench_frontend::Problem;
use tailbench_ladder::judge::stats::mean;
use tailbench_pages::{Chart, Part, Scale};

use super::{Loop, Ranking, Round, Standing};
use crate::commands::view::{Presented, View};
use crate::store::formats::table;

impl Presented for Loop {
    fn parts(&self) -> Vec<Part> {
        let row = |round: &Round| {
            vec![
                round.round.to_string(),
                round.outcome.to_string(),
                round.evals_spent.to_string(),
                format!("{:.2}", round.score_so_far),
                round.note.clone(),
            ]
        };
        let chart = against_evals("Score against evals")
            .line("so far", steps(&[self]))
            .dots(
                "at the end, on unseen levels",
                Vec::from_iter(last_point(self)),
            );
        let mut parts = vec![
            Part::Charts(vec![chart]),
            Part::table(
                "",
                &["round", "outcome", "evals", "score so far", "note"],
                self.rounds.iter().map(row),
                5,
            ),
        ];
        if let Some(verdict) = &self.verdict {
            parts.extend(table::verdict_parts(verdict));
        }
        let Self { evals, label, .. } = self;
        parts.push(Part::Text(match (&self.branch, self.score) {
            (Some(branch), None) => format!("It has not finished. The best so far is on {branch}."),
            (Some(branch), Some(score)) => format!("The best is on {branch}. Against the original baseline it scores {score:.3}, after {evals} evals."),
            (None, _) => format!("Nothing was kept, after {evals} evals. The agent's output is under results/loops/{label}."),
        }));
        parts.extend(self.stopped_by.map(|limit| format!("The limit on {limit} ended it. Raise that to go on, or start anew with another --label.")).map(Part::Text));
        parts
    }
}

impl Presented for Ranking {
    fn parts(&self) -> Vec<Part> {
        let row = |one: &Loop| {
            let curve: Vec<String> = one
                .kept()
                .map(|round| format!("{:.1} at {}", round.score_so_far, round.evals_spent))
                .collect();
            let verdict = one.verdict.as_ref();
            let remark = match verdict.and_then(|verdict| verdict.holdout.as_ref()) {
                _ if one.is_over_limit() => ", over limit",
                Some(holdout) if holdout.overfit => ", overfit",
                _ => "",
            };
            vec![
                one.label.clone(),
                one.unseen_score()
                    .map_or("unfinished".into(), |score| format!("{score:.3}{remark}")),
                one.score.map_or("-".into(), |score| format!("{score:.3}")),
                table::extra_load(verdict.and_then(|verdict| Some(verdict.extra_load()?.0))),
                one.evals.to_string(),
                one.rounds.len().to_string(),
                format!("{:.0}", one.elapsed_s / 60.0),
                curve.join(", "),
            ]
        };
        let header = [
            "label",
            "unseen score",
            "seen score",
            "extra load %",
            "evals",
            "rounds",
            "minutes",
            "score so far, at evals spent",
        ];

        let of_agents = [
            "rank",
            "agent",
            "model",
            "trials",
            "unseen score (95%)",
            "to ceiling %",
            "extra load %",
            "evals",
            "own minutes",
            "waiting minutes",
            "tokens",
            "cost $",
        ];
        vec![
            charts(self),
            Part::table("", &of_agents, self.agents.iter().map(cells), 3),
            Part::Text("Means over trials. = marks a tie. One trial says nothing of how much an agent varies: use --trials.".into()),
            Part::table("", &header, self.loops.iter().map(row), header.len()),
        ]
    }

    fn csv(&self) -> Option<String> {
        Some(self.to_csv())
    }

    fn error(&self) -> Option<&Problem> {
        self.error.as_ref()
    }
}

pub fn view(one: &Loop) -> View {
    let mut parts = one.parts();
    let kept = one.kept().filter_map(|round| round.run_ids.last());
    let last = one.verdict.as_ref().map(|verdict| &verdict.run_id);
    parts.push(Part::Links(kept.chain(last).cloned().collect()));
    View {
        program: one.agent.clone(),
        ladder: one.levels.join(", "),
        outcome: one.unseen_score().map_or("unfinished".into(), |score| {
            format!("{score:.2} on unseen levels, after {} evals", one.evals)
        }),
        warnings: Vec::new(),
        parts,
    }
}

/// The geometric mean over `trials` of the score so far, as steps over the evals spent.
fn steps(trials: &[&Loop]) -> Vec<(f64, f64)> {
    let rounds = trials.iter().flat_map(|trial| &trial.rounds);
    let spent = BTreeSet::from_iter(rounds.map(|round| round.evals_spent));
    let mut points = vec![(0.0, 1.0)];
    for evals in spent {
        let so_far = |trial: &&Loop| {
            trial
                .rounds
                .iter()
                .rfind(|round| round.evals_spent <= evals)
                .map_or(0.0, |round| round.score_so_far.ln())
        };
        points.push((evals.into(), points[points.len() - 1].1));
        points.push((evals.into(), mean(trials.iter().map(so_far)).exp()));
    }
    points
}

fn against_evals(title: &str) -> Chart {
    Chart::new(
        title,
        ("evals spent", Scale::Linear),
        ("score", Scale::Linear),
    )
}

fn last_point(trial: &Loop) -> Option<(f64, f64)> {
    Some((trial.evals.into(), trial.unseen_score()?))
}

fn cells(agent: &Standing) -> Vec<String> {
    let figure = |value: Option<f64>, decimals: usize| {
        value.map_or("-".into(), |value| format!("{value:.decimals$}"))
    };
    let interval = agent
        .unseen_interval
        .map(|[low, high]| format!(" ({low:.2} to {high:.2})"));
    let more = (agent.unfinished > 0).then(|| format!(" of {}", agent.trials + agent.unfinished));
    let tokens = agent.input_tokens.into_iter().chain(agent.output_tokens);
    vec![
        agent.rank.map_or("-".into(), |rank| {
            format!("{rank}{}", if agent.tied { "=" } else { "" })
        }),
        agent.label.clone(),
        agent.model.clone().unwrap_or("-".into()),
        format!("{}{}", agent.trials, more.unwrap_or_default()),
        figure(agent.unseen_score, 3) + &interval.unwrap_or_default(),
        figure(agent.ceiling_share.map(|share| share * 100.0), 0),
        table::extra_load(agent.extra_load),
        figure(agent.evals, 1),
        figure(agent.agent_s.map(|seconds| seconds / 60.0), 1),
        figure(agent.waiting_s.map(|seconds| seconds / 60.0), 1),
        figure(tokens.reduce(|a, b| a + b), 0),
        figure(agent.cost_usd, 2),
    ]
}

fn charts(ranking: &Ranking) -> Part {
    let mut so_far = against_evals("The score so far, as the mean over trials");
    let mut unseen = against_evals("Each trial's last score, on unseen levels");
    let mut drawn = BTreeSet::new();
    for Standing { label, .. } in &ranking.agents {
        if drawn.insert(label) {
            let loops = ranking.loops.iter();
            let trials = Vec::from_iter(loops.filter(|one| one.agent_label() == label));
            so_far = so_far.line(label, steps(&trials));
            unseen = unseen.dots(label, trials.into_iter().filter_map(last_point).collect());
        }
    }
    Part::Charts(vec![so_far, unseen])
}
