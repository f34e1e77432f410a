//! Paths that a release has had, and adapters for the released types that cannot grow.

#![allow(missing_docs, reason = "each stands for a documented type or function")]

use std::path::Path;
use std::time::Duration;

use tailbench_model::{Seed, Window};
use tailbench_runner::Replay;

use crate::judge::{Bar, Figures, Holdout, LevelFigures, judge_level};
pub use crate::judge::{Judged, Lack, Repeat, overall, ranking, score, stats};
pub use crate::measure::{Bench, Cell, Progress, Stage, Stopped, Trouble};
use crate::measure::{Done, Kind, Place, ReplaySet};
pub use crate::plan::policies::{ADVANCED_POLICIES, BASELINE, POLICIES, REFERENCE, TUNABLE};
use crate::plan::{Class, Level, Pair, Rules, Schedule, Shard, Side, Workload};
pub use crate::plan::{
    DEFAULT_RULES, Limits, MAX_REPEATS, MAX_SEEDS, MIN_REPEATS, RulesFile, sibling, vary,
};
pub use crate::studies::capacity;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    pub seeds: u32,
    pub repeats: u32,
    pub window: Option<Window>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub levels: Vec<Level>,
    pub effort: Effort,
    pub holdout: bool,
    pub seed: Seed,
    pub shard: Shard,
    pub salt: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Standard {
    pub min_effect: f64,
    pub levels: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub seeds: Vec<Pair<Figures>>,
    pub repeats: Vec<Repeat>,
    pub lack: Option<Lack>,
}

#[derive(Clone, Debug, Default)]
pub struct Measured {
    pub virtuals: Vec<VirtualReplay>,
    pub walls: Vec<WallReplay>,
    pub too_slow: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct VirtualReplay {
    pub index: u32,
    pub seed: Seed,
    pub replay: Replay,
}

#[derive(Clone, Debug)]
pub struct WallReplay {
    pub index: u32,
    pub seed: Seed,
    pub replay: Replay,
    pub twin: Option<Replay>,
    pub records: Vec<u8>,
    pub disturbed: Vec<Replay>,
}

#[derive(Clone, Debug)]
pub struct SiblingReplay {
    pub index: u32,
    pub level: Level,
    pub seed: Seed,
    pub replays: Pair<Option<Replay>>,
}

pub fn judge(name: &str, evidence: &Evidence, standard: Standard) -> Judged {
    let Evidence {
        seeds,
        repeats,
        lack,
    } = evidence.clone();
    let figures = LevelFigures {
        seeds,
        repeats,
        lack,
    };
    judge_level(
        name,
        &figures,
        &Bar::new(standard.min_effect, standard.levels),
    )
}

impl Rules {
    #[doc(hidden)]
    pub fn effort(&self, class: Class) -> Effort {
        // A plan has one look, so a class that starts on a handful of seeds gets more.
        let workload = self.workload(class);
        let Workload {
            repeats, window, ..
        } = workload;
        let seeds = workload.siblings();
        Effort {
            seeds,
            repeats,
            window,
        }
    }
}

impl Plan {
    fn schedule(&self) -> Schedule {
        let Effort {
            seeds,
            repeats,
            window,
        } = self.effort;
        let workload = Workload {
            seeds,
            max_seeds: seeds,
            repeats,
            window,
            calm_window: None,
        };
        Schedule {
            holdout: self.holdout,
            shard: self.shard,
            salt: self.salt,
            ..Schedule::new(self.levels.clone(), workload, self.seed)
        }
    }

    pub fn seed_of(&self, level: &Level, purpose: &str, index: u32, side: Side) -> Seed {
        self.schedule().seed_of(level, purpose, index, side)
    }

    pub fn wall_time(&self) -> Duration {
        self.schedule().wall_time()
    }

    pub fn time_limit(&self) -> Duration {
        self.schedule().time_limit()
    }

    pub fn measure(
        &self,
        bench: &Bench<'_>,
        launcher: &Path,
    ) -> Result<Vec<Pair<Measured>>, Stopped> {
        let schedule = Schedule {
            holdout: false,
            ..self.schedule()
        };
        let mut steps = schedule.every_step().into_iter();
        let set = schedule.run(bench, launcher, |_| steps.next())?;
        let level = |level| Pair::from_fn(|side| Measured::from_set(&set, level, side));
        Ok((0..self.levels.len()).map(level).collect())
    }

