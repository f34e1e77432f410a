//! The figures by which programs are compared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_model::Report;

use crate::judge::stats::{LEAST_COST, mean};
use crate::plan::Pair;

/// Services that hedge in production spend up to about this much extra load on it.
pub const USUAL_EXTRA_LOAD: f64 = 0.2;

/// The figures that a verdict shows, of one replay or as means over several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Figures {
    /// The mean of the worst 1% of latencies, in milliseconds.
    pub cvar_99: f64,
    /// `cvar_99` until 1% of requests fail, and rising with the failures from there.
    pub cost: f64,
    /// The 99th percentile of latency, in milliseconds.
    pub p99: f64,
    /// The median latency, in milliseconds.
    pub p50: f64,
    /// The share of requests that were answered rightly and in time.
    pub ok_rate: f64,
    /// The share that were not answered by their deadline.
    pub expiry_rate: f64,
    /// The share that got a wrong answer.
    pub incorrect_rate: f64,
    /// The share that the program answered with an error.
    pub error_rate: f64,
    /// `ok` with only a quorum. Left out when it is zero.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub partial_rate: f64,
    /// Attempts at all downstreams, for each request.
    pub calls_per_request: f64,
    /// Attempts over required calls, less one, at the downstream where that is highest. `None` in a result of the
    /// first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_load: Option<f64>,
    /// Whether each seed drew a system of its own. Means of times are then geometric. Left out when false.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub drawn: bool,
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
            extra_load,
            drawn,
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
            extra_load,
            drawn,
        }
    }
}

impl Figures {
    /// The mean of each figure.
    pub fn mean(all: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| mean(all.iter().map(figure));
        let drawn = all.iter().any(|f| f.drawn);
        let time = |figure| {
            if drawn {
                mean(all.iter().map(|f| f.compared(figure))).exp()
            } else {
                of(figure)
            }
        };
        Self {
            drawn,
            cvar_99: time(|f| f.cvar_99),
            cost: time(|f| f.cost),
            p99: time(|f| f.p99),
            p50: time(|f| f.p50),
            ok_rate: of(|f| f.ok_rate),
            expiry_rate: of(|f| f.expiry_rate),
            incorrect_rate: of(|f| f.incorrect_rate),
            error_rate: of(|f| f.error_rate),
            partial_rate: of(|f| f.partial_rate),
            calls_per_request: of(|f| f.calls_per_request),
            extra_load: all
                .iter()
                .map(|f| f.extra_load)
                .collect::<Option<Vec<_>>>()
                .map(mean),
        }
    }

    /// A time in the form in which seeds are compared: as it is, or for a drawn system its logarithm.
    pub(super) fn compared(&self, time: fn(&Self) -> f64) -> f64 {
        if self.drawn {
            time(self).max(LEAST_COST).ln()
        } else {
            time(self)
        }
    }

    /// With every time multiplied by `factor`.
    pub(super) fn scaled(self, factor: f64) -> Self {
        Self {
            cvar_99: self.cvar_99 * factor,
            cost: self.cost * factor,
            p99: self.p99 * factor,
            p50: self.p50 * factor,
            ..self
        }
    }

    /// The share of requests that were not `ok`.
    pub fn failure_rate(&self) -> f64 {
        self.expiry_rate + self.incorrect_rate + self.error_rate
    }
}

/// Each side's means.
pub(super) fn means(pairs: &[Pair<Figures>]) -> Pair<Figures> {
    Pair::from_fn(|side| Figures::mean(&Vec::from_iter(pairs.iter().map(|pair| pair[side]))))
}

/// Candidate minus baseline in one `time`, for each pair. The mean of these is the difference of the [`means`].
///
/// For drawn systems they are log ratios, all times one factor that turns them into milliseconds. So every test on them
/// is a test on the log ratios.
pub(super) fn differences(pairs: &[Pair<Figures>], time: fn(&Figures) -> f64) -> Vec<f64> {
    let factor = ms_per_log(pairs, time).unwrap_or(1.0);
    pairs
        .iter()
        .map(|pair| pair.map(|figures| figures.compared(time)).difference() * factor)
        .collect()
}

/// That factor, if the systems were drawn.
fn ms_per_log(pairs: &[Pair<Figures>], time: fn(&Figures) -> f64) -> Option<f64> {
    let means = Some(means(pairs)).filter(|means| means.baseline.drawn)?;
    let log_ratio = means.map(|figures| figures.compared(time)).difference();
    Some(
        time(&means.baseline)
            * if log_ratio == 0.0 {
                1.0
            } else {
                log_ratio.exp_m1() / log_ratio
            },
    )
}

/// The change in `time` that an end of an interval of the [`differences`] stands for.
pub(super) fn as_change(pairs: &[Pair<Figures>], time: fn(&Figures) -> f64, end: f64) -> f64 {
    // A few wild seeds must not take it past what JSON can hold.
    ms_per_log(pairs, time).map_or(end, |factor| {
        time(&means(pairs).baseline) * (end / factor).min(20.0).exp_m1()
    })
}
