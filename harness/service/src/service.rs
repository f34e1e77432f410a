//! What a replay is told of its service.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

/// A service that is built, and how to run it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// For `sh -c`.
    pub command: String,
    /// Where that runs.
    pub folder: PathBuf,
    /// Its variables beside the addresses, which their values may name as `${STOCK_URL}`.
    pub env: BTreeMap<String, String>,
    /// Variables of this process that it gets as they are.
    pub pass_env: Vec<String>,
    /// A path that succeeds once it is ready. Without one, it is ready once it takes a connection.
    pub ready: Option<String>,
    /// How long it may take to get ready.
    pub start_limit: Duration,
    /// Whether plain requests go to it as HTTP/2.
    pub http2: bool,
    /// Paths of downstreams that it may call for no request, such as a health check's.
    pub untraced: Vec<String>,
    /// Whether it may reach all that this process can.
    pub host_network: bool,
    /// Set by [`prepare`](crate::prepare), if the command starts containers.
    pub containers: Option<Containers>,
}

/// What is known of a service's containers once their images are there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Containers {
    /// The Compose service that takes the requests.
    pub(crate) front: String,
    /// Where that listens, if it does not go by `PORT`.
    pub(crate) port: Option<u16>,
    /// By Compose service. They are ids, so that every replay runs the same.
    pub(crate) images: BTreeMap<String, String>,
    /// The names by which they know each other.
    pub(crate) hosts: BTreeSet<String>,
}
