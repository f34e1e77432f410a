//! `tailbench capacity`.

use tailbench_ladder::capacity::{Reference, Saturation, Step};
use tailbench_runner::Problem;

use super::{Printed, ProgramFlags, table};
use crate::commands::capacity::{Capacity, CapacityRequest, capacity};
use crate::project::Context;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    request: CapacityRequest,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn main(arguments: Arguments, context: &Context<'_>) -> Result<Printed, Problem> {
    let found = capacity(&arguments.request, &arguments.program.into(), context)?;
    let output = if arguments.json {
        serde_json::json!(found).to_string()
    } else {
        text(&found)
    };
    Ok(Printed {
        output,
        warnings: found.warnings,
        error: found.error,
    })
}

fn text(found: &Capacity) -> String {
    let row = |(index, step): (usize, &Step)| {
        let figures = [
            step.offered_rps,
            step.served_rps,
            step.report.p50,
            step.report.p99,
            step.report.cvar_99,
        ]
        .map(|figure| format!("{figure:.1}"));
        let words = [
            index.to_string(),
            if step.sustained { "yes" } else { "no" }.into(),
            step.reason.clone().unwrap_or("met".into()),
        ];
        words.into_iter().chain(figures).collect()
    };
    let header = [
        "step",
        "sustained",
        "objective",
        "offered/s",
        "served/s",
        "p50 ms",
        "p99 ms",
        "cvar_99 ms",
    ];
    let limited = found
        .steps
        .0
        .last()
        .is_some_and(|last| last.generator_limited);
    let further = if limited {
        "the load generator was the limit; the virtual clock has none"
    } else {
        "raise --max-steps or --start-rps to go on"
    };
    let outcome = match (found.outcome, found.peak_rps.or(found.lower_bound_rps)) {
        (Saturation::Saturated, Some(peak)) => {
            format!("saturated: the peak is {peak:.0} ok requests a second, to within one step")
        }
        (Saturation::DidNotSaturate, Some(bound)) => format!(
            "did_not_saturate: at least {bound:.0} ok requests a second, which is a lower bound; {further}"
        ),
        (Saturation::DidNotSaturate, None) => {
            format!("did_not_saturate: no step gives a lower bound; {further}")
        }
        _ => "slo_never_met: no step met the objective; loosen it, or lower --start-rps".into(),
    };
    let Reference {
        step,
        rate_rps,
        p50,
        p99,
        cvar_99,
        reason,
        ..
    } = &found.reference;
    let latency = match (p50, p99, cvar_99) {
        (Some(p50), Some(p99), Some(cvar_99)) => {
            format!("p50 {p50:.1}, p99 {p99:.1}, cvar_99 {cvar_99:.1} ms")
        }
        _ => format!(
            "not quoted, because {}",
            reason.as_deref().unwrap_or_default()
        ),
    };
    let artifacts = found.artifacts.as_ref().map_or(String::new(), |artifacts| {
        format!("\nartifacts in {artifacts}")
    });
    let curve = table::plain(&header, found.steps.0.iter().enumerate().map(row), 3);
    format!(
        "{curve}\n\n{outcome}\nlatency at the reference step {step} ({rate_rps:.0} a second, {} clock): {latency}{artifacts}",
        found.clock
    )
}
