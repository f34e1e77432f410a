//! From what was measured to the verdict's levels, gates and warnings.

use tailbench_ladder::{
    Class, Holdout, Judged, Measured, Outcome, Pair, Side, Standard, judge, overall, score,
};
use tailbench_runner::Code;

use super::inputs::Inputs;
use super::{Eval, summary};
use crate::results::{Gate, Headroom, Warning};

impl Eval<'_> {
    pub(super) fn conclude(&mut self, inputs: &Inputs) {
        for pair in &mut self.measured {
            Side::BOTH
                .into_iter()
                .for_each(|side| pair[side].close(inputs.effort.seeds));
        }
        let standard = Standard {
            min_effect: inputs.rules.min_effect,
            levels: inputs.levels.len(),
        };
        let named: Vec<(&str, &Pair<Measured>)> = inputs
            .levels
            .iter()
            .map(|level| &*level.name)
            .zip(&self.measured)
            .collect();
        let mut judged: Vec<Judged> = named
            .iter()
            .map(|(name, measured)| judge(name, &measured.evidence(), standard))
            .collect();
        for (position, Judged { verdict, .. }) in judged.iter_mut().enumerate() {
            verdict.diagnosis = self.diagnosis(inputs, position, verdict);
        }
        let outcome = overall(&judged);
        let mut warnings = warnings(&named);

        let walls = inputs
            .levels
            .iter()
            .zip(&self.measured)
            .flat_map(|(level, pair)| {
                let duration = level.shortened(inputs.effort.window).window.duration;
                let walls = pair.baseline.walls.iter().chain(&pair.candidate.walls);
                walls.map(move |wall| Headroom::of(&wall.replay, duration))
            });
        let headroom = walls.reduce(Headroom::worst);

        let mut broken = Vec::new();
        for level in judged.iter().map(|judged| &judged.verdict) {
            let limits = inputs.rules.limits(&level.level);
            let unmeasured =
                || Vec::from_iter(limits.any().then(|| "there are no figures to check".into()));
            let phrases = level
                .candidate
                .as_ref()
                .map_or_else(unmeasured, |figures| limits.broken(figures));
            broken.extend(
                phrases
                    .iter()
                    .map(|phrase| format!("on {} {phrase}", level.level)),
            );
        }

        let holdout = (!self.siblings.is_empty())
            .then(|| Holdout::judge(&judged, &self.measured, &self.siblings, standard));
        let held_out = holdout.iter().flat_map(|holdout| &holdout.levels);
        let overfit: Vec<String> = held_out
            .filter(|level| level.overfit)
            .map(|level| level.level.clone())
            .collect();

        let verdict = &mut self.verdict;
        verdict.gates.holdout = Gate::of(holdout.is_some(), overfit.is_empty());
        verdict.holdout = holdout;
        verdict.gates.parity = Gate::Pass;
        verdict.headroom = headroom.map(|(figures, _)| figures);
        verdict.gates.headroom = Gate::of(
            headroom.is_some(),
            headroom.is_some_and(|(_, enough)| enough),
        );
        verdict.gates.regression = Gate::of(true, outcome != Outcome::Regressed);
        verdict.gates.limits = Gate::of(
            inputs
                .levels
                .iter()
                .any(|level| inputs.rules.limits(&level.name).any()),
            broken.is_empty(),
        );
        (verdict.verdict, verdict.score, verdict.host) =
            (outcome.into(), score(&judged), (&self.host).into());
        verdict.levels = judged.into_iter().map(|judged| judged.verdict).collect();
        verdict.summary = summary::write(
            outcome,
            &verdict.levels,
            inputs.effort.repeats > 0,
            verdict.gates,
        );

        let (publish, demands) = (verdict.class == Class::Publish, self.demands);
        let failures = [
            (outcome == Outcome::Regressed).then(|| {
                format!(
                    "the candidate regressed on {}",
                    summary::names(&verdict.levels, Outcome::Regressed)
                )
            }),
            broken
                .first()
                .map(|first| format!("a limit is broken: {first}")),
            (publish && verdict.gates.headroom == Gate::Fail)
                .then(|| "the harness lacked headroom: its dispatches were late, or its core was nearly full".into()),
            (demands.require_improvement && matches!(outcome, Outcome::Unchanged | Outcome::Inconclusive)).then(|| format!("an improvement is required, and the verdict is {outcome}")),
            (publish && !overfit.is_empty())
                .then(|| format!("the candidate is overfit to {}", overfit.join(", "))),
            (publish && !self.host.authoritative())
                .then(|| "the processes could not be pinned".into()),
        ];
        let failures: Vec<String> = failures.into_iter().flatten().collect();
        if (demands.gate || demands.require_improvement || publish) && !failures.is_empty() {
            let message = format!("the gate failed: {}", failures.join(", and "));
            verdict.error = Some(
                Code::GateFail.problem(message, "The verdict's levels and gates have the figures."),
            );
        }
        warnings.extend((!broken.is_empty()).then_some(Warning::BrokenLimit { broken }));
        warnings.extend((!overfit.is_empty()).then_some(Warning::Overfit { levels: overfit }));
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }
}

fn warnings(levels: &[(&str, &Pair<Measured>)]) -> Vec<Warning> {
    let those = |has: &dyn Fn(&Pair<Measured>) -> bool| {
        levels
            .iter()
            .filter(|(_, pair)| has(pair))
            .map(|(name, _)| name.to_string())
            .collect::<Vec<_>>()
    };
    let mut warnings = Vec::new();
    for side in Side::BOTH {
        let cpu_share = levels
            .iter()
            .filter_map(|(_, pair)| pair[side].too_slow)
            .reduce(f64::max);
        warnings.extend(cpu_share.map(|cpu_share| Warning::TooSlow {
            side,
            levels: those(&|pair| pair[side].too_slow.is_some()),
            cpu_share,
        }));
    }
    let growth = levels
        .iter()
        .filter_map(|(name, pair)| Some((name, pair.cpu_growth()?)));
    if let Some((level, [early_us, late_us])) =
        growth.max_by(|(_, a), (_, b)| a[1].total_cmp(&b[1]))
    {
        warnings.push(Warning::CpuGrowth {
            level: level.to_string(),
            early_us,
            late_us,
        });
    }
    let noisy = those(&|pair| pair.baseline.disturbed() || pair.candidate.disturbed());
    warnings.extend((!noisy.is_empty()).then_some(Warning::NoisyHost { levels: noisy }));
    warnings
}
