//! From a level's figures to its verdict. `docs/verdict.md` gives the rule and its reasons.

use super::Figures;
use super::evidence::{Lack, LevelFigures, Repeat};
use super::figures::{as_change, differences, means};
use super::level::{Delta, LevelVerdict, Noise, Outcome, Reason, Settle, Wall};
use super::overhead::Overhead;
use super::seeds::{Bar, LARGE, Sight};
use super::stats::{Estimate, LEAST_COST, mean, median};
use crate::plan::{MAX_REPEATS, MIN_REPEATS, Pair, Side};

/// A level's verdict, with what the eval's own verdict needs of it.
#[derive(Clone, Debug)]
pub struct Judged {
    /// As the eval's verdict shows it.
    pub verdict: LevelVerdict,
    /// Baseline cost over candidate cost.
    pub ratio: f64,
    /// What evidence was missing, if any.
    pub lack: Option<Lack>,
}

/// One figure's paired differences, candidate minus baseline.
struct Differences {
    /// Over the virtual seeds; or over the wall pairs, where there are none.
    estimate: Estimate,
    /// For each wall pair, what the real machine added to the candidate beyond what it added to the baseline.
    overheads: Vec<f64>,
    /// That of the estimate, in milliseconds.
    ends: [f64; 2],
    /// For each wall pair, the difference itself.
    raw: Vec<f64>,
}

impl Differences {
    fn of(figures: &LevelFigures, bar: &Bar, figure: fn(&Figures) -> f64) -> Self {
        let difference = |pair: &Pair<Figures>| pair.map(figure).difference();
        let raw: Vec<f64> = figures
            .repeats
            .iter()
            .map(|repeat| difference(&repeat.wall))
            .collect();
        let seeds = differences(&figures.seeds, figure);
        let added =
            |repeat: &Repeat| Some(difference(&repeat.wall) - difference(repeat.twin.as_ref()?));
        let overheads = figures.repeats.iter().map(added).collect::<Option<_>>();
        let estimate = bar.estimate(if seeds.is_empty() { &raw } else { &seeds });
        Self {
            estimate,
            ends: estimate
                .interval(0.0)
                .map(|end| as_change(&figures.seeds, figure, end)),
            overheads: overheads.filter(|_| !seeds.is_empty()).unwrap_or_default(),
            raw,
        }
    }

    /// The median, since one request that slips past its deadline moves a single pair by a hundred milliseconds.
    fn overhead(&self) -> f64 {
        median(&self.overheads)
    }

    fn interval(&self) -> [f64; 2] {
        self.ends.map(|end| end + self.overhead())
    }

    fn delta(&self) -> f64 {
        self.estimate.mean + self.overhead()
    }
}

/// Whether there are values, and `holds` fails for at most one in `allowance` of them.
fn nearly_all(values: &[f64], allowance: usize, holds: impl Fn(f64) -> bool) -> bool {
    let exceptions = values.iter().filter(|&&value| !holds(value)).count();
    !values.is_empty() && exceptions <= values.len() / allowance
}

fn means_if_any(pairs: &[Pair<Figures>]) -> Option<Pair<Figures>> {
    (!pairs.is_empty()).then(|| means(pairs))
}

/// All that the rule looks at on one level.
struct Case<'a> {
    figures: &'a LevelFigures,
    sight: Sight,
    cost: Differences,
    overhead: Overhead,
    /// Means over the wall replays.
    wall: Option<Pair<Figures>>,
    /// Mean costs over the virtual replays, or else over the wall ones.
    costs: Pair<f64>,
    /// The smallest change that counts, in milliseconds.
    least: f64,
    /// The smallest overhead that counts. It goes by the cheaper program, which is the one that would feel it.
    least_overhead: f64,
}

