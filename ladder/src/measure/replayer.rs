use std::path::Path;

use tailbench_model::Nanos;
use tailbench_runner::{Error, Job, Keep, Replay, virtual_clock, wall_clock};

/// What runs one replay. Tests put a fake here, to have given figures with no compiler and no clock.
pub trait Replayer: Sync {
    /// As [`virtual_clock::replay`].
    fn on_virtual_clock(
        &self,
        job: &Job<'_>,
        horizon: Option<Nanos>,
        keep: Keep<'_>,
    ) -> Result<Replay, Error>;

    /// As [`wall_clock::replay`].
    fn on_wall_clock(
        &self,
        job: &Job<'_>,
        launcher: &Path,
        keep: Keep<'_>,
    ) -> Result<Replay, Error>;
}

/// The real thing.
pub struct Processes;

impl Replayer for Processes {
    fn on_virtual_clock(
        &self,
        job: &Job<'_>,
        horizon: Option<Nanos>,
        keep: Keep<'_>,
    ) -> Result<Replay, Error> {
        virtual_clock::replay(job, horizon, keep)
    }

    fn on_wall_clock(
        &self,
        job: &Job<'_>,
        launcher: &Path,
        keep: Keep<'_>,
    ) -> Result<Replay, Error> {
        wall_clock::replay(job, launcher, keep)
    }
}
