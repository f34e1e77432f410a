//! Whether a setting does harm in a world.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_ladder::judge::Figures;
use tailbench_ladder::judge::stats::{Estimate, LEAST_COST, mean};
use tailbench_ladder::plan::Pair;

use super::World;

/// A mean that is this much worse harms, however noisy. A collapse on one seed in six passes any t test.
const PLAINLY_WORSE: f64 = 0.1;

/// A setting beside no hedging, after one change. Times are milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stress {
    /// What is different.
    pub change: String,
    /// The cost with no hedging.
    pub plain_cost: f64,
    /// The cost with the setting.
    pub cost: f64,
    /// The share of requests that were `ok`, with no hedging and with the setting. `None` in a tune of an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ok_rates: Option<[f64; 2]>,
    /// What the setting adds.
    pub extra_load: f64,
    /// Whether it costs more than no hedging, beyond noise or by over a tenth; or raises the mean latency too far.
    pub harms: bool,
    /// Whether it adds more load than is allowed.
    pub over_limit: bool,
    /// Whether a guessed capacity absorbs the change, so that these figures say little.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub rests_on_guess: bool,
}

/// What a setting is held to in a world.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// The limit on extra load.
    pub max_extra_load: Option<f64>,
    /// The smallest change that counts, as a fraction of cost.
    pub min_effect: f64,
    /// The share by which the mean latency may rise.
    pub max_mean_rise: f64,
    /// Whether doubt counts against the setting. It does while one is chosen, so that other seeds pass it too.
    pub is_strict: bool,
}

/// Whether the candidate makes latencies worse where cost does not show it: in the mean, or behind failures that both
/// programs have.
fn harms_unseen(seeds: &[Pair<Figures>], penalty_ms: f64, tolerance: Tolerance) -> bool {
    let by_seed = |figure: &dyn Fn(&Figures, f64) -> f64| {
        let of_both = |pair: &Pair<Figures>| {
            let in_both = f64::min(pair.baseline.failure_rate(), pair.candidate.failure_rate());
            pair.map(|own| figure(own, in_both))
        };
        Vec::from_iter(seeds.iter().map(of_both))
    };
    let means = |all: &[Pair<f64>]| Pair::from_fn(|side| mean(all.iter().map(|pair| pair[side])));
    let latency = |figure: &dyn Fn(&Figures, f64) -> f64| {
        let all = by_seed(figure);
        let mut both = means(&all);
        if tolerance.is_strict {
            let rises = Vec::from_iter(all.iter().map(|pair| pair.candidate - pair.baseline));
            let rise = Estimate::of(&rises, 1);
            let doubt = 2.0 * rise.sd / (rises.len() as f64).sqrt();
            // A gain that varies much is no reason for doubt.
            let most = rises.into_iter().fold(f64::MIN, f64::max);
            both.candidate = both.baseline + most.min(rise.mean + doubt);
        }
        both
    };
    let failures = means(&by_seed(&|own, _| own.failure_rate()));
    // Where most requests fail anyway, the few others are chance, and cost already counts each failure.
    if failures.baseline > 0.5 {
        return false;
    }
    let of_rest = latency(&|own, in_both| {
        (own.mean.unwrap_or(0.0) - in_both * penalty_ms) / (1.0 - in_both).max(0.01)
    });
    let of_rest = of_rest.map(|&ms| Figures {
        mean: Some(ms),
        ..Figures::default()
    });
    let saves_none = failures.candidate >= (1.0 - PLAINLY_WORSE) * failures.baseline;
    let tails = latency(&|own, _| own.ok_tail());
    of_rest
        .candidate
        .mean_beyond(&of_rest.baseline, tolerance.max_mean_rise)
        > 0.0
        || (saves_none && tails.candidate > (1.0 + PLAINLY_WORSE) * tails.baseline)
}

impl Stress {
    /// From both programs' figures for each seed.
    pub fn of(world: &World, seeds: &[Pair<Figures>], tolerance: Tolerance) -> Self {
        let means = Pair::from_fn(|side| {
            Figures::mean(&Vec::from_iter(seeds.iter().map(|pair| pair[side])))
        });
        let estimate = |figure: fn(&Pair<Figures>) -> f64| {
            let estimate = Estimate::of(&Vec::from_iter(seeds.iter().map(figure)), 1);
            let error = estimate.sd / (seeds.len() as f64).sqrt();
            (estimate, if tolerance.is_strict { error } else { 0.0 })
        };
        let (rise, doubt) = estimate(|pair| pair.candidate.cost - pair.baseline.cost);
        let (load, load_doubt) = estimate(|pair| pair.candidate.extra_load.unwrap_or(0.0));
        let least = tolerance.min_effect * means.baseline.cost;
        let harms = if tolerance.is_strict {
            // A gain that varies much is no reason for doubt.
            let is_worse = |pair: &Pair<Figures>| pair.candidate.cost - pair.baseline.cost > least;
            rise.mean + 2.0 * doubt > least && seeds.iter().any(is_worse)
        } else {
            rise.mean > PLAINLY_WORSE * means.baseline.cost
                || (rise.mean > 0.0 && rise.counts(least))
        };
        Self {
            change: world.words.clone(),
            rests_on_guess: world.has_ample_guess,
            plain_cost: means.baseline.cost,
            cost: means.candidate.cost,
            ok_rates: Some([means.baseline.ok_rate, means.candidate.ok_rate]),
            extra_load: load.mean,
            harms: harms || harms_unseen(seeds, world.scenario.penalty.ms(), tolerance),
            over_limit: tolerance
                .max_extra_load
                .is_some_and(|most| load.mean + 3.0 * load_doubt > most),
        }
    }

