//! How far each request has come through its stages.

use std::collections::{BTreeMap, VecDeque};

use smallvec::SmallVec;
use tailbench_wire::{Call, Wait, id};

use super::held::{Event, Held, Holdings, Key};
use crate::draws::Draws;
use crate::requests::{Decks, Timeline};
use crate::scenario::{Class, Downstream, LoggedCall, Scenario, Slot};
use crate::time::Nanos;

/// One request.
struct Progress<'a> {
    class: &'a Class,
    /// Which of its class's recorded rows it has.
    row: Option<usize>,
    /// The first stage that lacks a value, and when it opens.
    stage: usize,
    opens: Nanos,
    /// The calls of that stage that have been served.
    served: SmallVec<[Slot; 8]>,
    /// What has been held for a later stage, with that stage.
    waiting: Vec<(usize, Key)>,
}

/// It orders branches as their roots are retired.
fn key(request: u64) -> (u64, u32) {
    (id::root(request), id::branch(request))
}

impl<'a> Progress<'a> {
    fn new(arrived: Nanos, class: &'a Class, row: Option<usize>) -> Self {
        Self {
            class,
            row,
            stage: 0,
            opens: arrived + class.own_time(0, row),
            served: SmallVec::new(),
            waiting: Vec::new(),
        }
    }

    /// The stage that `slot` needs. A call that the class does not make needs none.
    fn stage_of(&self, slot: Slot) -> Option<usize> {
        if self.class.stages.is_empty() {
            return None;
        }
        Some(self.class.stage_at(self.class.position(slot)?))
    }

    /// When to look again at what needs `stage`, and what to do then. `None` if the stage is open.
    fn hold_until(&self, now: Nanos, stage: usize, budget: Nanos) -> Option<(Nanos, Event)> {
        if stage > self.stage {
            // By then its request has expired.
            return Some((now + budget, Event::GiveUp));
        }
        (stage == self.stage && self.opens > now).then_some((self.opens, Event::Open))
    }
}

pub struct Stages<'a> {
    scenario: &'a Scenario,
    draws: Draws,
    timeline: Timeline,
    decks: Decks,
    /// From the request `first` on.
    requests: VecDeque<Progress<'a>>,
    first: u64,
    /// Callers' further attempts, and the requests that tiers get.
    branches: BTreeMap<(u64, u32), Progress<'a>>,
    pub held: Holdings,
}

impl<'a> Stages<'a> {
    /// `None` unless some class has stages, or some downstream must tell a first attempt from a further one.
    pub fn if_needed(scenario: &'a Scenario, draws: &Draws) -> Option<Self> {
        let is_needed =
            scenario.has_stages() || scenario.downstreams.iter().any(Downstream::is_restricted);
        is_needed.then(|| Self {
            scenario,
            draws: draws.clone(),
            timeline: Timeline::new(scenario, draws),
            decks: Decks::new(scenario),
            branches: BTreeMap::new(),
            requests: VecDeque::new(),
            first: 0,
            held: Holdings::default(),
        })
    }

    /// Whether an honest program could name `slot`.
    pub fn knows(&self, slot: Slot) -> bool {
        let mut classes = self.scenario.served_classes();
        match slot.occurrence() {
            0 => usize::from(slot.0) < self.scenario.downstreams.len(),
            _ => classes.any(|class| class.slots.contains(&slot)),
        }
    }

    /// Whether any class has `stage`.
    pub fn has(&self, stage: u16) -> bool {
        let mut classes = self.scenario.served_classes();
        classes.any(|class| usize::from(stage) < class.stages.len())
    }

    /// Takes in the schedule as far as `latest`, and forgets the first `retired` requests.
    pub fn keep_up(&mut self, retired: u64, latest: u64) {
        for id in self.first + self.requests.len() as u64..=latest {
            let Some(arrival) = self.timeline.next() else {
                break;
            };
            let class = &self.scenario.classes[usize::from(arrival.class)];
            let row = self
                .decks
                .deal(self.scenario, &self.draws, arrival.class.into(), id);
            self.requests
                .push_back(Progress::new(arrival.at, class, row));
        }
        while let Some(oldest) = self
            .branches
            .first_entry()
            .filter(|entry| entry.key().0 < retired)
        {
            oldest.remove();
        }
        while self.first < retired && self.requests.pop_front().is_some() {
            self.first += 1;
        }
    }

    /// Starts a request that is not in the schedule on its way through the stages of `class`.
    pub fn begin(&mut self, now: Nanos, request: u64, class: &'a Class, row: Option<usize>) {
        self.branches
            .insert(key(request), Progress::new(now, class, row));
    }

