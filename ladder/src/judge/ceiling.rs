//! How far a candidate has come, from the baseline towards a cost that no program can beat.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_model::{Scenario, Seed};

use super::Judged;
use super::stats::mean;

/// The most that any program could score on the same draws.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ceiling {
    /// The baseline's cost over a cost that no program can beat. The best possible program may fall well short of it.
    pub score: f64,
    /// How much of the way from 1 to that score the candidate has come, on a log scale. Negative if it is worse.
    pub share: f64,
}

impl Ceiling {
    /// `None` if the baseline leaves no room.
    fn new(score: f64, reached: f64) -> Option<Self> {
        (score > 1.0 && reached > 0.0).then(|| Self {
            score,
            share: reached.ln() / score.ln(),
        })
    }

    /// Of a level that is a family, whose figures are from the draws for `seeds`.
    pub fn of_level(level: &Judged, family: &Scenario, seeds: &[Seed]) -> Option<Self> {
        let log = |&seed: &Seed| Some(family.least_cost(seed)?.ln());
        let logs: Vec<f64> = seeds.iter().map(log).collect::<Option<_>>()?;
        let baseline = level.verdict.baseline.filter(|_| !logs.is_empty())?;
        Self::new(baseline.cost / mean(logs).exp(), level.ratio)
    }

    /// Of an eval with this `score`, if all its levels have one.
    pub fn of_eval(levels: &[Judged], score: f64) -> Option<Self> {
        let log = |level: &Judged| Some(level.verdict.ceiling?.score.ln());
        let logs: Vec<f64> = levels.iter().map(log).collect::<Option<_>>()?;
        Self::new(mean(logs).exp(), score)
    }
}
