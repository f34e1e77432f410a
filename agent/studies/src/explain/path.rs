//! Where one request's time went: back from its end, along the calls that it was waiting for.

use std::ops::Add;

use tailbench_model::{Nanos, Outcome};

use super::trace::{Attempt, Branch, Trace, Traced};

/// The four times and its caller's earlier attempts add up to the request's real latency.
pub(super) struct Path<'a> {
    pub request: &'a Traced,
    /// The call that it waited for last, with the rest of that branch. Of several stages, that of the longest.
    pub last: Option<(&'a Attempt, Branch<'a>)>,
    pub queueing: Nanos,
    pub service: Nanos,
    /// The service's own time, which no program can change.
    pub fixed: Nanos,
    /// Computing, waiting to call or to answer, or waiting to send a hedge that then won.
    pub own: Nanos,
    /// In each stage, from the end of every other branch to the end of the slowest.
    pub slowest_branch: Nanos,
}

impl<'a> Path<'a> {
    pub fn of(trace: &Trace, request: &'a Traced) -> Self {
        let end = request.end();
        let won = |branch: Branch<'a>| branch.winner().filter(|winner| winner.ended <= end);
        let had_enough = request.branches().filter_map(won).count()
            >= trace.scenario.classes[request.class].quorum.into();
        // A request that failed was waiting on a branch with no success: on the one that gave up, if any did.
        let stuck = |branch: Branch<'a>| {
            let sent = || branch.0.iter().filter(|attempt| attempt.arrived <= end);
            let gave_up = sent()
                .filter(|attempt| attempt.ended <= end)
                .max_by_key(|attempt| attempt.ended);
            won(branch).is_none().then(|| gave_up.or(sent().next()))?
        };
        let latest = |pick: &dyn Fn(Branch<'a>) -> Option<&'a Attempt>| {
            let picks = request
                .branches()
                .filter_map(|branch| Some((pick(branch)?, branch)));
            picks.max_by_key(|(attempt, _)| (attempt.ended <= end, attempt.ended))
        };
        let last = if had_enough { None } else { latest(&stuck) }.or_else(|| latest(&won));

        let mut queueing = Nanos::ZERO;
        let mut service = Nanos::ZERO;
        let mut step = last;
        // When the wait for the step's attempt ended, and whether that was since a hedge went on to win.
        let (mut until, mut was_overtaken) = (end, false);
        // What each stage waited for last, from the last stage back.
        let mut decisive: Vec<(&Attempt, Branch<'_>)> = Vec::new();
        while let Some((attempt, branch)) = step {
            if decisive
                .last()
                .is_none_or(|(later, _)| later.stage != attempt.stage)
            {
                decisive.push((attempt, branch));
            }
            queueing = queueing + (attempt.started.min(until) - attempt.arrived);
            if !was_overtaken {
                service = service + (attempt.ended.min(until) - attempt.started);
            }
            let still_out = branch.0.iter().find(|earlier| {
                earlier.arrived < attempt.arrived && attempt.arrived < earlier.ended
            });
            until = until.min(attempt.arrived);
            was_overtaken = still_out.is_some() && attempt.is_ok();
            // A retry followed its own branch's failure; a first call, perhaps another branch's success.
            let before = |earlier: &&Attempt| {
                earlier.ended <= attempt.arrived && earlier.arrived < attempt.arrived
            };
            let retried = branch
                .0
                .iter()
                .filter(before)
                .max_by_key(|earlier| earlier.ended);
            let of_its_branch = still_out.or(retried).map(|earlier| (earlier, branch));
            step = of_its_branch.or_else(|| {
                latest(&|other| {
                    won(other).filter(|earlier| {
                        before(earlier) && earlier.ended <= branch.first().arrived
                    })
                })
            });
        }
        let alone = |(attempt, own): &(&Attempt, Branch<'_>)| {
            let is_beside = |branch: &Branch<'_>| {
                branch.first().stage == attempt.stage && !std::ptr::eq(branch.first(), own.first())
            };
            let others = request.branches().filter(is_beside).filter_map(won);
            Some(attempt.ended.min(end) - others.map(|other| other.ended).max()?)
        };
        let slowest_branch = decisive
            .iter()
            .filter_map(alone)
            .fold(Nanos::ZERO, Add::add);
        let rest = end - request.due - request.retrying - queueing - service;
        let stages_reached =
            last.map_or(0, |(attempt, _)| usize::from(attempt.stage)) + 1 + usize::from(had_enough);
        let own_times = request.own.iter().copied().take(stages_reached);
        let fixed = own_times.fold(Nanos::ZERO, Add::add).min(rest);
        let longest = decisive
            .into_iter()
            .max_by_key(|(attempt, branch)| attempt.ended.min(end) - branch.first().arrived);
        Self {
            request,
            // An error is the doing of the call that gave it, however soon.
            last: if request.outcome == Outcome::Error {
                last
            } else {
                longest
            },
            queueing,
            service,
            fixed,
            own: rest - fixed,
            slowest_branch,
        }
    }

    pub fn total(&self) -> Nanos {
        self.queueing + self.service + self.fixed + self.own + self.request.retrying
    }
}
