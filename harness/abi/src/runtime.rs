//! The Tokio runtime, on either clock.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::runtime::{Builder, Runtime};

/// While this is set, the wall clock is rounded down to milliseconds.
pub static WHOLE_MILLISECONDS: AtomicBool = AtomicBool::new(false);

/// Timers tick on whole milliseconds from the runtime's start. Replays start on a whole millisecond of
/// the clock, so a runtime that does too has its ticks at the same points of every replay.
pub fn runtime() -> io::Result<Runtime> {
    WHOLE_MILLISECONDS.store(true, Relaxed);
    let runtime = Builder::new_current_thread().enable_all().build();
    WHOLE_MILLISECONDS.store(false, Relaxed);
    runtime
}
