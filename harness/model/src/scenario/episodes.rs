//! Episodes as a scenario declares them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When episodes happen: the `k`th starts at `start_s + k × every_s`, plus a random part of `jitter_s`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Recurrence {
    pub start_s: f64,
    pub duration_s: f64,
    /// Without it there is one episode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every_s: Option<f64>,
    #[serde(default)]
    pub jitter_s: f64,
}

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Mishap {
    /// A replica does no work.
    Pause,
    /// A replica's work takes `factor` times as long.
    Slow { factor: f64 },
    /// This share of the calls that start service end in an error.
    Errors { error_rate: f64 },
}

/// A downstream's episodes of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Episodes {
    #[serde(flatten)]
    pub mishap: Mishap,
    #[serde(flatten)]
    pub when: Recurrence,
    /// By default errors hit every replica, and each pause or slowdown a random one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica: Option<u16>,
}

/// Episodes in which the load steps to `factor` times its rate, and back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Surge {
    pub factor: f64,
    #[serde(flatten)]
    pub when: Recurrence,
}
