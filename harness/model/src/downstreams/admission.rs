//! A call on its way in: its number, its replica, and whether it is taken.

use tailbench_wire::{Call, Order};

use super::state::Attempt;
use super::{Downstreams, placement};
use crate::draws::Purpose;
use crate::record::{CallKind, CallOutcome};
use crate::scenario::{Cancellation, Quota, Slot};
use crate::time::Nanos;
use crate::violation::Violation;

/// A program may make this many calls, plus [`CALLS_PER_REQUIRED`] for each that it could need.
const FREE_CALLS: u64 = 10_000;
const CALLS_PER_REQUIRED: u64 = 100;

impl Downstreams<'_> {
    /// Takes a call whose stage is open.
    #[inline(always)]
    pub(super) fn take(&mut self, now: Nanos, call: &Call) -> Result<(), Violation> {
        let first = self.admit(now, call)?;
        if self.spec(Slot(call.slot).downstream()).cancellation != Cancellation::None {
            self.cancellable.insert(call.tag, first);
        }
        match call.order {
            Order::Any => self.route(now, first, None),
            Order::On(replica)
            | Order::Move { to: replica, .. }
            | Order::Copy { to: replica, .. } => self.route(now, first, Some(replica)),
            Order::Tied(one, other) => {
                let second = self.admit(now, call)?;
                self.attempts[first].twin = Some(second as u32);
                self.attempts[second].twin = Some(first as u32);
                self.route(now, first, Some(one));
                self.route(now, second, Some(other));
            }
        }
        self.drop_replaced();
        Ok(())
    }

    /// Fails once there are far more calls than the requests could need.
    #[inline]
    pub(super) fn check_flood(&self) -> Result<(), Violation> {
        let calls = self.calls;
        let requests = self.ledger.requests();
        if calls > FREE_CALLS + CALLS_PER_REQUIRED * self.most_required * requests {
            return Err(Violation::CallFlood { calls, requests });
        }
        Ok(())
    }

    /// Whether an attempt is its request's first at a call that it requires.
    fn is_first(&mut self, key: usize) -> bool {
        let Attempt { request, slot, .. } = self.attempts[key];
        self.attempts[key].is_read()
            && self
                .stages
                .as_ref()
                .is_some_and(|stages| stages.requires(request, slot))
            && self
                .ledger
                .visit(request, slot)
                .is_some_and(|visit| !visit.was_accepted)
    }

    /// Whether a restricted downstream would take an attempt.
    #[cold]
    fn is_allowed(&mut self, key: usize) -> bool {
        let downstream = self.attempts[key].downstream;
        let spec = self.spec(downstream);
        let is_safe = spec.idempotent || !self.attempts[key].is_read();
        let is_paid_for =
            spec.quota.is_none() || self.sites[usize::from(downstream)].tokens >= Quota::PARTS;
        (is_safe && is_paid_for) || self.is_first(key)
    }

    /// Notes that a restricted downstream has taken an attempt.
    #[cold]
    fn charge(&mut self, key: usize) {
        let Attempt {
            request,
            slot,
            downstream,
            ..
        } = self.attempts[key];
        let is_first = self.is_first(key);
        if is_first && let Some(visit) = self.ledger.visit(request, slot) {
            visit.was_accepted = true;
        }
        if let Some(quota) = self.spec(downstream).quota {
            let tokens = &mut self.sites[usize::from(downstream)].tokens;
            *tokens = if is_first {
                (*tokens + quota.earned()).min(quota.full())
            } else {
                *tokens - Quota::PARTS
            };
        }
    }

    /// Numbers an attempt and draws its work.
    #[inline(always)]
    fn admit(&mut self, now: Nanos, call: &Call) -> Result<usize, Violation> {
        let request = call.request;
        let slot = Slot(call.slot);
        let downstream = slot.downstream();
        let (number, token) = self.ledger.admit(&self.draws, request, call.ticket, slot)?;
        self.calls += 1;
        let spec = self.spec(downstream);
        let work = if CallKind::from(call.order).is_read() {
            let foreseen = &mut self.sites[usize::from(downstream)].foreseen;
            foreseen
                .take(request, number)
                .filter(|_| slot.occurrence() == 0)
                .unwrap_or_else(|| self.work(request, slot, number))
        } else {
            Nanos::from_ms(spec.shards.map_or(0.0, |shards| shards.move_ms))
        };
        let deadline = call.deadline.map_or(Nanos::NEVER, |left| now + Nanos(left));
        Ok(self.attempts.insert(Attempt {
            token,
            deadline,
            drop_at: if spec.honours_deadlines {
                deadline
            } else {
                Nanos::NEVER
            },
            order: call.order,
            tag: call.tag,
            number,
            ..Attempt::new(request, slot, work, now)
        }))
    }

    /// Gives a new attempt a place or a turn in the queue, at the replica that it names or a random one.
    #[inline(always)]
    fn route(&mut self, now: Nanos, key: usize, named: Option<u16>) {
        let spec = self.spec(self.attempts[key].downstream);
        let is_allowed = !spec.is_restricted() || self.is_allowed(key);
        let mut is_accepted = is_allowed;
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
                    attempt.slot.0,
                    attempt.number,
                )[0]
            };
            attempt.replica = named.unwrap_or_else(|| placement::pick(holders, fate()));
            let is_holder = holders
                .checked_shr(attempt.replica.into())
                .is_some_and(|bits| bits & 1 == 1);
            is_accepted = is_accepted
                && if attempt.is_read() {
                    is_holder
                } else {
                    site.placement.begin(attempt.order)
                };
        }
        if !is_accepted {
            return self.refuse(now, key, is_allowed);
        }
        let Attempt {
            downstream,
            replica,
            ..
        } = self.attempts[key];
        if self.is_full(downstream, replica) {
            return self.bounce(now, key, CallOutcome::TurnedAway);
        }
        if spec.is_restricted() {
            self.charge(key);
        }
        if spec.retry_correlation > 0.0 || self.stages.is_some() || spec.log.is_some() {
            self.give_first_draw(now, key);
            if let Some(log) = &spec.log {
                self.recall(now, key, log);
            }
        }
        self.enqueue(now, key);
    }

    /// Whether a call that came to this replica now would be turned away.
    #[inline]
    pub(super) fn is_full(&self, downstream: u16, replica: u16) -> bool {
        self.spec(downstream).max_queue.is_some_and(|most| {
            let queue = &self.sites[usize::from(downstream)].queues[usize::from(replica)];
            queue.free_places == 0 && queue.waiting.len() >= most as usize
        })
    }

    /// A refusal comes at once. But a program that tries again at once would then never let time pass, so for one
    /// call, each further attempt that is not allowed is told later: after 1 ms, 2, 4 and so on, up to the timeout.
    #[cold]
    fn refuse(&mut self, now: Nanos, key: usize, is_allowed: bool) {
        let attempt = &mut self.attempts[key];
        attempt.cancel_at = now;
        attempt.end = Nanos::NEVER;
        let timeout = self.scenario.downstreams[usize::from(attempt.downstream)].timeout;
        let mut earlier = u32::MAX;
        if let Some(visit) = self.ledger.visit(attempt.request, attempt.slot) {
            earlier = visit.refused;
            visit.refused += 1;
        }
        let delay = match earlier.checked_sub(1).filter(|_| !is_allowed) {
            Some(doublings) => Nanos(1_000_000 << doublings.min(32)).min(timeout),
            None => Nanos::ZERO,
        };
        self.settle(key, now + delay, CallOutcome::Refused);
    }

    /// Gives an attempt a place at its replica, or a turn in the queue.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, now: Nanos, key: usize) {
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
            slot,
            drop_at,
            ..
        } = self.attempts[key];
        if self.attempts[key].is_read()
            && now < drop_at
            && let Some(visit) = self.ledger.visit(request, slot)
            && !std::mem::replace(&mut visit.has_drawn, true)
        {
            if self.attempts[key].number > 0 {
                self.attempts[key].work = self.work(request, slot, 0);
            }
            self.attempts[key].has_first_draw = true;
        }
    }
}
