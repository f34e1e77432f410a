//! Released paths outside the documented surface. tailbench's own binaries use them, and they must keep compiling.

pub use crate::frontend::exit::OWN_RUNTIME;
pub use crate::frontend::flags::{RunFlags, WindowFlags};
pub use crate::frontend::folder::Folder;
pub use crate::frontend::run::{Run, Stored, describe, failure};
pub use crate::frontend::terminal::{Printed, print, say};
pub use crate::frontend::{project, records, vitals};
pub use crate::host::cores;
pub use crate::process::child;
pub use crate::process::log::BoundedLog;
pub use crate::process::supervise::{Ended, supervise};
pub use crate::replay::is_disturbed;

/// Released as parts of `wall_clock`, which they drive from above.
pub(crate) mod under_wall_clock {
    pub use crate::frontend::role::play_role;
    pub use crate::frontend::{by_hand, probe};
}
