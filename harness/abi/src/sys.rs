//! The few system calls that the standard library does not offer.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;
use std::sync::OnceLock;

use tailbench_wire::shm::Shared;
use tailbench_wire::{DOWNSTREAMS_FD, FIRST_FD};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::interpose;
use crate::timespec::{nanoseconds, timespec};

/// `CLOCK_MONOTONIC` as the program sees it, on either clock.
pub fn monotonic_ns() -> u64 {
    let mut time = timespec(0);
    // SAFETY: `time` is valid to write.
    unsafe { interpose::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    nanoseconds(&time)
}

fn is_open(fd: i32) -> bool {
    // SAFETY: this only asks about a descriptor number.
    unsafe { libc::fcntl(fd, libc::F_GETFD) >= 0 }
}

/// The virtual clock's memory, if the harness passed it.
pub fn inherited_memory() -> Option<Shared> {
    // SAFETY: the descriptor is open, and is only borrowed for the call.
    is_open(FIRST_FD).then(|| Shared::map(unsafe { BorrowedFd::borrow_raw(FIRST_FD) }).ok())?
}

/// The sockets to the load generator and to the downstreams. Call once.
pub fn inherited_sockets() -> io::Result<(UnixStream, UnixStream)> {
    if !(is_open(FIRST_FD) && is_open(DOWNSTREAMS_FD)) {
        return Err(io::Error::other("no sockets were inherited; see --help"));
    }
    // SAFETY: the harness opened these for this process, and nothing else takes them.
    Ok(unsafe {
        (
            UnixStream::from_raw_fd(FIRST_FD),
            UnixStream::from_raw_fd(DOWNSTREAMS_FD),
        )
    })
}

/// Has Tokio watch `socket` for input.
pub fn watch(socket: Rc<UnixStream>) -> io::Result<AsyncFd<Rc<UnixStream>>> {
    // SAFETY: the `AsyncFd` shares ownership of the socket, so its descriptor stays open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?)
}

/// Reads without blocking, from a socket whose writes do block.
pub fn receive(socket: &UnixStream, buffer: &mut [u8]) -> io::Result<usize> {
    let fd = socket.as_raw_fd();
    let start = buffer.as_mut_ptr().cast();
    // SAFETY: the buffer is valid for its length.
    let read = unsafe { libc::recv(fd, start, buffer.len(), libc::MSG_DONTWAIT) };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}

/// Makes SIGINT and SIGTERM remove `path` and end the process, which is how a run by hand is stopped.
pub fn remove_when_interrupted(path: &Path) -> io::Result<()> {
    static PATH: OnceLock<CString> = OnceLock::new();

    extern "C" fn remove_and_exit(_: libc::c_int) {
        // SAFETY: both calls are async-signal-safe, and the path lives for ever.
        unsafe {
            if let Some(path) = PATH.get() {
                libc::unlink(path.as_ptr());
            }
            libc::_exit(0);
        }
    }

    let _ = PATH.set(CString::new(path.as_os_str().as_bytes())?);
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler is async-signal-safe.
        unsafe { libc::signal(signal, remove_and_exit as *const () as libc::sighandler_t) };
    }
    Ok(())
}
