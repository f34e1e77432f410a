//! Runs a plan: a short parity check, the virtual replays, then the wall replays.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tailbench_model::{Nanos, Scenario, Seed, Window};
use tailbench_runner::cores::Lane;
use tailbench_runner::{Replay, records, wall_clock};

use crate::stats::median;
use crate::{
    Bench, Cell, Evidence, Figures, Lack, Level, Pair, Plan, Repeat, Side, Stage, Stopped,
};

const PARITY: Window = Window {
    duration: Nanos::from_secs(2.0),
    warmup: Nanos::ZERO,
};

/// An eval may repeat one disturbed wall replay for each this many that it planned, and always three.
const PLANNED_PER_RETRY: usize = 5;
const LEAST_RETRIES: usize = 3;

/// CPU time for each request has grown if it rose by both this factor and this many microseconds.
const GROWTH: (f64, f64) = (1.5, 10.0);

/// A wall replay that counts.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct WallReplay {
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
    /// Empty if it was too slow to finish them.
    pub virtuals: Vec<(Seed, Replay)>,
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

        // Cells go round the levels and sides, so a cell's position says whose it is.
        let mut measured = vec![Measured::default(); 2 * self.levels.len()];
        let slots = measured.len();
        for (position, (cell, replay)) in seeds.iter().zip(virtuals).enumerate() {
            measured[position % slots]
                .virtuals
                .extend(replay.map(|replay| (cell.seed, replay)));
        }
        for (position, (wall, twin)) in walls.into_iter().zip(twin_replays).enumerate() {
            measured[position % slots]
                .walls
                .push(WallReplay { twin, ..wall });
        }
        let mut measured = measured.into_iter();
        let pair = |level: &Level| {
            Pair::from_fn(|side| {
                let mut one = measured.next().unwrap_or_default();
                one.too_slow = bench.too_slow(side as usize, &level.name);
                if one.virtuals.len() < self.effort.seeds as usize {
                    one.virtuals.clear();
                }
                one
            })
        };
        Ok(self.levels.iter().map(pair).collect())
    }

    /// Going round the levels spreads a noisy spell over all of them, not over all of one's replays.
    fn cells<'a>(&'a self, scenarios: &'a [Scenario], purpose: &str, count: u32) -> Vec<Cell<'a>> {
        let mut cells = Vec::new();
        for index in 0..count {
            for (level, scenario) in self.levels.iter().zip(scenarios) {
                let cell = |side| Cell {
                    program: side as usize,
                    level,
                    scenario,
                    seed: self.seed_of(level, purpose, index, side),
                };
                cells.extend(Side::BOTH.map(cell));
            }
        }
        cells
    }

    /// The two replays of a pair run on one lane, back to back, taking turns to go first.
    fn wall_replays(
        &self,
        bench: &Bench<'_>,
        launcher: &Path,
        cells: &[Cell<'_>],
    ) -> Result<Vec<WallReplay>, Stopped> {
        let retries = AtomicUsize::new((cells.len() / PLANNED_PER_RETRY).max(LEAST_RETRIES));
        let replay = |lane: Lane, cell: &Cell<'_>| {
            let mut disturbed = Vec::new();
            loop {
                let mut lines = Vec::new();
                let result = wall_clock::replay(
                    &bench.job(cell, lane),
                    launcher,
                    Some(&mut |record| records::write(&mut lines, record)),
                );
                let replay = cell.accept(Stage::Wall, result)?;
                if !replay.disturbed()
                    || retries
                        .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                        .is_err()
                {
                    return Ok(WallReplay {
                        seed: cell.seed,
                        replay,
                        twin: None,
                        records: records::gzip(&lines),
                        disturbed,
                    });
                }
                disturbed.push(replay);
            }
        };
        let pairs: Vec<_> = cells
            .chunks(2)
            .enumerate()
            .map(|(index, pair)| (index / self.levels.len() % 2, pair))
            .collect();
        let lanes = bench.topology.wall_lanes();
        let replays = bench.in_parallel(
            Stage::Wall,
            &lanes,
            &pairs,
            |(_, pair)| &pair[0],
            |lane, &(first, pair)| {
                let mut both = [replay(lane, &pair[first])?, replay(lane, &pair[1 - first])?];
                both.rotate_left(first);
                Ok(both)
            },
        )?;
        Ok(replays.into_iter().flatten().collect())
    }
}

impl Measured {
    /// Microseconds of CPU for each request, early and late in a replay, if that grows.
    pub fn cpu_growth(&self) -> Option<[f64; 2]> {
        let trends: Vec<[f64; 2]> = self
            .virtuals
            .iter()
            .filter_map(|(_, replay)| replay.cpu_trend_us)
            .collect();
        let [early, late] = [0, 1]
            .map(|third| median(&trends.iter().map(|trend| trend[third]).collect::<Vec<_>>()));
        (late > early * GROWTH.0 && late > early + GROWTH.1).then_some([early, late])
    }

    /// Whether a wall replay that counts was disturbed.
    pub fn disturbed(&self) -> bool {
        self.walls.iter().any(|wall| wall.replay.disturbed())
    }
}

impl Pair<Measured> {
    /// The figures that decide the level.
    pub fn evidence(&self) -> Evidence {
        let figures = |replay: &Replay| Figures::from(&replay.report);
        let Self {
            baseline,
            candidate,
        } = self;
        let seed = |index: usize| self.map(|one| figures(&one.virtuals[index].1));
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
