//! Tells an agent whether its edit lowered tail latency, measured against noise.
//!
//! [`eval`] is one function from a [`Request`] to a [`Verdict`]. It runs in a [`Context`], and reports its progress
//! as [`Event`]s. [`gate`] judges a pull request, [`plan`] and [`merge`] spread an eval over hosts, and [`init`] makes
//! a repository. For anything else, call the `tailbench` command with `--json`.
//!
//! ```no_run
//! use tailbench::{Choice, Context, Request};
//!
//! let mut request = Request::default();
//! request.candidate = Choice::File("my.rs".into());
//! let context = Context::new(".".into(), "tailbench".into(), Default::default(), &|_| {});
//! println!("{}", tailbench::eval(&request, &context).summary);
//! ```
//!
//! Each folder of the source uses only those after it: `frontends`, `commands`, `eval`, `results`, `compile`,
//! `project`.

mod commands;
mod compile;
mod eval;
mod frontends;
mod project;
mod released;
mod results;

pub use commands::gate::{Decision, Gated, gate};
pub use commands::init::init;
pub use eval::{Planned, Request, eval, merge, plan};
pub use project::{Choice, Context, Event, LoadLimit, Severity, Source};
#[doc(hidden)]
pub use released::*;
pub use results::{
    Demands, Format, Gate, Gates, Headroom, HostSummary, Note, Ruling, Verdict, Warning,
};

/// For this project's own tests: the command line in process, and a place for a fake. It may change in any release.
#[doc(hidden)]
pub mod testing {
    pub use crate::frontends::cli::{Reply, reply};
    pub use crate::project::context::StandIn;
}
