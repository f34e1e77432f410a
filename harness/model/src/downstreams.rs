//! The downstreams' half of a replay: a FIFO queue in front of each one's places.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use slab::Slab;

use crate::ledger::Entry;
use crate::{Draws, Ledger, Nanos, Scenario, Violation};

/// A program may make this many calls, plus [`CALLS_PER_REQUIRED`] for each that it could need.
const FREE_CALLS: u64 = 10_000;
const CALLS_PER_REQUIRED: u64 = 100;

/// One attempt, as the program asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Call {
    /// Echoed in the reply.
    pub tag: u32,
    pub request: u64,
    pub ticket: u64,
    pub downstream: u16,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Reply {
    pub tag: u32,
    pub queue_wait: Nanos,
    /// Cut short by a timeout.
    pub service: Nanos,
    /// `None` for a timeout.
    pub token: Option<u64>,
}

struct Job {
    call: Call,
    attempt: u32,
    token: u64,
    work: Nanos,
    arrived: Nanos,
    started: Nanos,
}

struct Queue {
    free_places: u32,
    waiting: VecDeque<usize>,
}

/// Every downstream of a scenario.
pub struct Downstreams<'a> {
    scenario: &'a Scenario,
    draws: Draws,
    queues: Vec<Queue>,
    jobs: Slab<Job>,
    /// Calls in service, by when they end and then by when they started.
    running: BinaryHeap<Reverse<(Nanos, u64, usize)>>,
    starts: u64,
    calls: u64,
    widest_class: u64,
    /// By downstream: a request, and the work of its first attempt there.
    foreseen: Vec<Option<(u64, Nanos)>>,
    /// What they have done so far.
    pub ledger: Ledger,
}

impl<'a> Downstreams<'a> {
    /// All idle. Scoring does not need spans; records do.
    pub fn new(scenario: &'a Scenario, draws: &Draws, keep_spans: bool) -> Self {
        let queue = |capacity| Queue {
            free_places: capacity,
            waiting: VecDeque::new(),
        };
        let widths = scenario
            .classes
            .iter()
            .map(|class| class.requires.len() as u64);
        Self {
            scenario,
            draws: draws.clone(),
            queues: scenario
                .downstreams
                .iter()
                .map(|downstream| queue(downstream.capacity))
                .collect(),
            jobs: Slab::new(),
            running: BinaryHeap::new(),
            starts: 0,
            calls: 0,
            widest_class: widths.max().unwrap_or(1),
            foreseen: vec![None; scenario.downstreams.len()],
            ledger: Ledger::new(keep_spans, scenario.room()),
        }
    }

    fn work(&self, request: u64, downstream: u16, attempt: u32) -> Nanos {
        let distribution = &self.scenario.downstreams[usize::from(downstream)].distribution;
        distribution.sample(self.draws.latency(request, downstream, attempt))
    }

    /// Makes the draws that a request is about to need. It changes no result: it lets a driver do
    /// this work while it would otherwise wait.
    pub fn foresee(&mut self, request: u64, class: u16) {
        self.ledger.open(request, self.draws.secrets(request));
        for &downstream in &self.scenario.classes[usize::from(class)].requires {
            self.foreseen[usize::from(downstream)] =
                Some((request, self.work(request, downstream, 0)));
        }
    }

    /// Takes a call that arrives at `now`, by when `due` requests were due. A ticket is not enough,
    /// since it can be worked out from a seed that was given.
    pub fn call(&mut self, now: Nanos, due: u64, call: Call) -> Result<(), Violation> {
        if call.request >= due {
            return Err(Violation::CallForUnsent(call.request));
        }
        let index = usize::from(call.downstream);
        if index >= self.queues.len() {
            return Err(Violation::UnknownDownstream(call.downstream));
        }
        let (attempt, token) =
            self.ledger
                .admit(&self.draws, call.request, call.ticket, call.downstream)?;
        self.calls += 1;
        let (calls, requests) = (self.calls, self.ledger.requests());
        if calls > FREE_CALLS + CALLS_PER_REQUIRED * self.widest_class * requests {
            return Err(Violation::CallFlood { calls, requests });
        }
        let work = match self.foreseen[index] {
            Some((request, work)) if request == call.request && attempt == 0 => work,
            _ => self.work(call.request, call.downstream, attempt),
        };
        let job = self.jobs.insert(Job {
            call,
            attempt,
            token,
            work,
            arrived: now,
            started: now,
        });
        let queue = &mut self.queues[index];
        if queue.free_places == 0 {
            queue.waiting.push_back(job);
        } else {
            queue.free_places -= 1;
            self.start(now, job);
        }
        Ok(())
    }

    /// A waiting call needs no timer of its own: those ahead of it time out no later than it does, so
    /// it has a place by then.
    fn start(&mut self, now: Nanos, key: usize) {
        let job = &mut self.jobs[key];
        let timeout = self.scenario.downstreams[usize::from(job.call.downstream)].timeout;
        job.started = now.max(job.arrived);
        let end = (job.started + job.work).min(job.arrived + timeout);
        self.starts += 1;
        self.running.push(Reverse((end, self.starts, key)));
    }

    /// When the next call ends.
    pub fn next_due(&self) -> Option<Nanos> {
        self.running.peek().map(|Reverse((end, ..))| *end)
    }

    /// Ends the next call, if it is due by `now`. Its place passes on at the time when it was due, so
    /// a late driver does not change the queues.
    pub fn pop_due(&mut self, now: Nanos) -> Option<Reply> {
        self.next_due().filter(|&end| end <= now)?;
        let Reverse((end, _, key)) = self.running.pop()?;
        let Job {
            call,
            attempt,
            token,
            work,
            arrived,
            started,
        } = self.jobs.remove(key);
        let queue = &mut self.queues[usize::from(call.downstream)];
        match queue.waiting.pop_front() {
            Some(next) => self.start(end, next),
            None => queue.free_places += 1,
        }
        let (queue_wait, service) = (started - arrived, end - started);
        let ok = service == work;
        let entry = Entry {
            downstream: call.downstream,
            attempt,
            start: arrived,
            queue_wait,
            service,
            ok,
        };
        self.ledger.close(call.request, entry);
        Some(Reply {
            tag: call.tag,
            queue_wait,
            service,
            token: ok.then_some(token),
        })
    }

    /// Lets every call run to its end, so that the ledger is whole.
    pub fn finish(mut self) -> Ledger {
        while self.pop_due(Nanos::NEVER).is_some() {}
        self.ledger
    }
}
