//! Which delay to hedge at, and up to what load.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Config, Effect, Row, service_quantile, simulate_each, tidy};

/// Of the delays whose cost is within this factor of the best, the one with the least traffic is chosen.
const NEARLY_BEST: f64 = 1.1;

const HIGHEST_LOAD: f64 = 0.99;
const BISECTIONS: u32 = 6;

/// What to do, if a slow call is slow again with a chance of `retry_correlation`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Advice {
    /// The chance that a slow call is slow again.
    pub retry_correlation: f64,
    /// `None` if no delay lowers the cost by a tenth.
    pub hedge_ms: Option<f64>,
    /// Of the hedge, or of none.
    pub p99: f64,
    /// The mean of the worst 1% of latencies, in milliseconds.
    pub cvar_99: f64,
    /// The same, with the penalty for a request that fails. The advice goes by this.
    pub cost: f64,
    /// The share of calls that it adds, at the downstream where that is highest.
    pub extra_load: f64,
    /// The rate from which that delay no longer lowers the cost by a tenth. `None` with no hedge, or if it
    /// still does at 99% utilisation.
    pub stops_helping_rps: Option<f64>,
    /// The utilisation with no hedge at that rate.
    pub stops_helping_load: Option<f64>,
}

/// Delays worth trying: quantiles of the service time, and multiples of its median.
pub fn candidate_delays(config: &Config) -> Vec<f64> {
    let at = |quantile| service_quantile(&config.scenario, quantile);
    let multiples = [1.5, 2.0, 4.0]
        .map(|times| times * at(0.5))
        .into_iter()
        .filter(|&ms| ms < at(0.999));
    let mut delays: Vec<f64> = [0.5, 0.75, 0.9, 0.95, 0.98, 0.99]
        .map(at)
        .into_iter()
        .chain(multiples)
        .map(tidy)
        .collect();
    delays.sort_by(f64::total_cmp);
    delays.dedup();
    delays
}

fn helps(row: &Row, plain: &Row) -> bool {
    Effect::of(row.ratio(plain)) == Effect::Helps
}

/// The one to advise, if any helps within the limit.
pub(super) fn best_of<'a>(
    plain: &Row,
    hedged: &'a [Row],
    max_extra_load: Option<f64>,
) -> Option<&'a Row> {
    let fit = hedged.iter().filter(|row| {
        helps(row, plain) && max_extra_load.is_none_or(|most| row.extra_load <= most)
    });
    let least = fit
        .clone()
        .map(|row| row.cost)
        .fold(f64::INFINITY, f64::min);
    fit.filter(|row| row.cost <= NEARLY_BEST * least)
        .min_by(|a, b| a.traffic.total_cmp(&b.traffic))
}

/// The best of `delays`, with every downstream's `retry_correlation` set as given.
pub fn advise(config: &Config, delays: &[f64], retry_correlation: f64) -> Result<Advice, String> {
    advise_within(config, delays, retry_correlation, None)
}

/// The same, of those that add at most `max_extra_load`.
pub fn advise_within(
    config: &Config,
    delays: &[f64],
    retry_correlation: f64,
    max_extra_load: Option<f64>,
) -> Result<Advice, String> {
    super::within("the retry correlation", retry_correlation, 0.0, 1.0)?;
    let mut config = config.clone();
    config
        .scenario
        .downstreams
        .iter_mut()
        .for_each(|downstream| downstream.retry_correlation = retry_correlation);
    let rows = simulate_each(1 + delays.len(), |index| {
        config.hedged(index.checked_sub(1).map(|index| delays[index]))
    })?;
    let best = best_of(&rows[0], &rows[1..], max_extra_load).unwrap_or(&rows[0]);
    let helps_at = |load| {
        let rows = simulate_each(2, |index| {
            config
                .at_load(load)
                .hedged(best.hedge_ms.filter(|_| index == 1))
        })?;
        Ok::<_, String>(helps(&rows[1], &rows[0]))
    };
    let now = config.scenario.utilisation();
    let mut limit = None;
    if best.hedge_ms.is_some() && now < HIGHEST_LOAD && !helps_at(HIGHEST_LOAD)? {
        let mut low = now;
        let mut high = HIGHEST_LOAD;
        for _ in 0..BISECTIONS {
            let middle = f64::midpoint(low, high);
            if helps_at(middle)? {
                low = middle;
            } else {
                high = middle;
            }
        }
        limit = Some(high);
    }
    Ok(Advice {
        retry_correlation,
        hedge_ms: best.hedge_ms,
        p99: best.p99,
        cvar_99: best.cvar_99,
        cost: best.cost,
        extra_load: best.extra_load,
        stops_helping_rps: limit.map(|load| tidy(config.scenario.rate_rps * load / now)),
        stops_helping_load: limit.map(tidy),
    })
}
