//! All that the lab's page draws, from runs short enough to follow a slider.

use super::{Config, Row, service_quantile, simulate_each, tidy};

const CURVE_DELAYS: usize = 9;
const MAP_DELAYS: usize = 6;
const LOADS: [f64; 6] = [0.3, 0.5, 0.7, 0.8, 0.9, 0.95];

/// First calls in each run.
const CURVE_CALLS: f64 = 10_000.0;
const MAP_CALLS: f64 = 4_000.0;

/// A hedge at one delay, beside no hedge, other delays and other loads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The busiest downstream's utilisation with no hedge.
    pub load: f64,
    /// How many requests each curve's point has.
    pub requests: u32,
    /// With no hedge.
    pub plain: Row,
    /// At the config's own delay.
    pub chosen: Row,
    /// By delay, the chosen one included.
    pub curve: Vec<Row>,
    /// The map's columns.
    pub delays: Vec<f64>,
    /// For each load, and each of those delays: `cvar_99` over that with no hedge.
    pub map: Vec<(f64, Vec<f64>)>,
}

impl Survey {
    /// Of `config`, whose number of requests it replaces.
    pub fn of(config: &Config) -> Result<Self, String> {
        let sized = |calls: f64| Config {
            requests: (calls / config.mean_width()).max(10.0) as u32,
            ..config.clone()
        };
        let curve = sized(CURVE_CALLS);
        let map = sized(MAP_CALLS);
        let median = service_quantile(&config.scenario, 0.5);
        let low = median / 2.0;
        let high = service_quantile(&config.scenario, 0.995)
            .max(4.0 * median)
            .min(3e6);
        let spread = |count: usize| {
            (0..count)
                .map(|step| tidy(low * (high / low).powf(step as f64 / (count - 1) as f64)))
                .collect::<Vec<_>>()
        };
        let delays = spread(MAP_DELAYS);

        let on_curve = [None, config.hedge_ms]
            .into_iter()
            .chain(spread(CURVE_DELAYS).into_iter().map(Some));
        let mut runs: Vec<(&Config, Option<f64>)> = on_curve.map(|delay| (&curve, delay)).collect();
        let loaded = LOADS.map(|load| map.at_load(load));
        runs.extend(loaded.iter().flat_map(|at| {
            [None]
                .into_iter()
                .chain(delays.iter().copied().map(Some))
                .map(move |delay| (at, delay))
        }));
        let mut rows = simulate_each(runs.len(), |index| runs[index].0.hedged(runs[index].1))?;

        let mapped = rows.split_off(2 + CURVE_DELAYS);
        let ratios = |rows: &[Row]| {
            rows[1..]
                .iter()
                .map(|row| row.cvar_99.max(1e-9) / rows[0].cvar_99.max(1e-9))
                .collect()
        };
        let plain = rows[0].clone();
        let chosen = rows[1].clone();
        rows.retain(|row| row.hedge_ms.is_some());
        rows.sort_by(|a, b| {
            a.hedge_ms
                .unwrap_or(0.0)
                .total_cmp(&b.hedge_ms.unwrap_or(0.0))
        });
        let map = LOADS
            .into_iter()
            .zip(mapped.chunks(1 + MAP_DELAYS).map(ratios))
            .collect();
        Ok(Self {
            load: config.scenario.utilisation(),
            requests: curve.requests,
            plain,
            chosen,
            curve: rows,
            delays,
            map,
        })
    }
}
