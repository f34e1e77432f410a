//! Proposes settings, and races them: all get a few seeds, and only those that could be the best get the rest.
//!
//! Proposals follow Tolson and Shoemaker's dynamically dimensioned search (Water Resources Research 43, 2007): move
//! many of the best setting's values at first, and fewer later. It suits a small budget, and needs no smoothness.

use std::ops::Range;

use tailbench_model::Seed;

use super::trial::{Goal, Point, best_of, front_of};
use super::{Parameter, Params};
use crate::judge::Figures;

/// How many settings are tried at once. It is fixed, so that a seed repeats on any host.
const BATCH: usize = 4;

/// This share of the budget goes on settings from anywhere.
const EXPLORING: f64 = 0.2;

/// Later, this share goes on the rest of the front, and not on the best.
const ALONG_THE_FRONT: f64 = 0.25;

/// And this share on the way from the best to a cheaper setting that breaks a limit, since the edge lies between.
const TO_THE_EDGE: f64 = 0.15;

/// A setting gets more seeds unless those so far make it this much costlier than the best.
const CONTENDS: [f64; 2] = [1.02, 1.005];

/// The front gets at least the best setting under each of these extra loads.
const LOADS: [f64; 10] = [
    0.0,
    0.01,
    0.02,
    0.05,
    0.1,
    0.2,
    0.5,
    1.0,
    2.0,
    f64::INFINITY,
];

/// A setting's figures by level and then by seed, or why it has none.
pub type Measured = Result<Vec<Vec<Figures>>, String>;

/// Replays each of some settings on these seeds of every level.
type Measure<'a, E> = &'a mut dyn FnMut(&[&Params], Range<u32>) -> Result<Vec<Measured>, E>;

struct Trial {
    params: Params,
    figures: Measured,
}

impl Trial {
    fn seeds(&self) -> usize {
        self.figures.as_ref().map_or(0, |levels| levels[0].len())
    }
}

/// One search. It may be left at any point, and still has its best.
pub struct Search<'a> {
    parameters: &'a [Parameter],
    goal: &'a Goal,
    seed: Seed,
    throws: u64,
    /// The first has the defaults.
    trials: Vec<Trial>,
}

impl<'a> Search<'a> {
    /// `seed` decides its proposals.
    pub fn new(parameters: &'a [Parameter], goal: &'a Goal, seed: Seed) -> Self {
        Self {
            parameters,
            goal,
            seed,
            throws: 0,
            trials: Vec::new(),
        }
    }

    /// How many settings have been tried.
    pub fn trials(&self) -> usize {
        self.trials.len()
    }

    /// The settings at which the program failed, each with the cause.
    pub fn failures(&self) -> impl Iterator<Item = (&Params, &String)> {
        self.trials
            .iter()
            .filter_map(|trial| Some((&trial.params, trial.figures.as_ref().err()?)))
    }

    /// The settings that have had every seed, in the order in which they were tried.
    pub fn points(&self) -> Vec<Point> {
        self.points_on(self.goal.seeds())
    }

    fn points_on(&self, seeds: usize) -> Vec<Point> {
        self.trials
            .iter()
            .filter_map(|trial| self.point(trial, seeds))
            .collect()
    }

    fn point(&self, trial: &Trial, seeds: usize) -> Option<Point> {
        let figures = trial
            .figures
            .as_ref()
            .ok()
            .filter(|_| trial.seeds() >= seeds)?;
        Some(self.goal.point(&trial.params, figures, seeds))
    }

    /// How many seeds a setting has after each round of its race.
    fn rounds(&self) -> [usize; 3] {
        [4, 2, 1].map(|part| self.goal.seeds().div_ceil(part))
    }

    fn position(&self, params: &Params) -> Option<usize> {
        self.trials.iter().position(|trial| trial.params == *params)
    }

