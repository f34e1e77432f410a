//! The records of one or more replays, in the form that explanations and pictures are made from.

use std::cmp::Reverse;
use std::collections::HashMap;

use tailbench_formats::records;
use tailbench_model::{CallKind, CallOutcome, Downstream, Nanos, Outcome, Record, Scenario};

use super::sorted;
use crate::worlds::Course;

/// A replay is searched for a storm in this many steps.
const STEPS: u64 = 60;

/// A trace keeps requests until it has this many of them and their attempts, which bounds its memory.
const MOST_ROWS: usize = 2_000_000;

/// Each replay's times are shifted by this much from the last one's, so that they never overlap.
const APART: u64 = 1 << 51;

/// One call, from the ledger.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    /// Its position in the scenario.
    pub downstream: usize,
    /// Which of the request's required calls to that downstream it is for, from zero.
    pub occurrence: u16,
    /// That call's stage, from zero.
    pub stage: u16,
    pub replica: usize,
    /// Counts from zero, for each request and downstream.
    pub number: u32,
    pub kind: CallKind,
    pub outcome: CallOutcome,
    /// When it reached the downstream.
    pub arrived: Nanos,
    /// When its wait ended.
    pub started: Nanos,
    pub ended: Nanos,
}

impl Attempt {
    pub(super) fn is_ok(&self) -> bool {
        self.outcome == CallOutcome::Ok
    }

    pub(super) fn is_taken(&self) -> bool {
        self.outcome != CallOutcome::Refused
    }

    pub(super) fn replay(&self) -> u64 {
        self.arrived.0 / APART
    }

    /// How long it waited for a place.
    pub fn wait(&self) -> Nanos {
        self.started - self.arrived
    }

    /// How long it held a place.
    pub fn service(&self) -> Nanos {
        self.ended - self.started
    }
}

#[derive(Clone, Debug)]
pub struct Traced {
    /// Its number in its replay.
    pub id: u64,
    /// Which replay of the trace it is from.
    pub replay: u32,
    /// Its request class's position in the scenario.
    pub class: usize,
    /// When it was to be sent. Latency counts from here.
    pub due: Nanos,
    /// When the attempt that decided it was sent.
    pub sent: Nanos,
    /// How long its caller had spent on earlier attempts by then.
    pub retrying: Nanos,
    pub deadline: Nanos,
    pub answered: Option<Nanos>,
    pub outcome: Outcome,
    /// Whether it was ok with only a quorum.
    pub partial: bool,
    /// Whether it came after the warm-up.
    pub counts: bool,
    /// As it is scored: the penalty, unless it was `ok`.
    pub latency: Nanos,
    /// In a class with stages: the service's own time before each, and after the last.
    pub own: Vec<Nanos>,
    /// By stage, by call and then by arrival, with transfers of shards last.
    pub attempts: Vec<Attempt>,
    /// Those of tiers and of its caller's earlier attempts, each with whether it was of the last attempt.
    pub others: Vec<(Attempt, bool)>,
}

/// A request's attempts at one of its calls, in order of arrival.
#[derive(Clone, Copy)]
pub(super) struct Branch<'a>(pub &'a [Attempt]);

impl<'a> Branch<'a> {
    pub fn first(self) -> &'a Attempt {
        &self.0[0]
    }

    /// The first to succeed.
    pub fn winner(self) -> Option<&'a Attempt> {
        self.0
            .iter()
            .filter(|attempt| attempt.is_ok())
            .min_by_key(|attempt| attempt.ended)
    }

    /// Whether another attempt was out while `attempt` was.
    pub fn races(self, attempt: &Attempt) -> bool {
        self.0.iter().any(|other| {
            other.number != attempt.number
                && other.is_taken()
                && other.arrived < attempt.ended
                && attempt.arrived < other.ended
        })
    }

    /// Whether `attempt` was sent while an earlier one was still out.
    pub fn is_hedge(self, attempt: &Attempt) -> bool {
        self.0
            .iter()
            .any(|other| other.number < attempt.number && attempt.arrived < other.ended)
    }
}

