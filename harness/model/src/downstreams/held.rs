//! The calls that wait for their stages to open, and when each is to be looked at again.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use slab::Slab;
use tailbench_wire::{Call, Failure, Reply};

use super::HashMap;
use crate::time::Nanos;

/// A call that came before its stage opened, or a wait.
pub struct Held {
    pub tag: u32,
    /// `None` for a wait.
    pub call: Option<Call>,
    pub since: Nanos,
}

/// Names one that is held, and orders events that come at the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    request: u64,
    /// How many were held before it.
    number: u64,
    /// Its place, which another may have by now.
    place: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Cancel,
    Open,
    /// It ends the wait for a stage that shows no sign of opening.
    GiveUp,
}

/// What came of the next event.
pub enum Step {
    Release(Call),
    Reply(Reply),
    Nothing,
}

#[derive(Default)]
pub struct Holdings {
    /// Each with its number.
    all: Slab<(u64, Held)>,
    count: u64,
    by_tag: HashMap<u32, Key>,
    agenda: BinaryHeap<Reverse<(Nanos, Event, Key)>>,
    /// In order of time. Few ever happen, so they join the agenda only when due. The first is of one that is still held.
    give_ups: VecDeque<(Nanos, Key)>,
}

impl Holdings {
    /// Holds it until `event`, unless another comes sooner.
    pub fn add(&mut self, request: u64, held: Held, time: Nanos, event: Event) -> Key {
        let (number, tag) = (self.count, held.tag);
        self.count += 1;
        let key = Key {
            request,
            number,
            place: self.all.insert((number, held)),
        };
        self.by_tag.insert(tag, key);
        if event == Event::GiveUp && self.give_ups.back().is_none_or(|last| last.0 <= time) {
            self.give_ups.push_back((time, key));
        } else {
            self.agenda.push(Reverse((time, event, key)));
        }
        key
    }

    fn has(&self, key: Key) -> bool {
        self.all
            .get(key.place)
            .is_some_and(|one| one.0 == key.number)
    }

    /// Lets it go at `time`, if it is still held then.
    pub fn open(&mut self, time: Nanos, key: Key) {
        self.agenda.push(Reverse((time, Event::Open, key)));
    }

    /// A call that is still held has not left the service, so it can always be canceled.
    pub fn cancel(&mut self, now: Nanos, tag: u32) {
        if let Some(&key) = self.by_tag.get(&tag) {
            self.agenda.push(Reverse((now, Event::Cancel, key)));
        }
    }

    /// When the next event is, or [`Nanos::NEVER`].
    #[inline]
    pub fn next_due(&self) -> Nanos {
        let listed = self.agenda.peek().map_or(Nanos::NEVER, |next| next.0.0);
        self.give_ups
            .front()
            .map_or(listed, |first| first.0.min(listed))
    }

    /// Lets the next event happen.
    pub fn step(&mut self) -> Step {
        let now = self.next_due();
        while let Some((time, key)) = self.give_ups.pop_front_if(|first| first.0 == now) {
            self.agenda.push(Reverse((time, Event::GiveUp, key)));
        }
        let step = match self.agenda.pop() {
            Some(Reverse((_, event, key))) if self.has(key) => self.let_go(now, event, key),
            _ => Step::Nothing,
        };
        while self
            .give_ups
            .front()
            .is_some_and(|first| !self.has(first.1))
        {
            self.give_ups.pop_front();
        }
        step
    }

    fn let_go(&mut self, now: Nanos, event: Event, key: Key) -> Step {
        let (_, held) = self.all.remove(key.place);
        self.by_tag.remove(&held.tag);
        let token = match (event, held.call) {
            (Event::Cancel, _) => Err(Failure::Canceled),
            (Event::GiveUp, _) => Err(Failure::Refused),
            (Event::Open, None) => Ok(0),
            (Event::Open, Some(mut call)) => {
                let waited = now - held.since;
                call.deadline = call.deadline.map(|left| left.saturating_sub(waited.0));
                return Step::Release(call);
            }
        };
        Step::Reply(Reply {
            tag: held.tag,
            replica: 0,
            queue_wait: 0,
            service: 0,
            token,
        })
    }
}
