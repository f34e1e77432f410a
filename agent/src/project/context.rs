use std::path::{Path, PathBuf};

use tailbench_runner::cores::Topology;
use tailbench_runner::{Access, Host, HostLock, Problem, Stop, project};

use crate::project::Event;
use crate::project::git::Repo;

/// Where a command runs, and how it reports and is stopped.
#[non_exhaustive]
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
            listener,
        }
    }

    /// The same, with another listener.
    pub(crate) fn heard_by<'b>(&self, listener: &'b (dyn Fn(&Event) + Sync)) -> Context<'b> {
        Context {
            folder: self.folder.clone(),
            launcher: self.launcher.clone(),
            stop: self.stop.clone(),
            topology: self.topology.clone(),
            cache: self.cache.clone(),
            lock: self.lock.clone(),
            listener,
        }
    }

    pub(crate) fn host(&self) -> Host {
        Host::detect(&self.topology)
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

    /// Waits for a turn on the host, and says so if there is a wait.
    pub(crate) fn turn(&self, access: Access) -> Result<HostLock, Problem> {
        let waiting = || {
            self.tell(
                "wait",
                "waiting for another tailbench on this host to finish",
            )
        };
        Ok(HostLock::acquire(&self.lock, access, &self.stop, waiting)?)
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