    /// Whether this rules the setting out, given that it was found in `world`.
    pub fn rules_out(&self, world: &World) -> bool {
        self.harms || (self.over_limit && world.holds_the_limit())
    }

    /// The worst of `cases`: one that harms, or else the one with the most load.
    pub fn worst(cases: Vec<Self>) -> Option<Self> {
        let badness = |case: &Self| {
            if case.harms {
                case.cost / case.plain_cost.max(LEAST_COST)
            } else {
                case.extra_load
            }
        };
        cases.into_iter().max_by(|a, b| {
            a.harms
                .cmp(&b.harms)
                .then(badness(a).total_cmp(&badness(b)))
        })
    }

    /// What goes wrong, in a word or two.
    pub fn remark(&self) -> &'static str {
        match (self.harms, self.over_limit) {
            (true, true) => "harms, and is over the limit",
            (true, false) => "harms",
            _ if self.rests_on_guess => "unknown: the capacity is a guess",
            (false, true) => "over the limit",
            (false, false) => "",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worlds::tests::worlds;

    fn tolerance(is_strict: bool) -> Tolerance {
        Tolerance {
            max_extra_load: None,
            min_effect: 0.02,
            max_mean_rise: 0.25,
            is_strict,
        }
    }

    #[test]
    fn failures_that_both_have_hide_no_harm() {
        // 2% fail at a penalty of 10 s, which is 200 ms of the mean.
        let harms = |of_rest: f64| {
            let figures = |ms: f64| Figures {
                cost: 20_000.0,
                error_rate: 0.02,
                mean: Some(200.0 + 0.98 * ms),
                ..Figures::default()
            };
            let pair = Pair {
                baseline: figures(30.0),
                candidate: figures(of_rest),
            };
            Stress::of(&worlds(64, "")[0], &[pair; 4], tolerance(true)).harms
        };
        assert!(harms(45.0) && !harms(33.0));
    }

    #[test]
    fn while_a_setting_is_chosen_a_mean_that_may_be_too_high_harms() {
        let harms = |means_ms: [f64; 4], is_strict| {
            let figures = |ms: &f64| Figures {
                cost: 500.0,
                mean: Some(*ms),
                ..Figures::default()
            };
            let pair = |candidate| {
                Pair {
                    baseline: 100.0,
                    candidate,
                }
                .map(figures)
            };
            Stress::of(
                &worlds(64, "")[0],
                &means_ms.map(pair),
                tolerance(is_strict),
            )
            .harms
        };
        let at_the_edge = [116.0, 128.0, 118.0, 130.0];
        assert!(harms(at_the_edge, true) && !harms(at_the_edge, false));
        assert!(!harms([120.0, 10.0, 120.0, 10.0], true));
    }

    #[test]
    fn in_a_world_that_is_lost_anyway_only_more_failures_harm() {
        let harms = |failure_rate: f64| {
            let pair = Pair {
                baseline: 0.9,
                candidate: failure_rate,
            }
            .map(|&rate| Figures {
                cost: 1e6 * rate,
                error_rate: rate,
                mean: Some(1e4 * rate + 500.0 * (1.0 - rate)),
                ..Figures::default()
            });
            Stress::of(&worlds(64, "")[0], &[pair; 4], tolerance(true)).harms
        };
        assert!(harms(0.95) && !harms(0.91));
    }

    #[test]
    fn a_collapse_on_one_seed_in_six_harms() {
        let pair = |cost| {
            Pair {
                baseline: 100.0,
                candidate: cost,
            }
            .map(|&cost| Figures {
                cost,
                ..Figures::default()
            })
        };
        let harms = |costs: [f64; 6], is_strict| {
            Stress::of(&worlds(64, "")[0], &costs.map(pair), tolerance(is_strict)).harms
        };
        assert!(harms([90.0, 90.0, 90.0, 90.0, 90.0, 5000.0], false));
        let noisy = [80.0, 120.0, 80.0, 120.0, 80.0, 120.0];
        assert!(harms(noisy, true) && !harms(noisy, false));
        assert!(!harms([100.0, 100.0, 100.0, 100.0, 100.0, 10.0], true));
    }
}
