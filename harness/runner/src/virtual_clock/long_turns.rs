//! Finds the turns in which a program computes for long, which the virtual clock does not charge for.

use std::time::{Duration, Instant};

use crate::host::kernel::CpuClock;

/// A turn is long if it takes more CPU time than this.
const LONG: Duration = Duration::from_micros(300);

/// Sums a program's CPU time in long turns. Only turns that are not over at once need be timed.
pub struct LongTurns {
    clock: CpuClock,
    /// When the timing of this turn began, and the program's CPU time then.
    began: Option<(Instant, Duration)>,
    total: Duration,
}

impl LongTurns {
    pub fn new(clock: CpuClock) -> Self {
        Self {
            clock,
            began: None,
            total: Duration::ZERO,
        }
    }

    /// Starts to time this turn, unless that has been done.
    pub fn start(&mut self) {
        self.began
            .get_or_insert_with(|| (Instant::now(), self.clock.read()));
    }

    /// Ends the turn, of which `untimed` had passed before the timing began.
    pub fn stop(&mut self, untimed: Duration) {
        let Some((began, cpu_before)) = self.began.take() else {
            return;
        };
        let elapsed = began.elapsed();
        if untimed + elapsed > LONG {
            // The kernel's count for a running process lags by up to a tick, so it may include earlier turns.
            let cpu = untimed + self.clock.read().saturating_sub(cpu_before).min(elapsed);
            if cpu > LONG {
                self.total += cpu;
            }
        }
    }

    pub fn total_ms(&self) -> f64 {
        self.total.as_secs_f64() * 1e3
    }
}
