//! The figures by which programs are compared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_model::Report;

use crate::judge::stats::mean;

/// The figures that a verdict shows, of one replay or as means over several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Figures {
    pub cvar_99: f64,
    pub cost: f64,
    pub p99: f64,
    pub p50: f64,
    pub ok_rate: f64,
    pub expiry_rate: f64,
    pub incorrect_rate: f64,
    pub error_rate: f64,
    /// `ok` with only a quorum. Left out when it is zero.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub partial_rate: f64,
    pub calls_per_request: f64,
}

impl From<&Report> for Figures {
    fn from(report: &Report) -> Self {
        let &Report {
            cvar_99,
            cost,
            p99,
            p50,
            ok_rate,
            expiry_rate,
            incorrect_rate,
            error_rate,
            partial_rate,
            calls_per_request,
            ..
        } = report;
        Self {
            cvar_99,
            cost,
            p99,
            p50,
            ok_rate,
            expiry_rate,
            incorrect_rate,
            error_rate,
            partial_rate,
            calls_per_request,
        }
    }
}

impl Figures {
    /// The mean of each figure.
    pub fn mean(all: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| mean(all.iter().map(figure));
        Self {
            cvar_99: of(|f| f.cvar_99),
            cost: of(|f| f.cost),
            p99: of(|f| f.p99),
            p50: of(|f| f.p50),
            ok_rate: of(|f| f.ok_rate),
            expiry_rate: of(|f| f.expiry_rate),
            incorrect_rate: of(|f| f.incorrect_rate),
            error_rate: of(|f| f.error_rate),
            partial_rate: of(|f| f.partial_rate),
            calls_per_request: of(|f| f.calls_per_request),
        }
    }

    /// The share of requests that were not `ok`.
    pub fn failure_rate(&self) -> f64 {
        self.expiry_rate + self.incorrect_rate + self.error_rate
    }
}
