//! The descriptors that a child is given, and how it takes them.

use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use tailbench_wire::FIRST_FD;

/// Above every descriptor that a child is given.
const SPARE_FD: i32 = 16;

/// A copy of `fd` that setting up a child's channels will not overwrite.
pub fn spare(fd: impl AsFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(fd, SPARE_FD)?)
}

/// Marks every descriptor but the standard streams to be closed by `exec`.
pub fn close_all_on_exec() {
    // SAFETY: these only set a flag on descriptors, whichever are open.
    unsafe {
        if libc::syscall(
            libc::SYS_close_range,
            FIRST_FD,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        ) != 0
        {
            // Before Linux 5.11.
            for fd in FIRST_FD..4096 {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
}

/// In a harness role: takes the `N` sockets that it was started with. Call once.
pub fn inherited<const N: usize>() -> io::Result<[UnixStream; N]> {
    let numbers: [i32; N] = std::array::from_fn(|i| FIRST_FD + i as i32);
    // SAFETY: this only asks about a descriptor number.
    let is_inherited = |fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0;
    if !numbers.into_iter().all(is_inherited) {
        return Err(io::Error::other(
            "this subcommand is for tailbench's own use",
        ));
    }
    // SAFETY: they are open and were inherited, and nothing else in a role takes them.
    Ok(numbers.map(|fd| unsafe { UnixStream::from_raw_fd(fd) }))
}
