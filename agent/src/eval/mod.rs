//! An eval, from a request to a verdict: gather the inputs, measure, conclude, store.
//!
//! Each step returns what it found. The verdict is built from those [`Findings`], however far the eval got.

mod ageing;
mod conclude;
mod conduct;
mod diagnose;
mod failure;
mod findings;
mod gate;
mod inputs;
mod measure;
pub mod measuring;
mod merge;
mod request;
mod seed;
mod services;
mod store;
pub mod storms;
mod summary;
mod trace;
mod warnings;

use std::time::Duration;

use tailbench_frontend::Problem;
use tailbench_ladder::plan::Network;
use tailbench_runner::Sandbox;
use tailbench_runner::cores::Environment;

use self::conclude::conclude;
use self::conduct::conduct;
use self::failure::Failure;
use self::findings::Findings;
pub use self::inputs::MAX_NOTE;
use self::inputs::{check_host, gather};
use self::measure::{build, measure};
pub use self::merge::merge;
pub use self::request::Request;
use self::seed::Seeding;
pub use self::seed::{Planned, plan};
pub use self::trace::{explained, pooled, systems, trace_replay, trace_walls};
use crate::project::{Context, tally};
use crate::store::{Verdict, Warning};

/// Runs an eval. Whatever happens, a bug in tailbench included, the verdict says so.
pub fn eval(request: &Request, context: &Context<'_>) -> Verdict {
    conduct(request, context, |context, found| {
        take_steps(request, context, found)
    })
}

fn take_steps(
    request: &Request,
    context: &Context<'_>,
    found: &mut Findings,
) -> Result<Verdict, Failure> {
    let _waiting = tally::Waiting::begin(&context.folder);
    context.count_an_eval()?;
    context.stop.allow(request.timeout.unwrap_or(Duration::MAX));
    check_host(request.class, &found.host)?;

    let (programs, inputs) = gather(request, context, &mut found.warnings);
    found.programs = programs;
    let inputs = inputs?;
    seed::check(request, &inputs)?;
    let inputs = &*found.inputs.insert(inputs);
    if inputs
        .service
        .as_ref()
        .is_some_and(|rules| rules.network == Network::Host)
    {
        found.host.sandbox = Sandbox::None;
    }
    let doubts = warnings::before_measuring(request, inputs, &found.host, context);
    found.warnings.add(context, doubts);

    found.seeding.seed = request.seed.filter(|_| !warnings::is_seed_ignored(request));
    let built = build(inputs, context, &mut found.rustc)?;
    // Drawn after the build, so that nothing compiled can depend on it.
    let (seed, seeding) = Seeding::choose(found.seeding.seed, request, inputs)?;
    found.seeding = seeding;
    found.measurement = measure(request, inputs, &built, seed, context)?;
    context.stop.check().map_err(Problem::from)?;

    let walls = found.measurement.replays.walls();
    if let Some(weakest) = walls
        .map(|(_, replay)| replay.environment(&context.topology))
        .min()
    {
        found.host.environment = weakest;
        let is_unpinned = weakest == Environment::Unpinned;
        found
            .warnings
            .add(context, is_unpinned.then_some(Warning::Unpinned));
    }
    if let Some(shard) = request.shard {
        return Ok(found.verdict_of_shard(shard));
    }
    let conclusion = conclude(inputs, &mut found.measurement);
    found.warnings.add(context, conclusion.warnings.clone());
    Ok(found.verdict_of(conclusion, request.demands))
}
