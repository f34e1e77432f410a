//! The hedging lab's page. Its script only posts the controls and puts the answer in place.

use maud::{Markup, html};
use serde_json::json;
use tailbench_ladder::lab::{PRESETS, Row, Survey};
use tailbench_model::Scenario;

use crate::chart::{Chart, Scale};
use crate::parts::{document, number, percent, tile};

/// To be served as `/lab.js`.
pub const SCRIPT: &str = include_str!("lab.js");

/// A number, with a slider that covers `low` to `high` on a log scale.
fn knob(name: &str, label: &str, value: f64, low: f64, high: f64) -> Markup {
    html! {
        .knob {
            label for=(name) { (label) }
            input type="number" id=(name) name=(name) value=(value) min="0" step=(if name == "workers" { "1" } else { "any" }) required;
            input type="range" data-for=(name) aria-label={ (label) ", slider" } min=(low.ln()) max=(high.ln()) step="any";
        }
    }
}

fn choice(name: &str, label: &str, options: &[(&str, &str)]) -> Markup {
    html! { .knob { label for=(name) { (label) } select id=(name) name=(name) { @for (value, words) in options { option value=(value) { (words) } } } } }
}

/// The page, starting on `scenario` if there is one, and otherwise on the first preset.
pub fn page(scenario: Option<&Scenario>) -> String {
    let system = PRESETS[0].1;
    let body = html! {
        h1 { "The hedging lab" }
        p.note { "A hedge sends a slow call once more. It can rescue the tail, or become the load that breaks it." }
        .lab {
            form #controls data-scenario=[scenario.map(|scenario| &scenario.id)] {
                .presets { @for (name, system) in PRESETS { button type="button" data-system=(json!(system)) { (name) } } }
                (knob("hedge_ms", "Hedge delay, ms", 50.0, 1.0, 2000.0))
                (choice("cancellation", "The loser", &[("none", "keeps its worker"), ("queued", "is canceled if queued"), ("running", "is always canceled")]))
                fieldset #system {
                    (knob("rate_rps", "Requests a second", system.rate_rps, 5.0, 2000.0))
                    (knob("workers", "Workers", system.workers.into(), 1.0, 256.0))
                    (choice("uniform_arrivals", "Arrivals", &[("true", "uniform"), ("false", "Poisson")]))
                    (choice("shape", "Tail shape", &[("bimodal", "two modes"), ("lognormal", "lognormal"), ("pareto", "Pareto")]))
                    (knob("typical_ms", "Typical call, ms", system.typical_ms, 1.0, 500.0))
                    (knob("slow_ms", "Slow call, ms", system.slow_ms, 10.0, 10_000.0))
                    (knob("slow_percent", "Slow calls, %", system.slow_percent, 0.1, 30.0))
                    (knob("timeout_ms", "Timeout, ms", system.timeout_ms, 10.0, 10_000.0))
                }
                label for="file" { "Or a scenario file" }
                input type="file" #file accept=".toml";
                p.note #source {}
            }
            div { p.warning #error role="alert" hidden {} #figures aria-live="polite" { noscript { "The lab needs JavaScript." } } }
        }
        script src="lab.js" {}
    };
    document("The hedging lab", body)
}

/// What the page shows for one setting of its controls.
pub fn figures(survey: &Survey) -> String {
    let Survey {
        load,
        requests,
        plain,
        chosen,
        curve,
        ..
    } = survey;
    let compared = |name, show: fn(&Row) -> String| {
        tile(
            name,
            &show(chosen),
            &format!("{} with no hedge", show(plain)),
        )
    };
    let against_delay = |title: &str, unit, scale, figure: fn(&Row) -> f64| {
        let points = curve
            .iter()
            .filter_map(|row| Some((row.hedge_ms?, figure(row))))
            .collect();
        Chart::new(title, ("hedge delay, ms", Scale::Log), (unit, scale))
            .line("hedged", points)
            .level("no hedge", figure(plain))
            .moment(chosen.hedge_ms)
    };
    let depth = Chart::new(
        "Queue depth over time",
        ("seconds", Scale::Linear),
        ("calls waiting", Scale::Linear),
    );
    let ratio = chosen.cvar_99.max(1e-9) / plain.cvar_99.max(1e-9);
    let (class, word) = match ratio {
        ..0.9 => ("improved", "helps"),
        1.1.. => ("regressed", "harms"),
        _ => ("unchanged", "changes little"),
    };
    let figures = html! {
        p #outcome { span class={ "badge " (class) } { "This hedge " (word) } " cvar_99 is " (number(ratio)) " times what it was. With no hedge the workers are " (percent(*load)) " busy." }
        .tiles {
            (compared("p99", |row| number(row.p99) + " ms"))
            (compared("cvar_99", |row| number(row.cvar_99) + " ms"))
            (compared("timeouts", |row| percent(row.timeout_rate)))
            (compared("traffic", |row| format!("{:.2}x", row.traffic)))
            (compared("queue wait", |row| number(row.queue_wait) + " ms"))
        }
        .grid.small {
            (against_delay("p99", "ms", Scale::Log, |row| row.p99))
            (against_delay("cvar_99, the mean of the worst 1%", "ms", Scale::Log, |row| row.cvar_99))
            (map(survey))
            (against_delay("Timeouts", "% of requests", Scale::Linear, |row| row.timeout_rate * 100.0))
            (against_delay("Traffic", "multiple", Scale::Linear, |row| row.traffic))
            (against_delay("Mean queue wait", "ms", Scale::Linear, |row| row.queue_wait))
            (depth.line("hedged", chosen.queue_depth.points()).line("no hedge", plain.queue_depth.points()))
        }
        p.note { "Each point is about " (requests) " requests of one workload, and the map has fewer. Latencies are real, with no penalty. In overload they grow for as long as a run lasts. " code { "tailbench lab compare" } " runs longer." }
    };
    figures.into_string()
}

fn map(Survey { delays, map, .. }: &Survey) -> Markup {
    let shade = |ratio: f64| {
        format!(
            "background:color-mix(in srgb, var({}) {:.0}%, transparent)",
            if ratio < 1.0 { "--s0" } else { "--s1" },
            (ratio.ln().abs() * 40.0).min(60.0)
        )
    };
    html! {
        figure {
            figcaption { "Where help turns to harm: cvar_99 over that with no hedge" }
            table.map {
                tr { th { "busy" } @for &delay in delays { th { (number(delay)) } } }
                @for (load, ratios) in map.iter().rev() { tr {
                    th { (percent(*load)) }
                    @for &ratio in ratios { td style=(shade(ratio)) { (format!("{ratio:.*}", if ratio < 9.95 { 1 + usize::from(ratio < 0.995) } else { 0 })) } }
                } }
            }
            .legend { span { "Columns: delay, ms" } span { i.s0 {} "helps" } span { i.s1 {} "harms" } }
        }
    }
}
