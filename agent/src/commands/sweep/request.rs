//! The flags of `sweep`, and the fields of the tool.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tailbench_ladder::plan::vary::Vary;
use tailbench_ladder::plan::{MAX_SEEDS, Shard};
use tailbench_model::Seed;
use tailbench_studies::tune::Params;

use crate::project::flags::{count, json_count, json_seed, json_source};
use crate::project::{LoadLimit, Out, Selection, Source};

/// What to sweep. The baseline and each level's best shipped program take part too.
#[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SweepRequest {
    /// Add the program in this ref, or in every branch that matches a pattern such as 'variant/*'
    #[arg(long = "branch", value_name = "REF")]
    pub branches: Vec<String>,
    /// Add the programs in these files
    #[arg(long = "file", value_name = "PATH", num_args = 1..)]
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    /// Add every reference program
    #[arg(long)]
    #[serde(skip)]
    pub policies: bool,
    /// Leave out the reference programs, which saves their replays and gives no distance
    #[arg(long, conflicts_with = "policies")]
    pub no_references: bool,
    /// Take the baseline and the levels from this ref [default: as eval does]
    #[arg(long, value_name = "REF")]
    #[serde(skip)]
    pub base: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub selection: Selection,
    /// Sweep a scenario value, such as downstream.svc_b.capacity=4,8,16; repeat it for a grid
    #[arg(long, value_name = "PATH=A,B,C")]
    #[serde(deserialize_with = "json_varies")]
    #[schemars(with = "Vec<String>", skip_serializing)]
    pub vary: Vec<Vary>,
    /// Try these values of a parameter of the programs that you name, such as delay_ms=4,6,8; repeat it for a grid
    #[arg(long = "param", value_name = "NAME=A,B,C")]
    pub params: Vec<String>,
    /// The whole text of a program [default: the working tree's]
    #[arg(skip)]
    #[serde(rename = "source", deserialize_with = "json_sources")]
    #[schemars(with = "Option<String>", skip_serializing)]
    pub sources: Vec<Source>,
    /// Programs that a tune has built already, each with its best setting.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) tuned: Vec<(Source, Params)>,
    /// Virtual seeds for each level and program [default: the most of the quick class]
    #[arg(long, value_name = "N", value_parser = count::<2, MAX_SEEDS>)]
    #[serde(deserialize_with = "json_count::<_, 2, MAX_SEEDS>")]
    pub seeds: Option<u32>,
    /// A program that adds more load ranks below all that do not.
    #[command(flatten)]
    #[serde(flatten)]
    pub load: LoadLimit,
    /// Repeat an earlier sweep's figures [default: a fresh seed]
    #[arg(long, value_name = "S")]
    #[serde(deserialize_with = "json_seed")]
    pub seed: Option<Seed>,
    /// Run only this part, for `tailbench merge`
    #[arg(long, value_name = "K/N", requires = "seed")]
    #[serde(skip)]
    pub shard: Option<Shard>,
    #[command(flatten)]
    #[serde(skip)]
    pub out: Out,
}

fn json_sources<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<Source>, D::Error> {
    json_source(field).map(Vec::from_iter)
}

fn json_varies<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<Vary>, D::Error> {
    let texts = Vec::<String>::deserialize(field)?;
    let parsed = texts
        .iter()
        .map(|text| text.parse().map_err(D::Error::custom));
    parsed.collect()
}
