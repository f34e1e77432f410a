//! The hedging lab: the harness's own model, in process, with one hedge built in.

mod advice;
mod config;
mod delays;
mod if_safe;
mod policy;
mod row;
mod simulate;
mod survey;
mod system;

pub use self::advice::{ASSUMPTIONS, Advice, Adviser, Passed};
pub use self::config::Config;
pub use self::delays::candidate_delays;
pub use self::if_safe::{IfSafe, if_safe};
pub use self::row::{Effect, Row};
pub(crate) use self::simulate::plain_latencies;
pub use self::simulate::{plain_and_hedged, simulate, simulate_each};
pub use self::survey::{Counsel, Survey};
pub use self::system::{PRESETS, Shape, System};
