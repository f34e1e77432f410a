//! The front door of tailbench: the git guard, builds, stored results and the command line.
//!
//! [`eval`] is one function from a [`Request`] to a [`Verdict`], which reports its progress as
//! [`Event`]s. The command line, the MCP server and the loop are thin callers of it.

mod base;
pub mod build;
pub mod capacity;
pub mod cli;
pub mod compare;
mod context;
pub mod doctor;
mod eval;
mod event;
pub mod explain;
mod formats;
mod gate;
mod git;
pub mod history;
mod init;
pub mod lab;
mod lab_server;
mod mcp;
mod measuring;
pub mod optimise;
mod pin;
pub mod report;
pub mod schema;
mod shard_set;
mod shipped;
mod source;
mod stored;
pub mod sweep;
mod verdict;
mod warning;

pub use context::Context;
pub use eval::{Demands, Planned, Request, eval, merge, plan};
pub use event::{Event, Severity};
pub use formats::Format;
pub use gate::{Decision, Gated, gate};
pub use init::init;
pub use source::{Choice, Source};
pub use verdict::{Gate, Gates, Headroom, HostSummary, Ruling, Verdict};
pub use warning::{Note, Warning};
