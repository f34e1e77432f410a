//! From what was measured to the levels' verdicts, the gates and the warnings.

use tailbench_ladder::judge::{
    Ageing, Bar, Ceiling, Holdout, Judged, Lack, LevelVerdict, Outcome, Reason, Wall,
    is_cleared_by_the_wall, judge_level, overall, score, score_interval,
};
use tailbench_ladder::measure::{Kind, Place, ReplaySet};
use tailbench_ladder::plan::Side;

use super::diagnose::diagnosis;
use super::inputs::Inputs;
use super::measure::Measurement;
use super::{ageing, warnings};
use crate::store::{Gate, Gates, Headroom, Warning};

/// What the replays show.
pub struct Conclusion {
    pub outcome: Outcome,
    pub score: f64,
    pub score_interval: [f64; 2],
    pub ceiling: Option<Ceiling>,
    /// Whether the wall clock had its say, or was not needed.
    pub saw_cpu_time: bool,
    pub levels: Vec<LevelVerdict>,
    /// What was left unmeasured, in phrases.
    pub cut_short: Vec<String>,
    pub holdout: Option<Holdout>,
    pub is_holdout_undecided: bool,
    pub headroom: Option<Headroom>,
    /// The gates that figures decide. The guard and parity are left at `Skip`.
    pub gates: Gates,
    /// A phrase for each level that did not regress, and that the candidate has not cleared either.
    pub doubts: Vec<String>,
    /// A phrase for each limit that the candidate breaks on each level.
    pub broken: Vec<String>,
    /// The levels whose gain is lost on their siblings.
    pub overfit: Vec<String>,
    /// The position of an open level that rules out `improved`, with the figure that looks worse and by how much.
    pub looks_worse: Option<(usize, (&'static str, f64))>,
    pub warnings: Vec<Warning>,
}

impl Conclusion {
    /// The levels that came out as `outcome`.
    pub fn having(&self, outcome: Outcome) -> impl Iterator<Item = &LevelVerdict> {
        let levels = self.levels.iter();
        levels.filter(move |level| level.verdict == outcome)
    }

    /// The names of those levels, as a list.
    pub fn names(&self, outcome: Outcome) -> String {
        Vec::from_iter(self.having(outcome).map(|level| &*level.level)).join(", ")
    }
}

/// What one level leaves open, beside its verdict.
struct Loose<'a> {
    name: &'a str,
    lacks_seeds: bool,
    lacks_walls: bool,
    ageing: Option<Ageing>,
    doubt: Option<String>,
}

/// Judges every level. It drops from `measurement` the seeds that the rule did not ask for.
pub fn conclude(inputs: &Inputs, measurement: &mut Measurement) -> Conclusion {
    let bar = inputs.bar();
    let positions = 0..inputs.levels.len();
    let all = Vec::from_iter(positions.clone().map(|at| measurement.replays.figures(at)));
    let wanted = bar.seeds_wanted_by(&all);
    for at in positions.clone() {
        measurement.replays.keep_seeds(at, wanted[at]);
    }
    let replays = &measurement.replays;
    let judge = |at: usize| judge(inputs, measurement, at, wanted[at], &bar);
    let (judged, loose): (Vec<Judged>, Vec<Loose<'_>>) = positions.map(judge).unzip();
    let outcome = overall(&judged);
    let levels = Vec::from_iter(judged.iter().map(|judged| judged.verdict.clone()));

    let mut cut_short = Vec::new();
    cut_short.extend(lacking("seeds", &loose, |level| level.lacks_seeds));
    cut_short.extend(lacking("wall replays", &loose, |level| level.lacks_walls));
    let has_siblings = replays
        .of(0, Side::Baseline, Kind::Sibling)
        .next()
        .is_some();
    let mut holdout = None;
    if inputs.holdout && !has_siblings && outcome == Outcome::Regressed {
        cut_short.push("the unseen levels".into());
    } else if inputs.holdout {
        holdout = Some(Holdout::of(
            &judged,
            replays,
            inputs.workload.siblings(),
            &bar,
        ));
    }
    let is_undecided = holdout.as_ref().is_some_and(|holdout| holdout.undecided);
    let held_out = holdout.iter().flat_map(|holdout| &holdout.levels);
    let overfit = Vec::from_iter(
        held_out
            .filter(|one| one.overfit)
            .map(|one| one.level.clone()),
    );
    let doubts = Vec::from_iter(loose.iter().filter_map(|level| level.doubt.clone()));
    let broken = broken_limits(inputs, &levels, measurement);
    let has_limits = loose
        .iter()
        .any(|level| inputs.rules.limits(level.name).any());
    let headroom = headroom(inputs, replays);

    let mut warnings = warnings::of_replays(&inputs.levels, replays);
    let ageings = loose.iter().map(|level| level.ageing);
    warnings.extend(ageing::warnings(&inputs.levels, replays, ageings));
    if !broken.is_empty() {
        let broken = broken.clone();
        warnings.push(Warning::BrokenLimit { broken });
    }
    if !overfit.is_empty() {
        let levels = overfit.clone();
        warnings.push(Warning::Overfit { levels });
    }
    warnings.extend(is_undecided.then_some(Warning::HoldoutUndecided));

    Conclusion {
        outcome,
        score: score(&judged),
        score_interval: score_interval(&judged),
        saw_cpu_time: inputs.workload.repeats > 0
            || levels.iter().any(|level| level.noise.repeats > 0),
        ceiling: Ceiling::of_eval(&judged, score(&judged)),
        gates: Gates {
            regression: Gate::of(true, outcome != Outcome::Regressed && doubts.is_empty()),
            limits: Gate::of(has_limits, broken.is_empty()),
            holdout: Gate::of(holdout.is_some() && !is_undecided, overfit.is_empty()),
            headroom: headroom.map_or(Gate::Skip, |(_, is_enough)| Gate::of(true, is_enough)),
            ..Gates::default()
        },
        looks_worse: (0..)
            .zip(&judged)
            .find_map(|(at, level)| Some((at, level.looks_worse?))),
        headroom: headroom.map(|(figures, _)| figures),
        is_holdout_undecided: is_undecided,
        levels,
        cut_short,
        holdout,
        doubts,
        broken,
        overfit,
        warnings,
    }
}

/// The level at `position`, for which the rule asked for `wanted` seeds.
fn judge<'a>(
    inputs: &'a Inputs,
    measurement: &Measurement,
    position: usize,
    wanted: u32,
    bar: &Bar,
) -> (Judged, Loose<'a>) {
    let replays = &measurement.replays;
    let name = &*inputs.levels[position].name;
    let ageing = ageing::unmeasured(inputs, replays, position, bar);
    let mut figures = replays.figures(position);
    figures.lack = figures.lack.or(ageing.map(|_| Lack::Ageing));
    let mut judged = judge_level(name, &figures, bar);
    let seeds = replays
        .pairs(position, Kind::Virtual)
        .filter_map(|(index, _)| {
            Some(
                replays
                    .get(Place::new(position, Side::Baseline, Kind::Virtual, index))?
                    .seed,
            )
        });
    let scenario = &inputs.levels[position].scenario;
    judged.verdict.ceiling = Ceiling::of_level(&judged, scenario, &Vec::from_iter(seeds));
    let level = &mut judged.verdict;

    if inputs.service.is_some() {
        show_as_wall_replays(level, inputs.levels[position].scenario.is_family());
    }
    let has_regressed = level.verdict == Outcome::Regressed;
    let lacks_seeds = figures.seeds.len() < wanted as usize && figures.lack != Some(Lack::TooSlow);
    let lacks_walls = figures.repeats.len() < inputs.workload.repeats as usize
        && !measurement.spared_walls.contains(&position);
    let is_too_slow =
        replays.too_slow(position, Side::Candidate).is_some() && level.reason == Reason::TooSlow;
    // Short wall replays speak for such a candidate only if they met its computing.
    let window = inputs.workload.window;
    let walls_show_enough =
        window.is_none_or(|short| replays.walls_met_the_computing(position, short.duration));
    let mut doubt = None;
    if lacks_seeds || (lacks_walls && !has_regressed) {
        level.reason = Reason::CutShort;
        level.verdict = Outcome::Inconclusive;
        level.settle = None;
        judged.looks_worse = None;
    } else if let Some((figure, _)) = judged.looks_worse {
        doubt = Some(format!(
            "it looks over a tenth worse on {name}, in {figure}"
        ));
    } else if !has_regressed
        && ageing.is_some_and(|ageing| ageing::could_be_a_loss(level, ageing, bar))
    {
        doubt = Some(format!(
            "it slows down with age on {name}, by enough to be worse there"
        ));
    } else if is_too_slow && !(walls_show_enough && is_cleared_by_the_wall(&figures, bar)) {
        doubt = Some(format!(
            "it is too slow for the virtual clock on {name}, and the wall clock did not clear it"
        ));
    }
    let from_virtual = measurement.diagnosis(position);
    level.diagnosis = diagnosis(inputs, replays, position, level, from_virtual);
    let loose = Loose {
        name,
        lacks_seeds,
        lacks_walls,
        ageing,
        doubt,
    };
    (judged, loose)
}

/// The rule took a service's pairs as it takes a family's seeds.
fn show_as_wall_replays(level: &mut LevelVerdict, is_family: bool) {
    level.noise.repeats = level.noise.seeds;
    // More pairs would be disturbed as these were.
    level.settle = level.settle.filter(|_| level.reason != Reason::Disturbed);
    for figures in level.baseline.iter_mut().chain(&mut level.candidate) {
        figures.drawn = is_family;
    }
    level.wall = level
        .baseline
        .zip(level.candidate)
        .map(|(baseline, candidate)| Wall {
            baseline_cvar_99: baseline.cvar_99,
            candidate_cvar_99: candidate.cvar_99,
            overhead: None,
            overhead_cvar_99: None,
        });
}

/// A phrase that names the levels which lack `what`, if any does.
fn lacking(what: &str, levels: &[Loose<'_>], lacks: fn(&Loose<'_>) -> bool) -> Option<String> {
    let names = Vec::from_iter(levels.iter().filter(|one| lacks(one)).map(|one| one.name));
    (!names.is_empty()).then(|| format!("the {what} of {}", names.join(", ")))
}

/// The worst of the wall replays, and whether every one had enough.
fn headroom(inputs: &Inputs, replays: &ReplaySet) -> Option<(Headroom, bool)> {
    let of = |(position, replay): (usize, _)| {
        let window = inputs.on_wall_clock(position, replays).window;
        Headroom::of(replay, window.duration)
    };
    replays.walls().map(of).reduce(Headroom::worst)
}

fn broken_limits(
    inputs: &Inputs,
    levels: &[LevelVerdict],
    measurement: &Measurement,
) -> Vec<String> {
    let mut broken = Vec::new();
    for (position, level) in levels.iter().enumerate() {
        let limits = inputs.rules.limits(&level.level);
        let mut phrases = match &level.candidate {
            Some(figures) => limits.broken(figures),
            None if limits.any() => vec!["there are no figures to check".into()],
            None => Vec::new(),
        };
        if let Some((found, limit_s)) = measurement.recovery(position).zip(limits.max_recovery_s)
            && found.recovery_s.is_none()
        {
            phrases.push(format!(
                "it does not recover from {} within max_recovery_s = {limit_s}",
                found.from
            ));
        }
        broken.extend(
            phrases
                .iter()
                .map(|phrase| format!("on {} {phrase}", level.level)),
        );
    }
    broken
}
