//! What to evaluate: the flags of `eval`, `gate` and `plan`, the fields of the tool `eval`, and the library's request.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tailbench_ladder::plan::{Class, Shard};
use tailbench_model::Seed;

use crate::project::flags::{json_seed, seconds};
use crate::project::{Baseline, Choice, LoadLimit, Out, Selection};
use crate::store::Demands;

/// What to evaluate. The default is the working tree against the base, in the default class.
#[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The program under test.
    #[command(flatten)]
    #[serde(flatten)]
    pub candidate: Choice,
    /// What it is compared with.
    #[command(flatten)]
    #[serde(flatten)]
    pub baseline: Baseline,
    /// quick (seconds; for a program, the virtual clock only), small (minutes, and decides), full or publish
    #[arg(long, default_value_t)]
    pub class: Class,
    /// The levels.
    #[command(flatten)]
    #[serde(flatten)]
    pub selection: Selection,
    /// Exactly this many wall replays of full length for each level and program, at least 5 [default: the class's]
    #[arg(long = "repeat", value_name = "R")]
    #[serde(rename = "repeat")]
    pub repeats: Option<u32>,
    /// Exactly this many seeds for each level, at least 2. For a service, each is a pair of wall replays [default: the class's, and more where the answer is open]
    #[arg(long, value_name = "N")]
    pub seeds: Option<u32>,
    /// Repeat an earlier eval's virtual figures. Such an eval is not ranked [default: a fresh secret seed]
    #[arg(long, value_name = "S")]
    #[serde(deserialize_with = "json_seed")]
    pub seed: Option<Seed>,
    /// Also judge on unseen siblings of the levels, as full and publish do
    #[arg(long)]
    pub holdout: bool,
    /// End as soon as a regression is settled, and leave the other levels unfinished
    #[arg(long)]
    pub fail_fast: bool,
    /// Make no wall replay on a level where neither program computes enough to matter. A busy host then changes no figure
    #[arg(long, conflicts_with = "repeats")]
    #[serde(skip)]
    pub walls_if_needed: bool,
    /// A limit on extra load, beside any in the rules.
    #[command(flatten)]
    #[serde(flatten)]
    pub load: LoadLimit,
    /// Which verdicts are errors.
    #[command(flatten)]
    #[serde(skip)]
    pub demands: Demands,
    /// Only this part, for `tailbench merge`. It needs a `seed`.
    #[arg(skip)]
    #[serde(skip)]
    pub shard: Option<Shard>,
    /// Give up after this long, not counting waits for the host [default: a multiple of the planned time]
    #[arg(long = "timeout-s", value_name = "T", value_parser = seconds)]
    #[serde(skip)]
    pub timeout: Option<Duration>,
    /// Say what this change tries, for the history
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub note: Option<String>,
    /// In place of the selection.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) given_levels: Vec<tailbench_ladder::plan::Level>,
    /// For the gate, which judges a change to any file of a real service.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) any_file: bool,
    /// A tune may well find the same best twice, which is no search for luck.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) confirms_a_tune: bool,
    /// Where the result goes.
    #[command(flatten)]
    #[serde(skip)]
    pub out: Out,
}
