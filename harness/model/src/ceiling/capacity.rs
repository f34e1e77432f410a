//! How few requests can be late when work outruns the places, even for a program that sees every instance and the future.
//!
//! A downstream's places are pooled into one fluid server, which works on a request from its arrival until it is late. It
//! wastes nothing, other tenants leave it alone, and it gives up the requests that need the most calls first.

use std::ops::Range;

use super::LUCK;
use crate::closed_form::cdf;
use crate::draws::{Draws, Seed};
use crate::episodes::Weather;
use crate::requests::Arrival;
use crate::scenario::{Class, Downstream, Scenario};
use crate::time::Nanos;

/// A downstream that has this many times the places that its load needs is left out.
const AMPLE: f64 = 8.0;

pub struct Capacity<'a> {
    arrivals: &'a [Arrival],
    servers: Vec<Server>,
}

struct Server {
    /// From each time on: how many calls it could have served by then, and how many more each millisecond.
    pace: Vec<(f64, f64, f64)>,
    /// By class.
    calls: Vec<f64>,
    /// The numbers of calls that some class needs, rising.
    sizes: Vec<f64>,
    /// Of a call's time, over its squared mean.
    variance: f64,
}

/// Requests that arrive while a server is never idle, and how many of them must be late.
struct Backlog {
    requests: Range<usize>,
    late: f64,
    variance: f64,
}

/// The least work for each success, in milliseconds, however long calls are cut short. And a call's relative variance.
fn least_work(downstream: &Downstream) -> (f64, f64) {
    let mean = downstream.holding_ms();
    let (mut ms, mut work, mut squares, mut least) = (0.0, 0.0, 0.0, f64::INFINITY);
    while ms < downstream.timeout.ms() {
        let next = ms + f64::max(mean, ms) / 100.0;
        let served = cdf(&downstream.distribution, next);
        if served > 0.0 && ms > 0.0 {
            least = least.min(work / served);
        }
        work += (1.0 - served) * (next - ms);
        squares += (1.0 - served) * (next * next - ms * ms);
        ms = next;
    }
    (least, squares / (work * work) - 1.0)
}

impl Server {
    fn new(draw: &Scenario, draws: &Draws, index: u16) -> Self {
        let downstream = &draw.downstreams[usize::from(index)];
        let (work_ms, variance) = least_work(downstream);
        let mut pace = Vec::new();
        let (mut now, mut served) = (Nanos::ZERO, 0.0);
        while now < draw.window.duration + draw.budget {
            let (mut places, mut until) = (0.0, Nanos::NEVER);
            for replica in 0..downstream.replicas {
                let weather = Weather {
                    scenario: draw,
                    draws,
                    downstream: index,
                    replica,
                };
                let (speed, change) = weather.pace(now);
                places += speed * f64::from(downstream.capacity);
                until = until.min(change);
            }
            pace.push((now.ms(), served, places / work_ms));
            served += (until - now).ms() * places / work_ms;
            now = until;
        }
        // Under a quorum, any one call may be done without.
        let needs = |class: &Class| match usize::from(class.quorum) < class.slots.len() {
            true => 0.0,
            false => draw.required_calls(class)[usize::from(index)] as f64,
        };
        let calls = Vec::from_iter(draw.classes.iter().map(needs));
        let mut sizes = Vec::from_iter(calls.iter().copied().filter(|&size| size > 0.0));
        sizes.sort_by(f64::total_cmp);
        sizes.dedup();
        Self {
            pace,
            calls,
            sizes,
            variance,
        }
    }

    /// How many calls it could have served by `ms`.
    fn served_by(&self, ms: f64) -> f64 {
        let (from, served, rate) = self.pace[self.pace.partition_point(|step| step.0 <= ms) - 1];
        served + (ms - from) * rate
    }

    /// Serves the requests that need at most each size, apart from the others. What a size adds to the one before is the
    /// most that its own requests can get.
    fn backlogs(&self, arrivals: &[Arrival], ms: f64) -> Vec<Backlog> {
        let mut all = Vec::new();
        let mut promised = vec![0.0_f64; self.sizes.len()];
        let (mut start, mut late) = (0, 0.0);
        let mut close = |requests: Range<usize>, late: f64| {
            if late > 0.0 {
                let variance = self.variance * requests.len() as f64;
                all.push(Backlog {
                    requests,
                    late,
                    variance,
                });
            }
        };
        for (position, arrival) in arrivals.iter().enumerate() {
            let calls = self.calls[usize::from(arrival.class)];
            let [opens, closes] = [0.0, ms].map(|after| self.served_by(arrival.at.ms() + after));
            if promised.iter().all(|&busy| busy < opens) && closes - opens >= calls {
                close(start..position, late);
                (start, late) = (position, 0.0);
            }
            let mut lost_by_smaller = 0.0;
            for (busy, &size) in promised.iter_mut().zip(&self.sizes) {
                if calls <= size {
                    let needed = busy.max(opens) + calls;
                    *busy = needed.min(closes);
                    late += (needed - *busy - lost_by_smaller) / size;
                    lost_by_smaller = needed - *busy;
                }
            }
        }
        close(start..arrivals.len(), late);
        all
    }
}

impl<'a> Capacity<'a> {
    pub fn new(draw: &Scenario, seed: Seed, arrivals: &'a [Arrival]) -> Self {
        let draws = Draws::new(seed);
        let is_scarce = |&(index, busy): &(u16, f64)| {
            busy * AMPLE > 1.0 && draw.downstreams[usize::from(index)].tier.is_none()
        };
        let scarce = (0..).zip(draw.utilisations()).filter(is_scarce);
        Self {
            arrivals,
            servers: scarce
                .map(|(index, _)| Server::new(draw, &draws, index))
                .collect(),
        }
    }

    /// The least number of requests that take longer than `ms`. One that is late at two downstreams must count once, so
    /// this adds up the best set of backlogs that share no request.
    pub fn least_late(&self, ms: f64) -> f64 {
        let all = self
            .servers
            .iter()
            .flat_map(|server| server.backlogs(self.arrivals, ms));
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|backlog| backlog.requests.end);
        // The number and its variance, from each count of the first backlogs.
        let mut best = vec![(0.0, 0.0)];
        for (count, backlog) in all.iter().enumerate() {
            let apart =
                all[..count].partition_point(|one| one.requests.end <= backlog.requests.start);
            let (late, variance) = best[apart];
            let with = (late + backlog.late, variance + backlog.variance);
            best.push(if with.0 > best[count].0 {
                with
            } else {
                best[count]
            });
        }
        let (late, variance): (f64, f64) = best[all.len()];
        (late - LUCK * variance.sqrt()).max(0.0)
    }
}
