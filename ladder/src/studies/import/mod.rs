//! From a service's traces to a scenario that matches it. `docs/import.md` gives the method.
//!
//! [`Spans`] reads the files. [`Observed`] finds one service's requests in them, [`Draft`] sorts those into classes
//! and writes the scenario, and [`Fit`] replays it.

mod arrivals;
mod draft;
mod fit;
mod formats;
mod requests;
mod shapes;
mod spans;
mod stream;
mod text;

pub use self::draft::{Assumptions, Draft, Guess, Setting};
pub use self::fit::{Fit, FitRow};
pub use self::requests::{Candidate, Observed};
pub use self::shapes::ClassFound;
pub use self::spans::{MAX_SPANS, Spans};
