//! The random choices that make a system.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::Rng;

use crate::draws::{Draws, Purpose, Seed, uniform};

pub struct Dice(ChaCha8Rng);

/// To three digits, for people who read a draw.
pub fn tidy(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

impl Dice {
    pub fn new(seed: Seed, lane: u64) -> Self {
        Self(Draws::new(seed).stream(Purpose::System, lane))
    }

    fn uniform(&mut self) -> f64 {
        uniform(self.0.next_u64())
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.uniform() < share
    }

    /// Uniform on a log scale.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        tidy(low * libm::pow(high / low, self.uniform()))
    }

    /// Both ends included.
    pub fn whole(&mut self, low: usize, high: usize) -> usize {
        low + (self.uniform() * (high - low + 1) as f64) as usize
    }

    pub fn letters(&mut self) -> String {
        (0..6)
            .map(|_| char::from(b'a' + self.whole(0, 25) as u8))
            .collect()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.whole(0, last));
        }
    }
}
