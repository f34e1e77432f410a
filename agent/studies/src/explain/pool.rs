//! One explanation of a family's draws, each of which is a system of its own.

use std::collections::BTreeMap;

use tailbench_ladder::judge::stats::{LEAST_COST, mean};
use tailbench_model::Seed;

use super::{Explanation, FanOut, Tail, findings, shares};

impl Explanation {
    /// Every draw counts the same, as it does in the score. Whatever names a class, a downstream or a request is from
    /// the first of `draws`, since no two have the same. `None` if there are none.
    pub fn pooled(draws: &[(Seed, Self)]) -> Option<Self> {
        let (_, shown) = draws.first()?;
        let all = || draws.iter().map(|(_, one)| one);
        let of = |figure: fn(&Self) -> f64| mean(all().map(figure));
        let time = |figure: fn(&Self) -> f64| {
            mean(all().map(|one| figure(one).max(LEAST_COST).ln())).exp()
        };

        let mut outcomes = BTreeMap::new();
        for part in all().flat_map(|one| &one.outcomes) {
            *outcomes.entry(&*part.name).or_default() += part.share / draws.len() as f64;
        }
        let finding = |test: usize| {
            let seen = draws
                .iter()
                .map(|(seed, one)| (*seed, one.suspicions[test].as_ref()));
            findings::pooled(&Vec::from_iter(seen))
        };
        Some(Self {
            requests: all().map(|one| one.requests).sum(),
            replays: all().map(|one| one.replays).sum(),
            truncated: all().any(|one| one.truncated),
            cvar_99: time(|one| one.cvar_99),
            outcomes: shares(outcomes.into_iter()),
            tail: Tail {
                requests: all().map(|one| one.tail.requests).sum(),
                failed: of(|one| one.tail.failed),
                mean_ms: time(|one| one.tail.mean_ms),
                queueing: of(|one| one.tail.queueing),
                service: of(|one| one.tail.service),
                own_time: of(|one| one.tail.own_time),
                earlier_attempts: of(|one| one.tail.earlier_attempts),
                own_delay: of(|one| one.tail.own_delay),
                slowest_branch: of(|one| one.tail.slowest_branch),
                ..shown.tail.clone()
            },
            fan_out: FanOut {
                mean: of(|one| one.fan_out.mean),
                mean_in_tail: of(|one| one.fan_out.mean_in_tail),
                max: all().map(|one| one.fan_out.max).max()?,
            },
            findings: (0..shown.suspicions.len()).filter_map(finding).collect(),
            is_pooled: draws.len() > 1,
            ..shown.clone()
        })
    }
}
