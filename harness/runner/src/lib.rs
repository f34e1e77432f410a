//! One tailbench replay: processes, pinning, the sandbox and both clocks.
//!
//! [`virtual_clock::replay`] and [`wall_clock::replay`] each run one program binary against one seed.
//! [`Run`] stores replays as a result folder.

#[allow(unsafe_code)]
pub mod child;
pub mod cores;
mod error;
mod exit;
mod flags;
mod folder;
mod host;
mod host_lock;
#[allow(unsafe_code)]
mod kernel;
mod log;
mod program;
pub mod project;
pub mod records;
mod replay;
mod run;
mod run_file;
mod sandbox;
mod stop;
mod terminal;
mod translate;
pub mod virtual_clock;
pub mod vitals;
pub mod wall_clock;

#[doc(hidden)]
pub use error::OWN_RUNTIME;
pub use error::{Error, Failure, Fault};
pub use exit::{Code, Diagnostic, Problem};
pub use flags::{RunFlags, WindowFlags};
pub use folder::Folder;
pub use host::Host;
pub use host_lock::{Access, HostLock};
pub use log::BoundedLog;
pub use replay::{Clock, Job, Keep, Replay, Usage, is_disturbed};
pub use run::{Provenance, Run, Stored, describe, failure};
pub use run_file::{Conduct, RUN_SCHEMA, RunFile, Versions};
pub use sandbox::Sandbox;
pub use stop::Stop;
pub use terminal::{Printed, print, say};
