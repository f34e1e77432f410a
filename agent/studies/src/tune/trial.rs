//! A setting's figures, how settings compare, and the front of tail against load.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_ladder::judge::Figures;
use tailbench_ladder::judge::stats::{LEAST_COST, mean, standard_deviation};
use tailbench_ladder::plan::Limits;

use super::Params;

/// A setting's extra load must be this many standard errors under its limit, so that other seeds find it under too.
const MARGIN: f64 = 3.0;

/// A point joins the front only if it costs less than this share of the one before.
const WORTHWHILE: f64 = 0.99;

/// Two settings are alike within this share of cost, and this much extra load.
const ALIKE: f64 = 0.003;

/// A setting, with its figures. Times are milliseconds, and over several levels they are geometric means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// By name.
    pub params: Params,
    /// What is minimised: `cvar_99` until 1% of requests fail, and rising with the failures from there.
    pub cost: f64,
    /// The mean of the worst 1% of latencies.
    pub cvar_99: f64,
    /// The 99th percentile of latency.
    pub p99: f64,
    /// Where failures fill the worst 1% and so hide every latency: the tail of the other requests. It is minimised too.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub hidden_tail: f64,
    /// The highest of any level.
    pub extra_load: f64,
    /// How far it is from keeping within the limits, with a margin for noise. Zero if it does.
    pub over_limit: f64,
    /// The share by which it is worse than the baseline, beyond what counts: in its mean, or in cost on one of several levels.
    pub regression: f64,
    /// For a policy: the world in which it was found to harm. Only a setting that could be the best is tried there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harms_if: Option<String>,
}

impl Point {
    /// What the search minimises.
    pub(super) fn objective(&self) -> f64 {
        self.cost + self.hidden_tail
    }

    /// Whether it costs any less than `other`.
    pub fn gains_on(&self, other: &Self) -> bool {
        self.objective() < other.objective()
    }

    /// Whether it does next to the same as `other`, on the same seeds.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let standing =
            |point: &Self| (point.harms_if.is_some(), point.over_limit, point.regression);
        standing(self) == standing(other)
            && (self.objective() - other.objective()).abs() <= ALIKE * other.objective()
            && (self.extra_load - other.extra_load).abs() <= ALIKE
    }

    /// The better first: by harm, then by the limits, then by any regression, then by cost, then by load.
    pub fn order(&self, other: &Self) -> Ordering {
        let key = |point: &Self| {
            [
                f64::from(point.harms_if.is_some()),
                point.over_limit,
                point.regression,
                point.objective(),
                point.extra_load,
            ]
        };
        key(self)
            .partial_cmp(&key(other))
            .unwrap_or(Ordering::Equal)
    }
}

/// What settings are held to.
#[derive(Clone, Debug)]
pub struct Goal {
    /// By level.
    pub limits: Vec<Limits>,
    /// By level, and then by seed.
    pub baseline: Vec<Vec<Figures>>,
    /// The smallest change that counts, as a fraction of cost.
    pub min_effect: f64,
    /// The share by which the mean latency may rise.
    pub max_mean_rise: f64,
}

impl Goal {
    /// How many seeds a good setting gets.
    pub fn seeds(&self) -> usize {
        self.baseline[0].len()
    }

    /// The baseline, on every seed.
    pub fn plain(&self) -> Point {
        self.point(&Params::new(), &self.baseline, self.seeds())
    }

    /// A setting whose `figures` are by level and then by seed, as its first `seeds` show it.
    pub fn point(&self, params: &Params, figures: &[Vec<Figures>], seeds: usize) -> Point {
        let means: Vec<Figures> = figures
            .iter()
            .map(|level| Figures::mean(&level[..seeds]))
            .collect();
        let over_all = |figure: fn(&Figures) -> f64| {
            mean(means.iter().map(|level| figure(level).max(LEAST_COST).ln())).exp()
        };
        let loads = means.iter().filter_map(|level| level.extra_load);
        let mut point = Point {
            params: params.clone(),
            cost: over_all(|level| level.cost),
            cvar_99: over_all(|level| level.cvar_99),
            p99: over_all(|level| level.p99),
            extra_load: loads.reduce(f64::max).unwrap_or(0.0),
            ..Point::default()
        };
        let hidden = |seed: &Figures| match seed.rest {
            Some(rest) if seed.failure_rate() >= 0.01 => rest.ok_tail,
            _ => 0.0,
        };
        point.hidden_tail = mean(figures.iter().flat_map(|level| &level[..seeds]).map(hidden));
        for (level, mut own) in means.iter().copied().enumerate() {
            let loads: Vec<f64> = figures[level][..seeds]
                .iter()
                .filter_map(|seed| seed.extra_load)
                .collect();
            // A few seeds say too little of their own spread.
            let spread = standard_deviation(&loads)
                .filter(|_| seeds == self.seeds())
                .unwrap_or(0.0);
            let load =
                own.extra_load.take().unwrap_or(0.0) + MARGIN * spread / (seeds as f64).sqrt();
            let limits = self.limits[level];
            point.over_limit += limits
                .extra_load()
                .map_or(0.0, |most| (load - most).max(0.0))
                + limits.broken(&own).len() as f64;
            let before = Figures::mean(&self.baseline[level][..seeds]);
            let of_mean = own.mean_beyond(&before, self.max_mean_rise);
            point.regression = point.regression.max(of_mean);
            if means.len() > 1 {
                let of_cost = own.cost / before.cost.max(LEAST_COST) - 1.0 - self.min_effect;
                point.regression = point.regression.max(of_cost);
            }
        }
        point
    }
}

/// The best of `points`. Of equals, the first.
pub fn best_of(points: &[Point]) -> Option<&Point> {
    points.iter().min_by(|a, b| a.order(b))
}

/// The points that nothing beats on both cost and load, by rising load. A point that harms beats only its like.
pub fn front_of(points: &[Point]) -> Vec<Point> {
    let mut sorted: Vec<&Point> = points.iter().collect();
    sorted.sort_by(|a, b| {
        a.extra_load
            .total_cmp(&b.extra_load)
            .then(a.objective().total_cmp(&b.objective()))
    });
    let best = best_of(points);
    let mut front: Vec<Point> = Vec::new();
    for point in sorted {
        let bar = if Some(point) == best { 1.0 } else { WORTHWHILE };
        let mut rivals = front
            .iter()
            .filter(|rival| rival.harms_if.is_none() || Some(point) != best);
        if rivals.all(|rival| point.objective() < bar * rival.objective()) {
            front.push(point.clone());
        }
    }
    front
}
