//! Paths that a release has had, and that must keep compiling.

pub use crate::judge::{
    Evidence, Judged, Lack, Repeat, SiblingReplay, Standard, judge, overall, ranking, score, stats,
};
pub use crate::measure::{
    Bench, Cell, Measured, Progress, Stage, Stopped, Trouble, VirtualReplay, WallReplay,
};
pub use crate::plan::policies::{ADVANCED_POLICIES, BASELINE, POLICIES, REFERENCE, TUNABLE};
pub use crate::plan::{
    DEFAULT_RULES, Effort, Limits, MAX_REPEATS, MAX_SEEDS, MIN_REPEATS, Plan, RulesFile, sibling,
    vary,
};
pub use crate::studies::capacity;