impl Case<'_> {
    fn costs_real_time(&self) -> bool {
        let least = self.least_overhead;
        self.overhead.is_constant(Side::Candidate, least)
            || self.overhead.is_clear(Side::Candidate, least)
    }

    /// The first rule that fits decides.
    fn reason(&self) -> Reason {
        let Self { cost, least, .. } = self;
        let delta = cost.delta();
        // The raw pairs are checked too, since a program could cancel a bad wall replay with a bad twin.
        let raw_is_worse = nearly_all(&cost.raw, 10, |raw| raw >= *least);
        let raw_is_better = nearly_all(&cost.raw, 10, |raw| raw <= -least);
        let gain_survives = cost.overheads.is_empty()
            || nearly_all(&cost.overheads, 5, |overhead| {
                cost.estimate.mean + overhead < 0.0
            });
        let raw_is_far_worse = median(&cost.raw) > LARGE * self.costs.baseline;
        let is_confirmed = delta <= -least && gain_survives && !raw_is_worse && !raw_is_far_worse;
        let saves_real_time =
            self.overhead.is_clear(Side::Baseline, self.least_overhead) && raw_is_better;
        let too_slow = self.figures.lack == Some(Lack::TooSlow);

        let reason = match self.sight {
            _ if self.costs_real_time() && delta >= *least => Reason::CostsRealTime,
            _ if too_slow && raw_is_worse => Reason::CostsRealTime,
            Sight::Better if is_confirmed => Reason::LowerTail,
            Sight::Better => Reason::NotConfirmed,
            _ if saves_real_time && delta <= -least => Reason::SavesRealTime,
            Sight::Worse => Reason::HigherTail,
            Sight::Open if cost.estimate.mean.abs() > LARGE * self.costs.baseline => {
                Reason::TooFewSeeds
            }
            Sight::Open | Sight::Same => Reason::WithinNoise,
        };
        match self.figures.lack {
            _ if reason.outcome() == Outcome::Regressed => reason,
            Some(Lack::TooSlow) => Reason::TooSlow,
            Some(Lack::Disturbed) => Reason::Disturbed,
            None => reason,
        }
    }

    /// Baseline cost over candidate cost. Real time enters only where it is more than noise, so that a seed
    /// repeats the score.
    fn ratio(&self, reason: Reason) -> f64 {
        let Self { cost, costs, .. } = self;
        let plain = costs.baseline / costs.candidate;
        let charged = costs.baseline / (costs.candidate + cost.overhead().max(0.0));
        let on_wall = self.wall.map_or(1.0, |wall| {
            wall.baseline.cost.max(LEAST_COST) / wall.candidate.cost.max(LEAST_COST)
        });
        match reason {
            Reason::SavesRealTime => {
                (costs.baseline - cost.overhead().max(median(&cost.raw))) / costs.candidate
            }
            Reason::NotConfirmed => charged.min(on_wall),
            _ if self.costs_real_time() || self.overhead.is_chargeable(self.least_overhead) => {
                charged
            }
            Reason::CostsRealTime => on_wall,
            _ => plain,
        }
    }

    /// What more would settle a level that is neither better nor worse.
    fn settle(&self, reason: Reason, bar: &Bar) -> Option<Settle> {
        let repeats = self.figures.repeats.len() as u32;
        let has = self.figures.seeds.len() as u32;
        let wants = || bar.seeds_to_settle(self.cost.estimate, self.least);
        match reason {
            Reason::TooFewSeeds => Some(Settle::Seeds(wants().max(has + 1))),
            Reason::WithinNoise if self.sight == Sight::Open => Some(wants())
                .filter(|&wants| wants > has)
                .map(Settle::Seeds),
            Reason::NotConfirmed | Reason::Disturbed => Some(Settle::Repeat(
                (3 * repeats).clamp(MIN_REPEATS, MAX_REPEATS),
            )),
            Reason::TooSlow if repeats == 0 => Some(Settle::Repeat(MIN_REPEATS)),
            _ => None,
        }
    }
}

