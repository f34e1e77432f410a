//! From a level's figures to its verdict. `docs/verdict.md` gives the rule and its reasons.

use super::evidence::{Lack, LevelFigures, Repeat};
use super::level::{Delta, LevelVerdict, Noise, Outcome, Reason, Settle, Wall};
use crate::judge::Figures;
use crate::judge::stats::{Estimate, LEAST_COST, mean, median, samples_needed, standard_deviation};
use crate::plan::{MAX_REPEATS, MAX_SEEDS, Pair};

/// What a change must clear.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Bar {
    /// The smallest change that counts, as a fraction of the baseline's cost.
    pub min_effect: f64,
    /// How many levels share the 5% chance of a false alarm.
    pub levels: usize,
}

impl Bar {
    /// For an eval of `levels` levels.
    pub fn new(min_effect: f64, levels: usize) -> Self {
        Self { min_effect, levels }
    }
}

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
    /// `v`; or the raw wall pairs, where there are no virtual replays.
    estimate: Estimate,
    /// What the real machine added to the candidate, beyond what it added to the baseline.
    r: Vec<f64>,
    raw: Vec<f64>,
}

impl Differences {
    fn of(evidence: &LevelFigures, bar: Bar, figure: fn(&Figures) -> f64) -> Self {
        let difference = |pair: &Pair<Figures>| pair.map(figure).difference();
        let raw: Vec<f64> = evidence
            .repeats
            .iter()
            .map(|repeat| difference(&repeat.wall))
            .collect();
        let v: Vec<f64> = evidence.seeds.iter().map(difference).collect();
        let added =
            |repeat: &Repeat| Some(difference(&repeat.wall) - difference(repeat.twin.as_ref()?));
        let r = evidence
            .repeats
            .iter()
            .map(added)
            .collect::<Option<_>>()
            .filter(|_| !v.is_empty());
        Self {
            estimate: Estimate::of(if v.is_empty() { &raw } else { &v }, bar.levels),
            r: r.unwrap_or_default(),
            raw,
        }
    }

    fn overhead(&self) -> f64 {
        median(&self.r)
    }

    fn delta(&self) -> f64 {
        self.estimate.mean + self.overhead()
    }
}

fn every(values: &[f64], holds: impl Fn(f64) -> bool) -> bool {
    !values.is_empty() && values.iter().all(|&value| holds(value))
}

/// The first rule that fits decides. `m` is the smallest change that counts, in milliseconds.
fn decide(evidence: &LevelFigures, cost: &Differences, m: f64, floor: f64) -> Reason {
    let v = cost.estimate;
    let delta = cost.delta();
    let counts = !evidence.seeds.is_empty() && v.counts(m);
    let worse_in_every_pair = every(&cost.raw, |raw| raw >= m);
    let doubters = cost.r.iter().filter(|&r| v.mean + r >= 0.0).count();
    // The raw pairs are checked too, since a program could cancel a bad wall replay with a bad twin.
    let confirmed = delta <= -m && doubters <= cost.r.len() / 5 && !worse_in_every_pair;
    let too_slow = evidence.lack == Some(Lack::TooSlow);

    let reason = if (every(&cost.r, |r| r > floor) && delta >= m)
        || (too_slow && worse_in_every_pair)
    {
        Reason::CostsRealTime
    } else if counts && v.mean < 0.0 {
        if confirmed {
            Reason::LowerTail
        } else {
            Reason::NotConfirmed
        }
    } else if every(&cost.r, |r| r < -floor) && delta <= -m && every(&cost.raw, |raw| raw <= -m) {
        Reason::SavesRealTime
    } else if counts {
        Reason::HigherTail
    } else {
        Reason::WithinNoise
    };
    match evidence
        .lack
        .filter(|_| reason.outcome() != Outcome::Regressed)
    {
        Some(Lack::TooSlow) => Reason::TooSlow,
        Some(Lack::Disturbed) => Reason::Disturbed,
        None => reason,
    }
}

