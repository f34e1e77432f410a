//! Which settings a search tries in other worlds, and what it does when one harms there.

use super::Search;
use crate::tune::{Care, Params, Point, Rig, best_of, defaults};

/// While the search goes on, the best is tried in other worlds only if it costs less than this share of one that survived.
const WORTH_VETTING: f64 = 0.99;

fn beats_plainly(point: &Point, other: &Point) -> bool {
    let lowered = Point {
        cost: WORTH_VETTING * other.cost,
        ..other.clone()
    };
    point.order(&lowered).is_lt()
}

/// `setting`, once for each value that differs from `defaults`, with that one restored. A retreat moves several values at
/// once, and often only one of them did the harm.
pub(super) fn each_restored(setting: &Params, defaults: &Params) -> Vec<Params> {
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

impl Search<'_> {
    /// Tries the best in other worlds, and then the next best, until one survives. Returns whether one did.
    pub(super) fn vet<R: Rig>(&mut self, care: Care, rig: &mut R) -> Result<bool, R::Error> {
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
    pub(super) fn vet_early<R: Rig>(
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
    pub(super) fn is_near_a_survivor(&self) -> bool {
        let survivors = self
            .trials
            .iter()
            .filter(|one| one.care.is_some() && one.harms_if.is_none());
        let mut survivors = survivors.filter_map(|one| self.point(one, self.goal.seeds()));
        best_of(&self.points())
            .is_some_and(|best| survivors.any(|known| !beats_plainly(best, &known)))
    }

    /// Follows the vetoes' proposals for as long as no setting survives. They are few, and the budget does not limit them.
    pub(super) fn retreat<R: Rig>(&mut self, care: Care, rig: &mut R) -> Result<(), R::Error> {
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
    pub(super) fn undo_idle_moves<R: Rig>(&mut self, rig: &mut R) -> Result<(), R::Error> {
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
}
