//! What a setting does in a world that is not the one it was tuned for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailbench_model::Scenario;

use crate::judge::Figures;
use crate::judge::stats::{Estimate, LEAST_COST};
use crate::plan::Pair;
use crate::plan::vary::varied;

/// Only so many downstreams are each made slower.
const MOST_SLOWED: usize = 8;

/// Each kind of change, with its cases: what is changed, and the scenario after it. The worst case of each is shown.
pub fn changes(scenario: &Scenario) -> Vec<Vec<(String, Scenario)>> {
    let changed = |what: String, settings: Vec<(String, f64)>| {
        let settings: Vec<(String, Value)> = settings
            .into_iter()
            .map(|(path, value)| (path, value.into()))
            .collect();
        let settings: Vec<(&str, &Value)> = settings
            .iter()
            .map(|(path, value)| (&**path, value))
            .collect();
        Some((what, varied(scenario, &settings).ok()?))
    };
    let names = scenario.group_names();
    let slowed = |factor: f64, group: Option<&str>| {
        let members = scenario
            .downstreams
            .iter()
            .zip(&names)
            .filter(|(_, name)| group.is_none_or(|group| group == **name));
        members
            .map(|(one, _)| {
                (
                    format!("downstream.{}.time_factor", one.id),
                    one.time_factor * factor,
                )
            })
            .collect()
    };
    let mut groups = names.clone();
    groups.dedup();
    let correlated = scenario.downstreams.iter().map(|one| {
        (
            format!("downstream.{}.retry_correlation", one.id),
            one.retry_correlation.max(0.75),
        )
    });
    let kinds = [
        vec![Some(("as tuned".into(), scenario.clone()))],
        vec![changed(
            "twice the load".into(),
            vec![("load.rate_rps".into(), 2.0 * scenario.rate_rps)],
        )],
        groups
            .iter()
            .take(MOST_SLOWED)
            .map(|group| changed(format!("{group} 3 times slower"), slowed(3.0, Some(group))))
            .collect(),
        vec![changed(
            "every call a tenth slower".into(),
            slowed(1.1, None),
        )],
        vec![changed(
            "3 in 4 slow calls are slow again".into(),
            correlated.collect(),
        )],
    ];
    kinds
        .into_iter()
        .map(|cases| cases.into_iter().flatten().collect())
        .collect()
}

/// A setting beside no hedging, after one change. Times are milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Stress {
    /// What is different.
    pub change: String,
    /// The cost with no hedging.
    pub plain_cost: f64,
    /// The cost with the setting.
    pub cost: f64,
    /// What the setting adds.
    pub extra_load: f64,
    /// Whether it costs more than no hedging, beyond noise.
    pub harms: bool,
    /// Whether it adds more load than is allowed.
    pub over_limit: bool,
}

impl Stress {
    /// From both programs' figures for each seed.
    pub fn of(
        change: String,
        seeds: &[Pair<Figures>],
        max_extra_load: Option<f64>,
        min_effect: f64,
    ) -> Self {
        let means = Pair::from_fn(|side| {
            Figures::mean(&Vec::from_iter(seeds.iter().map(|pair| pair[side])))
        });
        let rise = Estimate::of(
            &Vec::from_iter(
                seeds
                    .iter()
                    .map(|pair| pair.candidate.cost - pair.baseline.cost),
            ),
            1,
        );
        let extra_load = means.candidate.extra_load.unwrap_or(0.0);
        Self {
            change,
            plain_cost: means.baseline.cost,
            cost: means.candidate.cost,
            extra_load,
            harms: rise.mean > 0.0 && rise.counts(min_effect * means.baseline.cost),
            over_limit: max_extra_load.is_some_and(|most| extra_load > most),
        }
    }

    /// The worst of `cases`: one that harms, or else the one with the most load.
    pub fn worst(cases: Vec<Self>) -> Option<Self> {
        let badness = |case: &Self| {
            if case.harms {
                case.cost / case.plain_cost.max(LEAST_COST)
            } else {
                case.extra_load
            }
        };
        cases.into_iter().max_by(|a, b| {
            a.harms
                .cmp(&b.harms)
                .then(badness(a).total_cmp(&badness(b)))
        })
    }

    /// What goes wrong, in a word or two.
    pub fn remark(&self) -> &'static str {
        match (self.harms, self.over_limit) {
            (true, true) => "harms, and is over the limit",
            (true, false) => "harms",
            (false, true) => "over the limit",
            (false, false) => "",
        }
    }
}
