//! What varies in each family of the fleet ladder. `docs/ladders.md` says the same in words.
//!
//! Every trouble comes and goes from the start of a replay to its end, so there is no moment that is worth knowing.

use super::dice::{Dice, tidy};
use super::fleet::{FleetSystem, Part, Steps};
use super::kinds::{Setting, now_and_then};
use crate::scenario::{Callers, Contention, Episodes, Mishap, Surge};
use crate::time::Nanos;

/// A random replica of `part` suffers for `lasts_ms` in each stretch of `every_s`.
fn one_suffers(part: &mut Part, mishap: Mishap, lasts_ms: f64, every_s: f64) {
    let when = now_and_then(lasts_ms, every_s);
    part.service.suffer(mishap, None, when);
}

/// The same for all its replicas at once.
fn all_suffer(part: &mut Part, mishap: Mishap, lasts_ms: f64, every_s: f64) {
    part.service.episodes.push(Episodes {
        mishap,
        when: now_and_then(lasts_ms, every_s),
        replica: None,
        every_replica: true,
    });
}

/// A surge that takes what is `busy` to `low` to `high` times its capacity.
fn surge(busy: f64, [low, high]: [f64; 2], dice: &mut Dice) -> Surge {
    Surge {
        factor: tidy(dice.between(low, high) / busy),
        when: now_and_then(dice.between(500.0, 900.0), dice.between(4.0, 6.0)),
    }
}

impl FleetSystem {
    /// Gives it callers who wait `timeout_ms` for each of three attempts, and a deadline that has room for those.
    fn add_callers(&mut self, timeout_ms: f64, dice: &mut Dice) {
        self.budget_ms = timeout_ms * dice.between(3.3, 4.0);
        self.callers = Some(Callers {
            timeout: Nanos::from_ms(tidy(timeout_ms)),
            attempts: 3,
            backoff_ms: tidy(timeout_ms * dice.between(0.05, 0.15)),
            jitter: 0.5,
            budget: Some(dice.between(0.1, 0.2)),
        });
    }

    /// Slows the store at `position` as its queue grows. A queue as long as the deadline makes it a quarter to two
    /// fifths slower, so a storm dies down in the end, and turning requests away blindly does not pay.
    fn add_contention(&mut self, position: usize, dice: &mut Dice) {
        let store = &mut self.parts[position];
        let places = store.service.capacity.unwrap_or(1.0);
        let queue = places * self.budget_ms / store.service.typical_ms;
        store.contention = Some(Contention {
            per_call: tidy(dice.between(0.25, 0.4) / queue),
            above: places as u32,
        });
    }
}

impl Setting {
    fn fleet(&self, dice: &mut Dice) -> FleetSystem {
        FleetSystem {
            rate_rps: self.rate_rps,
            size: dice.whole(6, 20),
            ..FleetSystem::default()
        }
    }

    pub fn balance(&self, dice: &mut Dice) -> FleetSystem {
        let (replicas, places) = (dice.whole(8, 16), dice.whole(1, 2));
        let busy = dice.between(0.68, 0.8);
        let mut store = Part::store(dice, replicas, places, self.rate_rps, busy);
        store.service.ties = dice.chance(0.5);
        let mean_ms = store.service.typical_ms;
        // Each of these lasts two fifths of the time.
        for _ in 0..replicas / 2 - 1 {
            let factor = dice.between(2.0, 5.0);
            one_suffers(
                &mut store,
                Mishap::Slow { factor },
                dice.between(800.0, 2000.0),
                0.0,
            );
        }
        let lasts_ms = mean_ms * dice.between(5.0, 12.0);
        one_suffers(&mut store, Mishap::Pause, lasts_ms, dice.between(1.0, 2.5));
        FleetSystem {
            budget_ms: mean_ms * dice.between(25.0, 40.0),
            parts: vec![store],
            classes: vec![(1.0, vec![0])],
            ..self.fleet(dice)
        }
    }

