//! Builds both programs and replays them. If that fails, says whose fault it was.

use std::time::Duration;

use tailbench_ladder::judge::Guide;
use tailbench_ladder::measure::{Bench, Phase, ReplaySet, Stopped, Trouble};
use tailbench_ladder::plan::{Pair, Schedule, Shard, Side, Workload};
use tailbench_model::Seed;
use tailbench_runner::{Access, Clock, Error};

use super::diagnose::Diagnosing;
use super::failure::Failure;
use super::inputs::Inputs;
use super::measuring::{explain, explain_service, progress_events};
use super::request::Request;
use super::storms::Stage;
use crate::compile::{Builder, Built, NotBuilt};
use crate::project::Context;
use crate::store::eval_folder::Recovery;

/// When time runs out, a candidate is blamed if its replays took this many times as long as the baseline's.
const SLOWER: u32 = 3;

/// For one level, beside the four waits for a recovery.
const TIME_FOR_TROUBLES: Duration = Duration::from_secs(600);

/// What was measured.
#[derive(Default)]
pub struct Measurement {
    pub replays: ReplaySet,
    /// The positions of the levels that had no need of wall replays.
    pub spared_walls: Vec<usize>,
    /// By level, from the virtual clock. Empty if there are none.
    pub diagnoses: Vec<Option<String>>,
    /// By level, where the rules limit that.
    pub recoveries: Vec<Option<Recovery>>,
    /// In place of the replays' own: what a program printed as it failed, or in all the shards.
    pub logs: Pair<Option<String>>,
}

impl Measurement {
    pub fn recovery(&self, level: usize) -> Option<&Recovery> {
        self.recoveries.get(level)?.as_ref()
    }

    pub fn diagnosis(&self, level: usize) -> Option<String> {
        self.diagnoses.get(level)?.clone()
    }
}

/// Notes in `rustc` the compiler, if there is one.
pub fn build(
    inputs: &Inputs,
    context: &Context<'_>,
    rustc: &mut Option<String>,
) -> Result<Pair<Built>, Failure> {
    let blame = |side, not_built| match not_built {
        NotBuilt::Source(problem) => Failure::blaming(Some(side), problem),
        NotBuilt::Other(problem) => Failure::blaming(None, problem),
    };
    if let Some(rules) = &inputs.service {
        let build = |side| {
            let built = Built::service(
                &inputs.sources[side],
                rules,
                &format!("the {side}"),
                context,
            );
            built.map_err(|why| blame(side, why))
        };
        // The baseline first, since a build that fails for both is not the candidate's fault.
        return Ok(Pair {
            baseline: build(Side::Baseline)?,
            candidate: build(Side::Candidate)?,
        });
    }
    let builder = Builder::new(context)?;
    *rustc = Some(builder.rustc());
    let build = |side| {
        let built = builder.build(&inputs.sources[side], &format!("the {side}"));
        built.map(Built::Binary).map_err(|why| blame(side, why))
    };
    Ok(Pair {
        candidate: build(Side::Candidate)?,
        baseline: build(Side::Baseline)?,
    })
}

/// Says how long the replays of a real service will take.
fn announce(schedule: &Schedule, context: &Context<'_>) {
    let Workload {
        seeds, max_seeds, ..
    } = schedule.workload;
    let first = if schedule.shard == Shard::WHOLE {
        seeds
    } else {
        max_seeds
    };
    let least = schedule
        .time_of_pairs(first + schedule.sibling_count())
        .as_secs_f64();
    let most = schedule.wall_time().as_secs_f64();
    let more = (most > least).then(|| format!(" for a clear case, and up to {most:.0} s"));
    let message = format!(
        "the replays will take {least:.0} s{}, with the service's starts and any repeats on top",
        more.unwrap_or_default()
    );
    context.tell("plan", message);
}

