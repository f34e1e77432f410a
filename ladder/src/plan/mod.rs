//! Which replays an eval runs. It is fixed before anything is measured.

mod pair;
pub mod policies;
mod rules;
mod shard;
mod sibling;
pub mod vary;

use std::time::Duration;

use tailbench_model::{Scenario, Seed, Window};

pub use self::pair::{Pair, Side};
pub use self::rules::{
    Class, Effort, Limits, MAX_REPEATS, MAX_SEEDS, MIN_REPEATS, Rules, RulesFile,
};
pub use self::shard::Shard;
pub use self::sibling::sibling;

/// The rules that ship with the tool.
pub const DEFAULT_RULES: &str = include_str!("../../ladder.toml");

/// A scenario under its name in the ladder.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Level {
    pub name: String,
    pub scenario: Scenario,
}

impl Level {
    /// The start of the scenario, unless the scenario is shorter than `window`.
    pub fn shortened(&self, window: Option<Window>) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.window = window
            .filter(|short| short.duration < scenario.window.duration)
            .unwrap_or(scenario.window);
        scenario
    }

    /// The level's `index`th seed for `purpose`. It does not depend on which other levels run.
    pub fn seed(&self, master: Seed, purpose: &str, index: u32) -> Seed {
        master.derive(&format!("{purpose} {}", self.name), index.into())
    }
}

/// The replays of one eval.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Plan {
    pub levels: Vec<Level>,
    pub effort: Effort,
    /// Whether each seed also gets a sibling of its level.
    pub holdout: bool,
    /// Every replay's seed comes from this one.
    pub seed: Seed,
    /// The part to run here.
    pub shard: Shard,
    /// Gives the candidate other draws than the baseline, so that one program can be compared with
    /// itself to calibrate the statistics. No command sets it.
    pub salt: Option<u64>,
}

/// The virtual clock is expected to run at least this many requests a second, on a poor host.
const SLOW_VIRTUAL_RPS: f64 = 10_000.0;

impl Plan {
    /// The seed that `side` meets in a replay.
    pub fn seed_of(&self, level: &Level, purpose: &str, index: u32, side: Side) -> Seed {
        let seed = level.seed(self.seed, purpose, index);
        self.salt
            .filter(|_| side == Side::Candidate)
            .map_or(seed, |salt| seed.derive("salt", salt))
    }

    /// How long the wall replays take, one after another.
    pub fn wall_time(&self) -> Duration {
        let pair = |(level, _): (usize, u32)| {
            Duration::from(
                self.levels[level]
                    .shortened(self.effort.window)
                    .window
                    .duration,
            ) * 2
        };
        self.pieces(self.effort.repeats).into_iter().map(pair).sum()
    }

    /// This shard's part of `each` seeds on every level.
    pub(crate) fn pieces(&self, each: u32) -> Vec<(usize, u32)> {
        self.shard.pieces(self.levels.len(), each)
    }

    /// A time limit that only a stuck eval should meet: three times what the replays take on a poor
    /// host, plus what a candidate may compute without being too slow for the virtual clock.
    pub fn time_limit(&self) -> Duration {
        let replay_s = |scenario: &Scenario| {
            6.0 * scenario.expected_requests() / SLOW_VIRTUAL_RPS
                + tailbench_runner::virtual_clock::MAX_CPU_SHARE * scenario.window.duration.secs()
        };
        let virtual_s = self
            .levels
            .iter()
            .map(|level| replay_s(&level.scenario))
            .sum::<f64>()
            * f64::from(self.effort.seeds * if self.holdout { 3 } else { 1 } + self.effort.repeats);
        Duration::from_secs(120) + self.wall_time() * 3 + Duration::from_secs_f64(virtual_s)
    }
}
