//! What each downstream did.

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_ladder::judge::stats::mean;
use tailbench_model::{CallKind, CallOutcome, Nanos, Outcome, Quota};

use super::bucket::Bucket;
use super::series::first_replay;
use super::share;
use super::trace::{Attempt, Trace};

/// In ten-thousandths.
const QUANTILES: [(&str, usize); 5] = [
    ("p50", 5000),
    ("p90", 9000),
    ("p99", 9900),
    ("p99.9", 9990),
    ("p99.99", 9999),
];

/// How many figures a bucket's tokens are given as.
const STRETCHES: u64 = 28;

/// A quantile is marked unless this many samples lie beyond it.
const ENOUGH_BEYOND: usize = 10;

/// A quantile of a call's waiting plus service.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Quantile {
    /// Such as `p99`.
    pub name: &'static str,
    /// Its value.
    pub ms: f64,
    /// Fewer than ten samples lie beyond it.
    pub too_few_samples: bool,
}

/// One downstream, over the requests after the warm-up.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct DownstreamUse {
    /// Its name in the scenario.
    pub id: String,
    /// The share of the tail's scored latency that is of requests which waited for it last.
    pub tail_share: f64,
    /// Attempts that were sent to it, with those that it refused.
    pub calls: u64,
    /// Of calls that were served or timed out.
    pub latency: Vec<Quantile>,
    /// The share of its places' time that was in use.
    pub utilisation: f64,
    /// The same for each replica, if there are several.
    pub replica_utilisation: Vec<f64>,
    /// How long they waited for a place.
    pub mean_queue_wait_ms: f64,
    /// Attempts that it gave up on.
    pub timeouts: u64,
    /// Attempts that failed.
    pub errors: u64,
    /// Attempts that the program or a tie canceled.
    pub canceled: u64,
    /// Attempts that were still waiting at their deadline.
    pub dropped: u64,
    /// Attempts that it would not take.
    pub refused: u64,
    /// Attempts that met a full queue, or that a tier's program would not take.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub turned_away: u64,
    /// The share of the tokens that its quota gave which were spent. `None` if it has no quota.
    pub quota_spent: Option<f64>,
    /// The fewest tokens in its bucket, in each of 28 equal stretches of the first replay. Empty if it has no quota.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<f64>,
    /// The share of its places' time that other tenants ask for, outside crowds. It is not in `utilisation`.
    pub background_utilisation: f64,
    /// Beyond a request's first. A refused one is none.
    pub extra_calls: u64,
    /// Extra calls that were sent while an earlier one was out, and succeeded first.
    pub hedges_won: u64,
    /// Shards that were moved or copied.
    pub transfers: u64,
    /// The share of its work that gave no request its value in time.
    pub wasted: f64,
    #[serde(skip)]
    pub(super) median_service: Nanos,
}

#[derive(Clone, Default)]
struct Sums {
    latencies: Vec<Nanos>,
    services: Vec<Nanos>,
    waited_ms: f64,
    useful_ms: f64,
}

impl DownstreamUse {
    /// The names of its [`cells`](Self::cells).
    pub const HEADER: [&str; 13] = [
        "downstream",
        "calls",
        "p50",
        "p90",
        "p99",
        "p99.9",
        "p99.99",
        "busy %",
        "wait ms",
        "timeouts",
        "extra",
        "hedges won",
        "wasted %",
    ];

    /// What a reader of those cells needs.
    pub const LEGEND: &str = "Percentiles are a call's waiting plus service, in ms. * marks one with fewer than ten samples beyond it.";

    pub fn cells(&self) -> Vec<String> {
        let quantile = |index: usize| {
            self.latency.get(index).map_or("-".into(), |at| {
                format!("{:.1}{}", at.ms, if at.too_few_samples { "*" } else { "" })
            })
        };
        let rest = [
            format!("{:.0}", self.utilisation * 100.0),
            format!("{:.2}", self.mean_queue_wait_ms),
            self.timeouts.to_string(),
            self.extra_calls.to_string(),
            self.hedges_won.to_string(),
            format!("{:.0}", self.wasted * 100.0),
        ];
        [self.id.clone(), self.calls.to_string()]
            .into_iter()
            .chain((0..QUANTILES.len()).map(quantile))
            .chain(rest)
            .collect()
    }

    /// Whatever those cells leave out and is not zero.
    pub fn remarks(&self) -> Option<String> {
        let counts = [
            (self.errors, "errors"),
            (self.canceled, "canceled"),
            (self.dropped, "dropped at their deadline"),
            (self.refused, "refused"),
            (self.turned_away, "turned away"),
            (self.transfers, "shards moved or copied"),
        ];
        let mut words = Vec::new();
        for (count, what) in counts.into_iter().filter(|(count, _)| *count > 0) {
            words.push(format!("{count} {what}"));
        }
        let percent = |share: &f64| format!("{:.0}", share * 100.0);
        let busy = Vec::from_iter(self.replica_utilisation.iter().map(percent));
        if !busy.is_empty() {
            words.push(format!("replicas {}% busy", busy.join(", ")));
        }
        if let Some(spent) = &self.quota_spent {
            words.push(format!("{}% of its quota spent", percent(spent)));
        }
        if !self.tokens.is_empty() {
            let whole = Vec::from_iter(
                self.tokens
                    .iter()
                    .map(|tokens| format!("{}", tokens.floor())),
            );
            words.push(format!(
                "fewest tokens, from start to end: {}",
                whole.join(" ")
            ));
        }
        let background = self.background_utilisation * 100.0;
        if background > 0.0 {
            words.push(format!("other tenants keep it {background:.0}% busier"));
        }
        (!words.is_empty()).then(|| format!("{}: {}", self.id, words.join("; ")))
    }

