//! What the rule needs of a set of replays.

use tailbench_model::Nanos;
use tailbench_runner::Replay;
use tailbench_runner::virtual_clock::TURN_ALLOWANCE;

use super::Figures;
use super::figures::means;
use super::stats::{LEAST_COST, mean, median};
use crate::measure::{Done, Kind, ReplaySet};
use crate::plan::{Pair, Side};

/// CPU time for each request has grown if it rose by both this factor and this many microseconds.
const GROWTH_FACTOR: f64 = 1.5;
const GROWTH_US: f64 = 10.0;

/// Wall replays have met a program's computing if they show this much of the CPU share that the virtual clock found.
const MET: f64 = 0.5;

/// One seed on the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    /// What the wall clock gave.
    pub wall: Pair<Figures>,
    /// The same replays on the virtual clock, unless a program was too slow for that.
    pub twin: Option<Pair<Figures>>,
}

/// Why a level's evidence is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// A program computes too much for the virtual clock.
    TooSlow,
    /// The host disturbed more wall replays than may be repeated.
    Disturbed,
}

/// What was measured on one level.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LevelFigures {
    /// Virtual replays of the whole scenario, paired by seed.
    pub seeds: Vec<Pair<Figures>>,
    /// The wall replays.
    pub repeats: Vec<Repeat>,
    /// What is missing, if anything.
    pub lack: Option<Lack>,
}

impl LevelFigures {
    /// With each wall pair of a drawn system scaled to the level's usual cost, so that one slow system does not
    /// outweigh the others.
    pub(super) fn on_one_scale(&self) -> Self {
        let mut scaled = self.clone();
        let walls = Vec::from_iter(self.repeats.iter().map(|repeat| repeat.wall));
        let usual = means(if self.seeds.is_empty() {
            &walls
        } else {
            &self.seeds
        })
        .baseline
        .cost;
        for repeat in scaled
            .repeats
            .iter_mut()
            .filter(|repeat| repeat.wall.baseline.drawn)
        {
            let factor = usual
                / repeat
                    .twin
                    .unwrap_or(repeat.wall)
                    .baseline
                    .cost
                    .max(LEAST_COST);
            let scale = |pair: Pair<Figures>| pair.map(|figures| figures.scaled(factor));
            *repeat = Repeat {
                wall: scale(repeat.wall),
                twin: repeat.twin.map(scale),
            };
        }
        scaled
    }
}

impl ReplaySet {
    /// The figures that decide the level at this position.
    pub fn figures(&self, level: usize) -> LevelFigures {
        let figures = |pair: Pair<&Replay>| pair.map(|replay| Figures::from(&replay.report));
        let repeat = |(index, wall)| Repeat {
            wall: figures(wall),
            twin: self.pair(level, Kind::Twin, index).map(figures),
        };
        let lack = if Side::BOTH
            .iter()
            .any(|&side| self.too_slow(level, side).is_some())
        {
            Some(Lack::TooSlow)
        } else {
            self.disturbed(level).then_some(Lack::Disturbed)
        };
        LevelFigures {
            seeds: self
                .pairs(level, Kind::Virtual)
                .map(|(_, pair)| figures(pair))
                .collect(),
            repeats: self.pairs(level, Kind::Wall).map(repeat).collect(),
            lack,
        }
    }

    /// Whether the wall replays met the computing that made the candidate too slow for the virtual clock. They do not
    /// if it starts after they have ended. A host that is too slow for the baseline too is not the candidate's doing.
    pub fn walls_met_the_computing(&self, level: usize, duration: Nanos) -> bool {
        let share_of = |(_, done): (u32, &Done)| {
            done.replay
                .processes
                .get("program")
                .map_or(0.0, |usage| usage.cpu_ms)
                / duration.ms()
        };
        let on_wall = mean(self.of(level, Side::Candidate, Kind::Wall).map(share_of));
        self.too_slow(level, Side::Baseline).is_some()
            || self
                .too_slow(level, Side::Candidate)
                .is_none_or(|share| on_wall >= MET * share)
    }

    /// The candidate's microseconds of CPU for each request, early and late in a replay, if that grows.
    ///
    /// On a busy host the cost of a turn can jump in mid-replay, for any program. So the rise must also
    /// be more than the candidate's turns could cost, going by the dearest that the baseline met.
    pub fn cpu_growth(&self, level: usize) -> Option<[f64; 2]> {
        let replays = |side| {
            self.of(level, side, Kind::Virtual)
                .map(|(_, done)| &done.replay)
        };
        let trends = |side| replays(side).filter_map(|replay| replay.cpu_trend_us);
        let turns_per_request = |side| {
            mean(replays(side).map(|replay| replay.turns as f64 / replay.report.n.max(1) as f64))
        };
        let [early, late] = [0, 1].map(|third| {
            median(&Vec::from_iter(
                trends(Side::Candidate).map(|trend| trend[third]),
            ))
        });
        let dearest_turn = trends(Side::Baseline).flatten().fold(0.0, f64::max)
            / turns_per_request(Side::Baseline);
        let noise =
            2.0 * dearest_turn.min(TURN_ALLOWANCE.ms() * 1e3) * turns_per_request(Side::Candidate);
        (late > early * GROWTH_FACTOR && late > early + GROWTH_US.max(noise))
            .then_some([early, late])
    }
}

#[cfg(test)]
mod tests {
    use tailbench_model::Seed;

    use super::*;
    use crate::measure::Place;

    /// Each side has replays of two turns a request, with this CPU time for a request early and late.
    fn grows(baseline: [f64; 2], candidate: [f64; 2]) -> bool {
        let mut set = ReplaySet::default();
        for (side, trend) in Side::BOTH.into_iter().zip([baseline, candidate]) {
            let mut replay = Replay::default();
            replay.report.n = 100;
            replay.turns = 200;
            replay.cpu_trend_us = Some(trend);
            set.insert(
                Place::new(0, side, Kind::Virtual, 0),
                Done::new(Seed::from_bits(0), replay),
            );
        }
        set.cpu_growth(0).is_some()
    }

    #[test]
    fn cpu_growth_must_be_more_than_the_host_did_to_the_baseline() {
        assert!(grows([3.0, 3.0], [5.0, 25.0]));
        assert!(!grows([3.0, 3.0], [3.0, 12.0]) && !grows([3.0, 3.0], [500.0, 700.0]));
        assert!(!grows([3.0, 25.0], [3.0, 40.0]));
        // A baseline that grows too excuses no more than turns can cost.
        assert!(grows([50.0, 250.0], [50.0, 250.0]));
    }
}