impl Traced {
    pub(super) fn branches(&self) -> impl Iterator<Item = Branch<'_>> {
        let reads = self
            .attempts
            .partition_point(|attempt| attempt.kind.is_read());
        self.attempts[..reads]
            .chunk_by(|a, b| (a.downstream, a.occurrence) == (b.downstream, b.occurrence))
            .map(Branch)
    }

    /// All the calls that it led to.
    pub fn load(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts
            .iter()
            .chain(self.others.iter().map(|(attempt, _)| attempt))
    }

    /// When it was answered; or with no answer, when there was nothing more to wait for.
    pub fn end(&self) -> Nanos {
        let ends = self.attempts.iter().map(|attempt| attempt.ended);
        self.answered
            .unwrap_or_else(|| ends.fold(self.deadline.max(self.sent), Nanos::max))
    }

    /// Its real latency, with no penalty.
    pub fn elapsed(&self) -> Nanos {
        self.end() - self.due
    }

    pub(super) fn first_call(&self) -> Option<Nanos> {
        self.attempts.iter().map(|attempt| attempt.arrived).min()
    }

    /// When the program could first have called.
    pub(super) fn opened(&self) -> Nanos {
        self.sent + self.own.first().copied().unwrap_or_default()
    }

    /// When the program gave its answer, which the service then took its own time to finish.
    pub(super) fn handed_over(&self) -> Option<Nanos> {
        let finishing = self.own.last().filter(|_| self.outcome != Outcome::Error);
        Some(self.answered? - finishing.copied().unwrap_or_default())
    }

    /// When each downstream had first served it, earliest first.
    pub(super) fn served_at(&self) -> Vec<Nanos> {
        let winners = self.branches().filter_map(Branch::winner);
        sorted(winners.map(|winner| winner.ended))
    }
}

/// Every request and call of some replays of one scenario.
#[derive(Clone, Debug)]
pub struct Trace {
    /// With the duration and warm-up that were used.
    pub scenario: Scenario,
    /// In order, replay after replay.
    pub requests: Vec<Traced>,
    /// Whether later requests were left out, to bound memory.
    pub truncated: bool,
    /// Of a real service: the longest that the host held the harness up.
    pub host_late: Option<Nanos>,
    downstreams: HashMap<String, usize>,
    /// By downstream.
    group_names: Vec<String>,
    pub(super) group_leaders: Vec<usize>,
    /// One for each replay.
    pub(super) courses: Vec<Course>,
    replays: u32,
    rows: usize,
}

impl Trace {
    pub fn new(scenario: &Scenario) -> Self {
        let ids = scenario.downstreams.iter().map(|one| one.id.clone());
        Self {
            scenario: scenario.clone(),
            requests: Vec::new(),
            truncated: false,
            host_late: None,
            downstreams: ids.zip(0..).collect(),
            group_names: scenario.group_names().into_iter().map(Into::into).collect(),
            group_leaders: scenario.group_leaders(),
            courses: Vec::new(),
            replays: 0,
            rows: 0,
        }
    }

    /// The start of `scenario`, as much as a trace has room for if each requirement takes two attempts.
    pub fn fitting(scenario: &Scenario) -> Scenario {
        let widths = scenario
            .classes
            .iter()
            .map(|class| scenario.required_calls(class).iter().sum::<u64>());
        let width = widths.max().unwrap_or(1);
        let share = MOST_ROWS as f64 / (scenario.expected_requests() * (1 + 2 * width) as f64);
        if share < 1.0 {
            let duration = scenario.window.duration.secs() * share;
            let warmup = scenario.window.warmup.secs() * share;
            if let Ok(shorter) = scenario.with_window(Some(duration), Some(warmup)) {
                return shorter;
            }
        }
        scenario.clone()
    }