    /// In the scenario's order.
    pub(super) fn all(trace: &Trace, buckets: &[Option<Bucket>]) -> Vec<Self> {
        let specs = &trace.scenario.downstreams;
        let mut all: Vec<_> = specs
            .iter()
            .map(|spec| Self {
                id: spec.id.clone(),
                replica_utilisation: vec![0.0; spec.replicas.into()],
                ..Self::default()
            })
            .collect();
        let mut sums = vec![Sums::default(); all.len()];
        for request in trace.counted() {
            for attempt in request.load() {
                let used = &mut all[attempt.downstream];
                let sums = &mut sums[attempt.downstream];
                used.calls += 1;
                used.replica_utilisation[attempt.replica] += attempt.service().ms();
                sums.waited_ms += attempt.wait().ms();
                match attempt.outcome {
                    CallOutcome::Timeout => used.timeouts += 1,
                    CallOutcome::Error => used.errors += 1,
                    CallOutcome::Canceled => used.canceled += 1,
                    CallOutcome::Dropped => used.dropped += 1,
                    CallOutcome::Refused => used.refused += 1,
                    CallOutcome::TurnedAway => used.turned_away += 1,
                    _ if matches!(attempt.kind, CallKind::Move | CallKind::Copy) => {
                        used.transfers += 1;
                        sums.useful_ms += attempt.service().ms();
                    }
                    _ => sums.services.push(attempt.service()),
                }
                if attempt.kind.is_read()
                    && matches!(
                        attempt.outcome,
                        CallOutcome::Ok | CallOutcome::Timeout | CallOutcome::Error
                    )
                {
                    sums.latencies.push(attempt.ended - attempt.arrived);
                }
            }
            for &(attempt, is_of_the_last) in request
                .others
                .iter()
                .filter(|(attempt, _)| attempt.is_taken())
            {
                let is_extra = !is_of_the_last || attempt.number > 0;
                all[attempt.downstream].extra_calls += u64::from(is_extra);
                if is_of_the_last && attempt.is_ok() && request.outcome == Outcome::Ok {
                    sums[attempt.downstream].useful_ms += attempt.service().ms();
                }
            }
            for branch in request.branches() {
                let index = branch.first().downstream;
                let taken = branch.0.iter().filter(|attempt| attempt.is_taken()).count() as u64;
                all[index].extra_calls += taken.saturating_sub(1);
                let in_time =
                    |winner: &&Attempt| winner.ended <= request.end().min(request.deadline);
                if let Some(winner) = branch.winner().filter(in_time) {
                    all[index].hedges_won += u64::from(branch.is_hedge(winner));
                    sums[index].useful_ms += winner.service().ms();
                }
            }
        }
        for (used, bucket) in all.iter_mut().zip(buckets) {
            let fewest = |bucket: &Bucket| bucket.fewest(first_replay(trace), STRETCHES);
            used.tokens = bucket.as_ref().map(fewest).unwrap_or_default();
        }
        for (((used, sums), spec), bucket) in all.iter_mut().zip(sums).zip(specs).zip(buckets) {
            used.finish(sums, f64::from(spec.capacity) * trace.counted_s() * 1e3);
            let taken = used.calls - used.refused;
            let spent = (used.extra_calls + used.transfers) as f64;
            let carried = bucket.as_ref().map_or(0.0, |one| one.carried_over(trace));
            let given = |quota: Quota| quota.extra * (taken as f64 - spent) + carried;
            used.quota_spent = spec.quota.map(|quota| share(spent, given(quota)).min(1.0));
            let places = f64::from(spec.capacity) * f64::from(spec.replicas);
            used.background_utilisation = spec.background_rps * spec.holding_ms() / 1e3 / places;
        }
        all
    }

    /// `room_ms` is the work that one replica could have done.
    fn finish(&mut self, mut sums: Sums, room_ms: f64) {
        let worked_ms: f64 = self.replica_utilisation.iter().sum();
        // An overloaded replica works on after the load has ended, but was no more than fully busy during it.
        for busy in &mut self.replica_utilisation {
            *busy = (*busy / room_ms).min(1.0);
        }
        self.utilisation = mean(self.replica_utilisation.iter().copied());
        if self.replica_utilisation.len() == 1 {
            self.replica_utilisation.clear();
        }
        self.wasted = share((worked_ms - sums.useful_ms).max(0.0), worked_ms);
        self.mean_queue_wait_ms = share(sums.waited_ms, self.calls as f64);
        sums.services.sort_unstable();
        self.median_service = tailbench_model::nearest_rank(&sums.services, 500);
        sums.latencies.sort_unstable();
        let n = sums.latencies.len();
        let quantile = |&(name, parts): &(&'static str, usize)| {
            let rank = (n * parts).div_ceil(10_000);
            Some(Quantile {
                name,
                ms: sums.latencies.get(rank.checked_sub(1)?)?.ms(),
                too_few_samples: n - rank < ENOUGH_BEYOND,
            })
        };
        self.latency = QUANTILES.iter().filter_map(quantile).collect();
    }
}
