//! How well a scenario matches the requests that it was made from.

use schemars::JsonSchema;
use serde::Serialize;
use statrs::distribution::{Binomial, DiscreteCDF};
use tailbench_model::{Nanos, Scenario, nearest_rank};
use tailbench_runner::Stop;

use super::Draft;
use crate::studies::lab::{Config, served_latencies};

const QUANTILES: [(&str, u64); 3] = [("p50", 500), ("p90", 900), ("p99", 990)];

/// Observed against simulated latencies.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Fit {
    /// p50, p90 and p99.
    pub quantiles: Vec<FitRow>,
    /// The share of simulated requests that failed or were late. The quantiles are of the rest.
    pub failure_rate: f64,
    /// The share of traced requests that failed.
    pub observed_failure_rate: f64,
}

/// One quantile, in milliseconds.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FitRow {
    /// Such as `p99`.
    pub name: &'static str,
    /// In the traces.
    pub observed: f64,
    /// Where the service's true quantile lies, at 95%, given so many traces. An end is `None` if they are too few.
    pub observed_interval: [Option<f64>; 2],
    /// With every call made as soon as it can be, and no further attempts.
    pub simulated: f64,
    /// Simulated over observed, less one.
    pub error: f64,
    /// Whether the simulated one is inside that interval, or within 1%.
    pub within_noise: bool,
}

impl Fit {
    /// Replays `scenario`, which is what `draft` says.
    pub fn of(scenario: &Scenario, draft: &Draft, stop: &Stop) -> Result<Self, String> {
        let observed_ms = &draft.observed_ms;
        let mut config = Config::new(scenario.clone());
        config.stop = stop.clone();
        let (simulated, failure_rate) = served_latencies(&config)?;
        let observed: Vec<Nanos> = observed_ms.iter().map(|&ms| Nanos::from_ms(ms)).collect();
        let row = |(name, thousandths): (&'static str, u64)| {
            // The number of traces below the true quantile is binomial.
            let below = Binomial::new(thousandths as f64 / 1e3, observed.len() as u64)
                .expect("a quantile is a chance");
            let rank = |chance: f64| {
                (0..=observed.len())
                    .collect::<Vec<_>>()
                    .partition_point(|&count| below.cdf(count as u64) < chance)
            };
            let low = rank(0.025).checked_sub(1).map(|index| observed_ms[index]);
            let high = observed_ms.get(rank(0.975)).copied();
            let [observed, simulated] =
                [&observed, &simulated].map(|all| nearest_rank(all, thousandths).ms());
            let error = simulated.max(1e-6) / observed.max(1e-6) - 1.0;
            let is_inside =
                low.is_none_or(|low| simulated >= low) && high.is_none_or(|high| simulated <= high);
            FitRow {
                name,
                observed,
                observed_interval: [low, high],
                simulated,
                error,
                within_noise: is_inside || error.abs() < 0.01,
            }
        };
        Ok(Self {
            quantiles: QUANTILES.map(row).into(),
            failure_rate,
            observed_failure_rate: draft.failure_rate,
        })
    }
}
