//! What varies in each family of the open ladder. `docs/ladders.md` says the same in words.

use super::dice::{Dice, tidy};
use super::service::{Service, System};
use crate::scenario::{Mishap, Recurrence, Surge};

/// What every family draws first.
pub struct Setting {
    pub(super) rate_rps: f64,
    /// About what an ordinary call takes.
    scale_ms: f64,
    duration_s: f64,
}

/// For `lasts_ms` at a random time in each stretch of about `every_s`.
pub fn now_and_then(lasts_ms: f64, every_s: f64) -> Recurrence {
    let duration_s = tidy(lasts_ms / 1e3);
    let every_s = tidy(every_s.max(2.5 * duration_s));
    Recurrence {
        start_s: 0.0,
        duration_s,
        every_s: Some(every_s),
        jitter_s: tidy(0.9 * (every_s - duration_s)),
    }
}

fn once(start_s: f64, duration_s: f64) -> Recurrence {
    Recurrence {
        start_s: tidy(start_s),
        duration_s: tidy(duration_s),
        every_s: None,
        jitter_s: 0.0,
    }
}

impl Setting {
    pub fn draw(dice: &mut Dice, rate_rps: f64, duration_s: f64) -> Self {
        Self {
            rate_rps: tidy(rate_rps * dice.between(0.8, 1.25)),
            scale_ms: dice.between(4.0, 30.0),
            duration_s,
        }
    }

    fn typical_ms(&self, dice: &mut Dice) -> f64 {
        self.scale_ms * dice.between(0.6, 1.6)
    }

    fn calm(&self, dice: &mut Dice) -> Service {
        let typical_ms = self.typical_ms(dice);
        Service::calm(dice, typical_ms)
    }

    fn heavy(&self, dice: &mut Dice) -> Service {
        let typical_ms = self.typical_ms(dice);
        Service::heavy(dice, typical_ms)
    }

    fn system(&self, stages: Vec<Vec<Service>>) -> System {
        System {
            rate_rps: self.rate_rps,
            stages,
            ..System::default()
        }
    }

    pub fn chain(&self, dice: &mut Dice) -> System {
        let mut stages = Vec::new();
        for number in 0..dice.whole(2, 5) {
            let mut stage = vec![if number == 0 || dice.chance(0.6) {
                self.heavy(dice)
            } else {
                self.calm(dice)
            }];
            if dice.chance(0.25) {
                stage.push(self.calm(dice));
            }
            stages.push(stage);
        }
        dice.shuffle(&mut stages);
        self.system(stages)
    }

    pub fn fanout(&self, dice: &mut Dice) -> System {
        let width = dice.between(4.5, 60.4).round() as usize;
        let trouble = dice.whole(2, (width / 2).min(6));
        let leaf = |number| {
            if number < trouble {
                self.heavy(dice)
            } else {
                self.calm(dice)
            }
        };
        let leaves = (0..width).map(leaf).collect();
        System {
            // A wide system gets fewer requests, so that a replay costs about the same.
            rate_rps: tidy(self.rate_rps * (15.0 / width as f64).sqrt()),
            quorum: dice
                .chance(0.25)
                .then(|| width - dice.whole(1, trouble / 2)),
            ..self.system(vec![leaves])
        }
    }