/// Decides the level `name`, on the seeds that [`Bar::seeds_wanted`] asked for.
pub fn judge_level(name: &str, figures: &LevelFigures, bar: &Bar) -> Judged {
    let wall = means_if_any(&Vec::from_iter(
        figures.repeats.iter().map(|repeat| repeat.wall),
    ));
    let shown = means_if_any(&figures.seeds).or(wall);
    let figures = &figures.on_one_scale();
    let costs = shown
        .unwrap_or_default()
        .map(|figures| figures.cost.max(LEAST_COST));
    let has_seeds = !figures.seeds.is_empty();
    let case = Case {
        figures,
        sight: if has_seeds {
            bar.look(&figures.seeds)
        } else {
            Sight::Same
        },
        cost: Differences::of(figures, bar, |figures| figures.cost),
        overhead: Overhead::of(if has_seeds { &figures.repeats } else { &[] }),
        wall,
        costs,
        least: bar.min_effect * costs.baseline,
        least_overhead: bar.min_effect * costs.baseline.min(costs.candidate),
    };
    let reason = case.reason();
    let cost = &case.cost;
    let cvar_99 = Differences::of(figures, bar, |figures| figures.cvar_99);
    let has_overhead = !cost.overheads.is_empty();
    let percent = |ms: f64| 100.0 * ms / costs.baseline;
    let verdict = LevelVerdict {
        level: name.into(),
        verdict: reason.outcome(),
        reason,
        saturated: shown.is_some_and(|pair| {
            pair.baseline
                .failure_rate()
                .max(pair.candidate.failure_rate())
                > 0.01
        }),
        baseline: shown.map(|pair| pair.baseline),
        candidate: shown.map(|pair| pair.candidate),
        wall: wall.map(|wall| Wall {
            baseline_cvar_99: wall.baseline.cvar_99,
            candidate_cvar_99: wall.candidate.cvar_99,
            overhead: has_overhead.then(|| cost.overhead()),
            overhead_cvar_99: has_overhead.then(|| cvar_99.overhead()),
        }),
        delta: shown.map(|_| Delta {
            cvar_99: cvar_99.delta(),
            cvar_99_interval: cvar_99.interval(),
            cost: cost.delta(),
            cost_interval: cost.interval(),
            cost_pct: percent(cost.delta()),
        }),
        noise: Noise {
            replay_sd: case.overhead.noise(Side::Baseline),
            seed_sd: has_seeds.then_some(cost.estimate.sd),
            detectable_pct: shown.map(|_| percent(cost.estimate.half_width.max(case.least))),
            seeds: figures.seeds.len() as u32,
            repeats: figures.repeats.len() as u32,
        },
        settle: case.settle(reason, bar),
        diagnosis: None,
    };
    Judged {
        verdict,
        ratio: case.ratio(reason),
        lack: figures.lack,
    }
}

/// For a candidate that is too slow for the virtual clock: whether the wall replays show that it is no worse.
pub fn is_cleared_by_the_wall(figures: &LevelFigures, bar: &Bar) -> bool {
    let costs: Vec<Pair<f64>> = figures
        .on_one_scale()
        .repeats
        .iter()
        .map(|repeat| repeat.wall.map(|figures| figures.cost))
        .collect();
    let least = bar.min_effect * mean(costs.iter().map(|pair| pair.baseline));
    let raw: Vec<f64> = costs.into_iter().map(Pair::difference).collect();
    mean(raw.iter().copied()) < least && nearly_all(&raw, 5, |raw| raw < least)
}

/// Whether a level that is still open looks over a tenth worse. A few seeds on which it collapses give a small t
/// however bad they are, so not being shown to be worse is not enough.
pub fn may_be_worse(level: &Judged) -> bool {
    let LevelVerdict {
        reason,
        baseline,
        candidate,
        ..
    } = level.verdict;
    match reason {
        Reason::TooFewSeeds | Reason::NotConfirmed => level.ratio * (1.0 + LARGE) < 1.0,
        // The host cannot disturb the virtual seeds, so it is no excuse for them.
        Reason::Disturbed => baseline
            .zip(candidate)
            .is_some_and(|(baseline, candidate)| candidate.cost > (1.0 + LARGE) * baseline.cost),
        _ => false,
    }
}

/// Whether something rules out `improved` without being a regression.
fn is_held_back(levels: &[Judged]) -> bool {
    levels
        .iter()
        .any(|level| level.lack.is_some() || may_be_worse(level))
}

/// The verdict over all levels. Missing evidence is never a way to `improved`.
pub fn overall(levels: &[Judged]) -> Outcome {
    let any = |outcome| levels.iter().any(|level| level.verdict.verdict == outcome);
    if any(Outcome::Regressed) {
        Outcome::Regressed
    } else if any(Outcome::Improved) && score(levels) > 1.0 {
        Outcome::Improved
    } else if any(Outcome::Inconclusive) {
        Outcome::Inconclusive
    } else {
        Outcome::Unchanged
    }
}

/// The number to maximise. No gain elsewhere buys a regression, or makes up for missing evidence.
pub fn score(levels: &[Judged]) -> f64 {
    let regressed = levels
        .iter()
        .filter(|level| level.verdict.verdict == Outcome::Regressed);
    let worst = regressed.map(|level| level.ratio).min_by(f64::total_cmp);
    let score = worst.unwrap_or_else(|| mean(levels.iter().map(|level| level.ratio.ln())).exp());
    if is_held_back(levels) {
        score.min(1.0)
    } else {
        score
    }
}
