//! Races settings: all get a few seeds, and only those that could be the best get the rest.

use tailbench_model::Seed;

use super::proposal::Proposer;
use super::{Care, Goal, Measured, Parameter, Params, Point, Rig, best_of, defaults, front_of};

/// How many settings are tried at once. It is fixed, so that a seed repeats on any host.
const BATCH: usize = 4;

/// A setting gets more seeds unless those so far make it this much costlier than the best.
const CONTENDS: [f64; 3] = [1.1, 1.02, 1.005];

/// While the search goes on, the best is tried in other worlds only if it costs less than this share of one that survived.
const WORTH_VETTING: f64 = 0.99;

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

fn beats_plainly(point: &Point, other: &Point) -> bool {
    let lowered = Point {
        cost: WORTH_VETTING * other.cost,
        ..other.clone()
    };
    point.order(&lowered).is_lt()
}

/// `setting`, once for each value that differs from `defaults`, with that one restored. A retreat moves several values at
/// once, and often only one of them did the harm.
fn each_restored(setting: &Params, defaults: &Params) -> Vec<Params> {
    let moved = defaults
        .iter()
        .filter(|(name, value)| setting[*name] != **value);
    let restored = moved.map(|(name, value)| {
        let mut params = setting.clone();
        params[name] = value.clone();
        params
    });
    restored.collect()
}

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

    /// Tries the best in other worlds, and then the next best, until one survives. Returns whether one did.
    fn vet<R: Rig>(&mut self, care: Care, rig: &mut R) -> Result<bool, R::Error> {
        while let Some(best) = self.position_of_best() {
            let trial = &self.trials[best];
            if trial.harms_if.is_some() || trial.care >= Some(care) {
                return Ok(trial.harms_if.is_none());
            }
            self.survives(best, care, rig)?;
        }
        Ok(false)
    }

    /// Tries the trial at `position` in other worlds.
    fn survives<R: Rig>(
        &mut self,
        position: usize,
        care: Care,
        rig: &mut R,
    ) -> Result<bool, R::Error> {
        let trial = &mut self.trials[position];
        if let Some(veto) = rig.veto(&trial.params, care)? {
            trial.harms_if = Some(veto.world);
            self.instead = veto.instead;
        }
        trial.care = Some(care);
        Ok(trial.harms_if.is_none())
    }

    /// Most settings that beat `bar` plainly do harm elsewhere, and need no more `seeds`. So those among `racing` are tried
    /// there at once, from the best, until one survives.
    fn vet_early<R: Rig>(
        &mut self,
        racing: &mut Vec<usize>,
        bar: &Point,
        seeds: usize,
        rig: &mut R,
    ) -> Result<(), R::Error> {
        let point =
            |&position: &usize| Some((position, self.point(&self.trials[position], seeds)?));
        let mut leaders = Vec::from_iter(racing.iter().filter_map(point));
        leaders.retain(|(_, point)| beats_plainly(point, bar));
        leaders.sort_by(|a, b| a.1.order(&b.1));
        for (position, _) in leaders {
            if self.survives(position, Care::Brief, rig)? {
                break;
            }
            racing.retain(|&other| other != position);
        }
        Ok(())
    }

    /// Whether the best so far is hardly better than a setting that has survived other worlds.
    fn is_near_a_survivor(&self) -> bool {
        let survivors = self
            .trials
            .iter()
            .filter(|one| one.care.is_some() && one.harms_if.is_none());
        let mut survivors = survivors.filter_map(|one| self.point(one, self.goal.seeds()));
        best_of(&self.points())
            .is_some_and(|best| survivors.any(|known| !beats_plainly(best, &known)))
    }

    /// Follows the vetoes' proposals for as long as no setting survives. They are few, and the budget does not limit them.
    fn retreat<R: Rig>(&mut self, care: Care, rig: &mut R) -> Result<(), R::Error> {
        while !self.vet(care, rig)?
            && let Some(params) = self.instead.take()
        {
            let known = self.position(&params);
            let position = known.unwrap_or_else(|| self.add(params));
            self.trials[position].harms_if = None;
            self.trials[position].care = None;
            self.extend(&[position], self.goal.seeds(), rig)?;
        }
        Ok(())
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

    /// Whether `params` give the very figures of the trial at `position`, which has had every seed.
    fn repeats<R: Rig>(
        &self,
        params: &Params,
        position: usize,
        rig: &mut R,
    ) -> Result<bool, R::Error> {
        let [first, all] = [self.rounds()[1], self.goal.seeds()];
        for seeds in [0..first, first..all]
            .into_iter()
            .filter(|seeds| !seeds.is_empty())
        {
            let own = rig
                .measure(&[params], seeds.start as u32..seeds.end as u32)?
                .remove(0);
            let known = self.trials[position].figures.iter().flatten();
            if own != Ok(known.map(|level| level[seeds.clone()].to_vec()).collect()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives the best setting its default wherever that changes no figure, unless it then harms elsewhere. Otherwise such a
    /// value, which may be a safeguard, would stay wherever chance had left it.
    fn undo_idle_moves<R: Rig>(&mut self, rig: &mut R) -> Result<(), R::Error> {
        let Some(best) = self.position_of_best() else {
            return Ok(());
        };
        let mut plainer = self.trials[best].params.clone();
        for (name, default) in defaults(self.proposer.parameters) {
            let mut next = plainer.clone();
            next[&name] = default;
            if next != plainer
                && self.position(&next).is_none()
                && self.repeats(&next, best, rig)?
            {
                plainer = next;
            }
        }
        if plainer != self.trials[best].params && rig.veto(&plainer, Care::Thorough)?.is_none() {
            self.trials[best].params = plainer;
            self.trials[best].care = Some(Care::Thorough);
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use tailbench_ladder::judge::Figures;
    use tailbench_ladder::plan::Limits;

    use super::*;
    use crate::tune::{Domain, Veto};

    /// The load is `1 / delay`, and the cost `delay` plus a penalty for each copy away from 3. Copies above 6 crash.
    struct Known {
        replays: usize,
        /// A shorter delay harms. A brief look misses that within 1 of it.
        harmless_from: f64,
    }

    impl Rig for Known {
        type Error = ();

        fn measure(&mut self, all: &[&Params], seeds: Range<u32>) -> Result<Vec<Measured>, ()> {
            self.replays += all.len() * seeds.len();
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
            Ok(all.iter().map(one).collect())
        }

        fn veto(&mut self, params: &Params, care: Care) -> Result<Option<Veto>, ()> {
            let delay = params["delay"].as_f64().unwrap();
            let mut instead = params.clone();
            instead["delay"] = (delay + 10.0).into();
            let harms = delay + f64::from(care == Care::Brief) < self.harmless_from;
            Ok(harms.then(|| Veto {
                world: "slower".into(),
                instead: (delay <= 90.0).then_some(instead),
            }))
        }
    }

    fn goal() -> Goal {
        let plain = Figures {
            cost: 1000.0,
            ..Figures::default()
        };
        Goal {
            limits: vec![Limits::from_keys(&[("max_extra_load".into(), 0.1)].into())],
            baseline: vec![vec![plain; 8]],
            min_effect: 0.02,
            max_mean_rise: 0.25,
        }
    }

    fn searched(seed: u64, harmless_from: f64) -> (Vec<Point>, usize) {
        let parameters = [
            ("delay", 50.0.into(), Domain::Real(1.0, 100.0)),
            ("copies", 1.into(), Domain::Whole(1, 8)),
        ]
        .map(|(name, default, domain)| Parameter {
            name: name.into(),
            default,
            domain,
        });
        let goal = goal();
        let mut rig = Known {
            replays: 0,
            harmless_from,
        };
        let mut search = Search::new(&parameters, &goal, Seed::from_bits(seed));
        while search.trials() < 100 {
            let tried = search.trials();
            search
                .step(tried as f64 / 100.0, 100 - tried, &mut rig)
                .unwrap();
        }
        search.finish(&mut rig).unwrap();
        (search.points(), rig.replays)
    }

    #[test]
    fn a_setting_that_harms_is_the_best_only_if_all_do() {
        for seed in 0..20 {
            let (points, _) = searched(seed, 65.0);
            let best = best_of(&points).unwrap();
            let delay = best.params["delay"].as_f64().unwrap();
            assert!(
                best.harms_if.is_none() && (65.0..76.0).contains(&delay),
                "{best:?}"
            );
            assert!(front_of(&points).contains(best));
            let (points, _) = searched(seed, 1000.0);
            assert!(best_of(&points).unwrap().harms_if.is_some());
        }
    }

    #[test]
    fn a_setting_that_changes_nothing_gets_no_more_seeds() {
        let fixed = |name: &str, value: i64| Parameter {
            name: name.into(),
            default: value.into(),
            domain: Domain::Whole(value, value),
        };
        let idle = Parameter {
            domain: Domain::Whole(1, 1000),
            ..fixed("idle", 1)
        };
        let parameters = [fixed("delay", 20), fixed("copies", 3), idle];
        let (goal, mut rig) = (
            goal(),
            Known {
                replays: 0,
                harmless_from: 0.0,
            },
        );
        let mut search = Search::new(&parameters, &goal, Seed::from_bits(1));
        for _ in 0..3 {
            search.step(0.0, 4, &mut rig).unwrap();
        }
        assert_eq!((search.trials(), rig.replays), (9, 8 + 8));
    }

    #[test]
    fn a_value_that_changes_nothing_ends_at_its_default() {
        let parameters = [("delay", 50, 100), ("copies", 3, 3), ("idle", 1, 100_000)].map(
            |(name, default, most)| Parameter {
                name: name.into(),
                default: default.into(),
                domain: Domain::Whole(default.min(3), most),
            },
        );
        let (goal, mut rig) = (
            goal(),
            Known {
                replays: 0,
                harmless_from: 0.0,
            },
        );
        let mut search = Search::new(&parameters, &goal, Seed::from_bits(1));
        for _ in 0..6 {
            search.step(0.0, 4, &mut rig).unwrap();
        }
        let best = |search: &Search<'_>| best_of(&search.points()).unwrap().params.clone();
        let found = best(&search);
        search.finish(&mut rig).unwrap();
        assert!(
            found["idle"] != 1
                && best(&search)["idle"] == 1
                && best(&search)["delay"] == found["delay"]
        );
    }

    #[test]
    fn each_way_back_restores_one_value_that_a_retreat_moved() {
        let params = |values: [i64; 3]| {
            Params::from_iter(
                ["a", "b", "c"]
                    .map(String::from)
                    .into_iter()
                    .zip(values.map(Into::into)),
            )
        };
        assert_eq!(
            each_restored(&params([5, 1, 7]), &params([1, 1, 1])),
            [params([1, 1, 7]), params([5, 1, 1])]
        );
    }

    #[test]
    fn it_finds_the_edge_of_the_limit_with_few_seeds_for_poor_settings() {
        for seed in 0..20 {
            let (points, replays) = searched(seed, 0.0);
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
