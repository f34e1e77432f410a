//! Where a tail comes from, worked out from the downstreams' ledger.

mod bucket;
mod downstreams;
mod findings;
mod path;
mod pool;
pub mod series;
mod slowest;
mod trace;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_ladder::judge::stats::mean;
use tailbench_model::{Nanos, Outcome, cvar_99};

use self::bucket::Bucket;
pub use self::downstreams::{DownstreamUse, Quantile};
use self::findings::Suspicion;
pub use self::findings::{Fault, Finding, blocked_on_wall};
use self::path::Path;
pub use self::slowest::{SlowAttempt, SlowRequest};
pub use self::trace::{Attempt, Trace, Traced};

/// So many of the slowest requests are shown with their attempts.
const SLOWEST: usize = 5;

/// `part` over `whole`, or zero of nothing.
fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn sorted(times: impl Iterator<Item = Nanos>) -> Vec<Nanos> {
    let mut times = Vec::from_iter(times);
    times.sort_unstable();
    times
}

/// A trace, explained. Times are milliseconds, and shares are from 0 to 1.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Explanation {
    /// After the warm-up.
    pub requests: usize,
    /// How many replays they came from.
    pub replays: u32,
    /// Whether later requests were left out, to bound memory.
    pub truncated: bool,
    /// Over all of them together. Of a family, the geometric mean over its draws.
    pub cvar_99: f64,
    /// `partial` is the part of `ok` that had only a quorum.
    pub outcomes: Vec<Share>,
    /// The worst 1%.
    pub tail: Tail,
    /// How many downstreams a request called.
    pub fan_out: FanOut,
    /// Those that matter most to the tail come first.
    pub downstreams: Vec<DownstreamUse>,
    /// The weightiest first.
    pub findings: Vec<Finding>,
    /// The worst few requests, worst first.
    pub slowest: Vec<SlowRequest>,
    /// What each test saw, whether or not that made a finding.
    #[serde(skip)]
    suspicions: Vec<Option<Suspicion>>,
    #[serde(skip)]
    is_pooled: bool,
}

/// A part of a whole.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Share {
    /// Of the outcome, request class or downstream.
    pub name: String,
    /// From 0 to 1.
    pub share: f64,
}

/// The worst 1%, or all failures if they are more.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Tail {
    /// How many.
    pub requests: usize,
    /// The share of them that were not `ok`.
    pub failed: f64,
    /// Their real latency, with no penalty.
    pub mean_ms: f64,
    /// Shares of their scored latency, largest first.
    pub by_class: Vec<Share>,
    /// By the downstream that each waited for last. Instances count as one.
    pub by_downstream: Vec<Share>,
    /// The share of their time in which the calls that they waited for were queued.
    pub queueing: f64,
    /// The share in which those calls were being served.
    pub service: f64,
    /// The share that the service spent itself, between its stages.
    pub own_time: f64,
    /// The share that callers spent on earlier attempts, and on backing off.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub earlier_attempts: f64,
    /// The rest: computing, or waiting to call, to hedge or to answer.
    pub own_delay: f64,
    /// The share in which every branch but the slowest was done.
    pub slowest_branch: f64,
}

impl Tail {
    /// The shares of its time that most scenarios do not have, each with its name.
    pub fn rarer_times(&self) -> impl Iterator<Item = (f64, &'static str)> {
        let all = [
            (self.own_time, "the service's own time"),
            (self.earlier_attempts, "callers' earlier attempts"),
        ];
        all.into_iter().filter(|(share, _)| *share > 0.0)
    }
}

/// How many downstreams a request called.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FanOut {
    /// Over all requests.
    pub mean: f64,
    /// Over the worst 1%.
    pub mean_in_tail: f64,
    /// The most for any one.
    pub max: usize,
}

fn shares<'a>(parts: impl Iterator<Item = (&'a str, f64)>) -> Vec<Share> {
    let mut all: Vec<_> = parts
        .filter(|(_, share)| *share > 0.0)
        .map(|(name, share)| Share {
            name: name.into(),
            share,
        })
        .collect();
    all.sort_by(|a, b| b.share.total_cmp(&a.share));
    all
}