    pub fn siblings(&self) -> Vec<Vec<SiblingReplay>> {
        self.siblings_in(&ReplaySet::default())
    }

    pub fn measure_siblings(&self, bench: &Bench<'_>) -> Result<Vec<Vec<SiblingReplay>>, Stopped> {
        Ok(self.siblings_in(&self.schedule().run_siblings(bench)?))
    }

    fn siblings_in(&self, set: &ReplaySet) -> Vec<Vec<SiblingReplay>> {
        let schedule = self.schedule();
        let mut siblings = vec![Vec::new(); self.levels.len()];
        for (position, index) in schedule.pieces(self.effort.seeds) {
            let (level, seed) = schedule.sibling(position, index);
            let replays = Pair::from_fn(|side| {
                copy_of(set, Place::new(position, side, Kind::Sibling, index))
            });
            siblings[position].push(SiblingReplay {
                index,
                level,
                seed,
                replays,
            });
        }
        siblings
    }
}

fn copy_of(set: &ReplaySet, place: Place) -> Option<Replay> {
    set.get(place).map(|done| done.replay.clone())
}

impl Measured {
    fn from_set(set: &ReplaySet, level: usize, side: Side) -> Self {
        let virtuals = set
            .of(level, side, Kind::Virtual)
            .map(|(index, done)| VirtualReplay {
                index,
                seed: done.seed,
                replay: done.replay.clone(),
            });
        let walls = set
            .of(level, side, Kind::Wall)
            .map(|(index, done)| WallReplay {
                index,
                seed: done.seed,
                replay: done.replay.clone(),
                twin: copy_of(set, Place::new(level, side, Kind::Twin, index)),
                records: done.records.clone(),
                disturbed: done.discarded.clone(),
            });
        Self {
            virtuals: virtuals.collect(),
            walls: walls.collect(),
            too_slow: set.too_slow(level, side),
        }
    }

    pub fn close(&mut self, seeds: u32) {
        self.virtuals.sort_by_key(|done| done.index);
        self.walls.sort_by_key(|wall| wall.index);
        if self.virtuals.len() < seeds as usize {
            self.virtuals.clear();
        }
    }

    pub fn disturbed(&self) -> bool {
        self.walls.iter().any(|wall| wall.replay.disturbed())
    }
}

/// These types pair replays by their position in a list.
fn to_set(levels: &[Pair<Measured>], siblings: &[Vec<SiblingReplay>]) -> ReplaySet {
    let mut set = ReplaySet::default();
    for (level, pair) in levels.iter().enumerate() {
        for side in Side::BOTH {
            set.set_too_slow(level, side, pair[side].too_slow);
            let mut add = |kind, index, seed, replay: Option<&Replay>| {
                if let Some(replay) = replay {
                    set.insert(
                        Place::new(level, side, kind, index),
                        Done::new(seed, replay.clone()),
                    );
                }
            };
            for (index, one) in (0..).zip(&pair[side].virtuals) {
                add(Kind::Virtual, index, one.seed, Some(&one.replay));
            }
            for (index, wall) in (0..).zip(&pair[side].walls) {
                add(Kind::Wall, index, wall.seed, Some(&wall.replay));
                add(Kind::Twin, index, wall.seed, wall.twin.as_ref());
            }
            for (index, sibling) in (0..).zip(siblings.get(level).into_iter().flatten()) {
                add(
                    Kind::Sibling,
                    index,
                    sibling.seed,
                    sibling.replays[side].as_ref(),
                );
            }
        }
    }
    set
}

impl Pair<Measured> {
    #[doc(hidden)]
    pub fn cpu_growth(&self) -> Option<[f64; 2]> {
        to_set(std::slice::from_ref(self), &[]).cpu_growth(0)
    }

    #[doc(hidden)]
    pub fn evidence(&self) -> Evidence {
        let LevelFigures {
            seeds,
            repeats,
            lack,
            ..
        } = to_set(std::slice::from_ref(self), &[]).figures(0);
        Evidence {
            seeds,
            repeats,
            lack,
        }
    }
}

impl Holdout {
    #[doc(hidden)]
    pub fn judge(
        judged: &[Judged],
        measured: &[Pair<Measured>],
        siblings: &[Vec<SiblingReplay>],
        standard: Standard,
    ) -> Self {
        let count = siblings.first().map_or(0, Vec::len) as u32;
        Self::of(
            judged,
            &to_set(measured, siblings),
            count,
            &Bar::new(standard.min_effect, standard.levels),
        )
    }
}
