//! What the kernel knows of a process, what it can enforce, and the one setting that `rustix` does not offer.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process::Pid;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cores;

/// What one process used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Where it was allowed to run, as read back from the kernel.
    pub cores: Vec<usize>,
    /// User and system CPU time, in milliseconds.
    pub cpu_ms: f64,
    /// Its peak resident memory in KiB, where the kernel tells.
    pub peak_rss_kib: Option<u64>,
}

/// What several processes used together.
impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut total = Self::default();
        for one in all {
            total.cpu_ms += one.cpu_ms;
            total.peak_rss_kib = total
                .peak_rss_kib
                .into_iter()
                .chain(one.peak_rss_kib)
                .reduce(|a, b| a + b);
            total.cores.extend(one.cores);
        }
        total.cores.sort_unstable();
        total.cores.dedup();
        total
    }
}

impl Usage {
    pub fn since(self, before: &Self) -> Self {
        Self {
            cpu_ms: self.cpu_ms - before.cpu_ms,
            ..self
        }
    }
}

/// The clock that counts one process's CPU time.
#[derive(Clone, Copy)]
pub(crate) struct CpuClock(Option<libc::clockid_t>);

impl CpuClock {
    pub(crate) fn of(pid: Pid) -> Self {
        let mut clock = 0;
        // SAFETY: the pointer is valid to write.
        let found = unsafe { libc::clock_getcpuclockid(pid.as_raw_pid(), &raw mut clock) } == 0;
        Self(found.then_some(clock))
    }

    /// Zero once the process is gone.
    pub(crate) fn read(self) -> Duration {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        if let Some(clock) = self.0 {
            // SAFETY: the pointer is valid to write.
            unsafe { libc::clock_gettime(clock, &raw mut time) };
        }
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

/// The CPU time of process `pid` so far.
pub fn cpu_time(pid: Pid) -> Duration {
    CpuClock::of(pid).read()
}

/// What the running process `pid` has used so far, and where it may run.
pub fn usage(pid: Pid) -> Usage {
    // `getrusage` would report the parent's size at the fork as the child's peak.
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap_or_default();
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    });
    Usage {
        cores: cores::allowed(Some(pid)),
        cpu_ms: cpu_time(pid).as_secs_f64() * 1e3,
        peak_rss_kib: peak,
    }
}

/// Puts this thread ahead of ordinary processes, where that is permitted, or back with `0`.
pub fn set_realtime(priority: i32) -> bool {
    let policy = if priority > 0 {
        libc::SCHED_FIFO
    } else {
        libc::SCHED_OTHER
    };
    // SAFETY: all zeros is a valid `sched_param`, and the pointer outlives the call.
    unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority;
        libc::sched_setscheduler(0, policy | libc::SCHED_RESET_ON_FORK, &raw const parameters) == 0
    }
}

/// Whether this process was started with `signal` ignored.
pub fn ignores(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The process at the other end of `socket`, unless it is in another PID namespace.
pub fn peer(socket: &UnixStream) -> Option<Pid> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: both pointers are valid to write, and `len` is the size of the first.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &raw mut len,
        )
    };
    Pid::from_raw(peer.pid)
}

/// What this process has used so far.
pub fn own_usage() -> Usage {
    usage(rustix::process::getpid())
}

/// Whether the kernel can hide files from a process.
pub fn has_landlock() -> bool {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and makes nothing.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0_usize,
            0_usize,
            ASK_VERSION,
        ) > 0
    }
}

/// Whether the kernel can filter system calls.
pub fn has_seccomp() -> bool {
    // SAFETY: the null filter is refused, and the error says whether filters exist.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, 0_usize) };
    result < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
}

/// Raises this process's limit on open descriptors as far as it may.
pub fn allow_many_descriptors() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Whether a program's addresses can be made the same in every replay. Docker's default profile forbids it.
pub fn can_fix_addresses() -> bool {
    // SAFETY: the flag bears only on this thread's next `exec`, and the thread ends without one.
    let ask = || unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) } != -1;
    std::thread::spawn(ask).join().unwrap_or(false)
}
