//! Confines a program between `fork` and `exec`, so before its first instruction.

#[allow(unsafe_code)]
mod files;
mod loader;
#[allow(unsafe_code)]
mod system_calls;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::process::{self, Resource, Rlimit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::child::spare;

/// The most address space that a program may have.
pub const MEMORY: u64 = 1 << 30;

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
        match (files::available(), system_calls::available()) {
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

impl std::fmt::Display for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Everything that entering the sandbox needs, made beforehand since a forked child may not allocate.
pub struct Confinement {
    /// For `LD_PRELOAD`.
    pub preloads: Vec<PathBuf>,
    folder: Option<&'static OwnedFd>,
    rules: Option<OwnedFd>,
    filter: Option<system_calls::Filter>,
    favoured: bool,
}

impl Confinement {
    /// For `binary`. A `favoured` program runs ahead of other work on its core, where that is permitted.
    pub fn new(binary: &Path, favoured: bool) -> io::Result<Self> {
        let preloads = loader::own_libraries(binary);
        Ok(Self {
            folder: deleted_folder(),
            rules: files::available()
                .then(|| spare(files::rules(binary, &preloads)?))
                .transpose()?,
            filter: system_calls::available()
                .then(system_calls::Filter::new)
                .transpose()?,
            favoured,
            preloads,
        })
    }

    /// Confines this process for good.
    pub fn enter(&mut self) -> io::Result<()> {
        self.folder
            .map_or_else(|| process::chdir(c"/"), process::fchdir)?;
        for (resource, limit) in [
            (Resource::As, MEMORY),
            (Resource::Fsize, 0),
            (Resource::Core, 0),
            (Resource::Nofile, 64),
        ] {
            let limit = Some(
                process::getrlimit(resource)
                    .maximum
                    .unwrap_or(limit)
                    .min(limit),
            );
            process::setrlimit(
                resource,
                Rlimit {
                    current: limit,
                    maximum: limit,
                },
            )?;
        }
        if self.favoured {
            let _ = process::setpriority_process(None, -20);
        }
        system_calls::fix_addresses();
        rustix::thread::set_no_new_privs(true)?;
        self.rules.as_ref().map_or(Ok(()), files::enforce)?;
        self.filter
            .as_mut()
            .map_or(Ok(()), system_calls::Filter::enforce)
    }
}

/// A working folder that is empty, can hold nothing, and leaves nothing to clean up.
fn deleted_folder() -> Option<&'static OwnedFd> {
    static FOLDER: OnceLock<Option<OwnedFd>> = OnceLock::new();
    FOLDER
        .get_or_init(|| spare(std::fs::File::open(tempfile::tempdir().ok()?.path()).ok()?).ok())
        .as_ref()
}
