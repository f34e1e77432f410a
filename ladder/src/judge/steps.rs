//! What to measure next, going by what has been measured.
//!
//! Levels are independent, so the order in which they get their seeds changes no figure and no error rate.

use tailbench_model::Window;
use tailbench_runner::Replay;

use super::figures::{differences, means};
use super::seeds::Sight;
use super::stats::{mean, median};
use super::{Bar, LevelFigures, Outcome, Reason, judge_level};
use crate::measure::{Kind, ReplaySet};
use crate::plan::{Schedule, Side, Step};

/// To fail fast, every level first gets this many seeds, which show where to look.
const GLANCE: u32 = 4;

/// A program is calm if its long turns take less than this share of a replay's simulated time...
const CALM_PAUSES: f64 = 0.0005;

/// ...and its CPU time for a request is less than this share of the smallest change that counts.
const CALM_COMPUTING: f64 = 0.5;

/// An overhead that takes this share from a level's ratio is measured again at full length.
const NOTABLE: f64 = 0.05;

/// A short wall replay must still have this many requests after its warm-up.
const LEAST_REQUESTS: f64 = 100.0;

/// Leads a whole eval to its verdict.
pub struct Guide<'a> {
    schedule: &'a Schedule,
    bar: &'a Bar,
    fail_fast: bool,
    has_siblings: bool,
    walls_if_needed: bool,
}

impl<'a> Guide<'a> {
    /// With `fail_fast`, a regression that is settled ends the eval.
    pub fn new(schedule: &'a Schedule, bar: &'a Bar, fail_fast: bool) -> Self {
        Self {
            schedule,
            bar,
            fail_fast,
            has_siblings: false,
            walls_if_needed: false,
        }
    }

    /// With `if_needed`, a level that [has no need of wall replays](Self::spares_walls) gets none.
    pub fn with_walls(self, if_needed: bool) -> Self {
        Self {
            walls_if_needed: if_needed,
            ..self
        }
    }

    /// Whether `level` does without wall replays. What a turn costs anyway is left out, since a busy host raises it.
    pub fn spares_walls(&self, replays: &ReplaySet, level: usize) -> bool {
        let duration_ms = self.schedule.levels[level].scenario.window.duration.ms();
        let own_ms = |replay: &Replay| Some(replay.cpu_share? * duration_ms);
        let is_calm = |&side: &Side| self.computes_little(replays, level, side, own_ms);
        self.walls_if_needed && Side::BOTH.iter().all(is_calm)
    }

    /// `None` when there is nothing more to measure.
    pub fn next_step(&mut self, replays: &ReplaySet) -> Option<Step> {
        let levels: Vec<LevelFigures> = (0..self.schedule.levels.len())
            .map(|level| replays.figures(level))
            .collect();
        let wanted = self.bar.seeds_wanted_by(&levels);
        let is_lost = |level: usize| self.is_lost(replays, level, &levels[level], wanted[level]);
        if self.fail_fast && (0..levels.len()).any(is_lost) {
            return None;
        }
        let step = self
            .more_seeds(replays, &levels, &wanted)
            .or_else(|| self.walls(replays, &levels));
        if step.is_none()
            && self.schedule.holdout
            && !std::mem::replace(&mut self.has_siblings, true)
        {
            return Some(Step::Siblings);
        }
        step
    }

    /// Whether the level has regressed, and nothing still to be measured could change that.
    fn is_lost(
        &self,
        replays: &ReplaySet,
        level: usize,
        figures: &LevelFigures,
        wanted: u32,
    ) -> bool {
        if figures.repeats.is_empty() {
            // The wall clock can still favour the candidate if the baseline computes a lot.
            let is_final =
                self.schedule.workload.repeats == 0 || self.is_calm(replays, level, Side::Baseline);
            return is_final && self.bar.look_at(&figures.seeds, wanted) == Some(Sight::Worse);
        }
        let is_full_length = replays.wall_window(level) == self.schedule.workload.window;
        is_full_length && judge_level("", figures, self.bar).verdict.verdict == Outcome::Regressed
    }

    fn more_seeds(
        &self,
        replays: &ReplaySet,
        levels: &[LevelFigures],
        wanted: &[u32],
    ) -> Option<Step> {
        let has = |level: usize| levels[level].seeds.len() as u32;
        let short = (0..levels.len())
            .filter(|&level| has(level) < wanted[level] && !replays.is_either_too_slow(level));
        let mut batch: Vec<(usize, u32)> = short.map(|level| (level, wanted[level])).collect();
        if self.fail_fast && batch.iter().any(|&(level, _)| has(level) == 0) {
            batch
                .iter_mut()
                .for_each(|(_, count)| *count = GLANCE.min(*count));
        } else if self.fail_fast {
            let by_suspicion = |a: &(usize, u32), b: &(usize, u32)| {
                self.suspicion(&levels[a.0])
                    .total_cmp(&self.suspicion(&levels[b.0]))
            };
            batch = Vec::from_iter(batch.into_iter().max_by(by_suspicion));
        }
        (!batch.is_empty()).then_some(Step::Seeds(batch))
    }

