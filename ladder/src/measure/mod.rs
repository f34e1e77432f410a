//! Runs a plan: a short parity check, the virtual replays, then the wall replays.

mod bench;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tailbench_model::{Nanos, Scenario, Seed, Window};
use tailbench_runner::cores::Lane;
use tailbench_runner::records::Gzipped;
use tailbench_runner::virtual_clock::TURN_ALLOWANCE;
use tailbench_runner::{Replay, wall_clock};

pub use self::bench::{Bench, Cell, Stage, Stopped};
pub use self::bench::{Progress, Trouble};
use crate::judge::stats::{mean, median};
use crate::judge::{Evidence, Figures, Lack, Repeat};
use crate::plan::{Level, Pair, Plan, Side};

const PARITY: Window = Window {
    duration: Nanos::from_secs(2.0),
    warmup: Nanos::ZERO,
};

/// An eval may repeat one disturbed wall replay for each this many that it planned, and always three.
const PLANNED_PER_RETRY: usize = 5;
const LEAST_RETRIES: usize = 3;

/// CPU time for each request has grown if it rose by both this factor and this many microseconds.
const GROWTH: (f64, f64) = (1.5, 10.0);

/// A virtual replay of the whole scenario.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct VirtualReplay {
    pub index: u32,
    pub seed: Seed,
    pub replay: Replay,
}

/// A wall replay that counts.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct WallReplay {
    pub index: u32,
    pub seed: Seed,
    pub replay: Replay,
    /// The same replay on the virtual clock, unless the program was too slow for that.
    pub twin: Option<Replay>,
    /// Its `requests.jsonl`, gzipped.
    pub records: Vec<u8>,
    /// Earlier tries, which the host disturbed.
    pub disturbed: Vec<Replay>,
}

/// Every replay of one program on one level.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Measured {
    pub virtuals: Vec<VirtualReplay>,
    pub walls: Vec<WallReplay>,
    /// Its share of CPU, if it was too slow for the virtual clock.
    pub too_slow: Option<f64>,
}

impl Plan {
    /// Measures both programs on every level. `bench` holds the baseline, then the candidate.
    pub fn measure(
        &self,
        bench: &Bench<'_>,
        launcher: &Path,
    ) -> Result<Vec<Pair<Measured>>, Stopped> {
        let scenarios = |window| {
            self.levels
                .iter()
                .map(|level| level.shortened(window))
                .collect::<Vec<_>>()
        };
        let (starts, whole, short) = (
            scenarios(Some(PARITY)),
            scenarios(None),
            scenarios(self.effort.window),
        );
        bench.virtual_replays(Stage::Parity, &self.cells(&starts, "parity", 1))?;

        let (seeds, twins) = (
            self.cells(&whole, "virtual", self.effort.seeds),
            self.cells(&short, "wall", self.effort.repeats),
        );
        let mut virtuals = bench.virtual_replays(Stage::Virtual, &[&seeds[..], &twins].concat())?;
        let twin_replays = virtuals.split_off(seeds.len());
        let walls = self.wall_replays(bench, launcher, &twins)?;

        let blank = |level: &Level| {
            Pair::from_fn(|side| Measured {
                too_slow: bench.too_slow(side as usize, &level.name),
                ..Measured::default()
            })
        };
        let mut measured: Vec<_> = self.levels.iter().map(blank).collect();
        for (((level, index, side), cell), replay) in
            self.slots(self.effort.seeds).zip(&seeds).zip(virtuals)
        {
            let done = replay.map(|replay| VirtualReplay {
                index,
                seed: cell.seed,
                replay,
            });
            measured[level][side].virtuals.extend(done);
        }
        for (((level, _, side), wall), twin) in
            self.slots(self.effort.repeats).zip(walls).zip(twin_replays)
        {
            measured[level][side]
                .walls
                .push(WallReplay { twin, ..wall });
        }
        Ok(measured)
    }

    /// Each replay's level, index and side.
    fn slots(&self, each: u32) -> impl Iterator<Item = (usize, u32, Side)> {
        self.pieces(each)
            .into_iter()
            .flat_map(|(level, index)| Side::BOTH.map(|side| (level, index, side)))
    }

    fn cells<'a>(&'a self, scenarios: &'a [Scenario], purpose: &str, each: u32) -> Vec<Cell<'a>> {
        let cell = |(level, index, side): (usize, u32, Side)| Cell {
            program: side as usize,
            level: &self.levels[level],
            scenario: &scenarios[level],
            seed: self.seed_of(&self.levels[level], purpose, index, side),
        };
        self.slots(each).map(cell).collect()
    }