/// What more would settle a level that is neither better nor worse.
fn settle(
    reason: Reason,
    evidence: &LevelFigures,
    cost: &Differences,
    m: f64,
    bar: Bar,
) -> Option<Settle> {
    let v = cost.estimate;
    let repeats = evidence.repeats.len() as u32;
    let seeds = samples_needed(v.mean.abs().max(m), v.sd, bar.levels, MAX_SEEDS as usize) as u32;
    let could_hide_a_change =
        v.mean.abs() + v.half_width >= m && seeds as usize > evidence.seeds.len();
    match reason {
        Reason::WithinNoise if could_hide_a_change => Some(Settle::Seeds(seeds)),
        Reason::NotConfirmed | Reason::Disturbed => {
            Some(Settle::Repeat((3 * repeats).min(MAX_REPEATS)))
        }
        Reason::TooSlow if repeats == 0 => Some(Settle::Repeat(crate::plan::MIN_REPEATS)),
        _ => None,
    }
}

/// Decides the level `name`.
pub fn judge_level(name: &str, evidence: &LevelFigures, bar: Bar) -> Judged {
    let walls: Vec<Pair<Figures>> = evidence.repeats.iter().map(|repeat| repeat.wall).collect();
    let means = |pairs: &[Pair<Figures>]| {
        let of = |side| Figures::mean(&pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>());
        (!pairs.is_empty()).then(|| Pair::from_fn(of))
    };
    let shown = means(&evidence.seeds).or(means(&walls));
    let costs = shown
        .unwrap_or_default()
        .map(|figures| figures.cost.max(LEAST_COST));
    let cost = Differences::of(evidence, bar, |figures| figures.cost);
    let cvar_99 = Differences::of(evidence, bar, |figures| figures.cvar_99);

    let added: Option<Vec<f64>> = evidence
        .repeats
        .iter()
        .map(|repeat| Some(repeat.wall.baseline.cost - repeat.twin?.baseline.cost))
        .collect();
    let replay_sd = added.as_deref().and_then(standard_deviation);
    let m = bar.min_effect * costs.baseline;
    let floor = m.max(replay_sd.unwrap_or(0.0));
    let reason = decide(evidence, &cost, m, floor);

    // Real time enters the score only where it is more than noise, so that a seed repeats the score.
    let ratio = if reason == Reason::SavesRealTime {
        (costs.baseline - cost.overhead().max(median(&cost.raw))) / costs.candidate
    } else if reason == Reason::NotConfirmed || every(&cost.r, |r| r > floor) {
        costs.baseline / (costs.candidate + cost.overhead().max(0.0))
    } else if reason == Reason::CostsRealTime {
        means(&walls).map_or(1.0, |wall| wall.baseline.cost / wall.candidate.cost)
    } else {
        costs.baseline / costs.candidate
    };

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
        wall: means(&walls).map(|wall| Wall {
            baseline_cvar_99: wall.baseline.cvar_99,
            candidate_cvar_99: wall.candidate.cvar_99,
            overhead: (!cost.r.is_empty()).then(|| cost.overhead()),
            overhead_cvar_99: (!cost.r.is_empty()).then(|| cvar_99.overhead()),
        }),
        delta: shown.map(|_| Delta {
            cvar_99: cvar_99.delta(),
            cvar_99_interval: cvar_99.estimate.interval(cvar_99.overhead()),
            cost: cost.delta(),
            cost_interval: cost.estimate.interval(cost.overhead()),
            cost_pct: percent(cost.delta()),
        }),
        noise: Noise {
            replay_sd,
            seed_sd: (!evidence.seeds.is_empty()).then_some(cost.estimate.sd),
            detectable_pct: shown.map(|_| percent(cost.estimate.half_width.max(m))),
            seeds: evidence.seeds.len() as u32,
            repeats: evidence.repeats.len() as u32,
        },
        settle: settle(reason, evidence, &cost, m, bar),
        diagnosis: None,
    };
    Judged {
        verdict,
        ratio,
        lack: evidence.lack,
    }
}

/// The verdict over all levels. Missing evidence is never a way to `improved`.
pub fn overall(levels: &[Judged]) -> Outcome {
    let any = |outcome| levels.iter().any(|level| level.verdict.verdict == outcome);
    if any(Outcome::Regressed) {
        Outcome::Regressed
    } else if any(Outcome::Improved) && levels.iter().all(|level| level.lack.is_none()) {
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
    if levels.iter().any(|level| level.lack.is_some()) {
        score.min(1.0)
    } else {
        score
    }
}
