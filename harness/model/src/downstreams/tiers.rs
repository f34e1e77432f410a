//! Downstreams that run the program too. A call that has its place at one is a request to that replica's instance.

use std::collections::VecDeque;

use tailbench_wire::{Answer, Request, id};

use super::state::Attempt;
use super::{Downstreams, HashMap};
use crate::draws::mixed;
use crate::record::CallOutcome;
use crate::scenario::{Class, Scenario};
use crate::time::Nanos;
use crate::violation::Violation;

/// A tier's deadline is rounded down to this. Its finer digits would carry messages on the virtual clock alone.
const DEADLINE_STEP: Nanos = Nanos(1_000_000);

/// A request that a tier's program has yet to answer.
struct Unanswered<'a> {
    class: &'a Class,
    /// The attempt that waits for it, which has ended if it no longer has this entry in the heap.
    key: usize,
    entry: u64,
}

#[derive(Default)]
pub struct Tiers<'a> {
    /// By downstream: the number of its class and of its first instance, if it is a tier.
    numbers: Vec<(u16, usize)>,
    unanswered: HashMap<u64, Unanswered<'a>>,
    /// Each with its instance.
    to_deliver: VecDeque<(usize, Request)>,
}

impl Tiers<'_> {
    pub fn new(scenario: &Scenario) -> Self {
        let mut next = (
            scenario.classes.len() as u16,
            usize::from(scenario.fleet.size),
        );
        let mut numbers = Vec::new();
        for downstream in &scenario.downstreams {
            numbers.push(next);
            if downstream.tier.is_some() {
                next = (next.0 + 1, next.1 + usize::from(downstream.replicas));
            }
        }
        Self {
            numbers,
            ..Self::default()
        }
    }
}

impl<'a> Downstreams<'a> {
    /// The next request for a tier's program, with the instance that is to get it.
    #[inline]
    pub fn pop_request(&mut self) -> Option<(usize, Request)> {
        self.tiers.to_deliver.pop_front()
    }

    /// Whether there is such a request.
    #[inline]
    pub fn has_requests(&self) -> bool {
        !self.tiers.to_deliver.is_empty()
    }

    /// Makes a request of the attempt that has just got its place.
    #[cold]
    pub(super) fn hand_over(&mut self, key: usize, class: &'a Class) {
        let Attempt {
            request: parent,
            downstream,
            replica,
            number,
            arrived,
            started,
            deadline,
            entry,
            ..
        } = self.attempts[key];
        let request = self.id_for(key);
        self.ledger.add_branch(request, parent, Some(downstream));
        if let Some(stages) = &mut self.stages {
            stages.begin(started, request, class, None);
        }
        self.tiers
            .unanswered
            .insert(request, Unanswered { class, key, entry });
        let (class, first_instance) = self.tiers.numbers[usize::from(downstream)];
        let deadline = deadline.min(arrived + self.spec(downstream).timeout);
        let request = Request {
            id: request,
            class,
            key: self.keys.of(&self.draws, request),
            ticket: self.draws.secrets(request).ticket,
            deadline: deadline.0 - deadline.0 % DEADLINE_STEP.0,
            attempt: number.min(127) as u8,
            queue_wait: (started - arrived).0,
        };
        self.tiers
            .to_deliver
            .push_back((first_instance + usize::from(replica), request));
    }

    /// It depends on the chain of attempts that led here and on nothing else, so two programs meet the same draws.
    fn id_for(&mut self, key: usize) -> u64 {
        let Attempt {
            request,
            slot,
            number,
            ..
        } = self.attempts[key];
        let mut bits =
            mixed(id::branch(request).into()) ^ (u64::from(slot.0) << 32 | u64::from(number));
        loop {
            bits = mixed(bits.wrapping_add(1));
            let branch =
                id::FIRST_OF_TIERS + (bits % u64::from(id::BRANCHES - id::FIRST_OF_TIERS)) as u32;
            let new = id::of(id::root(request), branch);
            if self.ledger.page(new).is_none() && !self.tiers.unanswered.contains_key(&new) {
                return new;
            }
        }
    }

    /// Takes the answer of a tier's program. After a success, the replica does its own work.
    pub fn answer(&mut self, now: Nanos, answer: Answer) -> Result<(), Violation> {
        let request = answer.request;
        let unanswered = self.tiers.unanswered.remove(&request);
        let Unanswered { class, key, entry } =
            unanswered.ok_or(Violation::UnknownRequest(request))?;
        let right = self
            .draws
            .secrets(request)
            .digest(class.slots.iter().map(|slot| slot.0));
        let is_earned = self
            .ledger
            .page(request)
            .is_none_or(|page| class.slots.iter().all(|&slot| page.served_by(slot, now)));
        let is_right = answer.digest == Some(right) && is_earned;
        if answer.digest.is_some()
            && !is_right
            && let Some(root) = self.ledger.page(id::root(request))
        {
            root.has_wrong_answer = true;
        }
        let waits = |attempt: &Attempt| attempt.entry == entry && now < attempt.end;
        if !self.attempts.get(key).is_some_and(waits) {
            return Ok(());
        }
        if is_right {
            self.serve(now, key);
        } else if answer.turned_away {
            self.bounce(now, key, CallOutcome::TurnedAway);
        } else {
            self.bounce(now, key, CallOutcome::Error);
        }
        self.drop_replaced();
        Ok(())
    }
}
