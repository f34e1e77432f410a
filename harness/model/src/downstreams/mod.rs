//! The downstreams' half of a replay: a FIFO queue in front of each replica's places.

pub mod ledger;
mod messages;
mod placement;
mod state;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};

use slab::Slab;

use self::ledger::{Entry, Ledger};
pub use self::messages::{Call, Order, Reply};
use self::placement::Placement;
use self::state::{Job, Queue, Site};
use crate::draws::{Draws, Purpose};
use crate::episodes::Weather;
use crate::record::CallOutcome;
use crate::requests::keys::KeyDraws;
use crate::scenario::{Cancellation, Downstream, Scenario};
use crate::time::Nanos;
use crate::violation::Violation;

/// A program may make this many calls, plus [`CALLS_PER_REQUIRED`] for each that it could need.
const FREE_CALLS: u64 = 10_000;
const CALLS_PER_REQUIRED: u64 = 100;

/// Every downstream of a scenario.
pub struct Downstreams<'a> {
    scenario: &'a Scenario,
    draws: Draws,
    keys: KeyDraws,
    sites: Vec<Site>,
    jobs: Slab<Job>,
    /// Jobs by when they end, and then by when that was settled.
    ends: BinaryHeap<Reverse<(Nanos, u64, usize)>>,
    entries: u64,
    /// How many of the heap's entries have been replaced. None of them is ever on top.
    replaced: usize,
    /// The jobs that the program can cancel, by tag.
    cancellable: HashMap<u32, usize>,
    calls: u64,
    widest_class: u64,
    /// What they have done so far.
    pub ledger: Ledger,
}

impl<'a> Downstreams<'a> {
    /// All idle. Scoring does not need spans; records do.
    pub fn new(scenario: &'a Scenario, draws: &Draws, keep_spans: bool) -> Self {
        let site = |downstream: &Downstream| Site {
            queues: vec![
                Queue {
                    free_places: downstream.capacity,
                    waiting: VecDeque::new()
                };
                downstream.replicas.into()
            ],
            placement: Placement::new(downstream),
            foreseen: None,
        };
        Self {
            scenario,
            draws: draws.clone(),
            keys: KeyDraws::new(scenario.keys, draws),
            sites: scenario.downstreams.iter().map(site).collect(),
            jobs: Slab::new(),
            ends: BinaryHeap::new(),
            entries: 0,
            replaced: 0,
            cancellable: HashMap::new(),
            calls: 0,
            widest_class: scenario
                .classes
                .iter()
                .map(|class| class.requires.len() as u64)
                .max()
                .unwrap_or(1),
            ledger: Ledger::new(keep_spans, scenario.room()),
        }
    }

