//! A capacity search's steps.

use tailbench_frontend::Problem;
use tailbench_pages::{Chart, Part, Scale};
use tailbench_studies::capacity::{Curve, Saturation, Step};

use super::Capacity;
use crate::commands::view::{Presented, View, penalty_mark, with_note};

impl Presented for Capacity {
    fn parts(&self) -> Vec<Part> {
        let row = |(index, step): (usize, &Step)| {
            let mut figures = [
                step.offered_rps,
                step.served_rps,
                step.report.p50,
                step.report.p99,
                step.report.cvar_99,
            ]
            .map(|figure| format!("{figure:.1}"));
            let ok_rate = step.report.ok_rate;
            figures[2] += if ok_rate < 0.5 { "*" } else { "" };
            figures[3] += if ok_rate < 0.99 { "*" } else { "" };
            figures[4] += penalty_mark(ok_rate);
            let words = [
                index.to_string(),
                if step.sustained { "yes" } else { "no" }.into(),
                step.reason.clone().unwrap_or("met".into()),
            ];
            words.into_iter().chain(figures).collect()
        };
        let header = [
            "step",
            "sustained",
            "objective",
            "offered/s",
            "served/s",
            "p50 ms",
            "p99 ms",
            "cvar_99 ms",
        ];
        let Curve(steps) = &self.steps;
        let limited = steps.last().is_some_and(|last| last.generator_limited);
        let further = if limited {
            "the load generator was the limit; the virtual clock has none"
        } else {
            "raise --max-steps or --start-rps to go on"
        };
        let outcome = match (self.outcome, self.peak_rps.or(self.lower_bound_rps)) {
            (Saturation::Saturated, Some(peak)) => {
                format!("saturated: the peak is {peak:.0} ok requests a second, to within one step")
            }
            (Saturation::DidNotSaturate, Some(bound)) => format!(
                "did_not_saturate: at least {bound:.0} ok requests a second, which is a lower bound; {further}"
            ),
            (Saturation::DidNotSaturate, None) => {
                format!("did_not_saturate: no step gives a lower bound; {further}")
            }
            _ => "slo_never_met: no step met the objective; loosen it, or lower --start-rps".into(),
        };
        let reference = &self.reference;
        let latency = match (reference.p50, reference.p99, reference.cvar_99) {
            (Some(p50), Some(p99), Some(cvar_99)) => {
                format!("p50 {p50:.1}, p99 {p99:.1}, cvar_99 {cvar_99:.1} ms")
            }
            _ => format!(
                "not quoted, because {}",
                reference.reason.as_deref().unwrap_or_default()
            ),
        };
        let percent = (self.max_failure_rate * 1e8).round() / 1e6;
        let failures = format!("at most {percent}% of requests fail");
        let objective = Vec::from_iter(self.slo.iter().cloned().chain([failures])).join(", and ");
        with_note(vec![
            Part::Text(format!(
                "{outcome}\nthe objective: {objective}\nlatency at the reference step {} ({:.0} a second, {} clock): {latency}",
                reference.step, reference.rate_rps, self.clock
            )),
            charts(self),
            Part::table("", &header, steps.iter().enumerate().map(row), 3),
        ])
    }

    fn json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn artifacts(&self) -> Option<&str> {
        self.artifacts.as_deref()
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    fn error(&self) -> Option<&Problem> {
        self.error.as_ref()
    }
}

pub fn view(found: &Capacity) -> View {
    let outcome = match (found.peak_rps, found.lower_bound_rps) {
        (Some(peak), _) => format!("a peak of {peak:.0} a second"),
        (_, Some(bound)) => format!("at least {bound:.0} a second"),
        _ => "no step met the objective".into(),
    };
    let view = View {
        program: found.provenance.program_variant.clone(),
        ladder: found.scenario_id.clone(),
        outcome,
        warnings: found.warnings.clone(),
        parts: found.parts(),
    };
    view.warning(found.error.as_ref())
}

fn charts(found: &Capacity) -> Part {
    let Curve(steps) = &found.steps;
    let curve = |figure: fn(&Step) -> f64| {
        Vec::from_iter(steps.iter().map(|step| (step.offered_rps, figure(step))))
    };
    let chart =
        |title, unit, scale| Chart::new(title, ("offered, a second", Scale::Linear), (unit, scale));
    Part::Charts(vec![
        chart("Throughput", "ok, a second", Scale::Linear)
            .line("served", curve(|step| step.served_rps)),
        chart("Latency, with the penalty for a failure", "ms", Scale::Log)
            .line("p50", curve(|step| step.report.p50))
            .line("p99", curve(|step| step.report.p99)),
    ])
}
