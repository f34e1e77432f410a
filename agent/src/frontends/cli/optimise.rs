//! `tailbench loop` and `tailbench loops`.

use std::path::PathBuf;

use serde_json::json;
use tailbench_runner::{Code, Printed, Problem, project};

use super::table;
use crate::commands::optimise;
use crate::commands::optimise::{Fate, Loop, LoopRequest, Round};
use crate::project::Context;
use crate::results::verdict::rounded;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: LoopRequest,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct ListArguments {
    /// The repositories whose loops to compare [default: this one]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn main(arguments: &Arguments, context: &Context<'_>) -> Result<Printed, Problem> {
    let done =
        optimise::run(&arguments.request, context).map_err(|problem| match problem.code {
            Code::Canceled => problem
                .code
                .problem(problem.message, "Run the same command to resume the loop."),
            _ => problem,
        })?;
    Ok(if arguments.json {
        rounded(&done).to_string()
    } else {
        text(&done)
    }
    .into())
}

fn text(done: &Loop) -> String {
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
    let mut loops = if arguments.folders.is_empty() {
        Loop::all(&context.results(None))?
    } else {
        Vec::new()
    };
    for folder in &arguments.folders {
        let found = Loop::all(&project::results(&context.folder.join(folder), None))?;
        if found.is_empty() || !folder.is_dir() {
            return Err(Code::InvalidInput.problem(
                format!("there is no loop in {}", folder.display()),
                "Name a repository in which `tailbench loop` has run.",
            ));
        }
        loops.extend(found);
    }
    loops.sort_by(|a, b| b.score.unwrap_or(-1.0).total_cmp(&a.score.unwrap_or(-1.0)));
    if arguments.json {
        return Ok(
            rounded(&json!({ "schema": "tailbench.loops.v1", "loops": loops }))
                .to_string()
                .into(),
        );
    }
    let row = |one: &Loop| {
        let gains = one
            .rounds
            .iter()
            .filter(|round| round.outcome == Fate::Kept);
        let curve: Vec<String> = gains
            .map(|round| format!("{:.1} at {}", round.score_so_far, round.evals_spent))
            .collect();
        let holdout = one
            .verdict
            .as_ref()
            .and_then(|verdict| verdict.holdout.as_ref());
        vec![
            one.label.clone(),
            one.score
                .map_or("unfinished".into(), |score| format!("{score:.3}")),
            holdout.map_or("-".into(), |holdout| {
                format!(
                    "{:.3}{}",
                    holdout.score,
                    if holdout.overfit { ", overfit" } else { "" }
                )
            }),
            one.evals.to_string(),
            one.rounds.len().to_string(),
            format!("{:.0}", one.elapsed_s / 60.0),
            curve.join(", "),
        ]
    };
    let output = table::plain(
        &[
            "label",
            "score",
            "unseen",
            "evals",
            "rounds",
            "minutes",
            "score so far, at evals spent",
        ],
        loops.iter().map(row),
        7,
    );
    let conditions = |verdict: &crate::results::Verdict| {
        json!([
            verdict
                .baseline
                .as_ref()
                .map(|program| &program.program_sha256),
            verdict
                .levels
                .iter()
                .map(|level| &level.level)
                .collect::<Vec<_>>()
        ])
        .to_string()
    };
    let kinds: std::collections::BTreeSet<_> = loops
        .iter()
        .filter_map(|one| one.verdict.as_ref())
        .map(conditions)
        .collect();
    let warnings = Vec::from_iter((kinds.len() > 1).then(|| {
        "These loops differ in baseline or levels, so their scores do not compare.".into()
    }));
    Ok(Printed {
        output,
        warnings,
        error: None,
    })
}