    fn spec(&self, downstream: u16) -> &'a Downstream {
        &self.scenario.downstreams[usize::from(downstream)]
    }

    /// With a chance of `retry_correlation`, a further attempt takes exactly as long as the first.
    fn work(&self, request: u64, downstream: u16, attempt: u32) -> Nanos {
        let Downstream {
            distribution,
            retry_correlation,
            ..
        } = self.spec(downstream);
        let repeats = *retry_correlation > 0.0
            && self
                .draws
                .of_attempt(Purpose::Repeat, request, downstream, attempt)[0]
                < *retry_correlation;
        distribution.sample(self.draws.latency(
            request,
            downstream,
            if repeats { 0 } else { attempt },
        ))
    }

    /// Makes the draws that a request is about to need. It changes no result: it lets a driver do
    /// this work while it would otherwise wait.
    pub fn foresee(&mut self, request: u64, class: u16) {
        self.ledger.open(request, self.draws.secrets(request));
        for &downstream in &self.scenario.classes[usize::from(class)].requires {
            self.sites[usize::from(downstream)].foreseen =
                Some((request, self.work(request, downstream, 0)));
        }
    }

    /// Takes a call that arrives at `now`, by when `due` requests were due. A ticket is not enough,
    /// since it can be worked out from a seed that was given.
    pub fn call(&mut self, now: Nanos, due: u64, call: Call) -> Result<(), Violation> {
        if call.request >= due {
            return Err(Violation::CallForUnsent(call.request));
        } else if usize::from(call.downstream) >= self.sites.len() {
            return Err(Violation::UnknownDownstream(call.downstream));
        }
        let first = self.admit(now, &call)?;
        if self.spec(call.downstream).cancellation != Cancellation::None {
            self.cancellable.insert(call.tag, first);
        }
        match call.order {
            Order::Any => self.route(now, first, None),
            Order::On(replica)
            | Order::Move { to: replica, .. }
            | Order::Copy { to: replica, .. } => self.route(now, first, Some(replica)),
            Order::Tied(one, other) => {
                let second = self.admit(now, &call)?;
                (self.jobs[first].twin, self.jobs[second].twin) =
                    (Some(second as u32), Some(first as u32));
                self.route(now, first, Some(one));
                self.route(now, second, Some(other));
            }
        }
        self.drop_replaced();
        Ok(())
    }

    /// Numbers an attempt and draws its work.
    #[inline(always)]
    fn admit(&mut self, now: Nanos, call: &Call) -> Result<usize, Violation> {
        let &Call {
            tag,
            request,
            ticket,
            downstream,
            order,
            deadline,
        } = call;
        let (attempt, token) = self
            .ledger
            .admit(&self.draws, request, ticket, downstream)?;
        self.calls += 1;
        let (calls, requests) = (self.calls, self.ledger.requests());
        if calls > FREE_CALLS + CALLS_PER_REQUIRED * self.widest_class * requests {
            return Err(Violation::CallFlood { calls, requests });
        }
        let spec = self.spec(downstream);
        let work = match self.sites[usize::from(downstream)].foreseen {
            _ if !order.kind().is_read() => {
                Nanos::from_ms(spec.shards.map_or(0.0, |shards| shards.move_ms))
            }
            Some((foreseen, work)) if foreseen == request && attempt == 0 => work,
            _ => self.work(request, downstream, attempt),
        };
        Ok(self.jobs.insert(Job {
            request,
            token,
            work,
            arrived: now,
            started: Nanos::NEVER,
            drop_at: deadline
                .filter(|_| spec.honours_deadlines)
                .map_or(Nanos::NEVER, |left| now + left),
            cancel_at: Nanos::NEVER,
            end: Nanos::NEVER,
            outcome: CallOutcome::Ok,
            entry: 0,
            order,
            tag,
            attempt,
            downstream,
            replica: 0,
            twin: None,
            silent: false,
        }))
    }

    /// Gives a new job a place or a turn in the queue, at the replica that it names or a random one.
    #[inline(always)]
    fn route(&mut self, now: Nanos, key: usize, named: Option<u16>) {
        let (job, draws) = (&mut self.jobs[key], &self.draws);
        let site = &mut self.sites[usize::from(job.downstream)];
        if named.is_some() || site.queues.len() > 1 {
            let holders = site.placement.holders(|| self.keys.of(draws, job.request));
            let fate =
                || draws.of_attempt(Purpose::Fate, job.request, job.downstream, job.attempt)[0];
            job.replica = named.unwrap_or_else(|| placement::pick(holders, fate()));
            let is_holder = holders
                .checked_shr(job.replica.into())
                .is_some_and(|bits| bits & 1 == 1);
            if !(if job.order.kind().is_read() {
                is_holder
            } else {
                site.placement.begin(job.order)
            }) {
                (job.cancel_at, job.end) = (now, Nanos::NEVER);
                return self.settle(key, now, CallOutcome::Refused);
            }
        }
        let (queue, drop_at) = (&mut site.queues[usize::from(job.replica)], job.drop_at);
        if queue.free_places > 0 && now < drop_at.min(job.cancel_at) {
            queue.free_places -= 1;
            self.start(now, key);
        } else {
            queue.waiting.push_back(key);
            if drop_at < job.end {
                self.settle(key, drop_at, CallOutcome::Dropped);
            }
        }
    }

    /// Sets when and how a job ends, in place of whatever was set before.
    #[inline(always)]
    fn settle(&mut self, key: usize, end: Nanos, outcome: CallOutcome) {
        let job = &mut self.jobs[key];
        self.replaced += usize::from(job.entry != 0);
        self.entries += 1;
        (job.end, job.outcome, job.entry) = (end, outcome, self.entries);
        self.ends.push(Reverse((end, self.entries, key)));
    }

    #[inline(always)]
    fn drop_replaced(&mut self) {
        while self.replaced > 0
            && self.ends.peek().is_some_and(|&Reverse((_, entry, key))| {
                self.jobs.get(key).is_none_or(|job| job.entry != entry)
            })
        {
            self.ends.pop();
            self.replaced -= 1;
        }
    }

    /// A waiting job needs no timer for the timeout: those ahead of it time out no later than it does,
    /// so it has a place by then.
    fn start(&mut self, now: Nanos, key: usize) {
        let job = &mut self.jobs[key];
        let spec = &self.scenario.downstreams[usize::from(job.downstream)];
        job.started = now.max(job.arrived);
        let (limit, mut end, mut outcome) = (
            job.arrived + spec.timeout,
            job.started + job.work,
            CallOutcome::Ok,
        );
        if !spec.episodes.is_empty() {
            let weather = Weather {
                scenario: self.scenario,
                draws: &self.draws,
                downstream: job.downstream,
                replica: job.replica,
            };
            end = weather.finish(job.started, job.work, limit);
            if self
                .draws
                .of_attempt(Purpose::Fate, job.request, job.downstream, job.attempt)[1]
                < weather.error_rate(job.started)
            {
                outcome = CallOutcome::Error;
            }
        }
        if limit < end {
            (end, outcome) = (limit, CallOutcome::Timeout);
        }
        if job.cancel_at < end && spec.cancellation == Cancellation::Running {
            (end, outcome) = (job.cancel_at, CallOutcome::Canceled);
        }
        let tie = job.twin.zip(spec.tie_delay);
        self.settle(key, end, outcome);
        if let Some((twin, delay)) =
            tie.filter(|&(twin, _)| self.jobs[twin as usize].started == Nanos::NEVER)
        {
            self.cancel_job(twin as usize, now + delay);
        }
    }

    /// Ends a job at `time` if it is still waiting then, or if its downstream stops running calls too.
    fn cancel_job(&mut self, key: usize, time: Nanos) {
        let stops_running =
            self.spec(self.jobs[key].downstream).cancellation == Cancellation::Running;
        let job = &mut self.jobs[key];
        job.cancel_at = job.cancel_at.min(time);
        if time < job.end && (job.started == Nanos::NEVER || stops_running) {
            self.settle(key, time, CallOutcome::Canceled);
        }
    }

    /// Takes the program's wish to cancel the call with `tag`. It may be too late, or not allowed.
    pub fn cancel(&mut self, now: Nanos, tag: u32) {
        let Some(key) = self.cancellable.remove(&tag) else {
            return;
        };
        let twin = self.jobs[key].twin.map(|twin| twin as usize);
        [key]
            .into_iter()
            .chain(twin)
            .for_each(|key| self.cancel_job(key, now));
        self.drop_replaced();
    }

    /// When the next attempt ends.
    pub fn next_due(&self) -> Option<Nanos> {
        self.ends.peek().map(|Reverse((end, ..))| *end)
    }

    /// Ends attempts that are due by `now`, up to the first that has a reply. A place passes on at the time
    /// when it was due, so a late driver does not change the queues.
    pub fn pop_due(&mut self, now: Nanos) -> Option<Reply> {
        loop {
            self.next_due().filter(|&end| end <= now)?;
            let Reverse((.., key)) = self.ends.pop()?;
            let reply = self.end(key);
            self.drop_replaced();
            if reply.is_some() {
                return reply;
            }
        }
    }

    #[inline(always)]
    fn end(&mut self, key: usize) -> Option<Reply> {
        let job = self.jobs.remove(key);
        let Job {
            tag,
            replica,
            outcome,
            downstream,
            ..
        } = job;
        let (kind, ok) = (job.order.kind(), outcome == CallOutcome::Ok);
        if let Some(twin) = job.twin.map(|twin| &mut self.jobs[twin as usize]) {
            (twin.twin, twin.silent) = (None, ok);
        }
        let heir = job.twin.filter(|_| !ok);
        if !self.cancellable.is_empty()
            && self
                .cancellable
                .get(&tag)
                .is_some_and(|&known| known == key || job.twin == Some(known as u32))
        {
            self.cancellable.remove(&tag);
            self.cancellable
                .extend(heir.map(|twin| (tag, twin as usize)));
        }
        if outcome != CallOutcome::Refused {
            self.vacate(key, &job);
        }
        let started = job.started.min(job.end);
        let (queue_wait, service) = (started - job.arrived, job.end - started);
        self.ledger.close(
            job.request,
            Entry {
                downstream,
                attempt: job.attempt,
                start: job.arrived,
                queue_wait,
                service,
                outcome,
                replica,
                kind,
            },
        );
        let token = (ok && kind.is_read()).then_some(job.token);
        (heir.is_none() && !job.silent).then_some(Reply {
            tag,
            replica,
            queue_wait,
            service,
            outcome,
            token,
        })
    }

    /// Takes a job that has ended out of its queue, or passes its place on.
    #[inline(always)]
    fn vacate(&mut self, key: usize, job: &Job) {
        let site = &mut self.sites[usize::from(job.downstream)];
        site.placement
            .end(job.order, job.outcome == CallOutcome::Ok);
        let Queue {
            free_places,
            waiting,
        } = &mut site.queues[usize::from(job.replica)];
        if job.started == Nanos::NEVER {
            // Jobs wait in order of arrival, so only those that came at the same instant need a look.
            let from = waiting
                .partition_point(|&other| other != key && self.jobs[other].arrived < job.arrived);
            if let Some(position) = (from..waiting.len()).find(|&position| waiting[position] == key)
            {
                waiting.remove(position);
            }
            return;
        }
        // A job whose time is up is about to end by its own entry.
        while let Some(next) = waiting.pop_front() {
            if self.jobs[next].end > job.end {
                return self.start(job.end, next);
            }
        }
        *free_places += 1;
    }

    /// Lets every call run to its end, so that the ledger is whole.
    pub fn finish(mut self) -> Ledger {
        while self.pop_due(Nanos::NEVER).is_some() {}
        self.ledger
    }
}
