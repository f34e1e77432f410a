//! Faults in how a program handles one request.

use tailbench_model::{Nanos, Outcome};

use super::{Cases, Evidence, Fault, Suspicion};
use crate::explain::Traced;
use crate::explain::trace::Branch;

/// More than messages and one timer tick take, on either clock.
pub(super) const SLACK: Nanos = Nanos::from_ms(1.1);

/// Things that happen this close together happen at once.
pub(super) const AT_ONCE: Nanos = Nanos::from_ms(0.3);

impl Evidence<'_> {
    pub(super) fn calls_in_series(&self) -> Option<Suspicion> {
        // Calls of different stages must wait for each other.
        let is_in_series = |stage: &[Branch<'_>]| {
            let winners = stage.iter().filter_map(|branch| branch.winner());
            let first_served = winners
                .filter(|winner| winner.ended > winner.arrived)
                .map(|winner| winner.ended)
                .min();
            first_served
                .is_some_and(|served| stage.iter().any(|branch| branch.first().arrived >= served))
        };
        let case = |request: &Traced| {
            let branches: Vec<Branch<'_>> = request.branches().collect();
            let stages = branches.chunk_by(|a, b| a.first().stage == b.first().stage);
            let mut wide = stages.filter(|stage| stage.len() > 1).peekable();
            wide.peek()?;
            Some((request.id, wide.any(is_in_series)))
        };
        let cases: Cases = self.trace.counted().filter_map(case).collect();
        cases.suspect(Fault::CallsInSeries, 0.5, |percent| format!("Calls are made in series: {percent} of requests that need several downstreams called one only after another had answered."))
    }

    /// The ledger cannot see a program drop a call. It sees a success in time that was not used.
    pub(super) fn timeouts_on_healthy_calls(&self) -> Option<Suspicion> {
        let wasted = |request: &Traced, branch: Branch<'_>| {
            let Some((winner, answered)) = branch
                .winner()
                .filter(|winner| winner.ended <= request.deadline)
                .zip(request.handed_over())
            else {
                return false;
            };
            let gave_up = request.outcome == Outcome::Error
                && answered < winner.ended
                && request.attempts.iter().all(|attempt| attempt.is_ok());
            let mut later = branch.0.iter().filter(|other| {
                other.arrived > winner.arrived && other.ended > winner.ended + SLACK
            });
            let is_last_word = |ended: Nanos| {
                ended <= answered
                    && answered - ended < AT_ONCE
                    && request
                        .served_at()
                        .last()
                        .is_some_and(|&served| served + SLACK < answered)
            };
            gave_up || later.any(|other| is_last_word(other.ended))
        };
        let case = |request: &Traced| {
            let shows = request.branches().any(|branch| wasted(request, branch));
            (request.id, shows)
        };
        let cases: Cases = self.trace.counted().map(case).collect();
        cases.suspect(Fault::TimeoutsOnHealthyCalls, 0.01, |percent| format!("Timeouts fire on healthy calls: {percent} of requests gave up on a call that went on to succeed in time, and failed or waited longer."))
    }

    pub(super) fn waited_past_quorum(&self) -> Option<Suspicion> {
        let case = |request: &Traced| {
            let class = &self.trace.scenario.classes[request.class];
            let served = request.served_at();
            let enough = served
                .get(usize::from(class.quorum).checked_sub(1)?)
                .filter(|_| usize::from(class.quorum) < class.slots.len());
            Some((request.id, *enough? + SLACK < request.end()))
        };
        let cases: Cases = self.trace.counted().filter_map(case).collect();
        cases.suspect(Fault::WaitedPastQuorum, 0.2, |percent| format!("It waits past a quorum: {percent} of the requests that need only some of their downstreams had enough over 1 ms before their answer."))
    }
}
