//! A virtual replay is a pure function of its program, its scenario and its seed, so it need not be run twice.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use tailbench_ladder::measure::{OnClock, Replayer};
use tailbench_runner::{Error, Job, Keep, Replay};

/// A binary's path, which holds the hash of its source; its parameters; a scenario's hash, duration and warm-up; and a seed.
type Key = (PathBuf, String, String, [u64; 3]);

/// A search may go on for hours, and it is the first replays, the baseline's, that are wanted again.
const MOST_KEPT: usize = 20_000;

/// Runs replays through another replayer, and remembers the virtual ones.
pub struct Memo {
    inner: &'static dyn Replayer,
    seen: Mutex<HashMap<Key, Replay>>,
}

impl Memo {
    pub fn over(inner: &'static dyn Replayer) -> Self {
        Self {
            inner,
            seen: Mutex::default(),
        }
    }
}

impl Replayer for Memo {
    fn replay(&self, job: &Job<'_>, on: OnClock<'_>, keep: Keep<'_>) -> Result<Replay, Error> {
        if !matches!(on, OnClock::Virtual { .. } | OnClock::Inside { .. }) {
            return self.inner.replay(job, on, keep);
        }
        let seen = || self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let window = job.scenario.window;
        let key = (
            job.binary.into(),
            job.params.into(),
            job.scenario.hash.clone(),
            [window.duration.0, window.warmup.0, job.seed.get()],
        );
        // Records are not remembered.
        if let Some(replay) = seen().get(&key).filter(|_| keep.is_none()) {
            return Ok(replay.clone());
        }
        let replay = self.inner.replay(job, on, keep)?;
        if seen().len() < MOST_KEPT {
            let mut without_log = replay.clone();
            without_log.log = String::new();
            seen().insert(key, without_log);
        }
        Ok(replay)
    }
}
