//! Runs a schedule: a short check of the answers, the virtual replays, the wall replays, then the siblings.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tailbench_model::{Nanos, Scenario, Window};
use tailbench_runner::cores::Lane;
use tailbench_runner::records::Gzipped;

use super::{Bench, Cell, Done, Kind, Place, ReplaySet, Stage, Stopped};
use crate::plan::{Pair, Schedule, Shard, Side};

const PARITY: Window = Window {
    duration: Nanos::from_secs(2.0),
    warmup: Nanos::ZERO,
};

/// An eval may repeat one disturbed wall replay for each this many that it planned, and always three.
const PLANNED_PER_RETRY: usize = 5;
const LEAST_RETRIES: usize = 3;

/// A replay to run, and where it will belong.
type Task<'a> = (Place, Cell<'a>);

impl Schedule {
    /// Measures both programs on every level. `bench` holds the baseline, then the candidate.
    ///
    /// After each batch of seeds, `is_open` is asked of each level whether it needs the next. A shard cannot know
    /// that, so it runs its share of the most that a level could need.
    pub fn run(
        &self,
        bench: &Bench<'_>,
        launcher: &Path,
        is_open: impl Fn(&ReplaySet, usize) -> bool,
    ) -> Result<ReplaySet, Stopped> {
        let starts = self.scenarios(Some(PARITY));
        run_virtual(
            bench,
            Stage::Parity,
            &self.tasks(&starts, Kind::Virtual, "parity", 1),
        )?;

        let whole = self.scenarios(None);
        let short = self.scenarios(self.workload.window);
        let mut waiting = self.tasks(&whole, Kind::Virtual, "virtual", self.workload.max_seeds);
        let mut twins = self.tasks(&short, Kind::Twin, "wall", self.workload.repeats);
        let mut set = ReplaySet::default();
        for seeds in self.workload.looks() {
            let mut batch: Vec<Task<'_>> = waiting
                .extract_if(.., |(place, _)| place.index < seeds)
                .collect();
            batch.append(&mut twins);
            set.union(run_virtual(bench, Stage::Virtual, &batch)?);
            if self.shard == Shard::WHOLE {
                let open: Vec<bool> = (0..self.levels.len())
                    .map(|level| is_open(&set, level))
                    .collect();
                waiting.retain(|(place, _)| open[place.level]);
            }
        }
        let walls = self.tasks(&short, Kind::Wall, "wall", self.workload.repeats);
        set.union(run_wall(bench, launcher, &walls)?);
        for (position, level) in self.levels.iter().enumerate() {
            for side in Side::BOTH {
                set.set_too_slow(position, side, bench.too_slow(side as usize, &level.name));
            }
        }
        if self.holdout {
            set.union(self.run_siblings(bench)?);
        }
        Ok(set)
    }

    /// One virtual replay of both programs on each sibling.
    pub(crate) fn run_siblings(&self, bench: &Bench<'_>) -> Result<ReplaySet, Stopped> {
        let pieces = self.pieces(self.workload.seeds);
        let siblings: Vec<_> = pieces
            .iter()
            .map(|&(level, index)| self.sibling(level, index))
            .collect();
        let mut tasks = Vec::new();
        for (&(position, index), (level, seed)) in pieces.iter().zip(&siblings) {
            for side in Side::BOTH {
                let cell = Cell {
                    program: side as usize,
                    level,
                    scenario: &level.scenario,
                    seed: *seed,
                };
                tasks.push((Place::new(position, side, Kind::Sibling, index), cell));
            }
        }
        run_virtual(bench, Stage::Holdout, &tasks)
    }

    fn scenarios(&self, window: Option<Window>) -> Vec<Scenario> {
        self.levels
            .iter()
            .map(|level| level.shortened(window))
            .collect()
    }

    /// This shard's part of `each` pairs on every level, with seeds derived for `purpose`.
    fn tasks<'a>(
        &'a self,
        scenarios: &'a [Scenario],
        kind: Kind,
        purpose: &str,
        each: u32,
    ) -> Vec<Task<'a>> {
        let mut tasks = Vec::new();
        for (position, index) in self.pieces(each) {
            let level = &self.levels[position];
            for side in Side::BOTH {
                let seed = self.seed_of(level, purpose, index, side);
                let cell = Cell {
                    program: side as usize,
                    level,
                    scenario: &scenarios[position],
                    seed,
                };
                tasks.push((Place::new(position, side, kind, index), cell));
            }
        }
        tasks
    }
}

fn run_virtual(bench: &Bench<'_>, stage: Stage, tasks: &[Task<'_>]) -> Result<ReplaySet, Stopped> {
    let cells: Vec<Cell<'_>> = tasks.iter().map(|&(_, cell)| cell).collect();
    let mut set = ReplaySet::default();
    for ((place, cell), replay) in tasks.iter().zip(bench.virtual_replays(stage, &cells)?) {
        if let Some(replay) = replay {
            set.insert(*place, Done::new(cell.seed, replay));
        }
    }
    Ok(set)
}

/// The two replays of a pair run on one lane, back to back, taking turns to go first.
fn run_wall(bench: &Bench<'_>, launcher: &Path, tasks: &[Task<'_>]) -> Result<ReplaySet, Stopped> {
    let retries = AtomicUsize::new((tasks.len() / PLANNED_PER_RETRY).max(LEAST_RETRIES));
    let may_retry = || {
        retries
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_ok()
    };
    let replay = |lane: Lane, cell: &Cell<'_>| {
        let mut discarded = Vec::new();
        loop {
            let mut records = Gzipped::default();
            let job = bench.job(cell, lane);
            let result = bench.replayer.on_wall_clock(
                &job,
                launcher,
                Some(&mut |record| records.add(record)),
            );
            let replay = bench.accept(cell, Stage::Wall, result)?;
            if !replay.disturbed() || !may_retry() {
                return Ok(Done {
                    seed: cell.seed,
                    replay,
                    records: records.finish(),
                    discarded,
                });
            }
            discarded.push(replay);
        }
    };
    let pairs: Vec<Pair<Task<'_>>> = tasks
        .chunks(2)
        .map(|pair| Pair::from_fn(|side| pair[side as usize]))
        .collect();
    let run_pair = |lane, pair: &Pair<Task<'_>>| {
        let mut order = Side::BOTH;
        order.rotate_left(pair.baseline.0.index as usize % 2);
        let mut set = ReplaySet::default();
        for (place, cell) in order.map(|side| &pair[side]) {
            set.insert(*place, replay(lane, cell)?);
        }
        Ok(set)
    };
    let lanes = bench.topology.wall_lanes();
    let mut all = ReplaySet::default();
    for set in bench.in_parallel(
        Stage::Wall,
        &lanes,
        &pairs,
        |pair| &pair.baseline.1,
        run_pair,
    )? {
        all.union(set);
    }
    Ok(all)
}
