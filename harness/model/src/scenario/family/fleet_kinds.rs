//! What varies in each family of the fleet ladder. `docs/ladders.md` says the same in words.
//!
//! Every trouble comes and goes from the start of a replay to its end, so there is no moment that is worth knowing.

use super::dice::{Dice, tidy};
use super::fleet::{FleetSystem, Part, Steps};
use super::kinds::{Setting, now_and_then};
use crate::scenario::{Callers, Contention, Mishap, Surge};
use crate::time::Nanos;

/// A random replica of `part` suffers for `lasts_ms` in each stretch of `every_s`.
fn one_suffers(part: &mut Part, mishap: Mishap, lasts_ms: f64, every_s: f64) {
    let when = now_and_then(lasts_ms, every_s);
    part.service.suffer(mishap, None, when);
}

/// What the classes of a tiered system call, before anything has a size.
struct Layout {
    /// Of each tier: the stores that it calls.
    tiers: Vec<Steps>,
    /// Of each class: the tiers that it calls.
    classes: Vec<Steps>,
}

/// How many stores a tiered system has. They come first among its parts.
const STORES: usize = 2;

impl Layout {
    /// Three tiers. Each store has a class that calls it alone.
    fn narrow(dice: &mut Dice) -> Self {
        let tiers = vec![vec![0], vec![1], any_stores(dice)];
        let mut classes = vec![vec![0], vec![1]];
        for length in [dice.whole(2, 3), 4] {
            classes.push((0..length).map(|_| dice.whole(0, 2)).collect());
        }
        Self { tiers, classes }
    }

    /// Nine tiers, all in use, so that none sees more than a part of a store's calls.
    fn wide(dice: &mut Dice) -> Self {
        let mut tiers = Vec::from_iter((0..6).map(|tier| vec![tier % STORES]));
        tiers.extend((0..3).map(|_| any_stores(dice)));
        let lengths = [1, 1, 2, dice.whole(2, 3), 3, 4];
        let mut calls = Vec::from_iter((0..tiers.len()).cycle().take(lengths.iter().sum()));
        dice.shuffle(&mut calls);
        let classes = lengths.map(|length| calls.drain(..length).collect()).into();
        Self { tiers, classes }
    }
}

fn any_stores(dice: &mut Dice) -> Steps {
    vec![dice.whole(0, STORES - 1), dice.whole(0, STORES - 1)]
}

/// Shares of the requests that add up to 1. None is over twice another.
fn shares(count: usize, dice: &mut Dice) -> Vec<f64> {
    let weights = Vec::from_iter((0..count).map(|_| dice.between(1.0, 2.0)));
    let total: f64 = weights.iter().sum();
    let mut thousandths = Vec::from_iter(weights.iter().map(|one| (one / total * 1e3).round()));
    thousandths[0] += 1e3 - thousandths.iter().sum::<f64>();
    thousandths.iter().map(|one| one / 1e3).collect()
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

    /// Tiers in front of stores, each of which `store` makes for its rate of calls. The budget is what the longest class
    /// takes unloaded.
    fn tiered(
        &self,
        layout: Layout,
        dice: &mut Dice,
        mut store: impl FnMut(&mut Dice, f64) -> Part,
    ) -> FleetSystem {
        let Layout { tiers, classes } = layout;
        let classes = Vec::from_iter(shares(classes.len(), dice).into_iter().zip(classes));
        let mut parts = Vec::new();
        for position in 0..STORES {
            let calls = |(share, steps): &(f64, Steps)| {
                let called = steps.iter().flat_map(|&tier| &tiers[tier]);
                share * called.filter(|&&one| one == position).count() as f64
            };
            parts.push(store(
                dice,
                self.rate_rps * classes.iter().map(calls).sum::<f64>(),
            ));
        }
        let quickest_ms = f64::min(parts[0].service.typical_ms, parts[1].service.typical_ms);
        let tier = |steps| Part::tier(dice, 0.1 * quickest_ms, steps);
        parts.extend(tiers.into_iter().map(tier));
        let among_parts = |(share, steps): (f64, Steps)| {
            (share, steps.iter().map(|tier| STORES + tier).collect())
        };
        let mut system = FleetSystem {
            parts,
            classes: classes.into_iter().map(among_parts).collect(),
            ..self.fleet(dice)
        };
        let times = system
            .classes
            .iter()
            .map(|class| system.unloaded_ms(&class.1));
        system.budget_ms = times.fold(0.0, f64::max);
        system
    }

    /// Its overloads are mild, so most of the requests that fail could have been served.
    pub fn admission(&self, dice: &mut Dice) -> FleetSystem {
        let busy = dice.between(0.88, 0.94);
        let mut system = self.tiered(Layout::wide(dice), dice, |dice, rate_rps| {
            let places = dice.whole(3, 6);
            Part {
                // With longer queues the baseline would collapse, and turning requests away blindly would pay.
                timeout: 0.25,
                ..Part::store(dice, 1, places, rate_rps, busy)
            }
        });
        system.budget_ms *= dice.between(4.0, 7.0);
        let overload = |dice: &mut Dice, every_s: [f64; 2]| {
            let factor = tidy(dice.between(1.03, 1.13) / busy);
            let lasts_ms = dice.between(1000.0, 2000.0);
            let every_s = dice.between(every_s[0], every_s[1]);
            (factor, now_and_then(lasts_ms, every_s))
        };
        let (factor, when) = overload(dice, [5.0, 7.0]);
        system.surges.push(Surge { factor, when });
        for store in &mut system.parts[..STORES] {
            let (factor, when) = overload(dice, [8.0, 12.0]);
            store.service.suffer(Mishap::Slow { factor }, None, when);
        }
        system
    }

    pub fn mixed(&self, dice: &mut Dice) -> FleetSystem {
        let busy = dice.between(0.45, 0.55);
        let mut system = self.tiered(Layout::narrow(dice), dice, |dice, rate_rps| {
            let replicas = dice.whole(3, 5);
            let places = dice.whole(4, 6).div_ceil(replicas);
            let busy = busy * dice.between(0.85, 1.0);
            Part::store(dice, replicas, places, rate_rps, busy)
        });
        system.add_callers(system.budget_ms * dice.between(3.0, 4.0), dice);
        system.surges.push(Surge {
            factor: tidy(dice.between(1.1, 1.4) / busy),
            when: now_and_then(dice.between(500.0, 900.0), dice.between(5.0, 8.0)),
        });
        for position in 0..STORES {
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
