use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::kernel;
use crate::error::Error;

/// Tells long work when to give up: on request, or at a time limit. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    canceled: Arc<AtomicBool>,
    deadline: Arc<Mutex<Option<Instant>>>,
}

impl Stop {
    /// How long a wait may go without a [`check`](Self::check).
    pub const SLICE: Duration = Duration::from_millis(50);

    /// One that SIGINT, SIGTERM and SIGHUP cancel. An ignored SIGHUP, as under `nohup`, stays ignored.
    pub fn on_signals() -> Self {
        let stop = Self::default();
        // Caught, a file size limit is a write error like a full disk, not sudden death.
        let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
        let hangup = (!kernel::ignores(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register(signal, stop.canceled.clone())
                .expect("these signals can be caught");
        }
        stop
    }

    /// Asks the work to end.
    pub fn cancel(&self) {
        self.canceled.store(true, Relaxed);
    }

    fn deadline(&self) -> MutexGuard<'_, Option<Instant>> {
        self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets the time limit, counting from now.
    pub fn allow(&self, limit: Duration) {
        *self.deadline() = Instant::now().checked_add(limit);
    }

    /// Runs `wait` off the clock: its time does not count towards the limit.
    pub fn off_the_clock<T>(&self, wait: impl FnOnce() -> T) -> T {
        let deadline = self.deadline().take();
        let start = Instant::now();
        let result = wait();
        *self.deadline() = deadline.and_then(|deadline| deadline.checked_add(start.elapsed()));
        result
    }

    /// Fails if the work should end.
    pub fn check(&self) -> Result<(), Error> {
        if self.canceled.load(Relaxed) {
            Err(Error::Canceled)
        } else if self
            .deadline()
            .is_some_and(|deadline| Instant::now() > deadline)
        {
            Err(Error::TimedOut)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_off_the_clock_cannot_time_out_but_can_be_canceled() {
        let stop = Stop::default();
        stop.allow(Duration::ZERO);
        std::thread::sleep(Duration::from_millis(1));
        assert!(stop.off_the_clock(|| stop.check()).is_ok());
        assert!(matches!(stop.check(), Err(Error::TimedOut)));
        stop.cancel();
        assert!(matches!(
            stop.off_the_clock(|| stop.check()),
            Err(Error::Canceled)
        ));
    }
}
