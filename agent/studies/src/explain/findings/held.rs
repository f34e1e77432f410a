//! Requests that the program held up: by blocking its runtime, or in a queue of its own.
//!
//! Both let go of several requests at once, however long each has waited. But a blocked runtime does nothing else
//! meanwhile and wakes by itself, while a queue serves others and moves when a call comes back.

use std::collections::BTreeSet;

use tailbench_model::{Nanos, Outcome};

use super::handling::{AT_ONCE, SLACK};
use super::{Cases, Fault, Finding, Suspicion};
use crate::explain::path::Path;
use crate::explain::{Trace, Traced, sorted};

/// Something that the program did later than it could have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hold {
    acted: Nanos,
    could: Nanos,
    /// Its request's time and id, which tell it from those of other replays.
    request: (Nanos, u64),
}

/// When a request's calls were first made, and when it was answered, beside when each could have been.
fn holds(request: &Traced) -> impl Iterator<Item = Hold> {
    let answered = request
        .handed_over()
        .filter(|_| request.outcome == Outcome::Ok);
    let last_reply = answered.and_then(|answered| {
        let ends = request.attempts.iter().map(|attempt| attempt.ended);
        ends.filter(|&ended| ended <= answered).max()
    });
    let moments = [
        request.first_call().zip(Some(request.opened())),
        answered.zip(last_reply),
    ];
    let hold = |(acted, could)| Hold {
        acted,
        could,
        request: (request.due, request.id),
    };
    moments
        .into_iter()
        .flatten()
        .map(hold)
        .filter(|hold| hold.acted - hold.could > AT_ONCE + AT_ONCE)
}

/// Whether any of the sorted `times` is from `from` to `to`.
fn any_within(times: &[Nanos], from: Nanos, to: Nanos) -> bool {
    times
        .get(times.partition_point(|&time| time < from))
        .is_some_and(|&time| time <= to)
}

pub(super) struct Holds<'a> {
    trace: &'a Trace,
    /// When the program called or answered, in order.
    acts: Vec<Nanos>,
    /// When a call came back, in order.
    replies: Vec<Nanos>,
    /// A shorter hold is no finding.
    least: Nanos,
}

impl<'a> Holds<'a> {
    pub fn of(trace: &'a Trace, tail: &[Path<'_>]) -> Self {
        // Any real service pauses now and then. That is a fault if the host did not cause it, and it bears on the tail.
        let latencies = tail
            .iter()
            .map(|path| path.request.end() - path.request.sent);
        let tenth = Nanos(latencies.min().unwrap_or_default().0 / 10);
        let calls = trace.attempts().map(|attempt| attempt.arrived);
        let answers = trace.requests.iter().filter_map(Traced::handed_over);
        Self {
            trace,
            acts: sorted(calls.chain(answers)),
            replies: sorted(trace.attempts().map(|attempt| attempt.ended)),
            least: trace
                .host_late
                .map_or(Nanos::ZERO, |late| tenth.max(late + late)),
        }
    }

    /// Whether the program was at work on other requests during a wait, or ended it as a call came back.
    fn was_awake(&self, could: Nanos, acted: Nanos) -> bool {
        any_within(&self.acts, could + AT_ONCE, acted - SLACK)
            || any_within(&self.replies, acted - AT_ONCE, acted)
    }

    /// A request that sleeps delays itself alone, so it takes two that are let go together.
    pub fn blocked_runtime(&self) -> Option<Suspicion> {
        let all = self.trace.counted().flat_map(holds);
        let mut late: Vec<Hold> = all
            .filter(|hold| {
                hold.acted - hold.could > self.least && !self.was_awake(hold.could, hold.acted)
            })
            .collect();
        late.sort_unstable();
        let mut held = BTreeSet::new();
        let mut longest = Nanos::ZERO;
        for [one, next] in late.array_windows() {
            if next.acted - one.acted < AT_ONCE && one.could.0.abs_diff(next.could.0) > SLACK.0 {
                held.extend([one.request, next.request]);
                longest = longest.max(one.acted - one.could.min(next.could));
            }
        }
        let case = |request: &Traced| (request.id, held.contains(&(request.due, request.id)));
        let cases: Cases = self.trace.counted().map(case).collect();
        cases.suspect(Fault::BlockedRuntime, 0.01, |percent| format!("The runtime is blocked: {percent} of requests were held up together while it computed or slept, for up to {:.1} ms.", longest.ms()))
    }

    /// The tail's requests that spent a good part of their time waiting to make a first call, until another came back.
    pub fn local_queue(&self, tail: &[Path<'_>]) -> Option<Suspicion> {
        let mut longest = Nanos::ZERO;
        let case = |path: &Path<'_>| {
            let request = path.request;
            let first_call = request.first_call();
            let released = first_call.unwrap_or(request.end());
            let waited = released - request.opened();
            // One that was never called for gave up in the queue.
            let is_queue = match first_call {
                Some(call) => any_within(&self.replies, call - AT_ONCE, call),
                None => self.was_awake(request.opened(), released),
            };
            let queued = is_queue
                && waited > SLACK.max(self.least)
                && waited.0 > (request.end() - request.sent).0 / 4;
            if queued {
                longest = longest.max(waited);
            }
            (request.id, queued)
        };
        let cases: Cases = tail.iter().map(case).collect();
        cases.suspect(Fault::LocalQueue, 0.3, |percent| format!("Calls wait in the program's own queue: {percent} of the tail made no call until others had come back, for up to {:.1} ms.", longest.ms()))
    }
}

/// Computing takes no virtual time, so a blocked runtime is looked for in a program's `own` wall replays. What held
/// the `other` program up about as often was the host.
pub fn blocked_on_wall(own: &Trace, other: &Trace) -> Option<Finding> {
    let blocked = |trace| Holds::of(trace, &[]).blocked_runtime()?.finding();
    let by_the_host = blocked(other).map_or(0, |finding| finding.count);
    blocked(own).filter(|finding| finding.count > 2 * by_the_host)
}
