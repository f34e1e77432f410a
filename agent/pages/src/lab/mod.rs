//! The hedging lab's page. Its script keeps the controls, the address and the answer in step.

mod answer;

use maud::{Markup, html};
use serde_json::json;
use tailbench_formats::samples::MAX_BYTES;
use tailbench_model::Scenario;
use tailbench_studies::lab::PRESETS;
use tailbench_studies::worlds::ADVISED_EXTRA_LOAD;

pub use self::answer::{About, answer};
use crate::elements::document;

/// To be served as `/lab.js`.
pub const SCRIPT: &str = include_str!("lab.js");

/// A number that may be typed within `typed`, with a slider that covers `slid` on a log scale.
fn knob(name: &str, label: &str, value: f64, slid: [f64; 2], typed: [f64; 2]) -> Markup {
    html! {
        .knob {
            label for=(name) { (label) }
            input type="number" id=(name) name=(name) value=(value) min=(typed[0]) max=(typed[1])
                step=(if name == "workers" { "1" } else { "any" }) required;
            input type="range" data-for=(name) data-low=(slid[0]) data-high=(slid[1]) aria-label={ (label) ", slider" } min="0" max="200";
        }
    }
}

fn choice(name: &str, label: &str, options: &[(&str, &str)]) -> Markup {
    html! {
        .knob {
            label for=(name) { (label) }
            select id=(name) name=(name) { @for (value, words) in options { option value=(value) { (words) } } }
        }
    }
}

fn words(name: &str, label: &str, example: &str) -> Markup {
    html! { .knob { label for=(name) { (label) } input type="text" id=(name) name=(name) placeholder=(example); } }
}

/// The page, starting on `scenario` if there is one, and otherwise on the first preset.
///
/// Each `data-with` names the sources of latency that its controls apply to. It is hidden with any other.
pub fn page(scenario: Option<&Scenario>) -> String {
    let system = PRESETS[0].1;
    let body = html! {
        h1 { "The hedging lab" }
        p.note { "A hedge sends a slow call once more. It can rescue the tail, or become the load that breaks it." }
        .lab {
            form #controls autocomplete="off" novalidate data-scenario=[scenario.map(|scenario| &scenario.id)] {
                .presets { @for (name, system) in PRESETS { button type="button" data-system=(json!(system)) aria-pressed="false" { (name) } } }
                (knob("hedge_ms", "Hedge delay, ms", 50.0, [1.0, 2000.0], [0.0, 3.6e6]))
                (choice("cancellation", "The loser", &[("none", "keeps its worker"), ("queued", "is canceled if queued"), ("running", "is always canceled"), ("", "as the file says")]))
                p.note { "The loser is the slower of a call and its hedge. Unless the service can cancel it, it goes on using a worker." }
                .knob {
                    label for="limit_percent" { "Limit on extra load, %" }
                    input type="number" #limit_percent name="limit_percent" min="0" max="1000000" step="any"
                        value=(ADVISED_EXTRA_LOAD * 100.0) required;
                }
                .knob {
                    label for="retry_correlation" { "Retry correlation" }
                    input type="number" #retry_correlation name="retry_correlation" min="0" max="1" step="any" value="0";
                }
                p.note { "The chance, from 0 to 1, that a hedge takes as long as the call. Real slow calls are often slow again." }
                fieldset data-with="sliders samples" {
                    (knob("rate_rps", "Requests a second", system.rate_rps, [5.0, 2000.0], [0.2, 1e6]))
                    (knob("workers", "Workers", system.workers.into(), [1.0, 256.0], [1.0, 1e6]))
                    (knob("timeout_ms", "Timeout, ms", system.timeout_ms, [10.0, 10_000.0], [0.001, 3.6e6]))
                }
                fieldset data-with="sliders" {
                    (choice("uniform_arrivals", "Arrivals", &[("true", "uniform"), ("false", "Poisson")]))
                    (choice("shape", "Tail shape", &[("bimodal", "two modes"), ("lognormal", "lognormal"), ("pareto", "Pareto")]))
                    (knob("typical_ms", "Typical call, ms", system.typical_ms, [1.0, 500.0], [0.01, 60_000.0]))
                    (knob("slow_ms", "Slow call, ms", system.slow_ms, [10.0, 10_000.0], [0.01, 600_000.0]))
                    (knob("slow_percent", "Slow calls, %", system.slow_percent, [0.1, 30.0], [0.01, 45.0]))
                }
                label for="file" { "Or a file: a scenario, latencies or traces" }
                input type="file" #file data-most=(MAX_BYTES);
                p.note #source {}
                fieldset data-with="samples" hidden {
                    (words("column", "Column", "name or number"))
                    (choice("unit", "Unit", &[("", "as the file says"), ("ns", "ns"), ("us", "µs"), ("ms", "ms"), ("s", "s")]))
                    (words("where", "Where", "a=1 & b=2"))
                }
                fieldset data-with="traces" hidden { (choice("service", "Service", &[])) }
            }
            #headline {
                p.warning #error role="alert" hidden {}
                #answer aria-live="polite" {}
                p.note #status role="status" {}
            }
            #figures { noscript { "The lab needs JavaScript." } }
        }
        script src="lab.js" {}
    };
    document("The hedging lab", body)
}
