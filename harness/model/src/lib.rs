//! The simulated world of tailbench, with no I/O: scenarios, draws, queues, the ledger and scoring.
//!
//! Everything here is a plain state machine that takes the time as an argument, so the wall clock and
//! the virtual clock drive the same code. A replay has two halves, which live in different processes
//! on the wall clock: [`Requests`] sends the load and takes the answers, and [`Downstreams`] serves
//! calls and keeps the ledger. A [`Scorer`] joins them.
//!
//! A [`Scenario`] is made from a [`file::ScenarioFile`], or by `tailbench-formats` from bytes.
//! A replay's figures are a [`Report`], and each request's a [`Record`].
//!
//! Each part of the source uses only those below it:
//!
//! | Part | Holds |
//! |---|---|
//! | `ceiling/` | A cost that no program can beat on a family's draw |
//! | `closed_form.rs` | What a downstream's quantiles should be |
//! | `score/` | Judging each request, and the figures |
//! | `downstreams/` | Stages, queues, shards, tiers and the ledger |
//! | `requests/` | The schedule, keys, callers and the answers |
//! | `episodes.rs` | What an episode does at a given time |
//! | `scenario/` | What a scenario declares, its file and its validation, and the families |
//! | `shape/` | Holding what a user wrote to its type, and saying what is wrong |
//! | `draws.rs`, `inverse_cdf.rs` | Random values, as functions of the seed |
//! | `record.rs`, `violation.rs` | How requests and calls end |
//! | `time.rs` | [`Nanos`] |

mod ceiling;
pub mod closed_form;
mod downstreams;
mod draws;
mod episodes;
mod inverse_cdf;
mod record;
mod requests;
mod scenario;
mod score;
pub mod shape;
mod time;
mod violation;

pub use downstreams::*;
pub use draws::{Draws, Seed};
pub use record::*;
pub use requests::*;
pub use scenario::limits::MAX_REQUESTS;
pub use scenario::{
    ArrivalProcess, Ask, CallLog, Callers, Cancellation, Canned, Class, ClassFields, Contention,
    Distribution, Downstream, DownstreamFields, Episodes, FamilyFile, Fleet, FurtherAttempts,
    Guessed, GuessedOverall, Keys, LoadFields, LoggedCall, Mishap, Operation, OwnRetries, Quota,
    Recurrence, Scenario, Shards, Slot, Spells, Surge, Window, file, limits, sha256_hex,
};
pub use score::*;
pub use time::Nanos;
pub use violation::Violation;