    /// Brings the trials at these positions up to `seeds`.
    fn extend<E>(
        &mut self,
        positions: &[usize],
        seeds: usize,
        measure: Measure<'_, E>,
    ) -> Result<(), E> {
        for has in 0..seeds {
            let is_there = |&position: &usize| {
                self.trials[position].figures.is_ok() && self.trials[position].seeds() == has
            };
            let batch: Vec<usize> = positions.iter().copied().filter(is_there).collect();
            if batch.is_empty() {
                continue;
            }
            let params: Vec<&Params> = batch
                .iter()
                .map(|&position| &self.trials[position].params)
                .collect();
            for (position, more) in batch
                .iter()
                .zip(measure(&params, has as u32..seeds as u32)?)
            {
                match (&mut self.trials[*position].figures, more) {
                    (Ok(levels), Ok(more)) => levels
                        .iter_mut()
                        .zip(more)
                        .for_each(|(level, more)| level.extend(more)),
                    (figures, failure) => *figures = failure,
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, params: Params) -> usize {
        self.trials.push(Trial {
            params,
            figures: Ok(vec![Vec::new(); self.goal.limits.len()]),
        });
        self.trials.len() - 1
    }

    /// Tries up to `most` more settings, with the share `spent` of the budget gone. Returns whether it found any.
    pub fn step<E>(&mut self, spent: f64, most: usize, measure: Measure<'_, E>) -> Result<bool, E> {
        if self.trials.is_empty() {
            let defaults = self
                .parameters
                .iter()
                .map(|one| (one.name.clone(), one.default.clone()));
            let position = self.add(defaults.collect());
            return self
                .extend(&[position], self.goal.seeds(), measure)
                .map(|()| true);
        }
        let mut racing = Vec::new();
        for _ in 0..most.min(BATCH) {
            let params = self.propose(spent);
            racing.extend(params.map(|params| self.add(params)));
        }
        let found_any = !racing.is_empty();
        let best = best_of(&self.points()).and_then(|best| self.position(&best.params));
        for (round, seeds) in self.rounds().into_iter().enumerate() {
            self.extend(&racing, seeds, measure)?;
            let bar = best.and_then(|best| self.point(&self.trials[best], seeds));
            let contends = |&position: &usize| {
                let Some(mut point) = self.point(&self.trials[position], seeds) else {
                    return false;
                };
                point.cost /= CONTENDS.get(round).unwrap_or(&1.0);
                bar.as_ref().is_none_or(|bar| point.order(bar).is_lt())
            };
            racing.retain(contends);
        }
        Ok(found_any)
    }

    /// Gives every seed to the settings that mark out the front.
    pub fn finish<E>(&mut self, measure: Measure<'_, E>) -> Result<(), E> {
        let front = front_of(&self.points_on(self.rounds()[0]));
        let under = |load: &f64| {
            self.position(
                &front
                    .iter()
                    .rfind(|point| point.extra_load <= *load)
                    .or(front.first())?
                    .params,
            )
        };
        let mut positions: Vec<usize> = LOADS.iter().filter_map(under).collect();
        positions.dedup();
        self.extend(&positions, self.goal.seeds(), measure)
    }

    fn uniform(&mut self) -> f64 {
        self.throws += 1;
        self.seed.derive("tune", self.throws).get() as f64 / (Seed::MAX + 1) as f64
    }

    /// A setting that has not been tried, unless none can be found.
    fn propose(&mut self, spent: f64) -> Option<Params> {
        let best = best_of(&self.points()).cloned();
        let front = front_of(&self.points_on(self.rounds()[0]));
        if spent >= EXPLORING
            && self.uniform() < TO_THE_EDGE
            && let Some(params) = best.as_ref().and_then(|best| self.towards_the_edge(best))
            && self.position(&params).is_none()
        {
            return Some(params);
        }
        for tries in 0..200 {
            let start = match self.uniform() {
                _ if spent < EXPLORING || tries >= 100 => None,
                roll if roll < ALONG_THE_FRONT => {
                    front.get((roll / ALONG_THE_FRONT * front.len() as f64) as usize)
                }
                _ => best.as_ref(),
            };
            let params = match start {
                Some(start) => self.near(&start.params, spent),
                None => self
                    .parameters
                    .iter()
                    .map(|one| (one.name.clone(), one.at(self.uniform())))
                    .collect(),
            };
            if self.position(&params).is_none() {
                return Some(params);
            }
        }
        None
    }

    /// Somewhere between `best` and the nearest setting that costs less and breaks a limit.
    fn towards_the_edge(&mut self, best: &Point) -> Option<Params> {
        let parameters = self.parameters;
        let parts = |point: &Point| {
            Vec::from_iter(
                parameters
                    .iter()
                    .map(|one| one.part(&point.params[&one.name])),
            )
        };
        let here = parts(best);
        let distance = |there: &Vec<f64>| {
            here.iter()
                .zip(there)
                .map(|(a, b)| (a - b).abs())
                .sum::<f64>()
        };
        let points = self.points_on(self.rounds()[0]);
        let beyond = points
            .iter()
            .filter(|point| point.over_limit > 0.0 && point.cost < best.cost);
        let there = beyond
            .map(parts)
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let share = self.uniform();
        let between = |((one, from), to): ((&Parameter, &f64), f64)| {
            (one.name.clone(), one.at(from + share * (to - from)))
        };
        Some(
            parameters
                .iter()
                .zip(&here)
                .zip(there)
                .map(between)
                .collect(),
        )
    }

    fn near(&mut self, start: &Params, spent: f64) -> Params {
        let count = self.parameters.len();
        let surely = (self.uniform() * count as f64) as usize;
        let mut params = start.clone();
        for (index, parameter) in self.parameters.iter().enumerate() {
            if index == surely || self.uniform() < 0.6 * (1.0 - spent) {
                // From a hundredth of its scale to a half, since the best is often at the edge of a cliff.
                let size = 0.01 * 50_f64.powf(self.uniform());
                let step = if self.uniform() < 0.5 { -size } else { size };
                let moved = parameter.part(&start[&parameter.name]) + step;
                params[&parameter.name] = parameter.at(moved.clamp(0.0, 1.0));
            }
        }
        params
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Limits;
    use crate::studies::tune::Domain;

    /// The load is `1 / delay`, and the cost `delay` plus a penalty for each copy away from 3. Copies above 6 crash.
    fn searched(seed: u64) -> (Vec<Point>, usize) {
        let parameters = [
            ("delay", 50.0.into(), Domain::Real(1.0, 100.0)),
            ("copies", 1.into(), Domain::Whole(1, 8)),
        ]
        .map(|(name, default, domain)| Parameter {
            name: name.into(),
            default,
            domain,
        });
        let goal = Goal {
            limits: vec![Limits::from_keys(&[("max_extra_load".into(), 0.1)].into())],
            baseline: vec![vec![Figures::default(); 8]],
            min_effect: 0.02,
        };
        let mut replays = 0;
        let mut measure = |all: &[&Params], seeds: Range<u32>| {
            replays += all.len() * seeds.len();
            let one = |params: &&Params| {
                let [delay, copies] =
                    ["delay", "copies"].map(|name| params[name].as_f64().unwrap());
                let figures = Figures {
                    cost: delay + 5.0 * (copies - 3.0).abs(),
                    extra_load: Some(1.0 / delay),
                    ..Figures::default()
                };
                (copies <= 6.0)
                    .then(|| vec![vec![figures; seeds.len()]])
                    .ok_or("it crashed".to_owned())
            };
            Ok::<_, ()>(all.iter().map(one).collect())
        };
        let mut search = Search::new(&parameters, &goal, Seed::from_bits(seed));
        while search.trials() < 100 {
            search
                .step(
                    search.trials() as f64 / 100.0,
                    100 - search.trials(),
                    &mut measure,
                )
                .unwrap();
        }
        search.finish(&mut measure).unwrap();
        (search.points(), replays)
    }

    #[test]
    fn it_finds_the_edge_of_the_limit_with_few_seeds_for_poor_settings() {
        for seed in 0..20 {
            let (points, replays) = searched(seed);
            let best = best_of(&points).unwrap();
            assert!(
                best.extra_load <= 0.1 && best.cost < 10.5 && replays < 400,
                "{best:?} {replays}"
            );
            let front = front_of(&points);
            assert!(
                front.is_sorted_by(|a, b| a.extra_load < b.extra_load && a.cost > b.cost)
                    && front.contains(best)
            );
            assert!(
                front[0].extra_load <= 0.02 && front[front.len() - 1].extra_load > 0.2,
                "{front:?}"
            );
        }
    }
}
