//! Races settings: all get a few seeds, and only those that could be the best get the rest.

#[cfg(test)]
mod tests;
mod vetting;

use tailbench_model::Seed;

use self::vetting::each_restored;
use super::proposal::Proposer;
use super::{Care, Goal, Measured, Parameter, Params, Point, Rig, best_of, defaults, front_of};

/// How many settings are tried at once. It is fixed, so that a seed repeats on any host.
const BATCH: usize = 4;

/// A setting gets more seeds unless those so far make it this much costlier than the best.
const CONTENDS: [f64; 3] = [1.1, 1.02, 1.005];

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

struct Trial {
    params: Params,
    figures: Measured,
    /// How hard it has been tried in other worlds.
    care: Option<Care>,
    harms_if: Option<String>,
}

impl Trial {
    fn seeds(&self) -> usize {
        self.figures.as_ref().map_or(0, |levels| levels[0].len())
    }
}

/// One search. It may be left at any point, and still has its best.
pub struct Search<'a> {
    proposer: Proposer<'a>,
    goal: &'a Goal,
    /// The first has the defaults.
    trials: Vec<Trial>,
    /// What the latest veto proposed.
    instead: Option<Params>,
    /// Where the defaults did harm: the first setting that survived, with each value in turn back at its default.
    ways_back: Vec<Params>,
}

impl<'a> Search<'a> {
    /// `seed` decides its proposals.
    pub fn new(parameters: &'a [Parameter], goal: &'a Goal, seed: Seed) -> Self {
        Self {
            proposer: Proposer::new(parameters, seed),
            goal,
            trials: Vec::new(),
            instead: None,
            ways_back: Vec::new(),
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
        let figures = trial.figures.as_ref().ok()?;
        (trial.seeds() >= seeds).then(|| Point {
            harms_if: trial.harms_if.clone(),
            ..self.goal.point(&trial.params, figures, seeds)
        })
    }

    /// How many seeds a setting has after each round of its race.
    fn rounds(&self) -> [usize; 4] {
        [8, 4, 2, 1].map(|part| self.goal.seeds().div_ceil(part))
    }

    fn position(&self, params: &Params) -> Option<usize> {
        self.trials.iter().position(|trial| trial.params == *params)
    }

    fn position_of_best(&self) -> Option<usize> {
        self.position(&best_of(&self.points())?.params)
    }

    /// Brings the trials at these positions up to `seeds`.
    fn extend<R: Rig>(
        &mut self,
        positions: &[usize],
        seeds: usize,
        rig: &mut R,
    ) -> Result<(), R::Error> {
        for has in 0..seeds {
            let mut batch = positions.to_vec();
            batch.retain(|&at| self.trials[at].figures.is_ok() && self.trials[at].seeds() == has);
            if batch.is_empty() {
                continue;
            }
            let params = Vec::from_iter(batch.iter().map(|&at| &self.trials[at].params));
            let measured = rig.measure(&params, has as u32..seeds as u32)?;
            for (position, more) in batch.into_iter().zip(measured) {
                match (&mut self.trials[position].figures, more) {
                    (Ok(levels), Ok(more)) => {
                        for (level, more) in levels.iter_mut().zip(more) {
                            level.extend(more);
                        }
                    }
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
            care: None,
            harms_if: None,
        });
        self.trials.len() - 1
    }

    /// Tries up to `most` more settings, with the share `spent` of the budget gone. Returns whether it found any.
    pub fn step<R: Rig>(&mut self, spent: f64, most: usize, rig: &mut R) -> Result<bool, R::Error> {
        if self.trials.is_empty() {
            let position = self.add(defaults(self.proposer.parameters));
            self.extend(&[position], self.goal.seeds(), rig)?;
            self.retreat(Care::Brief, rig)?;
            self.ways_back = self.position_of_best().map_or(Vec::new(), |best| {
                each_restored(&self.trials[best].params, &self.trials[position].params)
            });
            return Ok(true);
        }
        let mut racing = Vec::new();
        for _ in 0..most.min(BATCH) {
            let params = self.propose(spent);
            racing.extend(params.map(|params| self.add(params)));
        }
        let found_any = !racing.is_empty();
        let best = self.position_of_best();
        for (round, seeds) in self.rounds().into_iter().enumerate() {
            self.extend(&racing, seeds, rig)?;
            let bar = best.and_then(|best| self.point(&self.trials[best], seeds));
            let contends = |&position: &usize| {
                let Some(mut point) = self.point(&self.trials[position], seeds) else {
                    return false;
                };
                // On the very first seeds, a small gain may look like none.
                let is_idle = |bar| point.order(bar).is_eq() || (round > 0 && point.is_like(bar));
                if bar.as_ref().is_some_and(is_idle) {
                    return false;
                }
                point.cost /= CONTENDS.get(round).unwrap_or(&1.0);
                bar.as_ref().is_none_or(|bar| point.order(bar).is_lt())
            };
            racing.retain(contends);
            if let Some(bar) = bar.filter(|bar| round == 1 && bar.harms_if.is_none()) {
                self.vet_early(&mut racing, &bar, seeds, rig)?;
            }
        }
        if !self.is_near_a_survivor() {
            self.vet(Care::Brief, rig)?;
        }
        Ok(found_any)
    }

    /// Gives every seed to the settings that mark out the front, and makes sure of the best.
    pub fn finish<R: Rig>(&mut self, rig: &mut R) -> Result<(), R::Error> {
        let front = front_of(&self.points_on(self.rounds()[0]));
        let under = |load: &f64| {
            let within = front.iter().rfind(|point| point.extra_load <= *load);
            self.position(&within.or(front.first())?.params)
        };
        let mut positions: Vec<usize> = LOADS.iter().filter_map(under).collect();
        positions.dedup();
        self.extend(&positions, self.goal.seeds(), rig)?;
        if self.vet(Care::Brief, rig)? {
            self.undo_idle_moves(rig)?;
        }
        match best_of(&self.points()) {
            // Nothing will be advised.
            Some(best) if best.harms_if.is_none() && !best.gains_on(&self.goal.plain()) => Ok(()),
            _ => self.retreat(Care::Thorough, rig),
        }
    }

    /// A way back, or what the latest veto proposed, or else the proposer's next.
    fn propose(&mut self, spent: f64) -> Option<Params> {
        let finished = self.points();
        let begun = self.points_on(self.rounds()[0]);
        let is_new = |params: &Params| self.trials.iter().all(|trial| trial.params != *params);
        self.ways_back.retain(is_new);
        let instead = self
            .ways_back
            .pop()
            .or_else(|| self.instead.take().filter(is_new));
        instead.or_else(|| {
            self.proposer
                .propose(spent, best_of(&finished), &begun, is_new)
        })
    }
}
