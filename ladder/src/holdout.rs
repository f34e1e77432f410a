//! Whether a gain carries over to levels that the program has not seen.

use serde::{Deserialize, Serialize};
use tailbench_runner::Replay;

use crate::stats::{Estimate, log_gain, mean};
use crate::{
    Bench, Cell, Judged, Level, Measured, Outcome, Pair, Plan, Side, Stage, Standard, Stopped,
    sibling,
};

/// A gain carries over if the siblings may show at least this share of it, on a log scale.
const CARRIED: f64 = 2.0 / 3.0;

/// A verdict's `holdout`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holdout {
    /// The geometric mean over levels of the ratio on the siblings.
    pub score: f64,
    /// Whether any level is.
    pub overfit: bool,
    /// How many each level had.
    pub siblings: u32,
    /// In the order of the verdict's own.
    pub levels: Vec<HeldOut>,
}

/// One level's siblings. Ratios are geometric means of baseline cost over candidate cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct HeldOut {
    pub level: String,
    pub verdict: Outcome,
    /// On the level itself.
    pub seen_ratio: Option<f64>,
    /// `None` if a program was too slow for the virtual clock on a sibling.
    pub ratio: Option<f64>,
    pub ratio_interval: Option<[f64; 2]>,
    pub overfit: bool,
}

/// Both programs on one sibling.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct SiblingReplay {
    pub level: Level,
    pub seed: tailbench_model::Seed,
    pub replays: Option<Pair<Replay>>,
}

impl Plan {
    /// For each level, one virtual replay of both programs on each of as many siblings as it has seeds.
    pub fn measure_siblings(&self, bench: &Bench<'_>) -> Result<Vec<Vec<SiblingReplay>>, Stopped> {
        let draw = |level: &Level, index| {
            let seed = level.seed(self.seed, "sibling", index);
            (
                Level {
                    name: format!("a sibling of {}", level.name),
                    scenario: sibling(&level.scenario, seed),
                },
                seed,
            )
        };
        let siblings: Vec<_> = self
            .levels
            .iter()
            .flat_map(|level| (0..self.effort.seeds).map(move |index| draw(level, index)))
            .collect();
        let cells = siblings.iter().flat_map(|(level, seed)| {
            Side::BOTH.map(|side| Cell {
                program: side as usize,
                level,
                scenario: &level.scenario,
                seed: *seed,
            })
        });
        let mut replays = bench
            .virtual_replays(Stage::Holdout, &cells.collect::<Vec<_>>())?
            .into_iter();
        let mut done = siblings.into_iter().map(|(level, seed)| SiblingReplay {
            level,
            seed,
            replays: Pair::from_fn(|_| replays.next().flatten()).both(),
        });
        Ok(self
            .levels
            .iter()
            .map(|_| done.by_ref().take(self.effort.seeds as usize).collect())
            .collect())
    }
}

impl Holdout {
    /// Sets each level's siblings beside the level itself.
    pub fn judge(
        judged: &[Judged],
        measured: &[Pair<Measured>],
        siblings: &[Vec<SiblingReplay>],
        standard: Standard,
    ) -> Self {
        let level =
            |((judged, measured), siblings): ((&Judged, &Pair<Measured>), &Vec<SiblingReplay>)| {
                let seen: Vec<f64> = measured
                    .evidence()
                    .seeds
                    .iter()
                    .map(|pair| log_gain(pair.map(|figures| figures.cost)))
                    .collect();
                let gain = |sibling: &SiblingReplay| {
                    Some(log_gain(
                        sibling.replays.as_ref()?.map(|replay| replay.report.cost),
                    ))
                };
                let unseen: Option<Vec<f64>> = siblings.iter().map(gain).collect();
                held_out(
                    &judged.verdict.level,
                    judged.verdict.verdict,
                    &seen,
                    unseen.as_deref(),
                    standard,
                )
            };
        let levels: Vec<_> = judged
            .iter()
            .zip(measured)
            .zip(siblings)
            .map(level)
            .collect();
        Self {
            score: mean(levels.iter().map(|level| level.ratio.map_or(0.0, f64::ln))).exp(),
            overfit: levels.iter().any(|level| level.overfit),
            siblings: siblings.first().map_or(0, Vec::len) as u32,
            levels,
        }
    }
}

/// Siblings differ in scale, so they are compared by the logarithm of the ratio, not the difference.
fn held_out(
    name: &str,
    on_level: Outcome,
    seen: &[f64],
    unseen: Option<&[f64]>,
    standard: Standard,
) -> HeldOut {
    let seen = (!seen.is_empty()).then(|| mean(seen.iter().copied()));
    let unseen = unseen.map(|gains| Estimate::of(gains, standard.levels));
    let verdict = match unseen {
        None => Outcome::Inconclusive,
        Some(gain) if !gain.counts(standard.min_effect) => Outcome::Unchanged,
        Some(gain) if gain.mean > 0.0 => Outcome::Improved,
        Some(_) => Outcome::Regressed,
    };
    // A gain in CPU time alone does not show on the virtual clock, so there is none to carry.
    let gained = seen.filter(|&seen| on_level == Outcome::Improved && seen >= standard.min_effect);
    let lost = gained
        .is_some_and(|seen| unseen.is_none_or(|gain| gain.mean + gain.half_width < CARRIED * seen));
    HeldOut {
        level: name.into(),
        verdict,
        seen_ratio: seen.map(f64::exp),
        ratio: unseen.map(|gain| gain.mean.exp()),
        ratio_interval: unseen.map(|gain| gain.interval(0.0).map(f64::exp)),
        overfit: lost || (verdict == Outcome::Regressed && on_level != Outcome::Regressed),
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    #[test]
    fn a_level_is_overfit_when_its_gain_is_clearly_lost_or_its_siblings_regress() {
        let overfit = |on_level, seen: f64, unseen: Option<(f64, f64)>| {
            let unseen = unseen.map(|(mean, spread)| [mean - spread, mean + spread].repeat(8));
            held_out(
                "",
                on_level,
                &[seen],
                unseen.as_deref(),
                Standard {
                    min_effect: 0.02,
                    levels: 5,
                },
            )
            .overfit
        };
        assert!(
            overfit(Improved, 3.0, Some((0.0, 0.0))) && overfit(Improved, 3.0, Some((1.5, 0.1)))
        );
        assert!(overfit(Improved, 3.0, None) && overfit(Unchanged, 0.0, Some((-0.5, 0.1))));
        assert!(
            !overfit(Improved, 3.0, Some((2.5, 0.1))) && !overfit(Improved, 3.0, Some((1.5, 2.0)))
        );
        assert!(
            !overfit(Regressed, -1.0, Some((-1.0, 0.1)))
                && !overfit(Improved, 0.0, Some((0.0, 0.0)))
        );
    }
}
