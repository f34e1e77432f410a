//! Faults in the load that a program puts on its downstreams.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use tailbench_ladder::judge::stats::mean;
use tailbench_model::Nanos;

use super::{Cases, Evidence, Fault, Suspicion};
use crate::explain::trace::Branch;
use crate::explain::{Attempt, Traced, share, sorted};

/// Retries are counted in each stretch of this many first calls.
const STRETCH: usize = 100;

fn mostly_queued(attempt: &Attempt) -> bool {
    attempt.wait() > attempt.service()
}

impl Evidence<'_> {
    /// The attempts that `keep` picks, by downstream and replica.
    fn by_replica(
        &self,
        keep: impl Fn(&Attempt, Branch<'_>) -> bool,
    ) -> BTreeMap<(usize, usize), Vec<&Attempt>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for branch in self.trace.requests.iter().flat_map(Traced::branches) {
            for attempt in branch.0.iter().filter(|attempt| keep(attempt, branch)) {
                all.entry((attempt.downstream, attempt.replica))
                    .or_default()
                    .push(attempt);
            }
        }
        all
    }

    fn replicated(&self) -> BTreeMap<(usize, usize), Vec<&Attempt>> {
        self.by_replica(|attempt, _| self.trace.spec(attempt).replicas > 1)
    }

    /// Queues the same calls again without the hedges, and sees how much of the wait is left.
    pub(super) fn hedges_cause_queueing(&self) -> Option<Suspicion> {
        let (cases, worst) =
            self.last_calls(|attempt, _| attempt.wait().0 > attempt.service().0 / 4);
        let mut with = 0.0;
        let mut without = 0.0;
        let mut calls = 0.0;
        let spec = &self.trace.scenario.downstreams[worst];
        // A call that timed out after queueing would have needed more service than it got.
        let usual = Nanos::from_ms(spec.holding_ms());
        let work = |attempt: &Attempt| {
            if attempt.is_ok() {
                attempt.service()
            } else {
                attempt.service().max(usual)
            }
        };
        for mut attempts in self
            .by_replica(|attempt, branch| attempt.downstream == worst && !branch.is_hedge(attempt))
            .into_values()
        {
            attempts.sort_by_key(|attempt| attempt.arrived);
            let mut free_at = BinaryHeap::<Reverse<Nanos>>::new();
            for attempt in attempts {
                let place = (free_at.len() == spec.capacity as usize)
                    .then(|| free_at.pop())
                    .flatten();
                let start =
                    place.map_or(attempt.arrived, |Reverse(free)| free.max(attempt.arrived));
                free_at.push(Reverse(
                    (start + work(attempt)).min(attempt.arrived + spec.timeout),
                ));
                with += attempt.wait().ms();
                without += (start - attempt.arrived).ms();
                calls += 1.0;
            }
        }
        let name = self.trace.group_name(worst);
        let [with, without] = [with, without].map(|ms| share(ms, calls));
        // Only the front's calls for each request's last attempt were queued again, so the place must have had no others.
        let mut others = self
            .trace
            .requests
            .iter()
            .flat_map(|request| &request.others);
        let is_cause = spec.background_rps == 0.0
            && !others.any(|(attempt, _)| attempt.downstream == worst)
            && without < with / 2.0
            && with > self.downstreams[worst].median_service.ms() / 50.0;
        let message = |percent: &str| {
            format!(
                "Hedges cause the queueing: {percent} of the tail queued, most at {name}, where first calls wait {with:.2} ms on average and would wait {without:.2} ms without hedges."
            )
        };
        let count = if is_cause { cases.count } else { 0 };
        Cases { count, ..cases }.suspect(Fault::HedgesCauseQueueing, 0.2, message)
    }

    /// A retry follows the end of every earlier attempt. A budget keeps them a small share, even in an outage.
    pub(super) fn retries_without_budget(&self) -> Option<Suspicion> {
        let mut calls = vec![Vec::new(); self.downstreams.len()];
        for request in self.trace.counted() {
            for branch in request.branches() {
                let is_retry = |attempt: &&Attempt| !branch.is_hedge(attempt) && attempt.is_taken();
                let retries = branch.0[1..].iter().filter(is_retry).count();
                calls[branch.first().downstream].push((request.id, retries));
            }
        }
        let stretches = calls.iter().enumerate().flat_map(|(downstream, calls)| {
            calls
                .windows(STRETCH)
                .step_by(STRETCH / 10)
                .map(move |stretch| (downstream, stretch))
        });
        let retries =
            |stretch: &[(u64, usize)]| stretch.iter().map(|(_, retries)| retries).sum::<usize>();
        let (downstream, worst) = stretches.max_by_key(|(_, stretch)| retries(stretch))?;
        let cases = Cases {
            count: retries(worst),
            of: STRETCH,
            example: worst
                .iter()
                .max_by_key(|(_, retries)| retries)
                .map(|(request, _)| *request),
        };
        let message = format!(
            "Retries have no budget: at worst, {STRETCH} first calls in a row to {} led to {} retries, adding load just when it was failing.",
            self.trace.group_name(downstream),
            cases.count
        );
        cases.suspect(Fault::RetriesWithoutBudget, 0.3, |_| message)
    }

    pub(super) fn slow_replica(&self) -> Option<Suspicion> {
        const IN_A_ROW: usize = 3;
        let mut ended = self.replicated();
        for attempts in ended.values_mut() {
            attempts.retain(|attempt| attempt.service() > Nanos::ZERO);
            attempts.sort_by_key(|attempt| attempt.ended);
        }
        let (cases, worst) = self.last_calls(|attempt, _| {
            let latest = |replica: usize| {
                let all = ended.get(&(attempt.downstream, replica))?;
                all[..all.partition_point(|earlier| earlier.ended <= attempt.arrived)]
                    .last_chunk::<IN_A_ROW>()
            };
            let is_slow = |earlier: &&Attempt| self.is_slow(earlier, 3.0);
            // Where all of them are slow, as behind an overloaded store, another would have been no better.
            // A tier's time is mostly that of what it calls, so one that was never tried promises nothing.
            let is_store = self.trace.spec(attempt).tier.is_none();
            let is_better =
                |other| latest(other).map_or(is_store, |calls| !calls.iter().any(is_slow));
            latest(attempt.replica).is_some_and(|calls| calls.iter().all(is_slow))
                && (0..self.trace.spec(attempt).replicas.into()).any(is_better)
        });
        cases.suspect(Fault::SlowReplica, 0.15, |percent| format!("A slow replica stays in use: {percent} of the tail was sent to a replica of {} whose last {IN_A_ROW} calls had each taken over 3 times the median, while another had no slow one.", self.trace.group_name(worst)))
    }

    pub(super) fn uneven_queues(&self) -> Option<Suspicion> {
        let mut times = BTreeMap::new();
        for (place, attempts) in self.replicated() {
            let arrived = sorted(attempts.iter().map(|attempt| attempt.arrived));
            let ended = sorted(attempts.iter().map(|attempt| attempt.ended));
            times.insert(place, [arrived, ended]);
        }
        let out = |place, now| {
            times.get(&place).map_or(0, |[arrived, ended]| {
                arrived
                    .partition_point(|&time| time < now)
                    .saturating_sub(ended.partition_point(|&time| time <= now))
            })
        };
        let (cases, worst) = self.last_calls(|attempt, _| {
            let spec = self.trace.spec(attempt);
            let at = |replica| out((attempt.downstream, replica), attempt.arrived);
            spec.shards.is_none()
                && mostly_queued(attempt)
                && (0..spec.replicas.into()).any(|other| at(other) + 3 <= at(attempt.replica))
        });
        cases.suspect(Fault::UnevenQueues, 0.5, |percent| format!("Queues are uneven: {percent} of the tail queued at a replica of {} while another had at least 3 calls fewer.", self.trace.group_name(worst)))
    }

    /// Each replay is looked at alone, since the seed moves the hot key.
    pub(super) fn hot_shard(&self) -> Option<Suspicion> {
        let mut calls = BTreeMap::<_, Vec<f64>>::new();
        for attempt in self.replicated().into_values().flatten() {
            let replicas = self.trace.spec(attempt).replicas.into();
            calls
                .entry((attempt.replay(), attempt.downstream))
                .or_insert_with(|| vec![0.0; replicas])[attempt.replica] += 1.0;
        }
        let (cases, worst) = self.last_calls(|attempt, _| {
            let is_hot =
                |calls: &Vec<f64>| calls[attempt.replica] > 2.0 * mean(calls.iter().copied());
            self.trace.spec(attempt).shards.is_some()
                && mostly_queued(attempt)
                && calls
                    .get(&(attempt.replay(), attempt.downstream))
                    .is_some_and(is_hot)
        });
        cases.suspect(Fault::HotShard, 0.3, |percent| format!("A shard is hot: {percent} of the tail queued at a replica of {} that gets over twice its share of the calls.", self.trace.group_name(worst)))
    }

    /// Counts the attempts at each group of downstreams against the calls that were required of it.
    pub(super) fn flood(&self) -> Option<Suspicion> {
        let leaders = &self.trace.group_leaders;
        let mut attempts = vec![0; leaders.len()];
        let mut required = vec![0; leaders.len()];
        let scenario = &self.trace.scenario;
        let by_class = Vec::from_iter(
            scenario
                .classes
                .iter()
                .map(|class| scenario.required_calls(class)),
        );
        for request in self.trace.counted() {
            for (&leader, &calls) in leaders.iter().zip(&by_class[request.class]) {
                required[leader] += calls as usize;
            }
            for attempt in request.load().filter(|attempt| attempt.is_taken()) {
                attempts[leaders[attempt.downstream]] += 1;
            }
        }
        let times = |group: usize| attempts[group] as f64 / usize::max(required[group], 1) as f64;
        let worst = (0..leaders.len()).max_by(|&a, &b| times(a).total_cmp(&times(b)))?;
        let busiest = self
            .trace
            .counted()
            .max_by_key(|request| request.attempts.len());
        let cases = Cases {
            count: usize::saturating_sub(attempts[worst], required[worst]),
            of: attempts[worst],
            example: busiest.map(|request| request.id),
        };
        let name = self.trace.group_name(worst);
        cases.suspect(Fault::Flood, 0.5, |_| format!("It floods {name}: that gets {:.1} times the calls that requests require. A service in production can spare 1% to 20% more.", times(worst)))
    }

    pub(super) fn dead_work(&self) -> Option<Suspicion> {
        let served = self.trace.counted().flat_map(|request| {
            request
                .load()
                .filter(|attempt| attempt.service() > Nanos::ZERO)
                .map(move |attempt| (request.id, attempt.started >= request.deadline))
        });
        served.collect::<Cases>().suspect(Fault::DeadWork, 0.03, |percent| format!("Dead work is served: {percent} of calls took a place after their request's deadline, while live ones waited."))
    }
}
