//! Many tailbench replays: the rules, the plan, and the statistics that turn figures into a verdict.
//!
//! [`Plan::measure`] runs the replays and [`judge`] decides each level. The second does no I/O.

mod bench;
pub mod capacity;
pub mod explain;
mod figures;
mod holdout;
mod judge;
pub mod lab;
mod measure;
mod plan;
mod policies;
pub mod ranking;
mod rules;
mod shard;
mod sibling;
pub mod stats;
pub mod vary;

pub use bench::{Bench, Cell, Progress, Stage, Stopped, Trouble};
pub use figures::{Figures, Pair, Side};
pub use holdout::{HeldOut, Holdout, SiblingReplay};
pub use judge::{
    Delta, Evidence, Judged, Lack, LevelVerdict, Noise, Outcome, Reason, Repeat, Settle, Standard,
    Wall, judge, overall, score,
};
pub use measure::{Measured, VirtualReplay, WallReplay};
pub use plan::{Level, Plan};
pub use policies::{ADVANCED_POLICIES, BASELINE, POLICIES, REFERENCE, TUNABLE};
pub use rules::{Class, Effort, Limits, MAX_REPEATS, MAX_SEEDS, MIN_REPEATS, Rules, RulesFile};
pub use shard::Shard;
pub use sibling::sibling;

/// The rules that ship with the tool.
pub const DEFAULT_RULES: &str = include_str!("../ladder.toml");
