//! How long a downstream works on an attempt, and drawing that ahead of time.

use tailbench_wire::id;

use super::Downstreams;
use crate::draws::Purpose;
use crate::scenario::Slot;
use crate::time::Nanos;

impl<'a> Downstreams<'a> {
    /// The attempt whose draws this one has. With a chance of `retry_correlation`, a further one has the first's.
    #[inline]
    pub(super) fn drawn_as(&self, request: u64, slot: Slot, attempt: u32) -> u32 {
        let correlation = self.spec(slot.downstream()).retry_correlation;
        let roll = || {
            self.draws
                .of_attempt(Purpose::Repeat, request, slot.0, attempt)[0]
        };
        if correlation > 0.0 && roll() < correlation {
            0
        } else {
            attempt
        }
    }

    pub(super) fn work(&self, request: u64, slot: Slot, attempt: u32) -> Nanos {
        let spec = self.spec(slot.downstream());
        let drawn_as = self.drawn_as(request, slot, attempt);
        // What makes a call slow again does so when its caller tries again, too.
        let is_retry = (1..id::FIRST_OF_TIERS).contains(&id::branch(request));
        let repeats = || {
            self.draws.of_attempt(Purpose::Repeat, request, slot.0, 0)[0] < spec.retry_correlation
        };
        let request = if is_retry && drawn_as == 0 && repeats() {
            id::root(request)
        } else {
            request
        };
        let stages = self.stages.as_ref().filter(|_| drawn_as == 0);
        let work = match stages.and_then(|stages| stages.recorded_ms(request, slot)) {
            Some(ms) => Nanos::from_ms(ms.abs()),
            None => spec
                .distribution
                .sample(self.draws.latency(request, slot.0, drawn_as)),
        };
        if spec.time_factor == 1.0 {
            work
        } else {
            Nanos::from_ms(work.ms() * spec.time_factor)
        }
    }

    /// The calls whose draws are made early for a request of `class`. None are where a row could decide them.
    fn foreseeable(&self, class: u16) -> &'a [Slot] {
        let class = &self.scenario.classes[usize::from(class)];
        if class.stages.is_empty() {
            &class.slots
        } else {
            &[]
        }
    }

    /// Makes the draws that a request is about to need. It changes no result: it lets a driver do
    /// this work while it would otherwise wait.
    pub fn foresee(&mut self, request: u64, class: u16) {
        self.ledger.open(request, self.draws.secrets(request));
        for &slot in self.foreseeable(class) {
            while self.draw_early(request, slot) {}
            self.sites[usize::from(slot.downstream())]
                .foreseen
                .advance();
        }
    }

    /// Makes one of the draws that [`foresee`](Self::foresee) will make for a request that is yet to be sent.
    #[inline]
    pub fn foresee_a_little(&mut self, request: u64, class: u16) {
        for &slot in self.foreseeable(class) {
            if self.draw_early(request, slot) {
                return;
            }
        }
    }

    /// Makes one draw, and says whether any was wanted.
    #[inline]
    fn draw_early(&mut self, request: u64, slot: Slot) -> bool {
        let site = usize::from(slot.downstream());
        let Some(attempt) = self.sites[site].foreseen.wanted(request) else {
            return false;
        };
        let work = self.work(request, slot, attempt);
        self.sites[site].foreseen.add(work);
        true
    }
}
