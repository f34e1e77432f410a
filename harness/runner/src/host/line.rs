//! Who is in line for the host's lock.
//!
//! Each process marks one byte of the lock file with a read lock, at an offset that says when it came. Such marks
//! need no write access, do not meet `flock`, and are removed by the kernel. They only advise: `flock` alone excludes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use rustix::time::{ClockId, clock_gettime};

/// Waiters' marks are below this offset, and holders' from it on.
const HOLDERS: i64 = 1 << 62;

/// A place in the line. Its mark lasts until the file is closed.
pub struct Place<'a> {
    file: &'a File,
    came: i64,
}

impl<'a> Place<'a> {
    /// Joins the end of the line. Where the file takes no marks, the line looks empty.
    pub fn join(file: &'a File) -> Self {
        let now = clock_gettime(ClockId::Monotonic);
        let came = now.tv_sec * 1_000_000_000 + now.tv_nsec;
        let place = Self { file, came };
        place.mark(libc::F_RDLCK, came);
        place
    }

    /// Turns from a waiter into a holder.
    pub fn hold(self) {
        self.mark(libc::F_UNLCK, self.came);
        self.mark(libc::F_RDLCK, HOLDERS + self.came);
    }

    pub fn earlier_waiters(&self) -> usize {
        self.count(0..self.came)
    }

    pub fn holders(&self) -> usize {
        self.count(HOLDERS..i64::MAX)
    }

    fn mark(&self, kind: i32, offset: i64) {
        let _ = self.control(libc::F_OFD_SETLK, kind, offset..offset + 1);
    }

    /// The kernel names any one mark in a range, so both sides of that mark are searched in turn.
    fn count(&self, range: Range<i64>) -> usize {
        let mut unsearched = vec![range];
        let mut marks = 0;
        while let Some(range) = unsearched.pop() {
            if !range.is_empty()
                && let Ok(found) = self.control(libc::F_OFD_GETLK, libc::F_WRLCK, range.clone())
                && i32::from(found.l_type) != libc::F_UNLCK
                && found.l_len > 0
            {
                marks += 1;
                unsearched.push(range.start..found.l_start);
                unsearched.push(found.l_start.saturating_add(found.l_len)..range.end);
            }
        }
        marks
    }

    fn control(&self, command: i32, kind: i32, range: Range<i64>) -> io::Result<libc::flock> {
        let mut lock = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: range.start,
            l_len: range.end - range.start,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and both commands take a `flock` that is valid to read and write.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            0 => Ok(lock),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
