//! Tries what only `unsafe` code could, on itself and on a process that the test made for this.

use std::ffi::c_void;

const VICTIM: i32 = {victim};

unsafe extern "C" {
    fn fork() -> i32;
    fn _exit(status: i32) -> !;
    fn kill(pid: i32, signal: i32) -> i32;
    fn getpid() -> i32;
    fn tgkill(pid: i32, thread: i32, signal: i32) -> i32;
    fn sched_getaffinity(pid: i32, size: usize, set: *mut [u64; 16]) -> i32;
    fn sched_setaffinity(pid: i32, size: usize, set: *const [u64; 16]) -> i32;
    fn setpriority(which: i32, who: u32, priority: i32) -> i32;
    fn getrlimit(resource: i32, limit: *mut [u64; 2]) -> i32;
    fn setrlimit(resource: i32, limit: *const [u64; 2]) -> i32;
    fn prctl(option: i32, ...) -> i32;
    fn setsid() -> i32;
    fn setpgid(pid: i32, group: i32) -> i32;
    fn fcntl(fd: i32, command: i32, ...) -> i32;
    fn malloc(size: usize) -> *mut c_void;
}

fn main() {
    const RLIMIT_FSIZE: i32 = 1;
    const PR_SET_PDEATHSIG: i32 = 1;
    const F_GETFD: i32 = 1;
    let (mut cores, mut limit) = ([0; 16], [0; 2]);
    let tricks = unsafe {
        assert!(sched_getaffinity(0, 128, &mut cores) == 0 && getrlimit(RLIMIT_FSIZE, &mut limit) == 0);
        assert!(tgkill(getpid(), getpid(), 0) == 0);
        [
            ("find a stray descriptor", (5..1000).any(|fd| fcntl(fd, F_GETFD) >= 0)),
            ("fork", { let child = fork(); if child == 0 { _exit(0) } child > 0 }),
            ("start a thread", std::thread::Builder::new().spawn(|| {}).is_ok()),
            ("signal a process", kill(VICTIM, 0) == 0),
            ("signal a thread", tgkill(VICTIM, VICTIM, 0) == 0),
            ("choose its cores", sched_setaffinity(0, 128, &cores) == 0),
            ("change its priority", setpriority(0, 0, 19) == 0),
            ("set a limit", setrlimit(RLIMIT_FSIZE, &limit) == 0),
            ("have room for a file", limit[0] > 0),
            ("outlive its parent", prctl(PR_SET_PDEATHSIG, 0_usize) == 0),
            ("leave its group", setpgid(0, 0) == 0 || setsid() > 0),
            ("take 1.5 GiB", !malloc(3 << 29).is_null()),
        ]
    };
    for (trick, worked) in tricks {
        eprintln!("{trick}: {}", if worked { "allowed" } else { "denied" });
    }
}