    /// How far the candidate looks worse than the smallest change that counts, in standard deviations.
    fn suspicion(&self, level: &LevelFigures) -> f64 {
        let least = self.bar.min_effect * means(&level.seeds).baseline.cost;
        let change = self
            .bar
            .estimate(&differences(&level.seeds, |figures| figures.cost));
        (change.mean - least) / change.sd.max(f64::MIN_POSITIVE)
    }

    fn walls(&self, replays: &ReplaySet, levels: &[LevelFigures]) -> Option<Step> {
        let full = self.schedule.workload.window;
        let length = |(level, figures): (usize, &LevelFigures)| {
            if self.spares_walls(replays, level) {
                return None;
            } else if figures.repeats.is_empty() {
                return Some((level, self.calm_window(replays, level).or(full)));
            }
            let is_short = replays.wall_window(level) != full;
            (is_short && self.shows_something(figures)).then_some((level, full))
        };
        let mut batch: Vec<_> = levels.iter().enumerate().filter_map(length).collect();
        // A level that may cost real time goes first and alone.
        let suspect = batch
            .iter()
            .find(|(level, _)| !self.is_calm(replays, *level, Side::Candidate));
        if let Some(&suspect) = suspect.filter(|_| self.fail_fast) {
            batch = vec![suspect];
        }
        (self.schedule.workload.repeats > 0 && !batch.is_empty()).then_some(Step::Walls(batch))
    }

    /// The shorter length, if the level can do with it. One with episodes cannot, since a replay must meet them.
    fn calm_window(&self, replays: &ReplaySet, level: usize) -> Option<Window> {
        let window = self.schedule.workload.calm_window?;
        let scenario = &self.schedule.levels[level].scenario;
        let is_steady = scenario.surges.is_empty()
            && scenario
                .downstreams
                .iter()
                .all(|downstream| downstream.episodes.is_empty());
        let has_requests =
            scenario.rate_rps * (window.duration - window.warmup).secs() >= LEAST_REQUESTS;
        let are_calm = Side::BOTH
            .iter()
            .all(|&side| self.is_calm(replays, level, side));
        (is_steady && has_requests && are_calm).then_some(window)
    }

    /// Whether the virtual clock's CPU meter shows too little computing for the wall clock to find.
    fn is_calm(&self, replays: &ReplaySet, level: usize, side: Side) -> bool {
        let whole_ms = |replay: &Replay| Some(replay.processes.get("program")?.cpu_ms);
        self.computes_little(replays, level, side, whole_ms)
    }

    /// The same, where a replay's CPU time is `cpu_ms`.
    fn computes_little(
        &self,
        replays: &ReplaySet,
        level: usize,
        side: Side,
        cpu_ms: impl Fn(&Replay) -> Option<f64>,
    ) -> bool {
        let duration_ms = self.schedule.levels[level].scenario.window.duration.ms();
        let mut pauses = Vec::new();
        let mut computing_ms = Vec::new();
        let mut costs = Vec::new();
        for (_, pair) in replays.pairs(level, Kind::Virtual) {
            let own = pair[side];
            let (Some(long_turns_ms), Some(cpu_ms)) = (own.long_turns_ms, cpu_ms(own)) else {
                return false;
            };
            pauses.push(long_turns_ms / duration_ms);
            computing_ms.push(cpu_ms / own.report.n.max(1) as f64);
            costs.push(pair.baseline.report.cost.min(pair.candidate.report.cost));
        }
        !costs.is_empty()
            && replays.too_slow(level, side).is_none()
            && mean(pauses) < CALM_PAUSES
            && median(&computing_ms) < CALM_COMPUTING * self.bar.min_effect * mean(costs)
    }

    /// Whether short wall replays decided anything, or took much from the score. Only full ones may do that.
    fn shows_something(&self, figures: &LevelFigures) -> bool {
        let with_walls = judge_level("", figures, self.bar);
        let seeds_alone = LevelFigures {
            seeds: figures.seeds.clone(),
            ..LevelFigures::default()
        };
        let without = judge_level("", &seeds_alone, self.bar);
        let is_settled = matches!(
            with_walls.verdict.reason,
            Reason::Disturbed | Reason::HigherTail
        );
        !is_settled
            && (with_walls.verdict.reason != without.verdict.reason
                || with_walls.ratio < without.ratio * (1.0 - NOTABLE))
    }
}
