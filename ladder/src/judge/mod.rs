//! From figures to a verdict or a ranking. Nothing here does any I/O.
//!
//! The rule is [`judge_level`]. It takes [`LevelFigures`], which are pairs of figures, and does not ask what ran them.

mod ageing;
mod case;
mod ceiling;
mod evidence;
mod figures;
mod holdout;
mod level;
mod limits;
mod overhead;
pub mod ranking;
mod rule;
mod score;
mod seeds;
mod standard_error;
pub mod stats;
mod steps;
#[cfg(test)]
mod tests;
mod ties;
mod view;

pub use self::ageing::Ageing;
pub use self::ceiling::Ceiling;
pub use self::evidence::{Lack, LevelFigures, Repeat};
pub use self::figures::{Figures, USUAL_EXTRA_LOAD};
pub use self::holdout::{HeldOut, Holdout};
pub use self::level::{Delta, LevelVerdict, Noise, Outcome, Reason, RestOfLevel, Settle, Wall};
pub use self::rule::{Judged, is_cleared_by_the_wall, judge_level};
pub use self::score::{overall, score, score_interval};
pub use self::seeds::Bar;
pub use self::steps::Guide;
pub use self::ties::ranks_with_ties;
