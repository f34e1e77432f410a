//! `tailbench sweep`.

use tailbench_runner::Problem;

use super::{Printed, table};
use crate::commands::sweep::{OverallRow, Row, Sweep, SweepRequest, sweep};
use crate::project::Context;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: SweepRequest,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn main(arguments: &Arguments, context: &Context<'_>) -> Result<Printed, Problem> {
    Ok(printed(
        sweep(&arguments.request, context)?,
        arguments.json,
        arguments.csv,
    ))
}

pub fn printed(sweep: Sweep, json: bool, csv: bool) -> Printed {
    let output = match sweep.shard {
        _ if json => sweep.to_json().to_string(),
        Some(shard) => format!(
            "Shard {shard} is in {}. Give the folders of all {} to `tailbench merge`.",
            sweep.artifacts.as_deref().unwrap_or("no folder"),
            shard.count
        ),
        None if csv => sweep.to_csv().trim_end().into(),
        None => text(&sweep),
    };
    Printed {
        output,
        warnings: sweep
            .warnings
            .into_iter()
            .map(|note| note.message)
            .collect(),
        error: sweep.error,
    }
}

fn rank(rank: usize, tied: bool, over_limit: bool) -> String {
    format!(
        "{rank}{}{}",
        if tied { "=" } else { "" },
        if over_limit { " over limit" } else { "" }
    )
}

fn beside(ok_rate: f64, calls: f64, extra_load: Option<f64>, distance: Option<f64>) -> [String; 4] {
    [
        format!("{:.2}", ok_rate * 100.0),
        format!("{calls:.2}"),
        table::extra_load(extra_load),
        distance.map_or("-".into(), |distance| format!("{distance:.2}x")),
    ]
}

pub fn text(sweep: &Sweep) -> String {
    let row = |Row { program, standing }: &Row| {
        let figures = standing.figures;
        let spread = |mean: f64, [_, high]: [f64; 2]| format!("{mean:.1} ± {:.1}", high - mean);
        let start = [
            rank(
                standing.rank,
                standing.tied,
                !standing.broken_limits.is_empty(),
            ),
            program.clone(),
            spread(figures.cvar_99, standing.cvar_99_interval),
            spread(figures.cost, standing.cost_interval),
        ];
        start
            .into_iter()
            .chain(beside(
                figures.ok_rate,
                figures.calls_per_request,
                figures.extra_load,
                standing.distance,
            ))
            .collect()
    };
    let header = [
        "rank",
        "program",
        "cvar_99 ms",
        "cost ms",
        "ok %",
        "calls",
        "extra load %",
        "distance",
    ];
    let mut parts: Vec<String> = sweep
        .levels
        .iter()
        .map(|level| {
            format!(
                "{}\n{}",
                level.title,
                table::plain(&header, level.ranking.iter().map(row), 2)
            )
        })
        .collect();

    let overall = |OverallRow {
                       program,
                       overall,
                       regressed_on,
                   }: &OverallRow| {
        let [low, high] = overall.gain_interval;
        let worse = if regressed_on.len() > 3 {
            format!("{} levels", regressed_on.len())
        } else {
            regressed_on.join(", ")
        };
        let start = [
            rank(overall.rank, overall.tied, overall.over_limit),
            program.clone(),
            worse,
            format!("{:.2}x ({low:.2} to {high:.2})", overall.gain),
        ];
        start
            .into_iter()
            .chain(beside(
                overall.ok_rate,
                overall.calls_per_request,
                overall.extra_load,
                overall.distance,
            ))
            .collect()
    };
    if sweep.levels.len() > 1 {
        let header = [
            "rank",
            "program",
            "regressed on",
            "gain over baseline",
            "ok %",
            "calls",
            "extra load %",
            "distance",
        ];
        parts.push(format!(
            "overall\n{}",
            table::plain(&header, sweep.overall.iter().map(overall), 3)
        ));
    }
    parts.push(format!(
        "Means over {} virtual seeds, with 95% intervals; --seed {} repeats them. = marks a tie.\n\
         Distance is cost over that of the best shipped program on the level. CPU time is not counted: confirm a winner with eval.",
        sweep.seeds, sweep.seed
    ));
    parts.extend(
        sweep
            .artifacts
            .iter()
            .map(|artifacts| format!("artifacts in {artifacts}")),
    );
    parts.join("\n\n")
}
