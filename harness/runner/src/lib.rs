//! One tailbench replay: processes, pinning, the sandbox and both clocks.
//!
//! Describe a replay as a [`Job`], on a [`Lane`] of the host's [`Topology`]. [`virtual_clock::replay`] or
//! [`wall_clock::replay`] runs it, and gives a [`Replay`] or an [`Error`]. A [`Stop`] ends it early.
//!
//! Each folder of the source uses only those below it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `by_hand/` | The wall clock's roles, each started from a shell |
//! | `vitals.rs` | Measurements of the bare host |
//! | `virtual_clock/`, `wall_clock/` | The two ways to run a replay. Neither uses the other |
//! | `process/` | Children, the program, its log and its sandbox |
//! | `replay.rs`, `tags.rs` | What goes into a replay and what comes out, and which instance a message is for |
//! | `host/` | Cores, the kernel, the lock and signals |
//! | `error.rs` | Why a replay gave no figures |

pub mod by_hand;
mod error;
mod host;
mod process;
mod replay;
mod tags;
pub mod virtual_clock;
pub mod vitals;
pub mod wall_clock;

/// What the roles of a real service's replay share with those of a program's.
pub mod roles {
    pub use crate::host::kernel::{
        allow_many_descriptors, can_fix_addresses, has_seccomp, own_usage, set_realtime, usage,
    };
    pub use crate::process::child::Child;
    pub use crate::process::descriptors::inherited;
    pub use crate::wall_clock::ROLE_COMMAND;
    pub use crate::wall_clock::control::{Brief, Control, readable};
    pub use crate::wall_clock::pacer::{Pacer, monotonic, set_timer, spin_before};
}

pub use error::{Error, Failure, Fault};
pub use host::cores::{Cpu, Environment, Lane, Topology};
pub use host::kernel::Usage;
pub use host::{Access, Host, HostLock, Sandbox, Stop, cores};
pub use process::child;
pub use process::log::BoundedLog;
pub use process::supervise::{Ended, supervise};
pub use replay::{Clock, Job, Keep, Replay, is_disturbed};
