use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::Rng;

use crate::draws::{Draws, Purpose, uniform};
use crate::episodes::next_arrival;
use crate::inverse_cdf;
use crate::scenario::{ArrivalProcess, Scenario, Surge};
use crate::time::Nanos;

/// A request in the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// When it is meant to be sent.
    pub at: Nanos,
    /// The index of its class.
    pub class: u16,
}

/// The schedule of a replay, in order. It depends on the scenario and the seed alone, and a shorter
/// replay's schedule is a prefix of a longer one's.
pub struct Timeline {
    process: ArrivalProcess,
    rate: f64,
    /// `None` for a steady load.
    surges: Option<(Vec<Surge>, Draws)>,
    duration: Nanos,
    cumulative_weights: Vec<f64>,
    gaps: ChaCha8Rng,
    classes: ChaCha8Rng,
    count: u64,
    last: Nanos,
}

impl Timeline {
    /// The schedule of `scenario` under `draws`.
    pub fn new(scenario: &Scenario, draws: &Draws) -> Self {
        let running_sum = |sum: &mut f64, weight| {
            *sum += weight;
            Some(*sum)
        };
        Self {
            process: scenario.arrival,
            rate: scenario.rate_rps,
            surges: (!scenario.surges.is_empty()).then(|| (scenario.surges.clone(), draws.clone())),
            duration: scenario.window.duration,
            cumulative_weights: scenario
                .classes
                .iter()
                .map(|class| class.weight)
                .scan(0.0, running_sum)
                .collect(),
            gaps: draws.stream(Purpose::Arrivals, 0),
            classes: draws.stream(Purpose::Classes, 0),
            count: 0,
            last: Nanos::ZERO,
        }
    }
}

impl Iterator for Timeline {
    type Item = Arrival;

    fn next(&mut self) -> Option<Arrival> {
        if self.last >= self.duration {
            return None;
        }
        let u = uniform(self.gaps.next_u64());
        let after = |mean_gaps: f64| {
            let gap = Nanos::from_secs(mean_gaps / self.rate);
            self.surges
                .as_ref()
                .map_or(self.last + gap, |(surges, draws)| {
                    next_arrival(surges, draws, self.last, gap, self.duration)
                })
        };
        self.last = match self.process {
            ArrivalProcess::Constant if self.surges.is_some() && self.count > 0 => after(1.0),
            ArrivalProcess::Constant => Nanos::from_secs(self.count as f64 / self.rate),
            ArrivalProcess::Poisson => after(-libm::log(1.0 - u)),
            ArrivalProcess::Bursty { cv } => {
                after(cv * cv * inverse_cdf::gamma(1.0 / (cv * cv), u))
            }
        };
        if self.last >= self.duration {
            return None;
        }
        self.count += 1;
        let weights = &self.cumulative_weights;
        let pick = uniform(self.classes.next_u64()) * weights[weights.len() - 1];
        let class = weights.partition_point(|&sum| sum < pick) as u16;
        Some(Arrival {
            at: self.last,
            class,
        })
    }
}