    /// Adds a record. Request 0 begins a new replay.
    pub fn add(&mut self, record: &Record<'_>) {
        self.rows += 1 + record.all_spans().count();
        self.truncated |= self.rows > MOST_ROWS;
        if self.truncated {
            return;
        }
        self.replays += u32::from(record.request_id == 0);
        let scenario = &self.scenario;
        if record.request_id == 0 {
            self.courses.push(Course::new(
                scenario,
                Nanos(scenario.window.duration.0 / STEPS),
            ));
        }
        if let Some(course) = self.courses.last_mut() {
            course.add(record);
        }
        let sent = record
            .attempts
            .last()
            .map_or(record.actual_dispatch_ns, |last| last.sent_ns);
        let is_of_the_last = |span: &tailbench_model::Span<'_>| {
            usize::from(span.caller_attempt) + 1 >= record.attempts.len()
        };
        let replay = self.replays.saturating_sub(1);
        let shift = Self::start_of(replay);
        let attempt = |span: &tailbench_model::Span<'_>| {
            let downstream = *self.downstreams.get(&*span.downstream_id)?;
            let arrived = shift + span.start_ns;
            let replica = span
                .replica
                .unwrap_or(0)
                .min(scenario.downstreams[downstream].replicas - 1);
            let started = arrived + span.queue_wait_ns;
            Some(Attempt {
                downstream,
                replica: replica.into(),
                number: span.attempt,
                occurrence: span.occurrence,
                stage: span.stage,
                kind: span.kind,
                outcome: span.outcome,
                arrived,
                started,
                ended: started + span.service_ns,
            })
        };
        let mut attempts: Vec<_> = record.spans.iter().filter_map(attempt).collect();
        attempts.sort_by_key(|attempt| {
            (
                !attempt.kind.is_read(),
                attempt.stage,
                attempt.downstream,
                attempt.occurrence,
                attempt.arrived,
                attempt.number,
            )
        });
        let others = record
            .other_spans
            .iter()
            .filter_map(|span| Some((attempt(span)?, is_of_the_last(span))));
        let others = others.collect();
        self.requests.push(Traced {
            others,
            id: record.request_id,
            replay,
            class: scenario
                .classes
                .iter()
                .position(|class| class.name == record.class)
                .unwrap_or(0),
            due: shift + record.intended_dispatch_ns,
            sent: shift + sent,
            retrying: sent - record.actual_dispatch_ns,
            deadline: shift + record.deadline_ns,
            answered: record.completion_ns.map(|time| shift + time),
            outcome: record.outcome,
            partial: record.partial,
            own: record.own_ns.clone(),
            counts: record.intended_dispatch_ns >= scenario.window.warmup,
            latency: record.scored_latency(scenario.penalty),
            attempts,
        });
    }

    /// The time in a trace at which the replay with this number began.
    pub(super) fn start_of(replay: u32) -> Nanos {
        Nanos(APART.saturating_mul(replay.into()))
    }

    pub fn replays(&self) -> u32 {
        self.replays
    }

    /// The requests after the warm-up.
    pub fn counted(&self) -> impl Iterator<Item = &Traced> {
        self.requests.iter().filter(|request| request.counts)
    }

    /// The time that those requests span, over all replays.
    pub(super) fn counted_s(&self) -> f64 {
        let window = self.scenario.window;
        let cut = self
            .requests
            .last()
            .filter(|_| self.truncated)
            .map(|last| window.duration - Nanos(last.due.0 % APART).max(window.warmup));
        ((window.duration - window.warmup).secs() * f64::from(self.replays)
            - cut.unwrap_or_default().secs())
        .max(1e-9)
    }

    /// The worst 1%, worst first, with every request that ties with the last of them.
    pub fn tail(&self) -> Vec<&Traced> {
        let mut requests: Vec<&Traced> = self.counted().collect();
        requests.sort_by_cached_key(|request| Reverse((request.latency, request.elapsed())));
        let least = requests
            .get(requests.len().div_ceil(100).saturating_sub(1))
            .map(|last| last.latency);
        requests.truncate(requests.partition_point(|request| Some(request.latency) >= least));
        requests
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.requests.iter().flat_map(|request| &request.attempts)
    }

    /// The downstream that `attempt` went to.
    pub fn spec(&self, attempt: &Attempt) -> &Downstream {
        &self.scenario.downstreams[attempt.downstream]
    }

    /// The id of a downstream, or for an instance the name of its group.
    pub fn group_name(&self, downstream: usize) -> &str {
        &self.group_names[downstream]
    }

    /// Adds the records of a `requests.jsonl` that errors call `name`.
    pub fn add_records(&mut self, bytes: &[u8], name: &str) -> Result<(), records::BadRecords> {
        records::read_from(Ok(bytes), name.as_ref(), |record| self.add(record))
    }
}
