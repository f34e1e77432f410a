//! What the host can do, for people.

use tailbench_pages::Part;
use tailbench_runner::vitals::Delays;

use super::{Diagnosis, Findings, Support};
use crate::commands::view::Presented;

impl Presented for Diagnosis {
    fn parts(&self) -> Vec<Part> {
        let facts = facts(&self.findings).map(|(name, value)| format!("{name:<19}{value}"));
        let class = |support: &Support| match support.reason {
            None => format!("{:<19}supported", support.class),
            Some(why) => format!("{:<19}not supported: {why}", support.class),
        };
        let mut parts = vec![Part::Code(facts.join("\n"))];
        parts.extend(Part::list("", self.classes.iter().map(class)));
        let advice = self.advice.iter().map(|advice| format!("- {advice}"));
        parts.extend(Part::list("To improve it:", advice));
        parts
    }

    fn json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }
}

fn facts(found: &Findings) -> [(&'static str, String); 14] {
    let delays = |of: Delays| {
        format!(
            "p50 {:.1}, p99 {:.1}, max {:.1} µs",
            of.p50_us, of.p99_us, of.max_us
        )
    };
    let or = |items: String, none: &str| if items.is_empty() { none.into() } else { items };
    let isolated: Vec<String> = found.isolated.iter().map(usize::to_string).collect();
    let host = &found.host;
    let cores = format!("{} allowed: {}", found.cores.len(), host.environment);
    let quota = found.cpu_quota.map(|cpus| format!("{cpus} CPU(s)"));
    let lanes = format!(
        "{} wall and {} virtual replays",
        found.wall_lanes, found.virtual_lanes
    );
    let realtime = if found.realtime {
        "permitted"
    } else {
        "not permitted"
    };
    let compiler = found.rustc.as_deref().unwrap_or("not usable");
    [
        ("host", format!("{}, Linux {}", host.cpu, host.kernel)),
        ("cores", cores),
        ("CPU quota", quota.unwrap_or("none".into())),
        ("side by side", lanes),
        ("isolated", or(isolated.join(", "), "none")),
        ("governor", or(found.governors.join(", "), "not exposed")),
        ("steal", format!("{:.1}%", found.steal_pct)),
        ("SCHED_FIFO", realtime.into()),
        ("sandbox", host.sandbox.to_string()),
        ("service sandbox", found.service_sandbox.into()),
        ("compiler", compiler.into()),
        ("timer lateness", delays(found.timer_lateness)),
        ("socket round trip", delays(found.socket_round_trip)),
        ("virtual turn", format!("{:.2} µs", found.turn_us)),
    ]
}
