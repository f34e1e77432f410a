//! From figures to a verdict or a ranking. Nothing here does any I/O.

mod evidence;
mod figures;
mod holdout;
mod level;
mod limits;
pub mod ranking;
mod rule;
pub mod stats;
#[cfg(test)]
mod tests;

pub use self::evidence::{Lack, LevelFigures, Repeat};
pub use self::figures::Figures;
pub use self::holdout::{HeldOut, Holdout};
pub use self::level::{Delta, LevelVerdict, Noise, Outcome, Reason, Settle, Wall};
pub use self::rule::{Bar, Judged, judge_level, overall, score};
