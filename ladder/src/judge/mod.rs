//! From figures to a verdict or a ranking. Nothing here does any I/O.

mod evidence;
mod figures;
mod holdout;
mod level;
mod limits;
mod overhead;
pub mod ranking;
mod rule;
mod seeds;
pub mod stats;
mod steps;
#[cfg(test)]
mod tests;

pub use self::evidence::{Lack, LevelFigures, Repeat};
pub use self::figures::{Figures, USUAL_EXTRA_LOAD};
pub use self::holdout::{HeldOut, Holdout};
pub use self::level::{Delta, LevelVerdict, Noise, Outcome, Reason, Settle, Wall};
pub use self::rule::{Judged, is_cleared_by_the_wall, judge_level, may_be_worse, overall, score};
pub use self::seeds::Bar;
pub use self::steps::Guide;
