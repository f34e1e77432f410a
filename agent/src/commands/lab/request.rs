//! The flags of `lab compare`.

use std::path::PathBuf;

use clap::ArgGroup;
use tailbench_formats::samples::{Filter, Unit};
use tailbench_model::{Cancellation, Seed};

use crate::project::LoadLimit;

/// What to compare.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(group(ArgGroup::new("system").required(true)))]
pub struct LabRequest {
    /// 'Quiet heavy tail', 'Near saturation' or 'Pathological tail'
    #[arg(long, value_name = "NAME", group = "system")]
    pub preset: Option<String>,
    /// A scenario file, or the name of one under scenarios/
    #[arg(long, value_name = "FILE", group = "system")]
    pub scenario: Option<PathBuf>,
    /// Your service's latencies: a list, a table, a histogram or a load tool's results
    #[arg(long, value_name = "FILE", group = "system", requires_all = ["rps", "workers"])]
    pub samples: Option<PathBuf>,
    /// The column of --samples, by name or by number from 1
    #[arg(long, value_name = "NAME", conflicts_with_all = ["preset", "scenario"])]
    pub column: Option<String>,
    /// Only the rows of --samples with this value; may be repeated
    #[arg(long = "where", value_name = "COLUMN=VALUE", conflicts_with_all = ["preset", "scenario"])]
    pub filters: Vec<Filter>,
    /// Of samples that give none: ns, us, ms or s [default: the header's, or ms]
    #[arg(long, conflicts_with_all = ["preset", "scenario"])]
    pub unit: Option<Unit>,
    /// Requests a second
    #[arg(long, value_name = "R", conflicts_with = "scenario")]
    pub rps: Option<f64>,
    /// How many calls the service takes at once
    #[arg(long, value_name = "W", conflicts_with = "scenario")]
    pub workers: Option<u32>,
    /// A slower request counts as a timeout [default: the preset's, or twice the slowest sample and at least 1000]
    #[arg(long, value_name = "MS", conflicts_with = "scenario")]
    pub timeout_ms: Option<f64>,
    /// The delays to set beside no hedge [default: 50,100,200 for a preset, and otherwise quantiles of the service time]
    #[arg(
        long,
        value_name = "MS",
        value_delimiter = ',',
        allow_negative_numbers = true
    )]
    pub hedge_ms: Vec<f64>,
    /// Which losers are canceled: none, queued or running [default: the scenario's own, or none]
    #[arg(long, value_name = "WHICH", value_parser = cancellation)]
    pub cancellation: Option<Cancellation>,
    /// The chances to advise at that a slow call is slow again; a single one also holds for the table [default: 0,0.25,0.5,0.75, and none for a preset]
    #[arg(
        long,
        value_name = "P",
        value_delimiter = ',',
        allow_negative_numbers = true
    )]
    pub retry_correlation: Vec<f64>,
    /// The most load that an advised hedge may add.
    #[command(flatten)]
    pub load: LoadLimit,
    /// Draw another workload
    #[arg(long, value_name = "S")]
    pub seed: Option<Seed>,
}

fn cancellation(word: &str) -> Result<Cancellation, &'static str> {
    serde_json::from_value(word.to_lowercase().into())
        .map_err(|_| "expected none, queued or running")
}
