//! Why a further attempt did not rescue a slow call.

use tailbench_model::{Nanos, nearest_rank};

use super::{Evidence, Fault, Suspicion};
use crate::explain::trace::Branch;
use crate::explain::{Attempt, share, sorted};

/// A call is overdue once it has taken this many times its downstream's median.
const OVERDUE: f64 = 2.0;

/// The further attempts that were taken.
fn further<'a>(branch: Branch<'a>) -> impl Iterator<Item = &'a Attempt> {
    branch.0[1..].iter().filter(|attempt| attempt.is_taken())
}

impl Evidence<'_> {
    fn overdue_after(&self, downstream: usize) -> Nanos {
        Nanos::from_ms(OVERDUE * self.downstreams[downstream].median_service.ms())
    }

    /// A program that counts its tokens is never refused, so the bucket is looked at too.
    pub(super) fn quota_spent(&self) -> Option<Suspicion> {
        let (cases, worst) = self.last_calls(|attempt, branch| {
            let Some(bucket) = &self.buckets[attempt.downstream] else {
                return false;
            };
            let was_refused = branch.0[1..].iter().any(|one| !one.is_taken());
            let overdue = branch.first().arrived + self.overdue_after(attempt.downstream);
            let went_without = overdue < attempt.ended
                && further(branch).all(|one| one.arrived > overdue)
                && bucket.is_empty_at(overdue);
            was_refused || went_without
        });
        let used = &self.downstreams[worst];
        let won = 100.0 * share(used.hedges_won as f64, used.extra_calls as f64);
        let name = self.trace.group_name(worst);
        cases.suspect(Fault::QuotaSpent, 0.3, |percent| format!("The quota runs out: {percent} of the tail needed a further attempt when the bucket was empty, most at {name}, where {won:.0}% of those that were taken won."))
    }

    pub(super) fn unhedged_straggler(&self) -> Option<Suspicion> {
        let (cases, worst) = self.last_calls(|attempt, branch| {
            let spec = self.trace.spec(attempt);
            let would_help = spec.retry_correlation < 0.9 && spec.idempotent;
            self.is_slow(attempt, OVERDUE)
                && attempt.service() > attempt.wait()
                && !branch.races(attempt)
                && branch.0.iter().all(Attempt::is_taken)
                && would_help
        });
        let name = self.trace.group_name(worst);
        let median = self.downstreams[worst].median_service.ms();
        cases.suspect(Fault::UnhedgedStraggler, 0.3, |percent| format!("A straggler is never hedged: {percent} of the tail waited on a lone call that took over twice the median, most often at {name} (median {median:.1} ms)."))
    }

    pub(super) fn correlated_retries(&self) -> Option<Suspicion> {
        let (cases, worst) = self.last_calls(|attempt, branch| {
            let spec = self.trace.spec(attempt);
            (spec.retry_correlation > 0.0 || spec.further_attempts.is_some())
                && self.is_slow(branch.first(), OVERDUE)
                && further(branch).any(|one| self.is_slow(one, OVERDUE))
        });
        let name = self.trace.group_name(worst);
        cases.suspect(Fault::CorrelatedRetries, 0.3, |percent| format!("Retries are correlated: {percent} of the tail had a further attempt that was slow too, most at {name}, where one may be slow for the same reason as the first."))
    }

    pub(super) fn late_hedges(&self) -> Option<Suspicion> {
        // How long the first hedge waited, if that was long and the greater part of the call's time.
        let lateness = |attempt: &Attempt, branch: Branch<'_>| {
            let hedge = further(branch).find(|one| branch.is_hedge(one))?;
            let waited = hedge.arrived - branch.first().arrived;
            let is_late = waited > self.overdue_after(attempt.downstream)
                && waited > attempt.ended - hedge.arrived;
            is_late.then_some(waited)
        };
        let (cases, worst) = self.last_calls(|attempt, branch| lateness(attempt, branch).is_some());
        let lasts = self.tail.iter().filter_map(|path| path.last);
        let there = lasts.filter(|(attempt, _)| attempt.downstream == worst);
        let waits = sorted(there.filter_map(|(attempt, branch)| lateness(attempt, branch)));
        let used = &self.downstreams[worst];
        let (wait, median) = (nearest_rank(&waits, 500).ms(), used.median_service.ms());
        let spent = used
            .quota_spent
            .map(|spent| format!(", and {:.0}% of the quota is spent", spent * 100.0));
        let name = self.trace.group_name(worst);
        cases.suspect(Fault::LateHedges, 0.3, |percent| format!("Hedges come late: {percent} of the tail spent most of its slowest call waiting for one. At {name} they went after {wait:.1} ms; its median is {median:.1} ms{}.", spent.unwrap_or_default()))
    }
}
