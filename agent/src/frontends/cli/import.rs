//! `tailbench import`.

use tailbench_ladder::engine::import::{Candidate, ClassFound, FitRow};
use tailbench_runner::{Printed, Problem};

use super::table;
use crate::commands::import::{ImportRequest, Imported, import};
use crate::project::Context;
use crate::results::verdict::rounded;

/// The scenario has the rest.
const STAGES_SHOWN: usize = 6;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: ImportRequest,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn main(arguments: &Arguments, context: &Context<'_>) -> Result<Printed, Problem> {
    let imported = import(&arguments.request, context)?;
    let output = match &imported.scenario {
        _ if arguments.json => rounded(&imported).to_string(),
        Some(scenario) => text(&imported, scenario),
        None => services(&imported),
    };
    Ok(Printed {
        output,
        warnings: imported.warnings,
        error: None,
    })
}

fn services(imported: &Imported) -> String {
    let row = |one: &Candidate| {
        let counts =
            [one.requests, one.requests_with_calls, one.downstreams].map(|count| count.to_string());
        [one.service.replace(char::is_control, " ")]
            .into_iter()
            .chain(counts)
            .collect()
    };
    let header = ["service", "requests", "with calls", "downstreams"];
    format!(
        "{}\n\nFrom {} trace(s). Give --service one whose requests make calls.",
        table::plain(&header, imported.services.iter().map(row), 1),
        imported.traces
    )
}

fn class(class: &ClassFound) -> String {
    let stage = |calls: &Vec<String>| match calls.len() {
        ..=4 => calls.join(" + "),
        count => format!("{count} calls at once"),
    };
    let mut stages: Vec<String> = class.stages.iter().take(STAGES_SHOWN).map(stage).collect();
    stages.extend(
        (class.stages.len() > STAGES_SHOWN)
            .then(|| format!("{} more stages", class.stages.len() - STAGES_SHOWN)),
    );
    format!(
        "{}: {} request(s), {:.0}% own time\n  {}",
        class.name,
        class.requests,
        class.own_share * 100.0,
        stages.join(", then ")
    )
}

fn quantile(row: &FitRow) -> Vec<String> {
    let noise = match row
        .observed_interval
        .map(|end| end.map(|ms| (ms / row.observed.max(1e-6) - 1.0) * 100.0))
    {
        [Some(low), Some(high)] => format!("{low:+.1} to {high:+.1}"),
        _ => "too few traces".into(),
    };
    vec![
        row.name.into(),
        format!("{:.2}", row.observed),
        format!("{:.2}", row.simulated),
        format!("{:+.1}", row.error * 100.0),
        noise,
    ]
}

fn text(imported: &Imported, scenario: &str) -> String {
    let mut parts = vec![Vec::from_iter(imported.classes.iter().map(class)).join("\n")];
    if let Some(fit) = &imported.fit {
        let header = [
            "",
            "observed ms",
            "simulated ms",
            "error %",
            "sampling noise % (95%)",
        ];
        let failures = (fit.failure_rate > 0.0).then(|| {
            format!(
                "\n{:.2}% of simulated requests failed, and are left out.",
                fit.failure_rate * 100.0
            )
        });
        parts.push(
            table::plain(&header, fit.quantiles.iter().map(quantile), 1)
                + &failures.unwrap_or_default(),
        );
    }
    let guesses: String = imported
        .guesses
        .iter()
        .map(|guess| format!("\n  {:<21}{}", guess.flag, guess.assumed))
        .collect();
    parts.extend(
        (!guesses.is_empty())
            .then(|| format!("Traces do not show these, so they are guesses:{guesses}")),
    );
    parts.push(format!(
        "Wrote {scenario}, at {} requests a second, and {}.\nNext: tailbench init my-run --scenario {scenario}",
        imported.rate_rps.unwrap_or_default(),
        imported.rows.as_deref().unwrap_or_default()
    ));
    parts.join("\n\n")
}
