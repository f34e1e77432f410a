//! A cost that no program can beat on a family's draw.
//!
//! Cost follows from the share of requests that take longer than each time. Two arguments each give a least share, one
//! from the quota and one from capacity, and each lets a program know and do more than it can.

mod attempts;
mod capacity;

use self::attempts::Attempts;
use self::capacity::Capacity;
use crate::draws::{Draws, Seed};
use crate::requests::{Arrival, Timeline};
use crate::scenario::Scenario;

/// The arguments hold on average, so a replay is allowed this many standard deviations of luck.
const LUCK: f64 = 2.0;

/// The share of requests that `cvar_99` is the mean of.
const TAIL: f64 = 0.01;

/// Times are tried in steps of this factor. Between two of them the bound takes the lower share.
const STEP: f64 = 1.03;

impl Scenario {
    /// A cost that no program beats on the draw for `seed`, in milliseconds. `None` unless this is a family.
    pub fn least_cost(&self, seed: Seed) -> Option<f64> {
        self.is_family()
            .then(|| least_cost(&self.drawn(seed), seed))
    }
}

fn least_cost(draw: &Scenario, seed: Seed) -> f64 {
    let counts = |arrival: &Arrival| arrival.at >= draw.window.warmup;
    let all = Vec::from_iter(Timeline::new(draw, &Draws::new(seed)));
    let counted = &all[all.partition_point(|arrival| !counts(arrival))..];
    let capacity = Capacity::new(draw, seed, counted);
    let mut attempts = Attempts::new(draw, &all);
    // The least number that take longer than `ms`, over the number in the tail.
    let tail = (counted.len() as f64 * TAIL).ceil().max(1.0);
    let mut tails_over = |ms: f64| {
        let by_quota = attempts.as_mut().map_or(0.0, |own| own.least_late(ms));
        by_quota.max(capacity.least_late(ms)) / tail
    };

    let (budget, penalty) = (draw.budget.ms(), draw.penalty.ms());
    let failing = tails_over(budget);
    if failing >= 1.0 {
        return failing * penalty;
    }
    // The whole tail takes longer than `low`.
    let (mut low, mut high) = (budget / 1e3, budget);
    while high > low * STEP.sqrt() {
        let middle = (low * high).sqrt();
        if tails_over(middle) >= 1.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
    let mut cost = low + failing * (penalty - budget);
    let mut share = 1.0;
    while low < budget && share > 0.0 {
        let next = budget.min(low * STEP);
        share = tails_over(next).clamp(failing, 1.0);
        cost += share * (next - low);
        low = next;
    }
    cost
}
