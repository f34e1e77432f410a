//! How few requests can be late when further attempts are rationed, even if no call ever queues.
//!
//! Put a price on each downstream's tokens, in late requests. For one call with a given time to spare, the least sum of
//! its chance to be late and the price of its tokens can be worked out exactly, once the program is allowed more than it
//! has: from its first further attempt on, it sees at once how each attempt will end. That sum falls from 1 to 0 with the
//! time, as the chance of being late does, and calls combine as if it were that chance: in stages, in parallel and under a
//! quorum. Whatever the prices, the result less the price of all the tokens that there are is a lower bound. So the search
//! for good prices can only make it tighter.

use super::LUCK;
use crate::closed_form::cdf;
use crate::requests::Arrival;
use crate::scenario::{Downstream, Episodes, Mishap, Scenario};
use crate::time::Nanos;

/// A time is cut into this many steps, and every rounding favours the program.
const STEPS: usize = 96;

/// The prices that are tried fall from 1 by this factor, this many times.
const PRICE_FACTOR: f64 = 0.6;
const PRICES: usize = 24;

/// A chance of being late that is too small to matter.
const NEVER: f64 = 1e-6;

pub struct Attempts<'a> {
    draw: &'a Scenario,
    arrivals: &'a [Arrival],
    /// By call: where its price stood when the last search ended.
    prices: Vec<usize>,
}

/// One call of a request.
struct Call {
    /// By step: the chance that one attempt takes longer.
    late: Vec<f64>,
    /// The chance that a further attempt has a time of its own.
    fresh: f64,
    /// For each request.
    tokens: f64,
}

fn price(position: usize) -> f64 {
    PRICE_FACTOR.powi(position as i32)
}

impl Call {
    /// The least sum of the chance to be late and the `price` of its tokens, with `steps` to spare.
    fn loss(&self, price: f64, steps: usize) -> f64 {
        let late = self.late[steps];
        let hedged_after = |wait: usize| {
            let rescues = self.fresh * (1.0 - self.late[steps - wait]);
            let going_on = if price < rescues {
                price / rescues
            } else {
                1.0
            };
            price * self.late[wait + 1] + late * (1.0 - rescues) * going_on
        };
        (0..steps).map(hedged_after).fold(late, f64::min)
    }
}

/// The chances that none, one and so on up to `spare` of some calls are late.
fn counts(losses: impl Iterator<Item = f64>, spare: usize) -> Vec<f64> {
    let mut chances = vec![0.0; spare + 1];
    chances[0] = 1.0;
    for loss in losses {
        for count in (0..=spare).rev() {
            let from_below = count.checked_sub(1).map_or(0.0, |less| chances[less]);
            chances[count] = chances[count] * (1.0 - loss) + from_below * loss;
        }
    }
    chances
}

/// The chances of each sum of two times, from those of each time.
fn added(one: &[f64], other: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; STEPS];
    for (steps, chance) in one.iter().enumerate().filter(|(_, own)| **own > 0.0) {
        for (sum, other) in sums[steps..].iter_mut().zip(other) {
            *sum += chance * other;
        }
    }
    sums
}

/// Whether one stretch of `episodes` hits every replica of `downstream`.
fn is_inescapable(episodes: &Episodes, downstream: &Downstream) -> bool {
    let hits_all = episodes.every_replica
        || downstream.replicas == 1
        || (episodes.replica.is_none() && matches!(episodes.mishap, Mishap::Stragglers { .. }));
    hits_all && episodes.when.every_s.is_none() && episodes.when.jitter_s == 0.0
}

impl<'a> Attempts<'a> {
    /// `None` where callers or tiers make attempts that no one quota counts.
    pub fn new(draw: &'a Scenario, arrivals: &'a [Arrival]) -> Option<Self> {
        let [class] = &draw.classes[..] else {
            return None;
        };
        (draw.callers.is_none() && !draw.has_tiers()).then(|| Self {
            draw,
            arrivals,
            prices: vec![PRICES / 3; class.slots.len()],
        })
    }

    /// The least number of counted requests that take longer than `ms`.
    pub fn least_late(&mut self, ms: f64) -> f64 {
        let window = self.draw.window;
        // A request meets an episode for certain if that lasts from its arrival until it is late.
        let certain = |episodes: &Episodes| {
            let start = Nanos::from_secs(episodes.when.start_s);
            let end = start + Nanos::from_secs(episodes.when.duration_s);
            start..end - Nanos::from_ms(ms)
        };
        let mut cuts = vec![window.warmup, window.duration];
        let mut lasting = Vec::new();
        for (index, downstream) in (0..).zip(&self.draw.downstreams) {
            let episodes = downstream.episodes.iter();
            for one in episodes.filter(|one| is_inescapable(one, downstream)) {
                let when = certain(one);
                cuts.extend(
                    [when.start, when.end].map(|at| at.clamp(window.warmup, window.duration)),
                );
                lasting.push((index, one.mishap, when));
            }
        }
        cuts.sort_unstable();

        let before = |time| self.arrivals.partition_point(|one| one.at < time) as f64;
        let mut late = 0.0;
        for stretch in cuts.windows(2) {
            let requests = before(stretch[1]) - before(stretch[0]);
            if requests == 0.0 {
                continue;
            }
            // A program could put off the warm-up's first attempts, and earn their tokens now.
            let earning = before(stretch[1] + Nanos::from_ms(ms))
                - before(stretch[0] - self.draw.budget)
                + before(window.warmup);
            let call = |downstream: u16| {
                let own = lasting
                    .iter()
                    .filter(|(index, _, when)| *index == downstream && when.contains(&stretch[0]));
                let mishaps = Vec::from_iter(own.map(|(_, mishap, _)| *mishap));
                let spec = &self.draw.downstreams[usize::from(downstream)];
                let quota = spec.quota.expect("every draw has quotas");
                Call {
                    late: chances_to_be_late(spec, &mishaps, ms, self.has_stages()),
                    fresh: 1.0 - spec.retry_correlation,
                    tokens: (f64::from(quota.burst) + quota.extra * earning) / requests,
                }
            };
            let slots = self.draw.classes[0].slots.iter();
            let calls = Vec::from_iter(slots.map(|slot| call(slot.downstream())));
            late += requests * self.least_share(&calls).max(0.0);
        }
        (late - LUCK * late.sqrt()).max(0.0)
    }

