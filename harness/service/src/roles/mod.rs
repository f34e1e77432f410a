//! The processes of a replay. Each talks only to the one that conducts it.

mod alarm;
mod anchor;
mod client;
pub mod downstreams;
pub mod keeper;
pub mod loadgen;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};
use tailbench_model::Scenario;
use tailbench_runner::roles::{Brief, Control, allow_many_descriptors, inherited, set_realtime};
use tailbench_runner::{Error, Stop};
use tokio::net::unix::pipe::Receiver;

use crate::containers::ANCHOR;

pub const KEEPER: &str = "keeper";
pub const LOADGEN: &str = "http-loadgen";
pub const DOWNSTREAMS: &str = "http-downstreams";
const SERVICE: &str = "service";

/// The whole life of the role `name`, or `None` if a service's replay has no such role.
pub fn play(name: &str) -> Option<io::Result<()>> {
    let role = match name {
        KEEPER => keeper::play,
        SERVICE => return Some(keeper::become_the_service()),
        ANCHOR => return Some(anchor::play().map_err(io::Error::other)),
        LOADGEN => loadgen::play,
        DOWNSTREAMS => downstreams::play,
        _ => return None,
    };
    // If a role ends early, the conductor reports that.
    Some(
        inherited()
            .map(|([socket], _): ([UnixStream; 1], _)| _ = role(Control::new(socket, "tailbench"))),
    )
}

/// What the load generator and the downstreams are told first.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub brief: Brief,
    /// The process whose network they join, if the service has one of its own.
    pub network_of: Option<u32>,
}

impl Setup {
    /// Takes this process's place. A role lasts for one replay, and so may its scenario.
    fn enter(&self, priority: i32) -> Result<&'static Scenario, Error> {
        // First, since the right to do so does not reach into a namespace of users.
        set_realtime(priority);
        allow_many_descriptors();
        if let Some(pid) = self.network_of {
            crate::sandbox::join(pid).map_err(|error| {
                Error::Harness(format!("cannot join the service's network: {error}"))
            })?;
        }
        Ok(Box::leak(Box::new(self.brief.scenario()?.for_a_service())))
    }
}

/// Runs `work` and the tasks that it spawns, all on this thread.
fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    tokio::task::LocalSet::new().block_on(&runtime, work)
}

/// Lets the runtime wait until `fd` can be read. It need not be a pipe for that.
fn watch(fd: OwnedFd) -> io::Result<Receiver> {
    Receiver::from_owned_fd_unchecked(fd)
}

/// The conductor's next message. Tasks go on meanwhile.
async fn receive<T: serde::de::DeserializeOwned>(control: &mut Control) -> Result<T, Error> {
    watch(control.as_fd().try_clone_to_owned()?)?
        .readable()
        .await?;
    control.receive(&Stop::default())
}

/// Lets hyper spawn tasks that stay on this thread.
#[derive(Clone, Copy)]
struct Local;

impl<F: Future + 'static> hyper::rt::Executor<F> for Local {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}
