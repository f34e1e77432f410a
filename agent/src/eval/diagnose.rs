//! Each level's one line on where the candidate's tail comes from.

use std::path::Path;

use tailbench_ladder::engine::{Kind, Place, ReplaySet, blocked_on_wall};
use tailbench_ladder::explain::{Explanation, Trace};
use tailbench_ladder::{Level, LevelVerdict, Reason, Side};
use tailbench_model::{Report, Scenario, Seed};
use tailbench_runner::{Clock, Error, Problem};

use super::inputs::Inputs;
use super::measure::Measurement;
use crate::project::Context;
use crate::results::eval_folder::wall_records;

/// Adds one virtual replay of `binary` to `trace`.
pub fn trace_replay(
    trace: &mut Trace,
    binary: &Path,
    seed: Seed,
    context: &Context<'_>,
) -> Result<Report, Error> {
    let scenario = trace.scenario.clone();
    let replay = context.replay(
        binary,
        &scenario,
        seed,
        Clock::Virtual,
        Some(&mut |record| trace.add(record)),
    )?;
    Ok(replay.report)
}

/// One program's wall replays of the level `name`, which is at `position` and ran as `scenario`.
pub fn trace_walls(
    replays: &ReplaySet,
    position: usize,
    side: Side,
    name: &str,
    scenario: &Scenario,
) -> Result<Trace, Problem> {
    let mut trace = Trace::new(scenario);
    for (index, done) in replays.of(position, side, Kind::Wall) {
        trace.add_records(&done.records, &wall_records(side, name, index))?;
    }
    Ok(trace)
}

/// Replays each level's first seed again, this time with its records. Of shards, the one that has that seed does.
pub fn on_virtual_clock(
    levels: &[Level],
    replays: &ReplaySet,
    candidate: &Path,
    context: &Context<'_>,
) -> Vec<Option<String>> {
    let diagnosis = |(position, level): (usize, &Level)| {
        let first = replays.get(Place::new(position, Side::Candidate, Kind::Virtual, 0))?;
        let mut trace = Trace::new(&Trace::fitting(&level.scenario));
        trace_replay(&mut trace, candidate, first.seed, context).ok()?;
        Some(Explanation::of(&trace).diagnosis())
    };
    levels.iter().enumerate().map(diagnosis).collect()
}

/// The virtual clock cannot see CPU time, so where that decided a level, the wall replays explain it.
pub fn diagnosis(
    inputs: &Inputs,
    measurement: &Measurement,
    position: usize,
    verdict: &LevelVerdict,
) -> Option<String> {
    let from_virtual = measurement.diagnoses.get(position).cloned().flatten();
    let wall_decided = matches!(
        verdict.reason,
        Reason::CostsRealTime | Reason::NotConfirmed | Reason::TooSlow
    );
    if !inputs.rules.hints || verdict.wall.is_none() || !wall_decided {
        return from_virtual;
    }
    let level = &inputs.levels[position];
    let scenario = level.shortened(inputs.workload.window);
    let walls =
        |side| trace_walls(&measurement.replays, position, side, &level.name, &scenario).ok();
    let own = walls(Side::Candidate)?;
    let blocked = blocked_on_wall(&own, &walls(Side::Baseline)?).map(|finding| finding.message);
    blocked
        .or(from_virtual)
        .or_else(|| Some(Explanation::of(&own).diagnosis()))
}
