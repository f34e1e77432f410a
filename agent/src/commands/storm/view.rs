//! Whether it recovers, trouble by trouble.

use tailbench_frontend::Problem;
use tailbench_pages::{Chart, Part, Scale};
use tailbench_studies::worlds::{Case, Rate};

use super::Storm;
use crate::commands::view::{Presented, View, how_soon};

impl Storm {
    fn is_never_well(&self) -> bool {
        self.usual_ok_rate < 0.5
    }

    fn headline(&self) -> String {
        let rate = format!(
            "At {} requests a second",
            (self.rate_rps * 100.0).round() / 100.0
        );
        let lasting = self.troubles.iter().filter(|case| !case.recovers);
        let lasting = Vec::from_iter(lasting.map(|case| &*case.trouble.words));
        if self.is_never_well() {
            let percent = 100.0 * (1.0 - self.usual_ok_rate);
            format!(
                "{rate} it fails {percent:.0}% of them even when all is well, so there is nothing to recover to."
            )
        } else if lasting.is_empty() {
            let slowest = self
                .troubles
                .iter()
                .filter_map(|case| case.recovery_s)
                .fold(0.0, f64::max);
            format!(
                "{rate} it recovers from each trouble that was tried, {}.",
                match slowest {
                    0.0 => "at once".into(),
                    _ => format!("in at most {slowest} s"),
                }
            )
        } else {
            format!(
                "{rate} it does not recover from {}, within {} s.",
                lasting.join(" or "),
                self.timing.watch_s
            )
        }
    }

    fn rates(&self) -> Option<String> {
        let words = |rate: Rate| {
            let bound = if rate.is_lower_bound {
                "at least"
            } else {
                "up to"
            };
            rate.rps.map(|rps| {
                format!(
                    "{bound} {rps:.*} requests a second",
                    usize::from(rps < 10.0)
                )
            })
        };
        Some(
            match (words(self.serves_up_to?), words(self.recovers_up_to?)) {
                (Some(served), Some(recovered)) => {
                    format!("When all is well it serves {served}. It recovers at {recovered}.")
                }
                (Some(served), None) => format!(
                    "When all is well it serves {served}. It recovers at no rate that was tried."
                ),
                (None, _) => "It serves no rate that was tried, even when all is well.".into(),
            },
        )
    }

    fn chart(&self, case: &Case) -> Chart {
        let over_time = |rates: &[f64]| {
            Vec::from_iter(
                (0..)
                    .map(|step| (f64::from(step) + 0.5) * case.step_s)
                    .zip(rates.iter().copied()),
            )
        };
        let mut title = case.trouble.words.clone();
        title[..1].make_ascii_uppercase();
        let chart = Chart::new(
            title,
            ("seconds", Scale::Linear),
            ("a second", Scale::Linear),
        )
        .span("the trouble", self.timing.calm_s, self.timing.end_s())
        .line("goodput", over_time(&case.goodput))
        .line("attempts at downstreams", over_time(&case.calls))
        .line("requests", over_time(&case.offered));
        match case.fed_by.iter().any(|layer| layer.name == "the callers") {
            true => chart.line("callers' attempts", over_time(&case.attempts)),
            false => chart,
        }
    }
}

fn row(case: &Case) -> Vec<String> {
    let feeders = case
        .fed_by
        .iter()
        .map(|layer| format!("{} {:.1}x", layer.name, layer.multiplies));
    vec![
        case.trouble.words.clone(),
        how_soon(case.recovery_s),
        format!("{:.1}x at {}", case.load_multiple, case.most_loaded),
        Vec::from_iter(feeders).join(", "),
        format!("{:.0}", case.ok_rate * 100.0),
    ]
}

impl Presented for Storm {
    fn parts(&self) -> Vec<Part> {
        let header = ["trouble", "recovers", "load", "fed by", "ok meanwhile %"];
        let note = format!(
            "Each lasts {} s, on the {} clock, and a recovery counts from its end. Load is calls over required calls until then.",
            self.timing.trouble_s, self.clock
        );
        let settings =
            (!self.params.is_empty()).then(|| format!("Settings: {}", self.params.join(" ")));
        let mut parts = vec![
            Part::Text(self.headline()),
            Part::table("", &header, self.troubles.iter().map(row), 4)
                .noted([note].into_iter().chain(settings)),
        ];
        parts.extend(self.rates().map(Part::Text));
        parts.push(Part::Charts(
            self.troubles.iter().map(|case| self.chart(case)).collect(),
        ));
        parts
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

pub fn view(found: &Storm) -> View {
    let view = View {
        program: found.provenance.program_variant.clone(),
        ladder: found.scenario_id.clone(),
        outcome: if found.recovers {
            "recovers"
        } else if found.is_never_well() {
            "fails even without trouble"
        } else {
            "does not recover"
        }
        .into(),
        warnings: found.warnings.clone(),
        parts: found.parts(),
    };
    view.warning(found.error.as_ref())
}
