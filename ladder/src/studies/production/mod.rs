//! The policies that people run: a program for each with settings for a scenario's downstreams, and what to paste.

mod config;
mod stress;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_model::Scenario;

pub use self::stress::{Stress, changes};
use crate::plan::policies::PRODUCTION;

/// With more downstreams than this, all share one setting.
const MOST_TARGETS: usize = 16;

/// A policy that a client library or a proxy offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// gRPC's hedging.
    Grpc,
    /// Envoy's hedge and retry budget.
    Envoy,
    /// tower's `Hedge`.
    Tower,
    /// Finagle's backup requests.
    Finagle,
}

serde_plain::derive_display_from_serialize!(Policy);

/// A downstream, or the instances of one, that gets a setting of its own.
struct Target {
    name: String,
    /// What its parameters' names start with.
    prefix: String,
    /// Empty for whichever downstream there is.
    ids: Vec<String>,
    is_safe: bool,
    /// Where the search starts, and how far it goes.
    delay_ms: i64,
    longest_ms: i64,
    /// Long enough for a quantile.
    period_s: i64,
}

/// A policy, set up for one scenario or for any.
pub struct Deployment {
    policy: Policy,
    targets: Vec<Target>,
    /// The downstreams that are not safe to call twice.
    left_out: BTreeSet<String>,
    /// The extra load that it is to keep within.
    limit: Option<f64>,
    /// That, or with no limit the load at which the search starts.
    share: f64,
}

impl Policy {
    /// In the order of their programs.
    pub const ALL: [Self; 4] = [Self::Grpc, Self::Envoy, Self::Tower, Self::Finagle];

    /// Whether it can hold a limit on extra load when the world changes.
    pub fn budget(self) -> &'static str {
        match self {
            Self::Grpc => {
                "gRPC cannot hold a budget by itself: only failures are throttled, so a downstream that slows down is hedged without limit."
            }
            Self::Envoy => {
                "Envoy cannot hold a budget by itself: its retry budget limits how many hedges are out at once, not how many are sent."
            }
            Self::Tower => "The stack's TpsBudget holds the budget by itself, over each 10 s.",
            Self::Finagle => {
                "Finagle holds its share by itself, plus 10 backups a second, which is more than the budget at a low rate."
            }
        }
    }

    /// With a setting for each downstream of one scenario. Several scenarios, or a family, get one setting for all.
    pub fn deploy(self, scenarios: &[&Scenario], max_extra_load: Option<f64>) -> Deployment {
        let share = max_extra_load.unwrap_or(0.2).clamp(0.002, 1.0);
        let own = match scenarios {
            [only] if !only.is_family() => {
                Some(targets(only, share)).filter(|all| all.len() <= MOST_TARGETS)
            }
            _ => None,
        };
        let named = |is_safe: bool| {
            let all = scenarios.iter().flat_map(|scenario| &scenario.downstreams);
            BTreeSet::from_iter(
                all.filter(|one| one.idempotent == is_safe)
                    .map(|one| one.id.clone()),
            )
        };
        let left_out = named(false);
        // If some must not be hedged, the others are named one by one.
        let ids = Vec::from_iter(
            named(true)
                .difference(&left_out)
                .filter(|_| !left_out.is_empty())
                .cloned(),
        );
        let any = Target {
            name: "any".into(),
            prefix: String::new(),
            is_safe: left_out.is_empty() || !ids.is_empty(),
            ids,
            delay_ms: 20,
            longest_ms: 1000,
            period_s: 1,
        };
        Deployment {
            policy: self,
            targets: own.unwrap_or(vec![any]),
            left_out,
            limit: max_extra_load,
            share,
        }
    }
}

