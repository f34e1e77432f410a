//! What a level's virtual seeds say, and whether more could say more.

use super::figures::{differences, means};
use super::stats::{Estimate, margin, mean, samples_to_find, standard_deviation};
use super::{Figures, LevelFigures};
use crate::plan::{MAX_SEEDS, Pair, Side, Workload};

/// How often an eval of a change that makes no difference may say `improved`, over all its levels and looks...
const FALSE_GAIN: f64 = 0.01;

/// ...and how often `regressed`. An optimiser keeps every false gain, and a false loss costs it only one idea.
const FALSE_LOSS: f64 = 0.025;

/// A mean that has moved by more than this share of the baseline's cost is never called unchanged.
pub(super) const LARGE: f64 = 0.1;

/// Before an eval ends in a gain, a level with no large gain of its own gets a second look, and at least this many seeds
/// if its class has them. A collapse on one seed in six is missed by 4 seeds half the time, and by 32 once in 340.
const SEEDS_BEFORE_GAIN: u32 = 16;

/// What a change must clear.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bar {
    /// The smallest change that counts, as a fraction of the baseline's cost.
    pub min_effect: f64,
    /// How many levels share the chance of a false alarm.
    pub levels: usize,
    /// The numbers of seeds at which a level is looked at. With none, there is one look at however many there are.
    looks: Vec<u32>,
}

impl Bar {
    /// For an eval of `levels` levels, with one look at each.
    pub fn new(min_effect: f64, levels: usize) -> Self {
        Self {
            min_effect,
            levels,
            looks: Vec::new(),
        }
    }

    /// The same, with the looks of `workload`.
    pub fn looking_as(self, workload: &Workload) -> Self {
        Self {
            looks: workload.looks(),
            ..self
        }
    }

    /// One level's part of the error, at the look with `seeds` seeds. The first look has half, and the others
    /// share the rest.
    fn share(&self, seeds: usize) -> f64 {
        let of_looks = match self.looks.len() {
            0 | 1 => 1.0,
            _ if seeds <= self.looks[0] as usize => 0.5,
            looks => 0.5 / (looks - 1) as f64,
        };
        of_looks / self.levels as f64
    }

    /// The mean of `differences`. Its interval reaches as far as a loss must to count.
    pub(super) fn estimate(&self, differences: &[f64]) -> Estimate {
        let sd = standard_deviation(differences).unwrap_or(0.0);
        let n = differences.len();
        Estimate {
            mean: mean(differences.iter().copied()),
            sd,
            half_width: margin(sd, n, FALSE_LOSS * self.share(n)),
        }
    }

    /// What these pairs say, taken as one look.
    pub(super) fn look(&self, seeds: &[Pair<Figures>]) -> Sight {
        let change = self.estimate(&differences(seeds, |figures| figures.cost));
        let least = self.min_effect * means(seeds).baseline.cost;
        let gain_margin = margin(change.sd, seeds.len(), FALSE_GAIN * self.share(seeds.len()));
        if -change.mean > gain_margin && -change.mean >= least {
            Sight::Better
        } else if change.mean > change.half_width && change.mean >= least {
            Sight::Worse
        } else if change.half_width > 0.0 && change.mean.abs() + change.half_width >= least {
            Sight::Open
        } else {
            Sight::Same
        }
    }

    /// How many seeds decide a level: those of the first look at which it is not open. That is more than
    /// `seeds` holds if the level needs another batch.
    pub fn seeds_wanted(&self, seeds: &[Pair<Figures>]) -> u32 {
        self.first_closed_look(seeds, 0)
    }

    /// What the first `count` seeds show, if there are that many.
    fn look_at(&self, seeds: &[Pair<Figures>], count: u32) -> Option<Sight> {
        seeds.get(..count as usize).map(|seen| self.look(seen))
    }

    fn first_closed_look(&self, seeds: &[Pair<Figures>], least: u32) -> u32 {
        let goes_on = |count: u32| count < least || self.look_at(seeds, count) == Some(Sight::Open);
        let first_closed = self.looks.iter().find(|&&count| !goes_on(count));
        first_closed
            .or(self.looks.last())
            .copied()
            .unwrap_or(seeds.len() as u32)
    }

    /// Each level's sight at its count of seeds.
    fn sights(&self, levels: &[LevelFigures], counts: &[u32]) -> Vec<Option<Sight>> {
        levels
            .iter()
            .zip(counts)
            .map(|(level, &count)| self.look_at(&level.seeds, count))
            .collect()
    }

    /// Once a level is worse, the eval is lost, and no level gets a later look.
    fn until_lost(&self, levels: &[LevelFigures], wanted: Vec<u32>) -> Vec<u32> {
        let sights = self.sights(levels, &wanted);
        let worse = wanted
            .iter()
            .zip(sights)
            .filter(|(_, sight)| *sight == Some(Sight::Worse));
        let lost_at = worse.map(|(&count, _)| count).min().unwrap_or(u32::MAX);
        wanted.into_iter().map(|count| count.min(lost_at)).collect()
    }

    /// The same as [`seeds_wanted`](Self::seeds_wanted), for the levels of one eval together.
    pub fn seeds_wanted_by(&self, levels: &[LevelFigures]) -> Vec<u32> {
        let alone = levels.iter().map(|level| self.seeds_wanted(&level.seeds));
        let wanted = self.until_lost(levels, alone.collect());
        let sights = self.sights(levels, &wanted);
        let is_won = sights.contains(&Some(Sight::Better))
            && !sights.contains(&Some(Sight::Worse))
            && !sights.contains(&None);
        if !is_won {
            return wanted;
        }
        let least = self
            .looks
            .get(1)
            .map_or(0, |&second| second.max(SEEDS_BEFORE_GAIN));
        let to_be_sure = |((level, &count), sight): ((&LevelFigures, &u32), _)| {
            let cost = |side| means(&level.seeds[..count as usize])[side].cost;
            if sight == Some(Sight::Better)
                && cost(Side::Candidate) < (1.0 - LARGE) * cost(Side::Baseline)
            {
                count
            } else {
                self.first_closed_look(&level.seeds, count.max(least))
            }
        };
        levels
            .iter()
            .zip(&wanted)
            .zip(sights)
            .map(to_be_sure)
            .collect()
    }

    /// The seeds with which one look would find `change`, or the smallest that counts, 9 times in 10.
    pub(super) fn seeds_to_settle(&self, change: Estimate, least: f64) -> u32 {
        let error = if change.mean < 0.0 {
            FALSE_GAIN
        } else {
            FALSE_LOSS
        };
        let size = change.mean.abs().max(least);
        samples_to_find(
            size,
            change.sd,
            error / self.levels as f64,
            MAX_SEEDS as usize,
        ) as u32
    }
}

/// What one look at a level's seeds shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sight {
    Better,
    Worse,
    /// Any change is smaller than the smallest that counts.
    Same,
    /// Noise could still hide a change that counts.
    Open,
}