    /// The two replays of a pair run on one lane, back to back, taking turns to go first.
    fn wall_replays(
        &self,
        bench: &Bench<'_>,
        launcher: &Path,
        cells: &[Cell<'_>],
    ) -> Result<Vec<WallReplay>, Stopped> {
        let retries = AtomicUsize::new((cells.len() / PLANNED_PER_RETRY).max(LEAST_RETRIES));
        let replay = |lane: Lane, index, cell: &Cell<'_>| {
            let mut disturbed = Vec::new();
            loop {
                let mut records = Gzipped::default();
                let result = wall_clock::replay(
                    &bench.job(cell, lane),
                    launcher,
                    Some(&mut |record| records.add(record)),
                );
                let replay = bench.accept(cell, Stage::Wall, result)?;
                if !replay.disturbed()
                    || retries
                        .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                        .is_err()
                {
                    return Ok(WallReplay {
                        index,
                        seed: cell.seed,
                        replay,
                        twin: None,
                        records: records.finish(),
                        disturbed,
                    });
                }
                disturbed.push(replay);
            }
        };
        let indices = self
            .pieces(self.effort.repeats)
            .into_iter()
            .map(|(_, index)| index);
        let pairs: Vec<_> = indices.zip(cells.chunks(2)).collect();
        let lanes = bench.topology.wall_lanes();
        let replays = bench.in_parallel(
            Stage::Wall,
            &lanes,
            &pairs,
            |(_, pair)| &pair[0],
            |lane, &(index, pair)| {
                let first = index as usize % 2;
                let mut both = [
                    replay(lane, index, &pair[first])?,
                    replay(lane, index, &pair[1 - first])?,
                ];
                both.rotate_left(first);
                Ok(both)
            },
        )?;
        Ok(replays.into_iter().flatten().collect())
    }
}

impl Measured {
    /// Puts the replays of every shard in order. If the program was too slow for some of its `seeds`,
    /// none of them counts.
    pub fn close(&mut self, seeds: u32) {
        self.virtuals.sort_by_key(|done| done.index);
        self.walls.sort_by_key(|wall| wall.index);
        if self.virtuals.len() < seeds as usize {
            self.virtuals.clear();
        }
    }

    fn cpu_trends(&self) -> impl Iterator<Item = [f64; 2]> {
        self.virtuals
            .iter()
            .filter_map(|done| done.replay.cpu_trend_us)
    }

    fn turns_per_request(&self) -> f64 {
        mean(
            self.virtuals
                .iter()
                .map(|done| done.replay.turns as f64 / done.replay.report.n.max(1) as f64),
        )
    }

    /// Whether a wall replay that counts was disturbed.
    pub fn disturbed(&self) -> bool {
        self.walls.iter().any(|wall| wall.replay.disturbed())
    }
}

impl Pair<Measured> {
    /// The candidate's microseconds of CPU for each request, early and late in a replay, if that grows.
    ///
    /// On a busy host the cost of a turn can jump in mid-replay, for any program. So the rise must also
    /// be more than the candidate's turns could cost, going by the dearest that the baseline met.
    pub fn cpu_growth(&self) -> Option<[f64; 2]> {
        let [early, late] = [0, 1].map(|third| {
            median(
                &self
                    .candidate
                    .cpu_trends()
                    .map(|trend| trend[third])
                    .collect::<Vec<_>>(),
            )
        });
        let dearest = self.baseline.cpu_trends().flatten().fold(0.0, f64::max)
            / self.baseline.turns_per_request();
        let noise = (2.0 * dearest).min(2.0 * TURN_ALLOWANCE.ms() * 1e3)
            * self.candidate.turns_per_request();
        (late > early * GROWTH.0 && late > early + GROWTH.1.max(noise)).then_some([early, late])
    }

    /// The figures that decide the level.
    pub fn evidence(&self) -> Evidence {
        let figures = |replay: &Replay| Figures::from(&replay.report);
        let Self {
            baseline,
            candidate,
        } = self;
        let seed = |index: usize| self.map(|one| figures(&one.virtuals[index].replay));
        let repeat = |index: usize| Repeat {
            wall: self.map(|one| figures(&one.walls[index].replay)),
            twin: self
                .map(|one| one.walls[index].twin.as_ref().map(figures))
                .both(),
        };
        let too_slow = baseline
            .too_slow
            .or(candidate.too_slow)
            .map(|_| Lack::TooSlow);
        Evidence {
            seeds: (0..baseline.virtuals.len().min(candidate.virtuals.len()))
                .map(seed)
                .collect(),
            repeats: (0..baseline.walls.len()).map(repeat).collect(),
            lack: too_slow
                .or((baseline.disturbed() || candidate.disturbed()).then_some(Lack::Disturbed)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three replays of two turns a request, each with this CPU time for a request early and late.
    fn measured(trend: [f64; 2]) -> Measured {
        let mut replay = Replay::default();
        (replay.report.n, replay.turns, replay.cpu_trend_us) = (100, 200, Some(trend));
        Measured {
            virtuals: vec![
                VirtualReplay {
                    index: 0,
                    seed: Seed::from_bits(0),
                    replay
                };
                3
            ],
            ..Measured::default()
        }
    }

    #[test]
    fn cpu_growth_must_be_more_than_the_host_did_to_the_baseline() {
        let grows = |baseline, candidate| {
            Pair {
                baseline,
                candidate,
            }
            .map(|&trend| measured(trend))
            .cpu_growth()
            .is_some()
        };
        assert!(grows([3.0, 3.0], [5.0, 25.0]));
        assert!(!grows([3.0, 3.0], [3.0, 12.0]) && !grows([3.0, 3.0], [500.0, 700.0]));
        assert!(!grows([3.0, 25.0], [3.0, 40.0]));
        // A baseline that grows too excuses no more than turns can cost.
        assert!(grows([50.0, 250.0], [50.0, 250.0]));
    }
}
