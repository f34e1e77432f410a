//! What one simulation found, and what that says of a hedge.

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_ladder::judge::stats::cost_ratio;

use crate::explain::series::QueueDepth;

/// A percentile that grows by this factor is worth a word.
const NOTABLE_RISE: f64 = 1.25;

/// What a simulation found. Times are milliseconds of real latency. Only `cost` has a penalty for a timeout.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Row {
    /// The delay. `None` for no hedge.
    pub hedge_ms: Option<f64>,
    /// The median latency, in milliseconds.
    pub p50: f64,
    /// The 99th percentile of latency, in milliseconds.
    pub p99: f64,
    /// The mean of the worst 1%.
    pub cvar_99: f64,
    /// What an eval judges by, and so what decides help and harm: a request that fails counts as the penalty.
    pub cost: f64,
    /// The share of requests that failed or took longer than the timeout.
    pub timeout_rate: f64,
    /// Calls, as a multiple of those with no hedge.
    pub traffic: f64,
    /// Attempts over required calls, less one, at the downstream where that is highest.
    pub extra_load: f64,
    /// The mean over calls.
    pub queue_wait: f64,
    /// Calls that were waiting, over time.
    #[serde(skip)]
    pub queue_depth: QueueDepth,
}

impl Row {
    /// Its cost over that of `plain`. Where as many requests fail either way, their penalties would hide every latency,
    /// so it goes by `cvar_99`.
    pub fn ratio(&self, plain: &Self) -> f64 {
        let fails_as_often = (cost_ratio(self.timeout_rate, plain.timeout_rate) - 1.0).abs() < 0.02;
        if plain.timeout_rate > 0.005 && fails_as_often {
            return cost_ratio(self.cvar_99, plain.cvar_99);
        }
        cost_ratio(self.cost, plain.cost)
    }

    /// The percentile that it lengthens most, and by what factor, if it helps in spite of that.
    pub fn drawback(&self, plain: &Self) -> Option<(&'static str, f64)> {
        let rises = [
            ("the median", self.p50, plain.p50),
            ("p99", self.p99, plain.p99),
        ];
        let rises = rises.map(|(name, own, plain)| (name, cost_ratio(own, plain)));
        let worst = rises.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        worst.filter(|(_, factor)| {
            *factor >= NOTABLE_RISE && Effect::of(self.ratio(plain)) == Effect::Helps
        })
    }
}

/// What a hedge does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It lowers the cost by over a tenth.
    Helps,
    /// It raises it by a tenth or more.
    Harms,
    Little,
}

impl Effect {
    /// From a [`Row::ratio`].
    pub fn of(ratio: f64) -> Self {
        match ratio {
            ..0.9 => Self::Helps,
            1.1.. => Self::Harms,
            _ => Self::Little,
        }
    }

    /// As a verb.
    pub fn words(self) -> &'static str {
        match self {
            Self::Helps => "helps",
            Self::Harms => "harms",
            Self::Little => "changes little",
        }
    }
}
