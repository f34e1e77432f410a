//! The downstreams' half of a replay: a FIFO queue in front of each replica's places.

mod foreseen;
pub mod ledger;
mod messages;
mod placement;
mod state;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};

use slab::Slab;

use self::foreseen::Foreseen;
use self::ledger::{Entry, Ledger};
pub use self::messages::{Call, Order, Reply};
use self::placement::Placement;
use self::state::{Attempt, Queue, Site};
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
    attempts: Slab<Attempt>,
    /// Attempts by when they end, and then by when that was settled.
    ends: BinaryHeap<Reverse<(Nanos, u64, usize)>>,
    entries: u64,
    /// How many of the heap's entries have been replaced. None of them is ever on top.
    replaced: usize,
    /// The attempts that the program can cancel, by tag.
    cancellable: HashMap<u32, usize>,
    calls: u64,
    widest_class: u64,
    /// What they have done so far.
    pub ledger: Ledger,
}

impl<'a> Downstreams<'a> {
    /// All idle. Scoring does not need spans; records do.
    pub fn new(scenario: &'a Scenario, draws: &Draws, keep_spans: bool) -> Self {
        let idle = |downstream: &Downstream| Queue {
            free_places: downstream.capacity,
            waiting: VecDeque::new(),
        };
        let site = |downstream: &Downstream| Site {
            queues: vec![idle(downstream); downstream.replicas.into()],
            placement: Placement::new(downstream),
            foreseen: Foreseen::default(),
        };
        Self {
            scenario,
            draws: draws.clone(),
            keys: KeyDraws::new(scenario.keys, draws),
            sites: scenario.downstreams.iter().map(site).collect(),
            attempts: Slab::new(),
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
        let spec = self.spec(downstream);
        let roll = || {
            self.draws
                .of_attempt(Purpose::Repeat, request, downstream, attempt)[0]
        };
        let repeats = spec.retry_correlation > 0.0 && roll() < spec.retry_correlation;
        let drawn_as = if repeats { 0 } else { attempt };
        let uniforms = self.draws.latency(request, downstream, drawn_as);
        spec.distribution.sample(uniforms)
    }

    /// Makes the draws that a request is about to need. It changes no result: it lets a driver do
    /// this work while it would otherwise wait.
    pub fn foresee(&mut self, request: u64, class: u16) {
        self.ledger.open(request, self.draws.secrets(request));
        for &downstream in &self.scenario.classes[usize::from(class)].requires {
            while self.draw_early(request, downstream) {}
            self.sites[usize::from(downstream)].foreseen.advance();
        }
    }

    /// Makes one of the draws that [`foresee`](Self::foresee) will make for a request that is yet to be sent.
    #[inline]
    pub fn foresee_a_little(&mut self, request: u64, class: u16) {
        for &downstream in &self.scenario.classes[usize::from(class)].requires {
            if self.draw_early(request, downstream) {
                return;
            }
        }
    }

    /// Makes one draw, and says whether any was wanted.
    #[inline]
    fn draw_early(&mut self, request: u64, downstream: u16) -> bool {
        let site = usize::from(downstream);
        let Some(attempt) = self.sites[site].foreseen.wanted(request) else {
            return false;
        };
        let work = self.work(request, downstream, attempt);
        self.sites[site].foreseen.add(work);
        true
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
                self.attempts[first].twin = Some(second as u32);
                self.attempts[second].twin = Some(first as u32);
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
        let (number, token) = self
            .ledger
            .admit(&self.draws, request, ticket, downstream)?;
        self.calls += 1;
        let calls = self.calls;
        let requests = self.ledger.requests();
        if calls > FREE_CALLS + CALLS_PER_REQUIRED * self.widest_class * requests {
            return Err(Violation::CallFlood { calls, requests });
        }
        let spec = self.spec(downstream);
        let work = if order.kind().is_read() {
            let foreseen = &mut self.sites[usize::from(downstream)].foreseen;
            foreseen
                .take(request, number)
                .unwrap_or_else(|| self.work(request, downstream, number))
        } else {
            Nanos::from_ms(spec.shards.map_or(0.0, |shards| shards.move_ms))
        };
        Ok(self.attempts.insert(Attempt {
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
            number,
            downstream,
            replica: 0,
            twin: None,
            silent: false,
        }))
    }

    /// Gives a new attempt a place or a turn in the queue, at the replica that it names or a random one.
    #[inline(always)]
    fn route(&mut self, now: Nanos, key: usize, named: Option<u16>) {
        let attempt = &mut self.attempts[key];
        let draws = &self.draws;
        let site = &mut self.sites[usize::from(attempt.downstream)];
        if named.is_some() || site.queues.len() > 1 {
            let holders = site
                .placement
                .holders(|| self.keys.of(draws, attempt.request));
            let fate = || {
                draws.of_attempt(
                    Purpose::Fate,
                    attempt.request,
                    attempt.downstream,
                    attempt.number,
                )[0]
            };
            attempt.replica = named.unwrap_or_else(|| placement::pick(holders, fate()));
            let is_holder = holders
                .checked_shr(attempt.replica.into())
                .is_some_and(|bits| bits & 1 == 1);
            let is_accepted = if attempt.order.kind().is_read() {
                is_holder
            } else {
                site.placement.begin(attempt.order)
            };
            if !is_accepted {
                attempt.cancel_at = now;
                attempt.end = Nanos::NEVER;
                if let Some(visit) = self.ledger.visit(attempt.request, attempt.downstream) {
                    visit.refused += 1;
                }
                return self.settle(key, now, CallOutcome::Refused);
            }
        }
        if self.scenario.downstreams[usize::from(attempt.downstream)].retry_correlation > 0.0 {
            self.give_first_draw(now, key);
        }
        let attempt = &self.attempts[key];
        let queue =
            &mut self.sites[usize::from(attempt.downstream)].queues[usize::from(attempt.replica)];
        let drop_at = attempt.drop_at;
        if queue.free_places > 0 && now < drop_at.min(attempt.cancel_at) {
            queue.free_places -= 1;
            self.start(now, key);
        } else {
            queue.waiting.push_back(key);
            if drop_at < attempt.end {
                self.settle(key, drop_at, CallOutcome::Dropped);
            }
        }
    }

    /// Further attempts repeat the first draw, so that must go to one that can be served. Otherwise a program could
    /// spend it on a call that is refused, dropped on arrival or a transfer, and have less correlated retries.
    fn give_first_draw(&mut self, now: Nanos, key: usize) {
        let Attempt {
            request,
            downstream,
            order,
            drop_at,
            ..
        } = self.attempts[key];
        if order.kind().is_read()
            && now < drop_at
            && let Some(visit) = self.ledger.visit(request, downstream)
            && !std::mem::replace(&mut visit.has_drawn, true)
        {
            self.attempts[key].work = self.work(request, downstream, 0);
        }
    }

    /// Sets when and how an attempt ends, in place of whatever was set before.
    #[inline(always)]
    fn settle(&mut self, key: usize, end: Nanos, outcome: CallOutcome) {
        let attempt = &mut self.attempts[key];
        self.replaced += usize::from(attempt.entry != 0);
        self.entries += 1;
        attempt.end = end;
        attempt.outcome = outcome;
        attempt.entry = self.entries;
        self.ends.push(Reverse((end, self.entries, key)));
    }

    #[inline(always)]
    fn drop_replaced(&mut self) {
        while self.replaced > 0
            && self.ends.peek().is_some_and(|&Reverse((_, entry, key))| {
                self.attempts
                    .get(key)
                    .is_none_or(|attempt| attempt.entry != entry)
            })
        {
            self.ends.pop();
            self.replaced -= 1;
        }
    }

    /// A waiting attempt needs no timer for the timeout: those ahead of it time out no later than it does,
    /// so it has a place by then.
    fn start(&mut self, now: Nanos, key: usize) {
        let attempt = &mut self.attempts[key];
        let spec = &self.scenario.downstreams[usize::from(attempt.downstream)];
        attempt.started = now.max(attempt.arrived);
        let limit = attempt.arrived + spec.timeout;
        let mut end = attempt.started + attempt.work;
        let mut outcome = CallOutcome::Ok;
        if !spec.episodes.is_empty() {
            let weather = Weather {
                scenario: self.scenario,
                draws: &self.draws,
                downstream: attempt.downstream,
                replica: attempt.replica,
            };
            end = weather.finish(attempt.started, attempt.work, limit);
            if self.draws.of_attempt(
                Purpose::Fate,
                attempt.request,
                attempt.downstream,
                attempt.number,
            )[1] < weather.error_rate(attempt.started)
            {
                outcome = CallOutcome::Error;
            }
        }
        if limit < end {
            end = limit;
            outcome = CallOutcome::Timeout;
        }
        if attempt.cancel_at < end && spec.cancellation == Cancellation::Running {
            end = attempt.cancel_at;
            outcome = CallOutcome::Canceled;
        }
        let tie = attempt.twin.zip(spec.tie_delay);
        self.settle(key, end, outcome);
        if let Some((twin, delay)) =
            tie.filter(|&(twin, _)| self.attempts[twin as usize].started == Nanos::NEVER)
        {
            self.cancel_attempt(twin as usize, now + delay);
        }
    }

    /// Ends an attempt at `time` if it is still waiting then, or if its downstream stops running calls too.
    fn cancel_attempt(&mut self, key: usize, time: Nanos) {
        let stops_running =
            self.spec(self.attempts[key].downstream).cancellation == Cancellation::Running;
        let attempt = &mut self.attempts[key];
        attempt.cancel_at = attempt.cancel_at.min(time);
        if time < attempt.end && (attempt.started == Nanos::NEVER || stops_running) {
            self.settle(key, time, CallOutcome::Canceled);
        }
    }

    /// Takes the program's wish to cancel the call with `tag`. It may be too late, or not allowed.
    pub fn cancel(&mut self, now: Nanos, tag: u32) {
        let Some(key) = self.cancellable.remove(&tag) else {
            return;
        };
        let twin = self.attempts[key].twin.map(|twin| twin as usize);
        self.cancel_attempt(key, now);
        if let Some(twin) = twin {
            self.cancel_attempt(twin, now);
        }
        self.drop_replaced();
    }

    /// When the next attempt ends.
    #[inline]
    pub fn next_due(&self) -> Option<Nanos> {
        self.ends.peek().map(|Reverse((end, ..))| *end)
    }

    /// The reply that [`pop_due`](Self::pop_due) is about to give, if it is plain that no other is due by `now`.
    /// It lets a driver send the reply first, and end the attempt while it would otherwise wait.
    #[inline]
    pub fn sole_reply(&self, now: Nanos) -> Option<Reply> {
        let (&Reverse((end, _, key)), later) = self.ends.as_slice().split_first()?;
        // In a binary heap, the runner-up is one of the top's two children.
        if end > now || later.iter().take(2).any(|Reverse((end, ..))| *end <= now) {
            return None;
        }
        let attempt = &self.attempts[key];
        let queues = &self.sites[usize::from(attempt.downstream)].queues;
        // An attempt that takes over the place might end at once.
        let frees_nobody = queues.get(usize::from(attempt.replica))?.waiting.is_empty();
        (frees_nobody && attempt.twin.is_none() && !attempt.silent).then(|| attempt.reply())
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
        let attempt = self.attempts.remove(key);
        let Attempt {
            tag,
            replica,
            outcome,
            downstream,
            ..
        } = attempt;
        let kind = attempt.order.kind();
        let ok = outcome == CallOutcome::Ok;
        if let Some(twin) = attempt.twin.map(|twin| &mut self.attempts[twin as usize]) {
            twin.twin = None;
            twin.silent = ok;
        }
        let heir = attempt.twin.filter(|_| !ok);
        if !self.cancellable.is_empty()
            && self
                .cancellable
                .get(&tag)
                .is_some_and(|&known| known == key || attempt.twin == Some(known as u32))
        {
            self.cancellable.remove(&tag);
            self.cancellable
                .extend(heir.map(|twin| (tag, twin as usize)));
        }
        if outcome != CallOutcome::Refused {
            self.vacate(key, &attempt);
        }
        let reply = attempt.reply();
        self.ledger.close(
            attempt.request,
            Entry {
                downstream,
                attempt: attempt.number,
                start: attempt.arrived,
                queue_wait: reply.queue_wait,
                service: reply.service,
                outcome,
                replica,
                kind,
            },
        );
        (heir.is_none() && !attempt.silent).then_some(reply)
    }

    /// Takes an attempt that has ended out of its queue, or passes its place on.
    #[inline(always)]
    fn vacate(&mut self, key: usize, attempt: &Attempt) {
        let site = &mut self.sites[usize::from(attempt.downstream)];
        site.placement
            .end(attempt.order, attempt.outcome == CallOutcome::Ok);
        let Queue {
            free_places,
            waiting,
        } = &mut site.queues[usize::from(attempt.replica)];
        if attempt.started == Nanos::NEVER {
            // Attempts wait in order of arrival, so only those that came at the same instant need a look.
            let from = waiting.partition_point(|&other| {
                other != key && self.attempts[other].arrived < attempt.arrived
            });
            if let Some(position) = (from..waiting.len()).find(|&position| waiting[position] == key)
            {
                waiting.remove(position);
            }
            return;
        }
        // An attempt whose time is up is about to end by its own entry.
        while let Some(next) = waiting.pop_front() {
            if self.attempts[next].end > attempt.end {
                return self.start(attempt.end, next);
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
