//! From figures to a verdict or a ranking. Nothing here does any I/O.

mod figures;
mod holdout;
mod level;
pub mod ranking;
mod rule;
pub mod stats;
#[cfg(test)]
mod tests;

pub use self::figures::Figures;
pub use self::holdout::{HeldOut, Holdout, SiblingReplay};
pub use self::level::{Delta, LevelVerdict, Noise, Outcome, Reason, Settle, Wall};
pub use self::rule::{Evidence, Judged, Lack, Repeat, Standard, judge, overall, score};
