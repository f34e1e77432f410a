//! A quota's tokens over time, worked out again from the attempts that were taken.

use tailbench_model::{CallOutcome, Downstream, Nanos, Quota};

use super::trace::{Attempt, Trace};

pub struct Bucket {
    /// From each time on, in [parts](Quota::PARTS) of a token. Each replay starts with an entry of its own.
    levels: Vec<(Nanos, u64)>,
}

impl Bucket {
    /// By downstream, for those that have a quota.
    pub fn all(trace: &Trace) -> Vec<Option<Self>> {
        // When each attempt came, and whether it spent a token. Otherwise it earned some.
        let mut changes = vec![Vec::new(); trace.scenario.downstreams.len()];
        let is_charged = |attempt: &&Attempt| {
            let spec = trace.spec(attempt);
            let met_a_full_queue =
                attempt.outcome == CallOutcome::TurnedAway && spec.tier.is_none();
            spec.quota.is_some() && attempt.is_taken() && !met_a_full_queue
        };
        for request in &trace.requests {
            let mut note = |attempt: &Attempt, spends: bool| {
                changes[attempt.downstream].push((attempt.arrived, spends));
            };
            for branch in request.branches() {
                for (earlier, attempt) in branch.0.iter().filter(is_charged).enumerate() {
                    note(attempt, earlier > 0);
                }
            }
            let transfers = request.attempts.iter().filter(|one| !one.kind.is_read());
            let others = request.others.iter().map(|(attempt, _)| attempt);
            for attempt in transfers.chain(others).filter(is_charged) {
                note(attempt, attempt.number > 0 || !attempt.kind.is_read());
            }
        }
        let specs = trace.scenario.downstreams.iter();
        let of = |(spec, changes): (&Downstream, _)| Some(Self::new(trace, spec.quota?, changes));
        specs.zip(changes).map(of).collect()
    }

    fn new(trace: &Trace, quota: Quota, mut changes: Vec<(Nanos, bool)>) -> Self {
        changes.sort_unstable();
        let mut changes = changes.into_iter().peekable();
        let mut levels = Vec::new();
        for replay in 0..trace.replays().max(1) {
            let mut level = quota.full();
            levels.push((Trace::start_of(replay), level));
            while let Some((at, spends)) =
                changes.next_if(|(at, _)| *at < Trace::start_of(replay + 1))
            {
                level = match spends {
                    true => level.saturating_sub(Quota::PARTS),
                    false => quota.full().min(level + quota.earned()),
                };
                levels.push((at, level));
            }
        }
        Self { levels }
    }

    fn tokens_at(&self, time: Nanos) -> f64 {
        let known = self.levels.partition_point(|(at, _)| *at <= time);
        self.levels[known - 1].1 as f64 / Quota::PARTS as f64
    }

    /// The tokens that it held as the warm-up ended, summed over the replays.
    pub fn carried_over(&self, trace: &Trace) -> f64 {
        let warmed_up = |replay| Trace::start_of(replay) + trace.scenario.window.warmup;
        (0..trace.replays().max(1))
            .map(|replay| self.tokens_at(warmed_up(replay)))
            .sum()
    }

    /// Whether a further attempt would be refused.
    pub fn is_empty_at(&self, time: Nanos) -> bool {
        self.tokens_at(time) < 1.0
    }

    /// The fewest tokens in each of `count` equal stretches of the first replay, which lasts `duration`.
    pub fn fewest(&self, duration: Nanos, count: u64) -> Vec<f64> {
        let within = |number: u64| {
            let [from, until] = [number, number + 1].map(|end| Nanos(duration.0 / count * end));
            let later = &self.levels[self.levels.partition_point(|(at, _)| *at <= from)..];
            let during = later.iter().take_while(|(at, _)| *at < until);
            during
                .map(|(at, _)| self.tokens_at(*at))
                .fold(self.tokens_at(from), f64::min)
        };
        (0..count).map(within).collect()
    }
}
