//! Faults that the ledger shows. `docs/explain.md` gives each one's test.

mod handling;
mod hedging;
mod held;
mod load;
mod storm;
mod suspicion;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_model::Seed;

use self::held::Holds;
pub use self::held::blocked_on_wall;
use self::suspicion::Cases;
pub(super) use self::suspicion::{Suspicion, pooled};
use super::bucket::Bucket;
use super::path::Path;
use super::trace::{Attempt, Branch};
use super::{DownstreamUse, Trace};

/// A kind of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// Calls that could run together wait for each other.
    CallsInSeries,
    /// A slow call got no second attempt.
    UnhedgedStraggler,
    /// Further attempts fill a downstream's places.
    HedgesCauseQueueing,
    /// The program gives up on calls that would have finished.
    TimeoutsOnHealthyCalls,
    /// Retries feed an overload.
    RetriesWithoutBudget,
    /// Computing holds up other requests.
    BlockedRuntime,
    /// An answer waited for more values than it needed.
    WaitedPastQuorum,
    /// One replica is much slower than the rest.
    SlowReplica,
    /// Calls wait at one replica while another is free.
    UnevenQueues,
    /// One shard of the keys overloads its replica.
    HotShard,
    /// Downstreams serve requests that are already over.
    DeadWork,
    /// Calls wait in the program's own queue.
    LocalQueue,
    /// A downstream gets at least twice the calls that are required of it.
    Flood,
    /// The calls that needed a further attempt could have none, since others had spent the quota.
    QuotaSpent,
    /// For a good while most requests fail, and further attempts multiply the load.
    RetryStorm,
    /// Further attempts are slow for the same reason as the first.
    CorrelatedRetries,
    /// Most of a slow call's time has passed before a further attempt is sent.
    LateHedges,
}

/// A fault, with its evidence.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    /// Which fault.
    pub code: Fault,
    /// What shows it, for people.
    pub message: String,
    /// How many requests or calls show it...
    pub count: usize,
    /// ...and how many were looked at.
    pub of: usize,
    /// One request that does, to look up in the records.
    pub example_request: Option<u64>,
    /// Of a family: the draw that the example, and the names and times in the message, are from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draw: Option<Seed>,
}

/// What every test looks at.
struct Evidence<'a> {
    trace: &'a Trace,
    tail: &'a [Path<'a>],
    /// In the scenario's order.
    downstreams: &'a [DownstreamUse],
    /// By downstream, where it has a quota.
    buckets: &'a [Option<Bucket>],
}

impl Evidence<'_> {
    /// The tail's requests by whether the call that each waited for last `shows` something, and the
    /// downstream where most do.
    fn last_calls(&self, shows: impl Fn(&Attempt, Branch<'_>) -> bool) -> (Cases, usize) {
        let mut counts = vec![0; self.downstreams.len()];
        let case = |path: &Path<'_>| {
            let showing = path.last.filter(|&(last, branch)| shows(last, branch));
            if let Some((attempt, _)) = showing {
                counts[attempt.downstream] += 1;
            }
            (path.request.id, showing.is_some())
        };
        let cases = self.tail.iter().map(case).collect();
        let leaders = &self.trace.group_leaders;
        let mut of_groups = vec![0; counts.len()];
        for (&leader, count) in leaders.iter().zip(&counts) {
            of_groups[leader] += count;
        }
        let weight = |&index: &usize| (of_groups[leaders[index]], counts[index]);
        (cases, (0..counts.len()).max_by_key(weight).unwrap_or(0))
    }

    /// Whether `attempt` took over `times` its downstream's median service time.
    fn is_slow(&self, attempt: &Attempt, times: f64) -> bool {
        let median = self.downstreams[attempt.downstream].median_service.ms();
        median > 0.0 && attempt.service().ms() > times * median
    }
}

/// What each test saw, in an order that never changes. Causes come before what they lead to.
pub(super) fn find(
    trace: &Trace,
    tail: &[Path<'_>],
    downstreams: &[DownstreamUse],
    buckets: &[Option<Bucket>],
) -> Vec<Option<Suspicion>> {
    let evidence = Evidence {
        trace,
        tail,
        downstreams,
        buckets,
    };
    let holds = Holds::of(trace, tail);
    vec![
        holds.blocked_runtime(),
        holds.local_queue(tail),
        evidence.calls_in_series(),
        evidence.retry_storm(),
        evidence.retries_without_budget(),
        evidence.quota_spent(),
        evidence.hedges_cause_queueing(),
        evidence.timeouts_on_healthy_calls(),
        evidence.hot_shard(),
        evidence.slow_replica(),
        evidence.uneven_queues(),
        evidence.dead_work(),
        evidence.waited_past_quorum(),
        evidence.unhedged_straggler(),
        evidence.correlated_retries(),
        evidence.late_hedges(),
        evidence.flood(),
    ]
}
