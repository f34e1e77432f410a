use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kernel;

/// How much of the sandbox this kernel can enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    /// Landlock and seccomp.
    Full,
    /// System calls are limited, but files can be read.
    NoLandlock,
    /// Files are protected, but system calls are not limited.
    NoSeccomp,
    /// Resource limits only; also a program started by hand.
    None,
}

impl Sandbox {
    /// Asks the kernel.
    pub fn detect() -> Self {
        match (kernel::has_landlock(), kernel::has_seccomp()) {
            (true, true) => Self::Full,
            (false, true) => Self::NoLandlock,
            (true, false) => Self::NoSeccomp,
            (false, false) => Self::None,
        }
    }

    /// What is missing, and what that lets a program do.
    pub fn gap(self) -> Option<&'static str> {
        match self {
            Self::Full => None,
            Self::NoLandlock => Some(
                "This kernel has no Landlock, so a program can read files. Use Linux 5.13 or later with Landlock enabled.",
            ),
            Self::NoSeccomp => Some(
                "This kernel has no seccomp filters, so a program can start processes and open sockets. Run only programs that you trust.",
            ),
            Self::None => Some(
                "This kernel has neither Landlock nor seccomp filters, so a program is not confined. Run only programs that you trust.",
            ),
        }
    }
}

serde_plain::derive_display_from_serialize!(Sandbox);
