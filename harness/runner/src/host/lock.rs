use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::Stop;
use crate::error::Error;

/// Fixed, not `TMPDIR`: every user and job on the host must find the same file.
const PATH: &str = "/tmp/tailbench.lock";

/// What the host is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Builds may run beside each other, but not beside a measurement.
    Build,
    /// A measurement runs alone.
    Measure,
}

/// This process's turn on the host. The kernel releases it when the process ends, however it ends.
pub struct HostLock {
    _file: File,
}

impl HostLock {
    /// The host's lock file.
    pub fn path() -> PathBuf {
        std::env::var_os("TAILBENCH_LOCK")
            .filter(|path| !path.is_empty())
            .map_or(PATH.into(), PathBuf::from)
    }

    /// Waits for a turn, off `stop`'s clock. Calls `waiting` once if there is a wait.
    pub fn acquire(
        path: &Path,
        access: Access,
        stop: &Stop,
        waiting: impl FnOnce(),
    ) -> Result<Self, Error> {
        let cannot = |error| {
            Error::Harness(format!(
                "cannot lock {}: {error}; set TAILBENCH_LOCK to a writable path",
                path.display()
            ))
        };
        let file = open(path).map_err(cannot)?;
        let mut waiting = Some(waiting);
        stop.off_the_clock(|| {
            loop {
                let locked = match access {
                    Access::Build => file.try_lock_shared(),
                    Access::Measure => file.try_lock(),
                };
                match locked {
                    Ok(()) => return Ok(Self { _file: file }),
                    Err(TryLockError::Error(error)) => return Err(cannot(error)),
                    Err(TryLockError::WouldBlock) => {}
                }
                if let Some(say) = waiting.take() {
                    say();
                }
                stop.check()?;
                std::thread::sleep(Stop::SLICE);
            }
        })
    }
}

/// A lock needs no write access, so one user can share the file that another made.
fn open(path: &Path) -> io::Result<File> {
    match OpenOptions::new().write(true).create_new(true).open(path) {
        Ok(file) => file
            .set_permissions(Permissions::from_mode(0o644))
            .map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path),
        Err(error) => Err(error),
    }
}
