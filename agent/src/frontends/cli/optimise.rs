//! `tailbench loop` and `tailbench loops`.

use std::path::PathBuf;

use tailbench_runner::{Code, Printed, Problem};

use super::table;
use crate::commands::optimise;
use crate::commands::optimise::{Fate, Loop, LoopRequest, Ranking, Round, Standing};
use crate::project::Context;
use crate::results::verdict::rounded;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: LoopRequest,
    /// Repeat the loop from the baseline this many times, as LABEL.1 and so on, and print what `loops` does
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    trials: Option<u32>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct ListArguments {
    /// The repositories whose loops to compare [default: this one]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Print CSV, with a row for each agent
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn main(arguments: &Arguments, context: &Context<'_>) -> Result<Printed, Problem> {
    let resumable = |problem: Problem| match problem.code {
        Code::Canceled => problem
            .code
            .problem(problem.message, "Run the same command to resume the loop."),
        _ => problem,
    };
    if let Some(trials) = arguments.trials {
        let ranking =
            optimise::run_trials(&arguments.request, trials, context).map_err(resumable)?;
        return Ok(printed(ranking, arguments.json, false));
    }
    let done = optimise::run(&arguments.request, context).map_err(resumable)?;
    Ok(if arguments.json {
        rounded(&done).to_string()
    } else {
        text(&done)
    }
    .into())
}

pub fn text(done: &Loop) -> String {
    let row = |round: &Round| {
        vec![
            round.round.to_string(),
            round.outcome.to_string(),
            round.evals_spent.to_string(),
            format!("{:.2}", round.score_so_far),
            round.note.clone(),
        ]
    };
    let mut parts = vec![table::plain(
        &["round", "outcome", "evals", "score so far", "note"],
        done.rounds.iter().map(row),
        5,
    )];
    parts.extend(done.verdict.as_ref().map(table::whole_verdict));
    parts.push(match &done.branch {
        Some(branch) => format!("The best is on {branch}. Against the original baseline it scores {:.3}, after {} evals.", done.score.unwrap_or_default(), done.evals),
        None => format!("Nothing was kept, after {} evals. The agent's output is under results/loops/{}.", done.evals, done.label),
    });
    parts.extend(done.stopped_by.map(|limit| format!("The limit on {limit} ended it. Raise that to go on, or start anew with another --label.")));
    parts.join("\n\n")
}

pub fn list(arguments: &ListArguments, context: &Context<'_>) -> Result<Printed, Problem> {
    Ok(printed(
        optimise::rank(&arguments.folders, context)?,
        arguments.json,
        arguments.csv,
    ))
}

fn printed(ranking: Ranking, json: bool, csv: bool) -> Printed {
    let row = |one: &Loop| {
        let gains = one
            .rounds
            .iter()
            .filter(|round| round.outcome == Fate::Kept);
        let curve: Vec<String> = gains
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
    let output = if json {
        rounded(&ranking).to_string()
    } else if csv {
        ranking.to_csv().trim_end().into()
    } else {
        format!(
            "{}\n{}\n\n{}",
            table::plain(
                &Standing::HEADER,
                ranking.agents.iter().map(Standing::cells),
                3
            ),
            Standing::LEGEND,
            table::plain(&header, ranking.loops.iter().map(row), header.len())
        )
    };
    Printed {
        output,
        warnings: Vec::new(),
        error: ranking.error,
    }
}
