//! Seccomp: the system calls that a program may make. Any other fails with `EPERM`.

use std::collections::BTreeMap;
use std::io;
use std::sync::LazyLock;

use libc::c_long;
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule,
};

/// What the loader, the standard library and Tokio need, with any arguments.
#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Memory.
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_mprotect, libc::SYS_mremap, libc::SYS_munmap,
    // Descriptors that it already has.
    libc::SYS_read, libc::SYS_pread64, libc::SYS_write, libc::SYS_writev, libc::SYS_recvfrom,
    libc::SYS_sendto, libc::SYS_lseek, libc::SYS_fstat, libc::SYS_close,
    // Waiting and time.
    libc::SYS_epoll_create1, libc::SYS_epoll_ctl, libc::SYS_epoll_pwait, libc::SYS_eventfd2,
    libc::SYS_ppoll, libc::SYS_futex, libc::SYS_sched_yield, libc::SYS_clock_gettime,
    libc::SYS_clock_nanosleep, libc::SYS_nanosleep, libc::SYS_restart_syscall, libc::SYS_getrandom,
    // Its own start and end. Landlock leaves `execve` nothing to run but the program.
    libc::SYS_execve, libc::SYS_set_tid_address, libc::SYS_set_robust_list, libc::SYS_rseq,
    libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn, libc::SYS_sigaltstack,
    libc::SYS_getpid, libc::SYS_gettid, libc::SYS_exit, libc::SYS_exit_group,
    #[cfg(target_arch = "x86_64")] libc::SYS_arch_prctl,
    #[cfg(target_arch = "x86_64")] libc::SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")] libc::SYS_poll,
];

/// Stands in the filter for the program's process id, which is not known until the fork.
const OWN_ID: u32 = 0x7a11_be9c;

/// Turns address randomisation off where that is permitted, so that an order of pointers repeats too.
pub fn fix_addresses() {
    // SAFETY: the call only sets a flag for the next `exec`.
    unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
}

pub struct Filter(BpfProgram);

impl Filter {
    pub fn new() -> io::Result<Self> {
        static COMPILED: LazyLock<Result<BpfProgram, String>> =
            LazyLock::new(|| compile().map_err(|error| error.to_string()));
        COMPILED.clone().map(Self).map_err(io::Error::other)
    }

    pub fn enforce(&mut self) -> io::Result<()> {
        for instruction in self
            .0
            .iter_mut()
            .filter(|instruction| instruction.k == OWN_ID)
        {
            instruction.k = std::process::id();
        }
        seccompiler::apply_filter(&self.0).map_err(|_| io::Error::last_os_error())
    }
}

fn compile() -> Result<BpfProgram, BackendError> {
    let is = |argument, value: i32| SeccompCondition::new(argument, Dword, Eq, value as u64);
    let rule = |condition| SeccompRule::new(vec![condition]);
    let any_of = |argument, values: &[i32]| {
        values
            .iter()
            .map(|&value| rule(is(argument, value)?))
            .collect::<Result<Vec<_>, _>>()
    };
    let writing = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC | libc::O_PATH) as u64;
    let read_only = SeccompCondition::new(2, Dword, MaskedEq(writing), 0)?;
    let fcntl_commands = [
        libc::F_GETFD,
        libc::F_GETFL,
        libc::F_GET_SEALS,
        libc::F_DUPFD_CLOEXEC,
    ];
    let no_new_limit = SeccompCondition::new(2, Qword, Eq, 0)?;
    let reads_own_limit = SeccompRule::new(vec![is(0, 0)?, no_new_limit])?;

    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    rules.extend([
        (libc::SYS_openat, vec![rule(read_only)?]),
        // As `fstat` only: Landlock does not hide a path's size and times.
        (libc::SYS_newfstatat, any_of(3, &[libc::AT_EMPTY_PATH])?),
        (libc::SYS_fcntl, any_of(1, &fcntl_commands)?),
        (libc::SYS_madvise, any_of(2, &[libc::MADV_DONTNEED])?),
        (libc::SYS_sched_getaffinity, any_of(0, &[0, OWN_ID as i32])?),
        (libc::SYS_prlimit64, vec![reads_own_limit]),
        // To abort itself.
        (libc::SYS_tgkill, any_of(0, &[OWN_ID as i32])?),
    ]);
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, refuse, SeccompAction::Allow, architecture)?.try_into()
}
