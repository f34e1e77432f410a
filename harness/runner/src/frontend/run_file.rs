//! `run.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_model::{Lateness, ScenarioFile, Seed};

use super::exit::Problem;
use crate::host::Sandbox;
use crate::host::cores::Environment;
use crate::host::kernel::Usage;
use crate::replay::{Clock, Replay};

/// The `schema` of `run.json`.
pub const RUN_SCHEMA: &str = "tailbench.run.v1";

/// What a run was, and where it ran.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct RunFile {
    pub schema: String,
    pub run_id: String,
    pub started: String,
    /// With the duration and warm-up that were used.
    pub scenario: ScenarioFile,
    pub scenario_hash: String,
    pub seed: Seed,
    pub clock: Clock,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub environment: Environment,
    pub sandbox: Sandbox,
    /// By role.
    pub cores: BTreeMap<String, Vec<usize>>,
    pub cpu: String,
    pub kernel: String,
    pub versions: Versions,
    pub replays: Vec<Conduct>,
    pub cvar_99_sd: Option<f64>,
    pub p99_sd: Option<f64>,
    pub error: Option<Problem>,
}

/// Which program ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// Of the source bytes that were compiled. `None` for a program that was started by hand.
    pub program_sha256: Option<String>,
    /// The commit, if the program came from a repository.
    pub git_sha: Option<String>,
    /// True when `git_sha` does not describe what ran.
    pub git_dirty: bool,
    /// The branch, ref or file that it was named by.
    pub program_variant: String,
}

/// The tools that made a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Versions {
    pub tailbench: String,
    pub rustc: Option<String>,
}

impl Versions {
    /// This tailbench, and the compiler that built the program, where that is known.
    pub fn with(rustc: Option<String>) -> Self {
        Self {
            tailbench: env!("CARGO_PKG_VERSION").into(),
            rustc,
        }
    }
}

/// How well the host kept up in one replay.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Conduct {
    pub dispatch_lateness: Lateness,
    pub harness_late_ms: f64,
    pub disturbed: bool,
    /// By role.
    pub processes: BTreeMap<String, Usage>,
}

impl From<&Replay> for Conduct {
    fn from(replay: &Replay) -> Self {
        Self {
            dispatch_lateness: replay.report.dispatch_lateness,
            harness_late_ms: replay.harness_late_ms,
            disturbed: replay.disturbed(),
            processes: replay.processes.clone(),
        }
    }
}
