//! What to tune, and for how long.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_ladder::plan::{Class, MAX_SEEDS, Shard};
use tailbench_model::Seed;
use tailbench_studies::production::Policy;

use crate::project::flags::{count, json_count, json_seconds, json_seed, seconds};
use crate::project::{Choice, LoadLimit, Out, Selection};

const MAX_TRIALS: u32 = 100_000;

/// What `--policy` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Policies {
    Grpc,
    Envoy,
    Tower,
    Finagle,
    Istio,
    GrpcRetry,
    /// Each of them, ranked
    All,
}

impl Policies {
    /// `None` for all.
    pub fn one(self) -> Option<Policy> {
        Policy::ALL.get(self as usize).copied()
    }
}

#[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(default)]
#[command(mut_arg("command", |flag| flag.hide(true)))]
pub struct TuneRequest {
    #[command(flatten)]
    #[serde(flatten)]
    pub program: Choice,
    /// In place of a program of yours, tune this policy for each downstream, and print its config. Extra load is held to 10% unless a limit is given
    #[arg(long, conflicts_with_all = ["file", "branch", "write", "base"])]
    pub policy: Option<Policies>,
    #[command(flatten)]
    #[serde(flatten)]
    pub confirming: Confirming,
    #[command(flatten)]
    #[serde(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    #[serde(flatten)]
    pub load: LoadLimit,
    /// Tune only these parameters, and leave the rest at their defaults
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Try at most this many settings [default: 40, and 15 for each parameter, up to 200]
    #[arg(long, value_name = "N", value_parser = count::<1, MAX_TRIALS>)]
    #[serde(deserialize_with = "json_count::<_, 1, MAX_TRIALS>")]
    pub trials: Option<u32>,
    /// Search for about this long. The confirming eval comes on top
    #[arg(long, value_name = "T", value_parser = seconds)]
    #[serde(deserialize_with = "json_seconds")]
    #[schemars(with = "Option<f64>", skip_serializing)]
    pub seconds: Option<Duration>,
    /// Virtual seeds for a good setting; a poor one gets an eighth of them [default: 8]
    #[arg(long, value_name = "N", value_parser = count::<2, MAX_SEEDS>)]
    #[serde(skip)]
    pub seeds: Option<u32>,
    /// Repeat an earlier search. The confirming eval always has a fresh seed [default: a fresh seed]
    #[arg(long, value_name = "S")]
    #[serde(deserialize_with = "json_seed")]
    pub seed: Option<Seed>,
    /// Set where several policies share one fresh seed for their trials in other worlds.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) seed_of_the_last_check: Option<Seed>,
    /// Once the best is confirmed, make it the defaults in the program's file
    #[arg(long, conflicts_with_all = ["branch", "shard"])]
    #[serde(skip)]
    pub write: bool,
    /// Print the config only if this Envoy, or the one on the PATH, confirms it: healthy, and three times slower
    #[arg(long, value_name = "ENVOY", num_args = 0..=1, default_missing_value = "envoy", conflicts_with = "shard")]
    #[serde(skip)]
    pub verify: Option<std::path::PathBuf>,
    /// Run only this part of the search, for `tailbench merge`
    #[arg(long, value_name = "K/N", requires = "seed")]
    #[serde(skip)]
    pub shard: Option<Shard>,
    #[command(flatten)]
    #[serde(skip)]
    pub out: Out,
}

/// How the best is confirmed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Confirming {
    /// Take the baseline, the levels and the rules from this ref [default: as eval does]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// The class of the confirming eval [default: small, and quick for a policy]
    #[arg(long)]
    pub class: Option<Class>,
}
