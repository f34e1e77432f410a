//! Traces of an eval's replays, from which they are explained.

use std::borrow::Cow;
use std::path::Path;

use tailbench_frontend::Problem;
use tailbench_ladder::measure::{Done, Kind, Program, ReplaySet};
use tailbench_ladder::plan::Side;
use tailbench_model::{Nanos, Report, Scenario, Seed};
use tailbench_runner::{Clock, Error};
use tailbench_studies::explain::{Explanation, Trace};

use crate::project::Context;
use crate::store::eval_folder::wall_records;

/// Adds one virtual replay of `binary` to `trace`.
pub fn trace_replay(
    trace: &mut Trace,
    binary: &Path,
    seed: Seed,
    context: &Context<'_>,
) -> Result<Report, Error> {
    let scenario = trace.scenario.clone();
    let replay = context.replay(
        &Program::built(binary),
        &scenario,
        seed,
        Clock::Virtual,
        Some(&mut |record| trace.add(record)),
    )?;
    Ok(replay.report)
}

/// Replays, each with its index.
type Replays<'a, 'b> = &'a [(u32, &'b Done)];

/// A trace is of one system. This gives each that `replays` met, with those that met it: one, or of a family one for each.
pub fn systems<'a, 'b>(
    scenario: &'a Scenario,
    replays: Replays<'a, 'b>,
) -> impl Iterator<Item = (Cow<'a, Scenario>, Replays<'a, 'b>)> {
    let size = if scenario.is_family() {
        1
    } else {
        replays.len().max(1)
    };
    replays
        .chunks(size)
        .map(|own| (scenario.drawn(own[0].1.seed), own))
}

/// One program's wall replays of the level `name`, which is at `position` and ran as `scenario`. There is a trace for
/// each system, and an empty one if there is no replay.
pub fn trace_walls(
    replays: &ReplaySet,
    position: usize,
    side: Side,
    name: &str,
    scenario: &Scenario,
) -> Result<Vec<Trace>, Problem> {
    let walls = Vec::from_iter(replays.of(position, side, Kind::Wall));
    let mut traces = Vec::new();
    for (system, walls) in systems(scenario, &walls) {
        let mut trace = Trace::new(&system);
        for &(index, done) in walls {
            trace.add_records(&done.records, &wall_records(side, name, index))?;
            let late = Some(Nanos::from_ms(done.replay.harness_late_ms));
            trace.host_late = trace.host_late.max(late.filter(|_| done.replay.of_service));
        }
        traces.push(trace);
    }
    traces.extend(walls.is_empty().then(|| Trace::new(scenario)));
    Ok(traces)
}

/// `trace` explained, under the seed of its system.
pub fn explained(trace: &Trace) -> (Seed, Explanation) {
    (trace.scenario.seed, Explanation::of(trace))
}

/// One explanation of a level, from that of each system.
pub fn pooled(scenario: &Scenario, mut systems: Vec<(Seed, Explanation)>) -> Option<Explanation> {
    match scenario.is_family() {
        true => Explanation::pooled(&systems),
        false => systems.pop().map(|(_, only)| only),
    }
}
