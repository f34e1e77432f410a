//! Curves to draw.

use tailbench_model::{Nanos, nearest_rank};

use super::{DownstreamUse, Trace, Traced, sorted};

pub type Points = Vec<(f64, f64)>;

/// A curve over time has this many points.
const BUCKETS: usize = 120;

/// Scored latency against the number of nines in its percentile: 2 is p99.
pub fn tail_curve(trace: &Trace) -> Points {
    let latencies = sorted(trace.counted().map(|request| request.latency));
    let n = latencies.len() as f64;
    let point = |step: u32| {
        let nines = n.log10() * f64::from(step) / 160.0;
        let rank = (n - n / 10_f64.powf(nines)).round() as usize;
        Some((nines, latencies.get(rank)?.ms()))
    };
    (0..=160).filter_map(point).collect()
}

/// The seconds of the first replay that a trace has.
pub(super) fn first_replay(trace: &Trace) -> Nanos {
    let last = trace
        .requests
        .last()
        .filter(|last| trace.truncated && last.replay == 0);
    last.map_or(trace.scenario.window.duration, |last| last.due)
        .max(Nanos(BUCKETS as u64))
}

/// The median and the worst real latency over the seconds of the first replay.
pub fn latency_over_time(trace: &Trace) -> [Points; 2] {
    let width = first_replay(trace).0.div_ceil(BUCKETS as u64);
    let count = trace.requests.partition_point(|one| one.replay == 0);
    let mut curves = [Vec::new(), Vec::new()];
    for bucket in trace.requests[..count].chunk_by(|a, b| a.due.0 / width == b.due.0 / width) {
        let times = sorted(bucket.iter().map(Traced::elapsed));
        for (curve, thousandths) in curves.iter_mut().zip([500, 1000]) {
            curve.push((bucket[0].due.secs(), nearest_rank(&times, thousandths).ms()));
        }
    }
    curves
}

/// The fewest tokens in a downstream's bucket, over the seconds of the first replay.
pub fn tokens_over_time(trace: &Trace, used: &DownstreamUse) -> Points {
    let step_s = first_replay(trace).secs() / used.tokens.len() as f64;
    let seconds = (0..).map(|step| f64::from(step) * step_s);
    seconds.zip(used.tokens.iter().copied()).collect()
}

/// The mean number of waiting calls, over time.
#[derive(Clone, Debug)]
pub struct QueueDepth {
    width: u64,
    waited: [u64; BUCKETS],
}

impl QueueDepth {
    /// Of a replay that lasts `duration`.
    pub fn new(duration: Nanos) -> Self {
        Self {
            width: duration.0.div_ceil(BUCKETS as u64).max(1),
            waited: [0; BUCKETS],
        }
    }

    /// Of one downstream, in the first replay.
    pub fn of(trace: &Trace, downstream: &str) -> Self {
        let mut depth = Self::new(first_replay(trace));
        for attempt in trace.attempts() {
            if trace.spec(attempt).id == downstream {
                depth.add(attempt.arrived, attempt.started);
            }
        }
        depth
    }

    /// Counts a call that waited between these times.
    pub fn add(&mut self, Nanos(mut from): Nanos, Nanos(until): Nanos) {
        while from < until
            && let Some(waited) = self.waited.get_mut((from / self.width) as usize)
        {
            let next = until.min((from / self.width + 1) * self.width);
            *waited = waited.saturating_add(next - from);
            from = next;
        }
    }

    /// Against seconds.
    pub fn points(&self) -> Points {
        let seconds = (0..).map(|index| Nanos(index * self.width).secs());
        let depths = self.waited.map(|waited| waited as f64 / self.width as f64);
        seconds.zip(depths).collect()
    }
}
