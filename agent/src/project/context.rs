//! Where a command runs: the host, its turns, its replays and its listener.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tailbench_frontend::{Problem, project};
use tailbench_ladder::measure::{Bench, OnClock, Processes, Program, Progress, Replayer};
use tailbench_model::{Scenario, Seed};
use tailbench_runner::cores::Topology;
use tailbench_runner::{Access, Clock, Error, Host, HostLock, Keep, Replay, Sandbox, Stop};

use crate::project::git::Repo;
use crate::project::memo::Memo;
use crate::project::{Event, Severity, Source, tally};

/// Where a command runs, and how it reports and is stopped.
pub struct Context<'a> {
    /// Relative paths, and the search for a repository, start here.
    pub folder: PathBuf,
    /// A `tailbench` binary, to play the harness roles.
    pub launcher: PathBuf,
    /// Cancels the work.
    pub stop: Stop,
    /// The CPUs that it may use.
    pub topology: Topology,
    /// The build cache. `None` if there is no home folder to put it in.
    pub cache: Option<PathBuf>,
    /// The file by which commands on this host take turns.
    pub lock: PathBuf,
    /// Hears each event, from any thread.
    pub listener: &'a (dyn Fn(&Event) + Sync),
    /// For tests. No command sets it.
    #[doc(hidden)]
    pub stand_in: Option<&'static dyn StandIn>,
    /// Milliseconds spent waiting for turns on the host.
    waited_ms: AtomicU64,
    memo: Option<Arc<Memo>>,
    /// Whether a loop has been told of this work already, as one eval.
    is_counted: bool,
}

/// Takes the place of the compiler, the processes and the kernel, so that a test can give the figures.
#[doc(hidden)]
pub trait StandIn: Replayer {
    /// The path by which its replays will know `source`, or why that does not build.
    fn build(&self, source: &Source, what: &str) -> Result<PathBuf, Problem>;

    /// How much the kernel is to be taken to enforce.
    fn sandbox(&self) -> Sandbox;
}

impl<'a> Context<'a> {
    /// On the CPUs that this thread may use, with the cache and the lock that the environment names.
    pub fn new(
        folder: PathBuf,
        launcher: PathBuf,
        stop: Stop,
        listener: &'a (dyn Fn(&Event) + Sync),
    ) -> Self {
        Self {
            folder,
            launcher,
            stop,
            topology: Topology::of_host(),
            cache: default_cache(),
            lock: HostLock::path(),
            stand_in: None,
            memo: None,
            is_counted: false,
            waited_ms: AtomicU64::new(0),
            listener,
        }
    }

    /// The same context, with another listener.
    pub(crate) fn heard_by<'b>(&self, listener: &'b (dyn Fn(&Event) + Sync)) -> Context<'b> {
        Context {
            folder: self.folder.clone(),
            launcher: self.launcher.clone(),
            stop: self.stop.clone(),
            topology: self.topology.clone(),
            cache: self.cache.clone(),
            lock: self.lock.clone(),
            stand_in: self.stand_in,
            memo: self.memo.clone(),
            is_counted: self.is_counted,
            waited_ms: AtomicU64::new(0),
            listener,
        }
    }

    pub(crate) fn host(&self) -> Host {
        let mut host = Host::detect(&self.topology);
        host.sandbox = self.stand_in.map_or(host.sandbox, StandIn::sandbox);
        host
    }

    fn processes(&self) -> &'static dyn Replayer {
        self.stand_in.map_or(&Processes, |stand_in| stand_in)
    }

    pub(crate) fn replayer(&self) -> &dyn Replayer {
        self.memo.as_deref().map_or(self.processes(), |memo| memo)
    }

    /// The same context, but it runs no virtual replay twice.
    pub(crate) fn remembering(&self) -> Self {
        Self {
            memo: self
                .memo
                .clone()
                .or_else(|| Some(Arc::new(Memo::over(self.processes())))),
            ..self.heard_by(self.listener)
        }
    }

    /// Counts an eval against the budget of the loop that this runs under, if there is one.
    pub(crate) fn count_an_eval(&self) -> Result<(), Problem> {
        if self.is_counted {
            Ok(())
        } else {
            tally::count_an_eval(&self.folder)
        }
    }

    /// The same context, for work whose own evals and sweeps are part of one that has been counted.
    pub(crate) fn counted(&self) -> Self {
        Self {
            is_counted: true,
            ..self.heard_by(self.listener)
        }
    }

    /// A bench for these programs on this host.
    pub(crate) fn bench<'b>(
        &'b self,
        programs: impl IntoIterator<Item = Program>,
        progress: &'b (dyn Fn(Progress<'_>) + Sync),
    ) -> Bench<'b> {
        Bench::new(
            programs,
            self.replayer(),
            &self.topology,
            &self.stop,
            progress,
        )
    }

    /// One replay, on the first lane. The caller holds a turn on the host.
    pub(crate) fn replay(
        &self,
        program: &Program,
        scenario: &Scenario,
        seed: Seed,
        clock: Clock,
        keep: Keep<'_>,
    ) -> Result<Replay, Error> {
        let lane = self.topology.lanes_for(clock)[0];
        let job = program.job(scenario, seed, lane, &self.stop);
        let launcher = &self.launcher;
        let on = match clock {
            Clock::Virtual => OnClock::Virtual { horizon: None },
            Clock::Wall => OnClock::Wall { launcher },
        };
        program.replay(self.replayer(), &job, on, keep)
    }

    /// Where results go: `out` if given, else `results/` at the top of the repository or here.
    pub(crate) fn results(&self, out: Option<&Path>) -> PathBuf {
        match Repo::find(&self.folder) {
            Ok(Some(repo)) if out.is_none() => repo.root.join("results"),
            _ => project::results(&self.folder, out),
        }
    }

    pub(crate) fn tell(&self, step: &'static str, message: impl Into<String>) {
        (self.listener)(&Event::new(step, message));
    }

    pub(crate) fn warn(&self, message: impl Into<String>) {
        (self.listener)(&Event {
            level: Severity::Warn,
            ..Event::new("warning", message)
        });
    }

    /// Says how far the replays of `scenario` have come.
    pub(crate) fn tell_progress(
        &self,
        step: &'static str,
        message: String,
        scenario: &str,
        left: Option<Duration>,
    ) {
        (self.listener)(&Event {
            scenario: Some(scenario.into()),
            seconds_left: left.map(|left| left.as_secs()),
            ..Event::new(step, message)
        });
    }

    /// Waits for a turn on the host, and says so if there is a wait.
    pub(crate) fn turn(&self, access: Access) -> Result<HostLock, Problem> {
        let waiting = |ahead| {
            self.tell(
                "wait",
                format!("waiting for another tailbench on this host to finish: {ahead} ahead"),
            )
        };
        let start = Instant::now();
        let turn = HostLock::acquire(&self.lock, access, &self.stop, waiting);
        self.waited_ms
            .fetch_add(start.elapsed().as_millis() as u64, Relaxed);
        Ok(turn?)
    }

    /// How long [`turn`](Self::turn) has waited in all.
    pub(crate) fn waited(&self) -> Duration {
        Duration::from_millis(self.waited_ms.load(Relaxed))
    }
}

/// Resolves once `stop` says to end.
pub(crate) async fn stopped(stop: &Stop) {
    while stop.check().is_ok() {
        tokio::time::sleep(Stop::SLICE * 4).await;
    }
}

fn default_cache() -> Option<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("TAILBENCH_CACHE_DIR").or_else(|| Some(caches?.join("tailbench")))
}