    /// Two stores that are `busy`, behind three tiers. The classes need one to four calls to those.
    fn tiered(&self, replicas: [usize; 2], busy: f64, dice: &mut Dice) -> FleetSystem {
        const STORES: usize = 2;
        let tiers = [vec![0], vec![1], vec![dice.whole(0, 1), dice.whole(0, 1)]];
        let lengths = [1, 1, dice.whole(2, 3), 4];
        let mut classes: Vec<(f64, Steps)> = Vec::new();
        for (number, length) in lengths.into_iter().enumerate() {
            let mut tier = || {
                if length == 1 {
                    number
                } else {
                    dice.whole(0, 2)
                }
            };
            let steps = (0..length).map(|_| STORES + tier()).collect();
            classes.push((dice.between(1.0, 2.0), steps));
        }
        let total: f64 = classes.iter().map(|(weight, _)| weight).sum();
        let mut left = 1000.0;
        for (weight, _) in &mut classes[1..] {
            let thousandths = (*weight / total * 1e3).round();
            left -= thousandths;
            *weight = thousandths / 1e3;
        }
        classes[0].0 = left / 1e3;

        let mut parts = Vec::new();
        for store in 0..STORES {
            let calls = |(weight, steps): &(f64, Steps)| {
                let called = steps.iter().flat_map(|step| &tiers[step - STORES]);
                weight * called.filter(|&&one| one == store).count() as f64
            };
            let rate_rps = self.rate_rps * classes.iter().map(calls).sum::<f64>();
            let replicas = dice.whole(replicas[0], replicas[1]);
            let places = dice.whole(4, 6).div_ceil(replicas);
            let busy = busy * dice.between(0.85, 1.0);
            parts.push(Part::store(dice, replicas, places, rate_rps, busy));
        }
        let quickest_ms = f64::min(parts[0].service.typical_ms, parts[1].service.typical_ms);
        parts.extend(tiers.map(|steps| Part::tier(dice, 0.1 * quickest_ms, steps)));
        let mut system = FleetSystem {
            parts,
            classes,
            ..self.fleet(dice)
        };
        let times = system
            .classes
            .iter()
            .map(|class| system.unloaded_ms(&class.1));
        system.budget_ms = times.fold(0.0, f64::max) * dice.between(3.0, 4.0);
        system
    }

    pub fn admission(&self, dice: &mut Dice) -> FleetSystem {
        let busy = dice.between(0.65, 0.75);
        let mut system = self.tiered([1, 2], busy, dice);
        system.budget_ms *= 3.0;
        system.surges.push(surge(busy, [1.4, 1.9], dice));
        for store in &mut system.parts[..2] {
            let factor = tidy(dice.between(1.4, 2.0) / busy);
            let lasts_ms = dice.between(500.0, 900.0);
            all_suffer(
                store,
                Mishap::Slow { factor },
                lasts_ms,
                dice.between(7.0, 12.0),
            );
        }
        system
    }

    pub fn mixed(&self, dice: &mut Dice) -> FleetSystem {
        let busy = dice.between(0.45, 0.55);
        let mut system = self.tiered([3, 5], busy, dice);
        system.add_callers(system.budget_ms, dice);
        let mut surge = surge(busy, [1.1, 1.4], dice);
        surge.when = now_and_then(surge.when.duration_s * 1e3, dice.between(5.0, 8.0));
        system.surges.push(surge);
        for position in 0..2 {
            system.add_contention(position, dice);
            let store = &mut system.parts[position];
            let factor = dice.between(2.0, 5.0);
            let lasts_ms = dice.between(600.0, 1200.0);
            one_suffers(
                store,
                Mishap::Slow { factor },
                lasts_ms,
                dice.between(4.0, 7.0),
            );
            let lasts_ms = store.service.typical_ms * dice.between(10.0, 20.0);
            one_suffers(store, Mishap::Pause, lasts_ms, dice.between(3.0, 6.0));
        }
        system
    }
}