    pub fn replicas(&self, dice: &mut Dice) -> System {
        let mut service = self.calm(dice);
        let typical_ms = service.typical_ms;
        service.replicas = dice.whole(3, 8);
        service.capacity = Some((service.load(self.rate_rps) / dice.between(0.25, 0.4)).ceil());
        service.ties = dice.chance(0.5);

        let always = once(0.0, 86_400.0);
        let last_replica = service.replicas - 1;
        let factor = dice.between(1.2, 1.8);
        let weaker = dice.whole(0, last_replica);
        service.suffer(Mishap::Slow { factor }, Some(weaker), always);
        let share = dice.between(0.003, 0.02);
        let factor = dice.between(4.0, 10.0);
        service.suffer(Mishap::Stragglers { share, factor }, None, always);

        let lasts_ms = typical_ms * dice.between(8.0, 25.0);
        let pauses = dice.chance(0.7);
        if pauses {
            let when = now_and_then(lasts_ms, dice.between(0.8, 2.5));
            service.suffer(Mishap::Pause, None, when);
        }
        if !pauses || dice.chance(0.5) {
            let factor = dice.between(4.0, 10.0);
            let when = now_and_then(1.5 * lasts_ms, dice.between(1.0, 3.0));
            service.suffer(Mishap::Slow { factor }, None, when);
        }
        if dice.chance(0.4) {
            let error_rate = dice.between(0.2, 0.5);
            let failing = dice.whole(0, last_replica);
            let when = now_and_then(dice.between(20.0, 50.0), dice.between(3.0, 5.0));
            service.suffer(Mishap::Errors { error_rate }, Some(failing), when);
        }
        service.reach_ms = 1.5 * lasts_ms + 10.0 * typical_ms;
        self.system(vec![vec![service]])
    }

    pub fn drift(&self, dice: &mut Dice) -> System {
        let mut services = Vec::from_iter((0..dice.whole(2, 4)).map(|_| self.calm(dice)));
        let phases = dice.whole(3, 4);
        let phase_s = self.duration_s / phases as f64;
        let mut troubled = dice.whole(0, services.len() - 1);
        let mut start_s = 0.0;
        for phase in 1..=phases {
            let end_s = phase_s * (phase as f64 - 1.0 + dice.between(1.0, 1.4));
            troubled = (troubled + dice.whole(1, services.len() - 1)) % services.len();
            let service = &mut services[troubled];
            let factor = dice.between(6.0, 25.0);
            let slower = if dice.chance(0.6) {
                dice.between(2.0, 4.0)
            } else {
                1.0
            };
            let share = dice.between(0.02, 0.08);
            let when = once(start_s, end_s - start_s);
            service.suffer(Mishap::Stragglers { share, factor }, None, when);
            if slower > 1.0 {
                service.suffer(Mishap::Slow { factor: slower }, None, when);
            }
            service.reach_ms = service
                .reach_ms
                .max(2.0 * service.typical_ms * factor * slower);
            start_s = end_s;
        }
        if dice.chance(0.4) {
            for service in &mut services {
                service.retry_correlation = dice.between(0.1, 0.5);
            }
        }
        self.system(vec![services])
    }

    pub fn overload(&self, dice: &mut Dice) -> System {
        let mut service = self.heavy(dice);
        let typical_ms = service.typical_ms;
        service.replicas = dice.whole(1, 4);

        // Places come whole, so the other tenants make up the rest of the usual utilisation.
        let usual = dice.between(0.55, 0.7);
        let own_load = service.load(self.rate_rps);
        let capacity = (own_load * dice.between(1.5, 3.0) / usual).ceil().max(4.0);
        service.capacity = Some(capacity);
        let own = own_load / capacity;
        service.background_rps = self.rate_rps * (usual - own) / own;

        let factor = tidy((dice.between(1.0, 1.3) - own) / (usual - own));
        let crowd_ms = typical_ms * dice.between(15.0, 40.0);
        let when = now_and_then(crowd_ms, dice.between(1.0, 2.5));
        service.suffer(Mishap::Crowd { factor }, None, when);
        let surge = Surge {
            factor: tidy(1.0 + (dice.between(0.85, 1.0) - usual) / own),
            when: now_and_then(typical_ms * dice.between(8.0, 20.0), dice.between(2.0, 4.0)),
        };
        service.reach_ms += crowd_ms;
        System {
            burstiness_cv: Some(dice.between(1.1, 1.8)),
            surges: vec![surge],
            ..self.system(vec![vec![service]])
        }
    }
}
