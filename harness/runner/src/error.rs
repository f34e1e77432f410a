//! Why a replay gave no figures.

use std::io;

use serde::{Deserialize, Serialize};
use tailbench_model::Violation;
use tailbench_wire::BadFrame;

use crate::{Code, Problem};

/// The cure for a program that starts Tokio itself.
pub const OWN_RUNTIME: &str = "`tailbench_abi::serve` makes the runtime. Remove #[tokio::main] or your own runtime, and call `serve` from a plain `fn main() -> ExitCode`.";

/// Why a replay gave no figures.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program's fault.
    #[error("{0}")]
    Program(Box<Failure>),
    /// The program computes too much for the virtual clock, on which computing takes no time.
    #[error("the program is too slow for the virtual clock")]
    TooSlow {
        /// Its own CPU time over the simulated time.
        cpu_share: f64,
    },
    /// SIGINT or SIGTERM.
    #[error("canceled")]
    Canceled,
    /// The time limit has passed.
    #[error("the time limit passed")]
    TimedOut,
    /// The harness or the host failed.
    #[error("{0}")]
    Harness(String),
}

/// A program's fault, with what it printed.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("the program {}: {fault}", if *.started { "failed" } else { "did not start" })]
#[allow(missing_docs)]
pub struct Failure {
    pub fault: Fault,
    /// Whether it had said that it was ready.
    pub started: bool,
    pub log: String,
}

/// What a program did wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Fault {
    #[error("it was not ready after {0} s")]
    NeverReady(f64),
    #[error("it {0}")]
    Panicked(String),
    #[error("it tried to start a thread, and threads are not allowed")]
    Thread,
    #[error("it ran out of memory; the limit is {} MiB", crate::sandbox::MEMORY >> 20)]
    OutOfMemory,
    #[error("it ended early, with {0}")]
    Exited(String),
    #[error("it closed its connection early")]
    Disconnected,
    #[error("it hung: it did not go idle for {0} s")]
    Hung(f64),
    #[error("it never answered any of {0} requests")]
    NeverAnswered(u64),
    #[error("it flooded its output with over {} MiB", crate::log::FLOOD >> 20)]
    FloodedOutput,
    #[error(transparent)]
    Violation(Violation),
    #[error("it broke the protocol: it sent {0}")]
    Garbage(String),
}

impl Fault {
    fn hint(&self) -> &'static str {
        match self {
            Self::NeverReady(_) | Self::Exited(_) | Self::Disconnected => {
                "Call tailbench_abi::serve from main, and let it run until it returns."
            }
            Self::Panicked(message) if message.contains("makes the runtime") => OWN_RUNTIME,
            Self::Panicked(_) => "Fix the panic: one in any task ends the replay.",
            Self::Thread => "Use tokio::spawn.",
            Self::OutOfMemory => "Bound what the program keeps.",
            Self::Hung(_) => "Look for a loop that never awaits, or a lock held across an await.",
            Self::NeverAnswered(_) => "Look for a future that never resolves.",
            Self::FloodedOutput => "Print less.",
            Self::Violation(Violation::CallFlood { .. }) => {
                "Bound the number of attempts for each request."
            }
            Self::Violation(_) | Self::Garbage(_) => {
                "Talk to the harness only through tailbench_abi."
            }
        }
    }

    /// As the fault of a program that was not yet ready.
    pub(crate) fn at_start(self) -> Error {
        Error::Program(Box::new(Failure {
            fault: self,
            started: false,
            log: String::new(),
        }))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Program(Box::new(Failure {
            fault,
            started: true,
            log: String::new(),
        }))
    }
}

impl From<BadFrame> for Fault {
    fn from(bad: BadFrame) -> Self {
        Self::Garbage(bad.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Harness(error.to_string())
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (code, hint) = match &error {
            Error::Program(failure) if failure.started => (Code::RunFail, failure.fault.hint()),
            Error::Program(failure) => (Code::TargetFail, failure.fault.hint()),
            Error::TooSlow { .. } => (Code::RunFail, "Compute less, or use the wall clock."),
            Error::Canceled => (Code::Canceled, "Run it again when you are ready."),
            Error::TimedOut => (
                Code::RunFail,
                "Make the program faster, or raise --timeout-s.",
            ),
            Error::Harness(_) => (
                Code::RunFail,
                "This was not the program's doing. Once that is put right, run it again.",
            ),
        };
        code.problem(error, hint)
    }
}
