//! Each level's one line on where the candidate's tail comes from.

use std::path::Path;
use std::sync::OnceLock;

use tailbench_ladder::judge::{LevelVerdict, Reason};
use tailbench_ladder::measure::{Kind, OnClock, ReplaySet, Replayer};
use tailbench_ladder::plan::{Level, Schedule, Side};
use tailbench_model::{Record, Seed};
use tailbench_runner::{Error, Job, Keep, Replay};
use tailbench_studies::explain::{Explanation, Trace, blocked_on_wall};

use super::inputs::Inputs;
use super::trace::{explained, pooled, trace_walls};

/// A family's diagnosis is from this many draws, since one has few requests in its tail.
const DRAWS: u32 = 4;

/// Runs an eval's replays, and explains the candidate's first on each level from their records as they come. Of
/// shards, the one that has the first seed does.
pub struct Diagnosing<'a> {
    inner: &'a dyn Replayer,
    candidate: &'a Path,
    levels: &'a [Level],
    /// By level: its first seeds, each with its explanation.
    firsts: Vec<Vec<(Seed, OnceLock<Explanation>)>>,
}

impl<'a> Diagnosing<'a> {
    /// With no `hints`, nothing is explained.
    pub fn new(
        inner: &'a dyn Replayer,
        candidate: &'a Path,
        schedule: &'a Schedule,
        hints: bool,
    ) -> Self {
        let firsts = |level: &Level| {
            let count = if level.scenario.is_family() { DRAWS } else { 1 };
            let seeds = (0..count).map(|index| level.seed(schedule.seed, "virtual", index));
            seeds.map(|seed| (seed, OnceLock::new())).collect()
        };
        Self {
            inner,
            candidate,
            levels: &schedule.levels,
            firsts: schedule
                .levels
                .iter()
                .filter(|_| hints)
                .map(firsts)
                .collect(),
        }
    }

    pub fn diagnoses(&self) -> Vec<Option<String>> {
        let diagnosis = |(level, firsts): (&Level, &Vec<(Seed, OnceLock<Explanation>)>)| {
            firsts[0].1.get()?;
            let known = firsts
                .iter()
                .filter_map(|(seed, one)| Some((*seed, one.get()?.clone())));
            Some(pooled(&level.scenario, known.collect())?.diagnosis())
        };
        self.levels
            .iter()
            .zip(&self.firsts)
            .map(diagnosis)
            .collect()
    }
}

impl Replayer for Diagnosing<'_> {
    fn replay(&self, job: &Job<'_>, on: OnClock<'_>, keep: Keep<'_>) -> Result<Replay, Error> {
        let first = self
            .firsts
            .iter()
            .flatten()
            .find(|(seed, _)| *seed == job.seed);
        let is_candidates = job.binary == self.candidate && matches!(on, OnClock::Virtual { .. });
        let Some((_, explanation)) = first.filter(|_| is_candidates) else {
            return self.inner.replay(job, on, keep);
        };
        let scenario = &Trace::fitting(&job.scenario.drawn(job.seed));
        let mut trace = Trace::new(scenario);
        let mut add = |record: &Record<'_>| trace.add(record);
        let replay = if scenario.window == job.scenario.window {
            self.inner.replay(job, on, Some(&mut add))?
        } else {
            // The records of a scenario that is too long for a trace come from a shorter replay of their own.
            let shorter = Job { scenario, ..*job };
            self.inner.replay(&shorter, on, Some(&mut add))?;
            self.inner.replay(job, on, None)?
        };
        explanation.get_or_init(|| Explanation::of(&trace));
        Ok(replay)
    }
}

/// The virtual clock cannot see CPU time, so where that decided a level, the wall replays explain it.
pub fn diagnosis(
    inputs: &Inputs,
    replays: &ReplaySet,
    position: usize,
    verdict: &LevelVerdict,
    from_virtual: Option<String>,
) -> Option<String> {
    let wall_decided = matches!(
        verdict.reason,
        Reason::CostsRealTime | Reason::NotConfirmed | Reason::TooSlow
    );
    if !inputs.rules.hints || verdict.wall.is_none() || !(wall_decided || inputs.service.is_some())
    {
        return from_virtual;
    }
    let scenario = inputs.on_wall_clock(position, replays);
    let walls = |side| trace_walls(replays, position, side, &verdict.level, &scenario).ok();
    let own = walls(Side::Candidate)?;
    let from_walls = || Some(pooled(&scenario, own.iter().map(explained).collect())?.diagnosis());
    if inputs.service.is_some() {
        let mut all = replays.of(position, Side::Candidate, Kind::Wall);
        let broken = all.find_map(|(_, done)| done.replay.never_succeeds.as_ref());
        let broken = broken.map(|why| format!("In one replay, {why}"));
        return broken.or_else(from_walls);
    }
    let blocked =
        blocked_on_wall(&own[0], &walls(Side::Baseline)?[0]).map(|finding| finding.message);
    blocked.or(from_virtual).or_else(from_walls)
}