    /// Begins a caller's further attempt with its first call or wait, since only the caller knows when it was sent.
    pub fn begin_retry(&mut self, now: Nanos, request: u64) {
        if self.progress(request).is_none()
            && let Some(&Progress { class, row, .. }) = self.progress(id::root(request))
        {
            self.begin(now, request, class, row);
        }
    }

    fn index(&self, request: u64) -> Option<usize> {
        usize::try_from(request.checked_sub(self.first)?).ok()
    }

    fn progress(&self, request: u64) -> Option<&Progress<'a>> {
        match id::branch(request) {
            0 => self.requests.get(self.index(request)?),
            _ => self.branches.get(&key(request)),
        }
    }

    fn progress_mut(&mut self, request: u64) -> Option<&mut Progress<'a>> {
        match id::branch(request) {
            0 => self.requests.get_mut(self.index(request)?),
            _ => self.branches.get_mut(&key(request)),
        }
    }

    /// Whether the class of `request` makes this call.
    pub fn requires(&self, request: u64, slot: Slot) -> bool {
        self.progress(request)
            .is_some_and(|progress| progress.class.slots.contains(&slot))
    }

    /// The first attempt, if the request takes that from a row. A caller's further attempt makes fresh calls.
    pub fn recorded(&self, request: u64, slot: Slot) -> Option<LoggedCall> {
        let Progress { class, row, .. } = self.requests.get(self.index(request)?)?;
        Some(class.recorded_call((*row)?, class.position(slot)?))
    }

    /// The time alone of that attempt, in milliseconds. It is negative if the attempt failed.
    pub fn recorded_ms(&self, request: u64, slot: Slot) -> Option<f64> {
        let Progress { class, row, .. } = self.requests.get(self.index(request)?)?;
        Some(class.recorded_ms[(*row)?][class.column(class.position(slot)?)])
    }

    /// The own time before each of the request's stages and after the last, if it has stages.
    pub fn own_times(&self, request: u64) -> Option<Box<[Nanos]>> {
        let Progress { class, row, .. } = self.progress(request)?;
        let times = (0..=class.stages.len()).map(|stage| class.own_time(stage, *row));
        (!class.stages.is_empty() && !self.scenario.has_real_service).then(|| times.collect())
    }

    /// Keeps `call` back if its stage is not open, and says whether it did.
    pub fn holds(&mut self, now: Nanos, call: Call) -> bool {
        let closed = self.progress(call.request).and_then(|progress| {
            let stage = progress.stage_of(Slot(call.slot))?;
            Some((
                stage,
                progress.hold_until(now, stage, self.scenario.budget)?,
            ))
        });
        let closed = closed.filter(|_| !self.scenario.has_real_service);
        if let Some((stage, until)) = closed {
            let held = Held {
                tag: call.tag,
                call: Some(call),
                since: now,
            };
            self.hold(call.request, stage, held, until);
        }
        closed.is_some()
    }

    /// Keeps `wait` until its stage opens. Even if that is now, the reply comes as an event.
    pub fn hold_wait(&mut self, now: Nanos, wait: Wait) {
        let stage = wait.stage.into();
        let until = self
            .progress(wait.request)
            .filter(|progress| !progress.class.stages.is_empty())
            .and_then(|progress| progress.hold_until(now, stage, self.scenario.budget));
        let held = Held {
            tag: wait.tag,
            call: None,
            since: now,
        };
        self.hold(
            wait.request,
            stage,
            held,
            until.unwrap_or((now, Event::Open)),
        );
    }

    fn hold(&mut self, request: u64, stage: usize, held: Held, (time, event): (Nanos, Event)) {
        let key = self.held.add(request, held, time, event);
        if event == Event::GiveUp
            && let Some(progress) = self.progress_mut(request)
        {
            progress.waiting.push((stage, key));
        }
    }

    /// Notes a value. The last of a stage opens the next, after the own time between them.
    pub fn served(&mut self, now: Nanos, request: u64, slot: Slot) {
        let Some(progress) = self.progress_mut(request) else {
            return;
        };
        if progress.stage_of(slot) != Some(progress.stage) || progress.served.contains(&slot) {
            return;
        }
        progress.served.push(slot);
        if progress.served.len() < progress.class.stages[progress.stage].len() {
            return;
        }
        progress.served.clear();
        progress.stage += 1;
        progress.opens = now + progress.class.own_time(progress.stage, progress.row);
        let (stage, opens) = (progress.stage, progress.opens);
        let mut waiting = std::mem::take(&mut progress.waiting);
        for (_, key) in waiting.extract_if(.., |(own, _)| *own == stage) {
            self.held.open(opens, key);
        }
        if !waiting.is_empty()
            && let Some(progress) = self.progress_mut(request)
        {
            progress.waiting = waiting;
        }
    }
}
