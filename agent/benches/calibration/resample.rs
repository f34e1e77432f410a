//! Whole evals by the real rule, on real replays that are drawn again with a known change put in.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use tailbench_ladder::engine::{Bar, LevelFigures, judge_level};
use tailbench_ladder::stats::{mean, standard_deviation};
use tailbench_ladder::{Class, Figures, Outcome, Pair, Repeat, Rules, overall};

/// What is truly different about the candidate.
pub enum Change {
    /// Its cost on this level is lower by a share of the baseline's.
    Gain { level: usize, share: f64 },
    /// On some seeds of this level, it does no better than a program that never hedges.
    Collapse { level: usize, one_in: u32 },
}

/// One level's real replays.
pub struct Level {
    pub name: String,
    pub seeds: Vec<Pair<Figures>>,
    pub repeats: Vec<Repeat>,
    /// Of a program that never hedges.
    pub collapsed: Vec<Figures>,
}

fn swapped(pair: Pair<Figures>) -> Pair<Figures> {
    Pair {
        baseline: pair.candidate,
        candidate: pair.baseline,
    }
}

fn scaled(mut pair: Pair<Figures>, factor: f64) -> Pair<Figures> {
    pair.candidate.cost *= factor;
    pair
}

fn pick<T: Copy>(items: &[T], random: &mut ChaCha8Rng) -> T {
    items[random.next_u32() as usize % items.len()]
}

impl Level {
    pub fn cost(&self) -> f64 {
        mean(self.seeds.iter().map(|pair| pair.baseline.cost))
    }

    /// The factor that makes the candidate's mean cost the baseline's. It keeps the skew of the noise.
    fn evening(&self) -> f64 {
        self.cost() / mean(self.seeds.iter().map(|pair| pair.candidate.cost))
    }

    pub fn seed_noise(&self) -> f64 {
        let evening = self.evening();
        let difference = |pair: &Pair<Figures>| evening * pair.candidate.cost - pair.baseline.cost;
        standard_deviation(&Vec::from_iter(self.seeds.iter().map(difference))).unwrap()
    }

    /// Takes the true difference between the programs out of wall replays of the same two.
    pub fn evened(&self, repeat: Repeat) -> Repeat {
        let even = |pair| scaled(pair, self.evening());
        Repeat {
            wall: even(repeat.wall),
            twin: repeat.twin.map(even),
        }
    }

    /// Either program may be the candidate, so that neither's true overhead is left in.
    fn repeat(&self, factor: f64, random: &mut ChaCha8Rng) -> Repeat {
        let Repeat { wall, twin } = pick(&self.repeats, random);
        let is_swapped = pick(&[false, true], random);
        let changed = |pair| scaled(if is_swapped { swapped(pair) } else { pair }, factor);
        Repeat {
            wall: changed(wall),
            twin: twin.map(changed),
        }
    }
}

/// How the trials came out.
#[derive(Default)]
pub struct Tally {
    outcomes: Vec<Outcome>,
    seeds: usize,
}

impl Tally {
    pub fn share(&self, outcome: Outcome) -> f64 {
        mean(
            self.outcomes
                .iter()
                .map(|&found| f64::from(found == outcome)),
        )
    }

    pub fn mean_seeds(&self) -> f64 {
        self.seeds as f64 / self.outcomes.len() as f64
    }
}

pub struct Pool {
    pub levels: Vec<Level>,
}

impl Pool {
    /// With the baseline as the candidate.
    pub fn swapped(&self) -> Self {
        let level = |level: &Level| Level {
            name: level.name.clone(),
            seeds: level.seeds.iter().copied().map(swapped).collect(),
            repeats: level.repeats.clone(),
            collapsed: level.collapsed.clone(),
        };
        Self {
            levels: self.levels.iter().map(level).collect(),
        }
    }

    /// Runs `trials` evals of a candidate that differs by `changes` alone.
    pub fn tally(&self, class: Class, changes: &[Change], trials: u32) -> Tally {
        let rules = Rules::shipped();
        let workload = rules.workload(class);
        let bar = Bar::new(rules.min_effect, self.levels.len()).looking_as(&workload);
        let mut factors = vec![1.0; self.levels.len()];
        let mut collapses = vec![None; self.levels.len()];
        for change in changes {
            match *change {
                Change::Gain { level, share } => factors[level] -= share,
                Change::Collapse { level, one_in } => collapses[level] = Some(one_in),
            }
        }
        let evenings: Vec<f64> = self.levels.iter().map(Level::evening).collect();
        let seed = |at: usize, random: &mut ChaCha8Rng| {
            let level = &self.levels[at];
            let mut pair = scaled(pick(&level.seeds, random), evenings[at] * factors[at]);
            if collapses[at].is_some_and(|one_in| random.next_u32().is_multiple_of(one_in)) {
                pair.candidate = pick(&level.collapsed, random);
            }
            pair
        };

        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut tally = Tally::default();
        for _ in 0..trials {
            let mut drawn = vec![LevelFigures::default(); self.levels.len()];
            let mut wanted = Vec::new();
            loop {
                let had = std::mem::replace(&mut wanted, bar.seeds_wanted_by(&drawn));
                if had == wanted {
                    break;
                }
                for (at, figures) in drawn.iter_mut().enumerate() {
                    figures
                        .seeds
                        .resize_with(wanted[at] as usize, || seed(at, &mut random));
                }
            }
            for (at, figures) in drawn.iter_mut().enumerate() {
                let repeat = || self.levels[at].repeat(factors[at], &mut random);
                figures
                    .repeats
                    .resize_with(workload.repeats as usize, repeat);
                tally.seeds += figures.seeds.len();
            }
            let judged = drawn.iter().map(|figures| judge_level("", figures, &bar));
            tally.outcomes.push(overall(&Vec::from_iter(judged)));
        }
        tally
    }
}
