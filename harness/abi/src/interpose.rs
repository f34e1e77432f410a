//! Definitions of the C functions through which a program could see real time or real randomness.
//!
//! The linker prefers them to libc's, so `std` and Tokio call them. On the wall clock they pass through.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use libc::{clockid_t, epoll_event};

use crate::runtime::WHOLE_MILLISECONDS;
use crate::timespec::{MILLISECOND, SECOND, nanoseconds, timespec};
use crate::virtual_clock;

/// The virtual clock's calendar starts at 2026-01-01T00:00:00Z.
const CALENDAR_START: u64 = 1_767_225_600 * SECOND;

fn offset(clock: clockid_t) -> u64 {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => CALENDAR_START,
        _ => 0,
    }
}

/// Defines a C function whose body may call libc's own as `$real`.
macro_rules! interpose {
    (fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty, $real:ident $body:block) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $output {
            type Real = unsafe extern "C" fn($($type),*) -> $output;
            static REAL: OnceLock<Real> = OnceLock::new();
            // SAFETY: the symbol is libc's function of this name, which has this signature, and it is
            // given the caller's own arguments. The body touches only what the C function may.
            unsafe {
                let $real = || {
                    let name = CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes());
                    let real = REAL.get_or_init(|| {
                        let symbol = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
                        assert!(!symbol.is_null(), "programs need a dynamically linked libc");
                        std::mem::transmute::<*mut c_void, Real>(symbol)
                    });
                    real($($argument),*)
                };
                $body
            }
        }
    };
}

interpose!(fn clock_gettime(clock: clockid_t, time: *mut libc::timespec) -> c_int, real {
    if virtual_clock::active() {
        time.write(timespec(offset(clock).saturating_add(virtual_clock::read())));
        return 0;
    }
    let result = real();
    if result == 0 && WHOLE_MILLISECONDS.load(Relaxed) {
        time.write(timespec(nanoseconds(&*time) / MILLISECOND * MILLISECOND));
    }
    result
});

interpose!(fn epoll_wait(epoll: c_int, events: *mut epoll_event, most: c_int, timeout_ms: c_int) -> c_int, real {
    if !virtual_clock::active() {
        return real();
    }
    virtual_clock::park(u64::try_from(timeout_ms).ok().map(|ms| ms * MILLISECOND));
    0
});

interpose!(fn nanosleep(duration: *const libc::timespec, left: *mut libc::timespec) -> c_int, real {
    if !virtual_clock::active() {
        return real();
    }
    virtual_clock::block_for(nanoseconds(&*duration));
    0
});

interpose!(fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const libc::timespec, left: *mut libc::timespec) -> c_int, real {
    if !virtual_clock::active() {
        return real();
    }
    let mut duration = nanoseconds(&*time);
    if flags & libc::TIMER_ABSTIME != 0 {
        duration = duration.saturating_sub(offset(clock) + virtual_clock::read());
    }
    virtual_clock::block_for(duration);
    0
});

interpose!(fn getrandom(buffer: *mut c_void, len: usize, flags: c_uint) -> isize, real {
    if !virtual_clock::active() {
        return real();
    }
    for i in 0..len {
        buffer.cast::<u8>().add(i).write(virtual_clock::random_byte());
    }
    len as isize
});

/// A second thread would run outside the virtual clock's turns. The sandbox refuses one as well; this
/// says why, and holds for a run by hand.
#[unsafe(no_mangle)]
pub extern "C" fn pthread_create(
    _: *mut c_void,
    _: *const c_void,
    _: *const c_void,
    _: *mut c_void,
) -> c_int {
    let why = b"tailbench: threads are not allowed; use tokio::spawn\n";
    let _ = std::io::stderr().write_all(why);
    libc::EPERM
}