impl Explanation {
    pub fn of(trace: &Trace) -> Self {
        let worst = trace.tail();
        let paths = Vec::from_iter(worst.iter().map(|request| Path::of(trace, request)));
        let scored: f64 = worst.iter().map(|request| request.latency.ms()).sum();
        let of_class = |class: usize| {
            let own = worst.iter().filter(|request| request.class == class);
            share(own.map(|request| request.latency.ms()).sum(), scored)
        };
        let sum =
            |time: fn(&Path<'_>) -> Nanos| paths.iter().map(|path| time(path).ms()).sum::<f64>();
        let of_time = |time| share(sum(time), sum(|path| path.total()));
        let buckets = Bucket::all(trace);
        let mut downstreams = DownstreamUse::all(trace, &buckets);
        for (path, (attempt, _)) in paths.iter().filter_map(|path| Some((path, path.last?))) {
            downstreams[attempt.downstream].tail_share += share(path.request.latency.ms(), scored);
        }
        let mut by_group = vec![0.0; downstreams.len()];
        for (&leader, used) in trace.group_leaders.iter().zip(&downstreams) {
            by_group[leader] += used.tail_share;
        }
        let classes = trace.scenario.classes.iter().map(|class| &*class.name);
        let groups = (0..by_group.len()).map(|leader| trace.group_name(leader));
        let has_failed = |request: &&Traced| f64::from(request.outcome != Outcome::Ok);
        let tail = Tail {
            requests: paths.len(),
            failed: mean(worst.iter().map(has_failed)),
            mean_ms: share(sum(|path| path.total()), paths.len() as f64),
            by_class: shares(classes.zip((0..).map(of_class))),
            by_downstream: shares(groups.zip(by_group)),
            queueing: of_time(|path| path.queueing),
            service: of_time(|path| path.service),
            own_time: of_time(|path| path.fixed),
            earlier_attempts: of_time(|path| path.request.retrying),
            own_delay: of_time(|path| path.own),
            slowest_branch: of_time(|path| path.slowest_branch),
        };
        let suspicions = findings::find(trace, &paths, &downstreams, &buckets);
        let findings = suspicions
            .iter()
            .flatten()
            .filter_map(Suspicion::finding)
            .collect();
        downstreams.sort_by(|a, b| b.tail_share.total_cmp(&a.tail_share));

        let latencies = sorted(trace.counted().map(|request| request.latency));
        let of_all = |outcome, partial| {
            let is_such = |one: &Traced| one.outcome == outcome && one.partial == partial;
            mean(trace.counted().map(is_such).map(f64::from))
        };
        let failures = [
            Outcome::Expired,
            Outcome::Error,
            Outcome::Incorrect,
            Outcome::NeverServed,
        ]
        .map(|outcome| (outcome.to_string(), of_all(outcome, false)));
        let outcomes = [
            ("ok", of_all(Outcome::Ok, false) + of_all(Outcome::Ok, true)),
            ("partial", of_all(Outcome::Ok, true)),
        ]
        .into_iter()
        .chain(failures.iter().map(|(name, share)| (&**name, *share)));
        let widths = || trace.counted().map(|request| request.branches().count());
        Self {
            requests: latencies.len(),
            replays: trace.replays(),
            truncated: trace.truncated,
            cvar_99: cvar_99(&latencies),
            outcomes: shares(outcomes),
            fan_out: FanOut {
                mean: mean(widths().map(|width| width as f64)),
                mean_in_tail: mean(
                    worst
                        .iter()
                        .map(|request| request.branches().count() as f64),
                ),
                max: widths().max().unwrap_or(0),
            },
            tail,
            downstreams,
            findings,
            slowest: worst
                .iter()
                .take(SLOWEST)
                .map(|request| SlowRequest::of(trace, request))
                .collect(),
            suspicions,
            is_pooled: false,
        }
    }

    /// One line: the weightiest finding, or else where the tail's time goes.
    pub fn diagnosis(&self) -> String {
        const LONGEST: usize = 200;
        let tail = &self.tail;
        let [failed, queueing, service, own] =
            [tail.failed, tail.queueing, tail.service, tail.own_delay].map(|share| share * 100.0);
        let place = tail
            .by_downstream
            .first()
            .filter(|_| tail.own_delay < 0.9 && !self.is_pooled)
            .map(|first| {
                let percent = first.share * 100.0;
                format!("{percent:.0}% of the tail is due to {}, and ", first.name)
            });
        let rarer = tail.rarer_times();
        let fixed =
            String::from_iter(rarer.map(|(share, what)| format!(", {:.0}% {what}", share * 100.0)));
        let split = || {
            format!(
                "No known fault. {}{failed:.0}% of {} requests failed. Their time is {service:.0}% service, {queueing:.0}% queueing{fixed} and {own:.0}% the program's own delay.",
                place.as_deref().unwrap_or_default(),
                if place.is_some() { "its" } else { "the tail's" }
            )
        };
        let line = self
            .findings
            .first()
            .map_or_else(split, |finding| finding.message.clone());
        line[..line.floor_char_boundary(LONGEST)].into()
    }
}