pub fn measure(
    request: &Request,
    inputs: &Inputs,
    built: &Pair<Built>,
    seed: Seed,
    context: &Context<'_>,
) -> Result<Measurement, Failure> {
    let schedule = inputs.schedule(seed, request.shard);
    let mut limit = schedule.time_limit();
    if let Some(rules) = &inputs.service {
        announce(&schedule, context);
        let pairs = schedule.pieces(schedule.workload.max_seeds + schedule.sibling_count());
        limit += Duration::from_secs_f64(3.0 * rules.start_s * pairs.len() as f64);
    }
    if request.timeout.is_none() {
        context.stop.allow(limit);
    }
    let _turn = context.turn(Access::Measure)?;
    let topology = &context.topology;
    let wall_time = match schedule.of_service {
        true => schedule.time_of_pairs(schedule.workload.seeds),
        false => schedule.wall_time() / topology.wall_lanes().len() as u32,
    };
    let progress = progress_events(context, wall_time);
    let candidate = match &built.candidate {
        Built::Binary(binary) => &binary.path,
        Built::Service(service, _) => &service.folder,
    };
    let replayer = Diagnosing::new(context.replayer(), candidate, &schedule, inputs.rules.hints);
    let programs = Side::BOTH.map(|side| built[side].program());
    let bench = Bench::new(programs, &replayer, topology, &context.stop, &progress);

    let bar = inputs.bar();
    let mut guide = Guide::new(&schedule, &bar, request.fail_fast)
        .with_walls(request.walls_if_needed && request.shard.is_none());
    let mut shards_steps = schedule.every_step().into_iter();
    let next = |replays: &ReplaySet| match request.shard {
        Some(_) => shards_steps.next(),
        None => guide.next_step(replays),
    };
    let replays = schedule.run(&bench, &context.launcher, next);
    let replays = replays.map_err(|stopped| failure(&stopped, &bench, schedule.of_service))?;
    let levels = 0..schedule.levels.len();
    Ok(Measurement {
        spared_walls: levels
            .filter(|&level| guide.spares_walls(&replays, level))
            .collect(),
        replays,
        diagnoses: replayer.diagnoses(),
        recoveries: recoveries(request, inputs, &built.candidate, seed, context)?,
        logs: Pair::default(),
    })
}

/// Tries the candidate in the troubles of each level that has a limit on recovery. Of shards, the first does.
fn recoveries(
    request: &Request,
    inputs: &Inputs,
    candidate: &Built,
    seed: Seed,
    context: &Context<'_>,
) -> Result<Vec<Option<Recovery>>, Failure> {
    let stage = Stage {
        program: &candidate.program(),
        clock: if inputs.service.is_some() {
            Clock::Wall
        } else {
            Clock::Virtual
        },
        context,
    };
    let is_first = request
        .shard
        .is_none_or(|shard| shard.index == Shard::WHOLE.index);
    let mut all = Vec::new();
    for level in &inputs.levels {
        let limit_s = inputs
            .rules
            .limits(&level.name)
            .max_recovery_s
            .filter(|_| is_first);
        if let Some(limit_s) = limit_s.filter(|_| request.timeout.is_none()) {
            context
                .stop
                .allow(TIME_FOR_TROUBLES + Duration::from_secs_f64(4.0 * limit_s));
        }
        let found =
            limit_s.map(|limit_s| stage.recovery(level, limit_s, level.seed(seed, "storm", 0)));
        all.push(found.transpose().map_err(|broke| {
            Failure::blaming(
                broke.is_programs_fault.then_some(Side::Candidate),
                broke.into(),
            )
        })?);
    }
    Ok(all)
}

/// Names the phase, the cause and the side at fault, and keeps that side's log.
fn failure(stopped: &Stopped, bench: &Bench<'_>, of_service: bool) -> Failure {
    let side = Side::BOTH[stopped.program];
    let explain = if of_service { explain_service } else { explain };
    let mut problem = explain(stopped, &format!("the {side}"));
    let mut at_fault = stopped.is_programs_fault().then_some(side);
    if matches!(stopped.trouble, Trouble::Replay(Error::TimedOut)) {
        // A wall replay takes its own time whatever the program does.
        let spent = Pair::from_fn(|side| bench.time_spent(side as usize));
        if stopped.phase != Phase::Wall && spent.candidate > spent.baseline * SLOWER {
            at_fault = Some(Side::Candidate);
        } else {
            problem.hint = "The candidate did not use up the time. Raise --timeout-s, or run again when the host is less busy.".into();
        }
    }
    let duplicate_writes = match &stopped.trouble {
        Trouble::Incorrect(replay) => replay.report.duplicate_writes,
        Trouble::Replay(_) => 0,
    };
    Failure {
        duplicate_writes,
        log: stopped.log().map(|log| Box::new((side, log.into()))),
        ..Failure::blaming(at_fault, problem)
    }
}
