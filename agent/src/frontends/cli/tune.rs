//! `tailbench tune`.

use tailbench_ladder::engine::production::Stress;
use tailbench_ladder::engine::tune::{Point, spelled};
use tailbench_runner::{Printed, Problem};

use super::{ProgramFlags, table};
use crate::commands::tune::{Ranked, TuneRequest, Tuned, tune};
use crate::project::Context;
use crate::results::verdict::rounded;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    request: TuneRequest,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn main(arguments: Arguments, context: &Context<'_>) -> Result<Printed, Problem> {
    let request = TuneRequest {
        program: arguments.program.into(),
        ..arguments.request
    };
    Ok(printed(tune(&request, context)?, arguments.json))
}

pub fn printed(tuned: Tuned, json: bool) -> Printed {
    let output = if json {
        rounded(&tuned).to_string()
    } else {
        text(&tuned)
    };
    Printed {
        output,
        warnings: tuned.warnings,
        error: tuned.error,
    }
}

fn front(tuned: &Tuned) -> String {
    let row = |name: &str, point: &Point| {
        let figures = [point.cost, point.p99].map(|ms| format!("{ms:.1}"));
        [name.into(), table::extra_load(Some(point.extra_load))]
            .into_iter()
            .chain(figures)
            .chain([spelled(&point.params, " ")])
            .collect()
    };
    let mut rows = vec![row("baseline", &tuned.baseline)];
    rows.extend(tuned.start.iter().map(|start| row("defaults", start)));
    rows.extend(
        tuned
            .front
            .iter()
            .map(|point| row(if *point == tuned.best { "best" } else { "" }, point)),
    );
    let buys = [0.02, 0.1, 1.0].map(|load| {
        let cost = tuned
            .within(load)
            .map_or("nothing that was tried".into(), |point| {
                format!("{:.1} ms", point.cost)
            });
        format!("{}% buys {cost}", load * 100.0)
    });
    format!(
        "The front of tail against extra load, from {} settings on up to {} seeds (--seed {} repeats it):\n{}\n{}.",
        tuned.trials,
        tuned.seeds,
        tuned.seed,
        table::plain(
            &["", "extra load %", "cost ms", "p99 ms", "setting"],
            rows,
            5
        ),
        buys.join("; ")
    )
}

fn stress(case: &Stress) -> Vec<String> {
    let costs = [case.plain_cost, case.cost].map(|ms| format!("{ms:.1}"));
    [case.change.clone()]
        .into_iter()
        .chain(costs)
        .chain([
            table::extra_load(Some(case.extra_load)),
            case.remark().into(),
        ])
        .collect()
}

fn ranked(row: &Ranked) -> Vec<String> {
    let rank = format!(
        "{}{}",
        row.rank,
        if row.over_limit { " over limit" } else { "" }
    );
    vec![
        rank,
        row.name.clone(),
        format!("{:.2}x", row.gain),
        table::extra_load(row.extra_load),
        row.run_id.clone().unwrap_or_default(),
    ]
}

pub fn text(tuned: &Tuned) -> String {
    let artifacts = tuned.artifacts.as_deref().unwrap_or("no folder");
    if let Some(shard) = tuned.shard {
        return format!(
            "Shard {shard} is in {artifacts}. Give the folders of all {} to `tailbench merge`.",
            shard.count
        );
    }
    let mut parts = Vec::new();
    if !tuned.ranking.is_empty() {
        let header = [
            "rank",
            "policy",
            "gain",
            "extra load %",
            "`tailbench show` has its config",
        ];
        parts.push(table::plain(&header, tuned.ranking.iter().map(ranked), 5));
        parts.push(format!(
            "The best policy is {}.",
            tuned.program.program_variant
        ));
    }
    parts.push(front(tuned));
    parts.push(format!("Best: {}", spelled(&tuned.best.params, " ")));
    parts.push(match &tuned.verdict {
        Some(verdict) => format!(
            "On a fresh seed, which is the figure to quote:\n{}",
            table::whole_verdict(verdict)
        ),
        None => "It has not been confirmed on a fresh seed.".into(),
    });
    if !tuned.stress.is_empty() {
        let header = [
            "if the world is otherwise",
            "no hedging: cost ms",
            "this setting",
            "extra load %",
            "",
        ];
        parts.push(table::plain(&header, tuned.stress.iter().map(stress), 5));
    }
    parts.extend(tuned.budget.clone());
    parts.extend(tuned.config.iter().map(|config| {
        format!(
            "To paste, with your own names for the services:\n\n{}",
            config.trim_end()
        )
    }));
    parts.extend(
        tuned
            .written
            .iter()
            .map(|file| format!("Wrote the new defaults to {file}.")),
    );
    parts.push(format!("artifacts in {artifacts}"));
    parts.join("\n\n")
}
