//! Attempts that go as logged calls did.

use super::Downstreams;
use super::state::Attempt;
use crate::draws::Purpose;
use crate::scenario::{CallLog, Distribution};
use crate::time::Nanos;

/// The draws of the service's own retries are those of attempts whose numbers no program reaches.
const RETRY_BITS: u32 = 24;

impl Downstreams<'_> {
    /// Gives an attempt its time and its failure from `log`, unless its request has no part in that.
    #[cold]
    pub(super) fn recall(&mut self, now: Nanos, key: usize, log: &CallLog) {
        let Attempt {
            request,
            slot,
            number,
            has_first_draw,
            ..
        } = self.attempts[key];
        let spec = self.spec(slot.downstream());
        let stages = self.stages.as_ref();
        // Most are first attempts that went well, and have their rows' times already.
        if has_first_draw && stages.and_then(|all| all.recorded_ms(request, slot)) >= Some(0.0) {
            if let Some(visit) = self.ledger.visit(request, slot) {
                visit.first_made.get_or_insert(now);
            }
            return;
        }
        let recorded = stages.and_then(|all| all.recorded(request, slot));
        let logged = || {
            let [offset, _] = self.draws.pair(Purpose::Row, u64::from(slot.0) + 1, 0);
            let [roll, _] = self.draws.latency(request, slot.0, 0);
            let is_logged = matches!(spec.distribution, Distribution::Logged { .. });
            log.first(request, offset, roll).filter(|_| is_logged)
        };
        let is_read = self.attempts[key].is_read();
        let Some(first) = recorded.or_else(logged).filter(|_| is_read) else {
            return;
        };
        let mut after = Nanos::ZERO;
        if let Some(visit) = self.ledger.visit(request, slot) {
            after = now - *visit.first_made.get_or_insert(now);
        }
        let fails_again = |number: u32| {
            let [_, roll] = self
                .draws
                .of_attempt(Purpose::Repeat, request, slot.0, number);
            spec.own_retries.is_some_and(|own| roll < own.fails_again)
        };
        let further = |number: u32, after: Nanos| match self.drawn_as(request, slot, number) {
            0 => first,
            _ if first.fails && fails_again(number) => first,
            _ => log.again(first, after, self.draws.latency(request, slot.0, number)),
        };
        let mut call = if has_first_draw {
            first
        } else {
            further(number, after)
        };
        let slowed = |time: Nanos| Nanos::from_ms(time.ms() * spec.time_factor);
        let mut work = slowed(call.time);
        if let Some(retries) = spec.own_retries {
            for retry in 1..u32::from(retries.attempts) {
                if !call.fails {
                    break;
                }
                work = work + Nanos::from_ms(retries.backoff_ms);
                call = further(number ^ retry << RETRY_BITS, after + work);
                work = work + slowed(call.time);
            }
        }
        let attempt = &mut self.attempts[key];
        attempt.work = work;
        attempt.fails = call.fails;
    }
}
