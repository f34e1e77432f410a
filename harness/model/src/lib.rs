//! The simulated world of tailbench, with no I/O: scenarios, draws, queues, the ledger and scoring.
//!
//! Everything here is a plain state machine that takes the time as an argument, so the wall clock and
//! the virtual clock drive the same code. A replay has two halves, which live in different processes
//! on the wall clock: [`Requests`] sends the load and takes the answers, and [`Downstreams`] serves
//! calls and keeps the ledger. A [`Scorer`] joins them.

mod arrivals;
pub mod closed_form;
mod distribution;
mod downstreams;
mod draws;
mod episodes;
mod inverse_cdf;
mod keys;
mod ledger;
mod record;
mod requests;
pub mod samples;
mod scenario;
mod score;
mod time;
pub mod toml_file;
mod violation;

pub use arrivals::{Arrival, ArrivalProcess, Timeline};
pub use distribution::Distribution;
pub use downstreams::{Call, Downstreams, Order, Reply};
pub use draws::{Draws, Seed};
pub use episodes::{Episodes, Mishap, Recurrence, Surge};
pub use keys::Keys;
pub use ledger::{Ledger, Page};
pub use record::{CallKind, CallOutcome, Outcome, RECORD_SCHEMA, Record, Span, is_default};
pub use requests::{Dispatch, Requests, Sent};
pub use scenario::{
    Cancellation, Class, Downstream, MAX_REQUESTS, Scenario, ScenarioFile, Shards, Window,
    sha256_hex,
};
pub use score::{
    Lateness, REPORT_SCHEMA, Report, Scorer, Tally, cvar_99, has_headroom, nearest_rank,
    standard_deviation,
};
pub use time::Nanos;
pub use violation::Violation;
