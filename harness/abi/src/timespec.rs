//! Between nanoseconds and C's `timespec`.

pub const SECOND: u64 = 1_000_000_000;
pub const MILLISECOND: u64 = 1_000_000;

pub fn timespec(ns: u64) -> libc::timespec {
    libc::timespec {
        tv_sec: (ns / SECOND) as _,
        tv_nsec: (ns % SECOND) as _,
    }
}

pub fn nanoseconds(time: &libc::timespec) -> u64 {
    (time.tv_sec as u64)
        .saturating_mul(SECOND)
        .saturating_add(time.tv_nsec as u64)
}
