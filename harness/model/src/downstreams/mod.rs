//! The downstreams' half of a replay: a FIFO queue in front of each replica's places.

mod admission;
mod foreseen;
mod held;
mod ledger;
mod placement;
mod recall;
mod service;
mod stages;
mod state;
mod tenants;
mod tiers;
mod work;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use slab::Slab;
use tailbench_wire::{Call, Reply, Wait, id};

use self::foreseen::Foreseen;
use self::held::Step;
pub(crate) use self::ledger::Branch;
use self::ledger::Ledger;
pub use self::ledger::Page;
use self::placement::Placement;
use self::stages::Stages;
use self::state::{Attempt, Queue, Site};
use self::tenants::Tenant;
use self::tiers::Tiers;
use crate::draws::Draws;
use crate::requests::KeyDraws;
use crate::scenario::{Downstream, Quota, Scenario, Slot};
use crate::time::Nanos;
use crate::violation::Violation;

/// Its keys come from the program, which could slow only its own replay by choosing them badly.
type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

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
    /// The most calls that one request could need, with room for each tier to retry.
    most_required: u64,
    /// Requests have branches below this.
    branches: u32,
    tiers: Tiers<'a>,
    /// `None` unless a request's class bears on how its calls are taken.
    stages: Option<Box<Stages<'a>>>,
    tenants: BinaryHeap<Reverse<Tenant>>,
    /// Whether there are stages or other tenants.
    acts_unseen: bool,
    ledger: Ledger,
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
            tokens: downstream.quota.map_or(0, Quota::full),
        };
        let attempts = scenario
            .callers
            .map_or(1, |callers| callers.attempts.into());
        let required = |class| {
            scenario.required_calls(class).iter().sum::<u64>() * 3_u64.pow(scenario.depth(class))
        };
        let mut all = Self {
            scenario,
            draws: draws.clone(),
            keys: KeyDraws::new(scenario.keys, draws),
            sites: scenario.downstreams.iter().map(site).collect(),
            attempts: Slab::new(),
            ends: BinaryHeap::new(),
            entries: 0,
            replaced: 0,
            cancellable: HashMap::default(),
            calls: 0,
            most_required: attempts * scenario.classes.iter().map(required).max().unwrap_or(1),
            branches: if scenario.has_tiers() {
                id::BRANCHES
            } else {
                attempts as u32
            },
            tiers: Tiers::new(scenario),
            stages: Stages::if_needed(scenario, draws).map(Box::new),
            tenants: BinaryHeap::new(),
            acts_unseen: false,
            ledger: Ledger::new(keep_spans, scenario.room()),
        };
        all.expect_tenants();
        all.acts_unseen = scenario.has_stages() || !all.tenants.is_empty();
        all
    }

    fn spec(&self, downstream: u16) -> &'a Downstream {
        &self.scenario.downstreams[usize::from(downstream)]
    }

    /// Takes a call that arrives at `now`, by when `due` requests were due. A ticket is not enough,
    /// since it can be worked out from a seed that was given.
    pub fn call(&mut self, now: Nanos, due: u64, call: Call) -> Result<(), Violation> {
        if !self.could_be_sent(call.request, due) {
            return Err(Violation::CallForUnsent(call.request));
        }
        let is_known = match &self.stages {
            Some(stages) => stages.knows(Slot(call.slot)),
            None => usize::from(call.slot) < self.sites.len(),
        };
        if !is_known {
            return Err(Violation::UnknownDownstream(call.slot));
        }
        let stages = self.stages_for(now, call.request, call.ticket)?;
        if stages.is_some_and(|stages| stages.holds(now, call)) {
            self.calls += 1;
        } else {
            self.take(now, &call)?;
        }
        self.check_flood()
    }

    /// As [`call`](Self::call), for a wait for a stage.
    pub fn wait(&mut self, now: Nanos, due: u64, wait: Wait) -> Result<(), Violation> {
        if !self.could_be_sent(wait.request, due) {
            return Err(Violation::CallForUnsent(wait.request));
        }
        match self.stages_for(now, wait.request, wait.ticket)? {
            Some(stages) if stages.has(wait.stage) => stages.hold_wait(now, wait),
            _ => return Err(Violation::UnknownStage(wait.stage)),
        }
        self.calls += 1;
        self.check_flood()
    }

    #[inline]
    fn could_be_sent(&self, request: u64, due: u64) -> bool {
        id::root(request) < due && id::branch(request) < self.branches
    }

    /// The stages, if there are any, brought up to `request` once its ticket is checked.
    #[inline]
    fn stages_for(
        &mut self,
        now: Nanos,
        request: u64,
        ticket: u64,
    ) -> Result<Option<&mut Stages<'a>>, Violation> {
        let Some(stages) = self.stages.as_deref_mut() else {
            return Ok(None);
        };
        let secrets = self.draws.secrets(request);
        if ticket != secrets.ticket {
            return Err(Violation::CallWithoutTicket(request));
        }
        stages.keep_up(self.ledger.retired(), id::root(request));
        if (1..id::FIRST_OF_TIERS).contains(&id::branch(request)) {
            stages.begin_retry(now, request);
        }
        if let Some(page) = self.ledger.open(request, secrets)
            && page.own.is_none()
        {
            page.own = stages.own_times(request);
        }
        Ok(Some(stages))
    }

    /// Takes the program's wish to cancel the call with `tag`. It may be too late, or not allowed.
    pub fn cancel(&mut self, now: Nanos, tag: u32) {
        if let Some(stages) = &mut self.stages {
            stages.held.cancel(now, tag);
        }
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

    /// When the next attempt ends, or something else happens that no call brings about.
    #[inline]
    pub fn next_due(&self) -> Option<Nanos> {
        if !self.acts_unseen {
            return self.next_end();
        }
        let step = self.stages.as_ref().map(|stages| stages.held.next_due());
        let other = step
            .unwrap_or(Nanos::NEVER)
            .min(self.next_tenant().unwrap_or(Nanos::NEVER));
        match self.next_end() {
            Some(end) => Some(end.min(other)),
            None => Some(other).filter(|&due| due < Nanos::NEVER),
        }
    }

    fn next_tenant(&self) -> Option<Nanos> {
        self.tenants.peek().map(|Reverse(tenant)| tenant.at)
    }

    #[inline]
    fn next_end(&self) -> Option<Nanos> {
        self.ends.peek().map(|Reverse((end, ..))| *end)
    }

    /// Whether some of what falls due gives no reply, and is none of the program's business.
    pub fn acts_unseen(&self) -> bool {
        self.acts_unseen
    }

    /// The reply that [`pop_due`](Self::pop_due) is about to give, if it is plain that no other is due by `now`.
    /// It lets a driver send the reply first, and end the attempt while it would otherwise wait.
    #[inline]
    pub fn sole_reply(&self, now: Nanos) -> Option<Reply> {
        let (&Reverse((end, _, key)), later) = self.ends.as_slice().split_first()?;
        // In a binary heap, the runner-up is one of the top's two children.
        if end > now
            || self.acts_unseen()
            || later.iter().take(2).any(|Reverse((end, ..))| *end <= now)
        {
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
            let due = self.next_due().filter(|&due| due <= now)?;
            let is_an_end = self.next_end() == Some(due);
            if !is_an_end && self.next_tenant() == Some(due) {
                self.take_tenant();
                continue;
            } else if !is_an_end {
                match self.stages.as_mut()?.held.step() {
                    Step::Reply(reply) => return Some(reply),
                    // Its ticket was checked as it was held.
                    Step::Release(call) => _ = self.take(due, &call),
                    Step::Nothing => {}
                }
                continue;
            }
            let Reverse((.., key)) = self.ends.pop()?;
            let reply = self.end(key);
            self.drop_replaced();
            if reply.is_some() {
                return reply;
            }
        }
    }

    /// Gives up the ledger's page for the oldest request, which is blank if that request made no call.
    pub fn retire(&mut self) -> Page {
        self.ledger.retire()
    }

    /// Lets every call run to its end. Gives the pages that were not retired, up to the last that is not blank.
    pub fn finish(mut self) -> Vec<Page> {
        while self.pop_due(Nanos::NEVER).is_some() {}
        self.ledger.into_pages()
    }
}