fn targets(scenario: &Scenario, share: f64) -> Vec<Target> {
    let leaders = scenario.group_leaders();
    let names = scenario.group_names();
    let mut prefixes = BTreeSet::new();
    let mut targets = Vec::new();
    for (leader, downstream) in scenario
        .downstreams
        .iter()
        .enumerate()
        .filter(|&(index, _)| leaders[index] == index)
    {
        let members = || {
            scenario
                .downstreams
                .iter()
                .zip(&leaders)
                .filter(|(_, own)| **own == leader)
                .map(|(member, _)| member)
        };
        let plain = names[leader].replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut candidates = [format!("{plain}.")]
            .into_iter()
            .chain((2..).map(|number| format!("{plain}_{number}.")));
        let quantile = |u: f64| {
            (downstream.distribution.sample([u, 1.0]).ms() * downstream.time_factor)
                .min(scenario.budget.ms())
                .ceil() as i64
        };
        let callers = scenario.classes.iter().filter(|class| {
            class
                .requires
                .iter()
                .any(|&own| leaders[usize::from(own)] == leader)
        });
        let rate = scenario.rate_rps * callers.map(|class| class.weight).sum::<f64>();
        if rate > 0.0 {
            targets.push(Target {
                name: names[leader].into(),
                prefix: candidates
                    .find(|prefix| prefixes.insert(prefix.clone()))
                    .unwrap_or_default(),
                ids: members().map(|member| member.id.clone()).collect(),
                is_safe: members().all(|member| member.idempotent),
                delay_ms: quantile(1.0 - 0.7 * share).max(1),
                // Queues and episodes can make calls slower than their distribution says.
                longest_ms: (2 * quantile(0.9995)).max(2),
                period_s: (200.0 / rate).clamp(1.0, 60.0) as i64,
            });
        }
    }
    targets
}

impl Deployment {
    /// The fields of the program's `Settings` for `target`.
    fn fields(&self, target: &Target) -> String {
        let Target {
            prefix,
            delay_ms,
            longest_ms,
            period_s,
            ..
        } = target;
        let delay =
            format!("delay_ms: param_int(\"{prefix}delay_ms\", {delay_ms}, 1..={longest_ms})");
        let start = crate::judge::stats::tidy((0.7 * self.share).min(0.5));
        match self.policy {
            Policy::Grpc => format!("{delay}, attempts: param_int(\"{prefix}attempts\", 2, 1..=5)"),
            Policy::Envoy => format!(
                "{delay}, retries: param_int(\"{prefix}retries\", 1, 0..=4), budget_percent: 20, min_retry_concurrency: 3"
            ),
            Policy::Tower => format!(
                "hedged_share: param(\"{prefix}hedged_share\", {start:?}, 0.001..=0.9), budget: {:?}, period_s: {period_s}",
                self.tower_budget()
            ),
            Policy::Finagle => {
                format!("extra_load: param(\"{prefix}extra_load\", {start:?}, 0.001..=0.5)")
            }
        }
    }

    /// A little under the limit, since the budget's window and a replay's do not line up. tower allows one hedge for a
    /// whole number of calls, which it finds by rounding down, so this lies half-way between two such shares.
    fn tower_budget(&self) -> f64 {
        match self.limit.filter(|&most| most < 1.0) {
            Some(_) => crate::judge::stats::tidy(1.0 / ((1.0 / (0.95 * self.share)).ceil() + 0.5)),
            None => 1.0,
        }
    }

    /// What to know before using the config, if anything.
    pub fn warning(&self) -> Option<String> {
        let names = Vec::from_iter(self.left_out.iter().map(String::as_str)).join(", ");
        (!names.is_empty()).then(|| format!("These are not safe to call twice, so they were not hedged, and must not be: {names}."))
    }

    /// The policy's reference program, with parameters for each downstream that is safe to call twice.
    pub fn source(&self) -> String {
        let program = PRODUCTION[self.policy as usize].1;
        let (before, rest) = program
            .split_once("fn settings(")
            .expect("each has its settings");
        let (_, after) = rest.split_once("\n}\n").expect("a function ends");
        let mut arms = String::new();
        for target in self.targets.iter().filter(|target| target.is_safe) {
            let names = Vec::from_iter(target.ids.iter().map(|id| format!("{id:?}"))).join(" | ");
            let pattern = if names.is_empty() { "_" } else { &names };
            arms += &format!(
                "        {pattern} => Settings {{ {} }},\n",
                self.fields(target)
            );
        }
        // It is not hedged, whatever these say.
        let other = match self.policy {
            Policy::Grpc => "delay_ms: 1, attempts: 1",
            Policy::Envoy => {
                "delay_ms: 1000, retries: 0, budget_percent: 20, min_retry_concurrency: 3"
            }
            Policy::Tower => "hedged_share: 0.001, budget: 0.0, period_s: 1",
            Policy::Finagle => "extra_load: 0.0",
        };
        if self.targets.iter().all(|target| !target.ids.is_empty()) {
            arms += &format!("        _ => Settings {{ {other} }},\n");
        }
        format!(
            "{before}fn settings(to: &Downstream) -> Settings {{\n    match to.name() {{\n{arms}    }}\n}}\n{after}"
        )
    }
}