    fn has_stages(&self) -> bool {
        self.draw.classes[0].stages.len() > 1
    }

    /// The bound at the best prices that one pass over `calls` finds, from where the last pass left them.
    fn least_share(&mut self, calls: &[Call]) -> f64 {
        let class = &self.draw.classes[0];
        let spare = class.slots.len() - usize::from(class.quorum);
        let whole = std::iter::once(0..calls.len()).collect();
        let stages: Vec<_> = if self.has_stages() {
            class.stages.clone()
        } else {
            whole
        };
        // With one stage, only the whole time matters.
        let spans = if self.has_stages() {
            1..=STEPS
        } else {
            STEPS..=STEPS
        };
        let losses_at = |call: &Call, position: usize| {
            let loss = |steps| call.loss(price(position), steps);
            Vec::from_iter(spans.clone().map(loss))
        };
        let mut losses = Vec::from_iter(
            calls
                .iter()
                .zip(&self.prices)
                .map(|(call, &at)| losses_at(call, at)),
        );
        // The chance that a stage takes each whole number of steps, rounded down.
        let times = |losses: &[Vec<f64>]| {
            let in_time = |span: usize| {
                counts(losses.iter().map(|own| own[span]), spare)
                    .iter()
                    .sum::<f64>()
            };
            let mut so_far = 0.0;
            let each = (0..losses[0].len()).map(|span| {
                let earlier = std::mem::replace(&mut so_far, in_time(span));
                so_far - earlier
            });
            Vec::from_iter(each)
        };

        let mut spent = 0.0;
        let mut all = Vec::from_iter(stages.iter().map(|stage| times(&losses[stage.clone()])));
        for (number, stage) in stages.iter().enumerate() {
            let others = all.iter().enumerate().filter(|(other, _)| *other != number);
            let rest = others.fold(vec![1.0], |sum, (_, own)| added(&sum, own));
            for position in stage.clone() {
                let call = &calls[position];
                // For each span, how much this call's loss there adds to the request's.
                let weight = |(span, rest): (usize, &f64)| {
                    let beside = stage.clone().filter(|&other| other != position);
                    rest * counts(beside.map(|other| losses[other][span]), spare)[spare]
                };
                let weights = Vec::from_iter(rest.iter().rev().enumerate().map(weight));
                let worth = |at: usize, losses: &[f64]| {
                    let late: f64 = weights.iter().zip(losses).map(|(a, b)| a * b).sum();
                    late - charge(at, call)
                };
                let mut at = self.prices[position];
                for way in [-1, 1] {
                    while let Some(next) = at.checked_add_signed(way).filter(|&next| next <= PRICES)
                        && let tried = losses_at(call, next)
                        && worth(next, &tried) > worth(at, &losses[position])
                    {
                        (at, losses[position]) = (next, tried);
                    }
                }
                self.prices[position] = at;
                spent += charge(at, call);
            }
            all[number] = times(&losses[stage.clone()]);
        }
        let whole = all.iter().fold(vec![1.0], |sum, own| added(&sum, own));
        1.0 - whole.iter().sum::<f64>() - spent
    }
}

/// What all of a call's tokens cost at the price at `position`.
fn charge(position: usize, call: &Call) -> f64 {
    price(position) * call.tokens
}

/// For each step up to `ms`, the chance that an attempt at `downstream` takes longer under `mishaps`.
fn chances_to_be_late(
    downstream: &Downstream,
    mishaps: &[Mishap],
    ms: f64,
    has_stages: bool,
) -> Vec<f64> {
    fn late(downstream: &Downstream, mishaps: &[Mishap], ms: f64) -> f64 {
        match *mishaps {
            [] => 1.0 - cdf(&downstream.distribution, ms),
            [Mishap::Slow { factor }, ref rest @ ..] => late(downstream, rest, ms / factor),
            [Mishap::Stragglers { share, factor }, ref rest @ ..] => {
                share * late(downstream, rest, ms / factor)
                    + (1.0 - share) * late(downstream, rest, ms)
            }
            [_, ref rest @ ..] => late(downstream, rest, ms),
        }
    }
    if !has_stages && late(downstream, mishaps, ms) < NEVER {
        return vec![0.0; STEPS + 1];
    }
    let at = |step| late(downstream, mishaps, ms * step as f64 / STEPS as f64);
    (0..=STEPS).map(at).collect()
}
