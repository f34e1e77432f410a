//! One replay of a real service: `loadgen ⇄ service ⇄ downstreams`, over HTTP and gRPC on loopback.
//!
//! Describe it as a [`Service`], and give that to [`replay`]. Each part of the source uses only those below it:
//!
//! | Part | Holds |
//! |---|---|
//! | `conduct.rs`, `faults.rs` | Seeing a replay through, and saying what went wrong |
//! | `processes.rs` | Starting the harness's processes |
//! | `roles/` | The load generator, the downstreams, and the keeper of the service's processes |
//! | `containers/` | A service that is a container or a Compose project |
//! | `sandbox/` | What the service can reach |
//! | `matching.rs` | Which of a request's calls an attempt is |
//! | `protocol.rs` | `traceparent`, statuses and gRPC's framing |
//! | `variables.rs` | What the service is told, and filling that into files |

mod conduct;
mod containers;
mod faults;
mod matching;
mod processes;
mod protocol;
mod roles;
mod sandbox;
mod service;
mod variables;

pub use conduct::{check, replay};
pub use containers::{Images, image_of, prepare, reads_dot_env, starts_containers};
pub use processes::isolation;
pub use roles::play;
pub use sandbox::Isolation;
pub use service::{Containers, Service};
pub use variables::filled_files;
