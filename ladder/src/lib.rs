//! Many tailbench replays: the rules, the plan, and the statistics that turn figures into a verdict.
//!
//! [`Plan::measure`] runs the replays and [`judge`] decides each level. The second does no I/O.

mod bench;
mod figures;
mod judge;
mod measure;
mod plan;
mod rules;
pub mod stats;

pub use bench::{Bench, Cell, Progress, Stage, Stopped, Trouble};
pub use figures::{Figures, Pair, Side};
pub use judge::{
    Delta, Evidence, Judged, Lack, LevelVerdict, Noise, Outcome, Reason, Repeat, Settle, Standard,
    Wall, judge, overall, score,
};
pub use measure::{Measured, WallReplay};
pub use plan::{Level, Plan};
pub use rules::{Class, Effort, Limits, MAX_REPEATS, MAX_SEEDS, MIN_REPEATS, Rules};

/// The rules that ship with the tool.
pub const DEFAULT_RULES: &str = include_str!("../ladder.toml");

/// The baseline that ships with the tool.
pub const BASELINE: &str = include_str!("../policies/concurrent.rs");
