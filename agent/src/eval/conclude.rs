//! From what was measured to the verdict's levels, gates and warnings.

use tailbench_ladder::engine::{ReplaySet, judge_level};
use tailbench_ladder::{
    Class, Holdout, Judged, Level, LevelVerdict, Outcome, Side, overall, score,
};
use tailbench_runner::Code;

use super::diagnose::diagnosis;
use super::inputs::Inputs;
use super::measure::Measurement;
use super::summary;
use crate::project::Context;
use crate::results::{Demands, Gate, Headroom, Ruling, Verdict, Warning};

pub fn conclude(
    inputs: &Inputs,
    measurement: &mut Measurement,
    context: &Context<'_>,
    verdict: &mut Verdict,
) {
    let mut judged: Vec<Judged> = Vec::new();
    for (position, level) in inputs.levels.iter().enumerate() {
        measurement
            .replays
            .drop_incomplete(position, inputs.workload.seeds);
        let mut one = judge_level(
            &level.name,
            &measurement.replays.figures(position),
            inputs.bar(),
        );
        one.verdict.diagnosis = diagnosis(inputs, measurement, position, &one.verdict);
        judged.push(one);
    }
    let replays = &measurement.replays;
    let outcome = overall(&judged);
    verdict.verdict = outcome.into();
    verdict.score = score(&judged);
    verdict.host = (&measurement.host).into();
    verdict.holdout = inputs
        .holdout
        .then(|| Holdout::of(&judged, replays, inputs.workload.seeds, inputs.bar()));
    verdict.levels = judged.into_iter().map(|judged| judged.verdict).collect();

    let broken = broken_limits(inputs, &verdict.levels);
    let held_out = verdict.holdout.iter().flat_map(|holdout| &holdout.levels);
    let overfit: Vec<String> = held_out
        .filter(|level| level.overfit)
        .map(|level| level.level.clone())
        .collect();
    let headroom = headroom(inputs, replays);
    let has_limits = inputs
        .levels
        .iter()
        .any(|level| inputs.rules.limits(&level.name).any());
    verdict.headroom = headroom.map(|(figures, _)| figures);
    let gates = &mut verdict.gates;
    gates.parity = Gate::Pass;
    gates.regression = Gate::of(true, outcome != Outcome::Regressed);
    gates.limits = Gate::of(has_limits, broken.is_empty());
    gates.holdout = Gate::of(inputs.holdout, overfit.is_empty());
    gates.headroom = headroom.map_or(Gate::Skip, |(_, is_enough)| Gate::of(true, is_enough));
    verdict.summary = summary::write(
        outcome,
        &verdict.levels,
        inputs.workload.repeats > 0,
        verdict.gates,
    );

    let failures = gate_failures(verdict, inputs.demands, &broken, &overfit);
    if !failures.is_empty() {
        let message = format!("the gate failed: {}", failures.join(", and "));
        verdict.error = Some(
            Code::GateFail.problem(message, "The verdict's levels and gates have the figures."),
        );
    }
    let mut warnings = warnings(&inputs.levels, replays);
    warnings.extend((!broken.is_empty()).then_some(Warning::BrokenLimit { broken }));
    warnings.extend((!overfit.is_empty()).then_some(Warning::Overfit { levels: overfit }));
    for warning in warnings {
        verdict.warn(context, warning);
    }
}

/// The worst of the wall replays, and whether every one had enough.
fn headroom(inputs: &Inputs, replays: &ReplaySet) -> Option<(Headroom, bool)> {
    let of = |(position, replay): (usize, _)| {
        let window = inputs.levels[position]
            .shortened(inputs.workload.window)
            .window;
        Headroom::of(replay, window.duration)
    };
    replays.walls().map(of).reduce(Headroom::worst)
}

/// A phrase for each limit that the candidate breaks on each level.
fn broken_limits(inputs: &Inputs, levels: &[LevelVerdict]) -> Vec<String> {
    let mut broken = Vec::new();
    for level in levels {
        let limits = inputs.rules.limits(&level.level);
        let phrases = match &level.candidate {
            Some(figures) => limits.broken(figures),
            None if limits.any() => vec!["there are no figures to check".into()],
            None => Vec::new(),
        };
        broken.extend(
            phrases
                .iter()
                .map(|phrase| format!("on {} {phrase}", level.level)),
        );
    }
    broken
}

/// Why the eval fails its gate. Nothing, if it has none.
fn gate_failures(
    verdict: &Verdict,
    demands: Demands,
    broken: &[String],
    overfit: &[String],
) -> Vec<String> {
    let publish = verdict.class == Class::Publish;
    let mut failures = Vec::new();
    if !(demands.gate || demands.require_improvement || publish) {
        return failures;
    }
    if verdict.verdict == Ruling::Regressed {
        failures.push(format!(
            "the candidate regressed on {}",
            summary::names(&verdict.levels, Outcome::Regressed)
        ));
    }
    failures.extend(
        broken
            .first()
            .map(|first| format!("a limit is broken: {first}")),
    );
    if publish && verdict.gates.headroom == Gate::Fail {
        failures.push(
            "the harness lacked headroom: its dispatches were late, or its core was nearly full"
                .into(),
        );
    }
    if demands.require_improvement
        && matches!(verdict.verdict, Ruling::Unchanged | Ruling::Inconclusive)
    {
        failures.push(format!(
            "an improvement is required, and the verdict is {}",
            verdict.verdict
        ));
    }
    if publish && !overfit.is_empty() {
        failures.push(format!(
            "the candidate is overfit to {}",
            overfit.join(", ")
        ));
    }
    if publish && !verdict.host.authoritative {
        failures.push("the processes could not be pinned".into());
    }
    failures
}

fn warnings(levels: &[Level], replays: &ReplaySet) -> Vec<Warning> {
    let positions = 0..levels.len();
    let those = |has: &dyn Fn(usize) -> bool| -> Vec<String> {
        let found = positions.clone().filter(|&position| has(position));
        found
            .map(|position| levels[position].name.clone())
            .collect()
    };
    let mut warnings = Vec::new();
    for side in Side::BOTH {
        let shares = positions
            .clone()
            .filter_map(|position| replays.too_slow(position, side));
        if let Some(cpu_share) = shares.reduce(f64::max) {
            let levels = those(&|position| replays.too_slow(position, side).is_some());
            warnings.push(Warning::TooSlow {
                side,
                levels,
                cpu_share,
            });
        }
    }
    let growth = positions
        .clone()
        .filter_map(|position| Some((position, replays.cpu_growth(position)?)));
    if let Some((position, [early_us, late_us])) =
        growth.max_by(|(_, a), (_, b)| a[1].total_cmp(&b[1]))
    {
        let level = levels[position].name.clone();
        warnings.push(Warning::CpuGrowth {
            level,
            early_us,
            late_us,
        });
    }
    let noisy = those(&|position| replays.disturbed(position));
    warnings.extend((!noisy.is_empty()).then_some(Warning::NoisyHost { levels: noisy }));
    warnings
}
