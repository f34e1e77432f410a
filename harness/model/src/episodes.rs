//! Stretches of time in which a downstream misbehaves or the load changes.
//!
//! Each is a function of the seed and the time, so both halves of a replay and both programs meet the same ones.

use crate::draws::{Draws, Purpose, Seed};
use crate::scenario::{Mishap, Recurrence, Scenario, Surge};
use crate::time::Nanos;

impl Recurrence {
    /// If one is under way at `now`, a uniform value of its own. And when that may next change.
    fn at(self, draws: &Draws, lane: u64, now: Nanos) -> (Option<f64>, Nanos) {
        let first = Nanos::from_secs(self.start_s);
        let every = self.every_s.map_or(Nanos::NEVER, Nanos::from_secs);
        let index = (now - first).0 / every.0;
        let period = first + Nanos(index * every.0);
        let [offset, own] = draws.pair(Purpose::Episodes, lane, index);
        let start = period + Nanos::from_secs(offset * self.jitter_s);
        let end = (start + Nanos::from_secs(self.duration_s)).min(period + every);
        match now {
            _ if now < start => (None, start),
            _ if now < end => (Some(own), end),
            _ => (None, period + every),
        }
    }
}

/// When `work` that begins at `now` is done, or some time past `limit`. `pace` gives the speed at a time,
/// and until when it holds.
fn advance(
    mut now: Nanos,
    work: Nanos,
    limit: Nanos,
    pace: impl Fn(Nanos) -> (f64, Nanos),
) -> Nanos {
    let mut left = work.0 as f64;
    while now <= limit && now != Nanos::NEVER {
        let (speed, until) = pace(now);
        let possible = (until - now).0 as f64 * speed;
        if speed > 0.0 && left <= possible {
            return now + Nanos((left / speed).round() as u64);
        }
        left -= possible;
        now = until;
    }
    now
}

/// When the request that would come `gap` after `last` at the usual rate does come.
pub(crate) fn next_arrival(
    surges: &[Surge],
    draws: &Draws,
    last: Nanos,
    gap: Nanos,
    limit: Nanos,
) -> Nanos {
    let pace = |now| {
        let mut speed = 1.0;
        let mut until = Nanos::NEVER;
        for (surge, lane) in surges.iter().zip(1 << 32..) {
            let (on, change) = surge.when.at(draws, lane, now);
            speed *= on.map_or(1.0, |_| surge.factor);
            until = until.min(change);
        }
        (speed, until)
    };
    advance(last, gap, limit, pace)
}

/// One replica's episodes.
#[derive(Clone, Copy)]
pub(crate) struct Weather<'a> {
    pub scenario: &'a Scenario,
    pub draws: &'a Draws,
    pub downstream: u16,
    pub replica: u16,
}

impl Weather<'_> {
    /// For each series: what it does here at `now`, and when that may next change.
    fn at(self, now: Nanos) -> impl Iterator<Item = (Option<Mishap>, Nanos)> {
        let downstream = &self.scenario.downstreams[usize::from(self.downstream)];
        downstream
            .episodes
            .iter()
            .zip(u64::from(self.downstream) << 8..)
            .map(move |(episodes, lane)| {
                let (on, change) = episodes.when.at(self.draws, lane, now);
                let hits = |pick: &f64| match (episodes.replica, episodes.mishap) {
                    _ if episodes.every_replica => true,
                    (Some(replica), _) => replica == self.replica,
                    (None, Mishap::Errors { .. } | Mishap::Stragglers { .. }) => true,
                    (None, _) => (pick * f64::from(downstream.replicas)) as u16 == self.replica,
                };
                (on.filter(hits).map(|_| episodes.mishap), change)
            })
    }

    /// How fast it works at `now`, and until when that holds.
    pub fn pace(self, now: Nanos) -> (f64, Nanos) {
        let slowed = |(speed, until): (f64, Nanos), (mishap, change)| {
            let speed = match mishap {
                Some(Mishap::Pause) => 0.0,
                Some(Mishap::Slow { factor }) => speed / factor,
                _ => speed,
            };
            (speed, until.min(change))
        };
        self.at(now).fold((1.0, Nanos::NEVER), slowed)
    }

    /// When `work` that starts at `start` is done, or some time past `limit`.
    pub fn finish(self, start: Nanos, work: Nanos, limit: Nanos) -> Nanos {
        advance(start, work, limit, |now| self.pace(now))
    }

    /// The work of a call that starts at `now`. The uniform value from `roll` decides whether it straggles.
    pub fn lengthened(self, now: Nanos, work: Nanos, roll: impl Fn() -> f64) -> Nanos {
        self.at(now).fold(work, |work, (mishap, _)| match mishap {
            Some(Mishap::Stragglers { share, factor }) if roll() < share => {
                Nanos::from_ms(work.ms() * factor)
            }
            _ => work,
        })
    }

    /// When the other tenants' call that would come `gap` after `last` at their usual rate does come.
    pub fn next_tenant(self, last: Nanos, gap: Nanos) -> Nanos {
        let crowded = |(speed, until): (f64, Nanos), (mishap, change)| match mishap {
            Some(Mishap::Crowd { factor }) => (speed * factor, until.min(change)),
            _ => (speed, until.min(change)),
        };
        advance(last, gap, self.scenario.window.duration, |now| {
            self.at(now).fold((1.0, Nanos::NEVER), crowded)
        })
    }

    /// The chance that a call which starts at `now` ends in an error.
    pub fn error_rate(self, now: Nanos) -> f64 {
        let spared = self.at(now).map(|(mishap, _)| match mishap {
            Some(Mishap::Errors { error_rate }) => 1.0 - error_rate,
            _ => 1.0,
        });
        1.0 - spared.product::<f64>()
    }
}

impl Scenario {
    /// The episodes that one replica meets on `seed`, each with its start and its end. No program is told these.
    #[doc(hidden)]
    pub fn episodes_at(
        &self,
        seed: Seed,
        downstream: u16,
        replica: u16,
    ) -> Vec<(Mishap, Nanos, Nanos)> {
        let weather = Weather {
            scenario: self,
            draws: &Draws::new(seed),
            downstream,
            replica,
        };
        let mut all = Vec::new();
        for series in 0..self.downstreams[usize::from(downstream)].episodes.len() {
            let mut now = Nanos::ZERO;
            while now < self.window.duration
                && let Some((mishap, change)) = weather.at(now).nth(series)
            {
                all.extend(mishap.map(|mishap| (mishap, now, change)));
                now = change;
            }
        }
        all
    }
}
