//! The front door of tailbench: the git guard, builds, stored results and the command line.
//!
//! [`eval`] is one function from a [`Request`] to a [`Verdict`], which reports its progress as
//! [`Event`]s. The command line is a thin caller of it.

mod base;
pub mod build;
pub mod capacity;
pub mod cli;
pub mod compare;
mod context;
pub mod doctor;
mod eval;
mod event;
mod git;
pub mod history;
mod measuring;
mod shipped;
mod source;
mod stored;
pub mod sweep;
mod verdict;
mod warning;

pub use context::Context;
pub use eval::{Request, eval};
pub use event::{Event, Severity};
pub use source::{Choice, Source};
pub use verdict::{Gate, Gates, HostSummary, Ruling, Verdict};
pub use warning::{Note, Warning};
