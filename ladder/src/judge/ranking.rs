//! Ranks programs that met the same seeds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::judge::seeds::Sight;
use crate::judge::stats::{Estimate, cost_ratio, mean};
use crate::judge::view::View;
use crate::judge::{Bar, Figures, ranks_with_ties};
use crate::plan::Limits;

/// One program's figures for each seed, or `None` if it has none on that level.
pub type Column = Option<Vec<Figures>>;

/// One program's cost over another's, seed by seed. What the seeds do to both cancels out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ratio {
    /// The geometric mean.
    pub ratio: f64,
    /// Its interval at 95%.
    pub interval: [f64; 2],
}

impl Ratio {
    /// Each has its figures by level, and then by seed.
    pub fn of(own: &[&[Figures]], other: &[&[Figures]]) -> Self {
        let excess = Estimate::of(&excess_by_seed(own, other), 1);
        Self {
            ratio: excess.mean.exp(),
            interval: excess.interval(0.0).map(f64::exp),
        }
    }
}

/// A program's place on one level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    /// From 1. Programs that cannot be told apart share one.
    pub rank: usize,
    /// Whether it shares its rank.
    pub tied: bool,
    /// Means over its replays.
    #[serde(flatten)]
    pub figures: Figures,
    /// The interval of `cvar_99` at 95%, over the seeds.
    pub cvar_99_interval: [f64; 2],
    /// The same interval, for cost.
    pub cost_interval: [f64; 2],
    /// Its cost over that of the best shipped program on this level.
    pub distance: Option<f64>,
    /// Its cost over that of the program that ranks first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_leader: Option<Ratio>,
    /// Its cost on each seed, in an order that all programs share.
    #[serde(default)]
    pub cost_by_seed: Vec<f64>,
    /// Its `cvar_99` on each.
    #[serde(default)]
    pub cvar_99_by_seed: Vec<f64>,
    /// The limits that it breaks. Such a program ranks below every one that breaks none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub broken_limits: Vec<String>,
}

/// A program's place over all levels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overall {
    /// From 1. Programs that cannot be told apart share one.
    pub rank: usize,
    /// Whether it shares its rank.
    pub tied: bool,
    /// The geometric mean, over levels and seeds, of baseline cost over its cost.
    pub gain: f64,
    /// The interval of the gain at 95%, over the seeds.
    pub gain_interval: [f64; 2],
    /// The same mean of its cost over that of each level's best shipped program.
    pub distance: Option<f64>,
    /// The same mean of its cost over that of the program that ranks first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_leader: Option<Ratio>,
    /// The share of requests that were answered rightly and in time.
    pub ok_rate: f64,
    /// Attempts at all downstreams, for each request.
    pub calls_per_request: f64,
    /// The highest of any level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_load: Option<f64>,
    /// Whether it breaks a limit on any level. Such a program ranks below every one that does not.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub over_limit: bool,
    /// The levels on which it is worse than the baseline, by number. Such a program ranks below every
    /// one with none, since no gain elsewhere buys a regression.
    #[serde(skip)]
    pub regressed: Vec<usize>,
}

/// One level: a column for each program, the baseline's first, and the limits that hold there.
pub struct Contest {
    pub columns: Vec<Column>,
    pub limits: Limits,
}

impl Contest {
    fn is_over_limit(&self, seeds: &[Figures]) -> bool {
        !self.limits.broken(&Figures::mean(seeds)).is_empty()
    }
}

/// What programs are measured against.
pub struct Yardsticks {
    /// The positions of the shipped programs. On each level, distances count from the best of them.
    pub shipped: Vec<usize>,
    /// The smallest change that counts, as a fraction of cost.
    pub min_effect: f64,
    /// The rise in mean latency past which a program has regressed, as a fraction of the baseline's.
    pub max_mean_rise: f64,
}

/// A program that is to be ranked.
struct Entry {
    program: usize,
    /// This ranks it below others whatever its cost.
    over_limit: bool,
    /// The levels on which it regressed. Any ranks it below others too, but is less grave.
    regressed: Vec<usize>,
    /// By seed. Lower is better.
    values: Vec<f64>,
}

impl Entry {
    fn demotion(&self) -> (bool, bool) {
        (self.over_limit, !self.regressed.is_empty())
    }

    fn mean(&self) -> f64 {
        mean(self.values.iter().copied())
    }
}

/// One time on each seed. For drawn systems, its logarithm.
fn compared(seeds: &[Figures], time: fn(&Figures) -> f64) -> Vec<f64> {
    seeds.iter().map(|seed| seed.compared(time)).collect()
}

fn costs(seeds: &[Figures]) -> Vec<f64> {
    compared(seeds, |seed| seed.cost)
}

/// For each seed, the mean over levels of the logarithm of the cost of `own` over that of `other`.
fn excess_by_seed(own: &[&[Figures]], other: &[&[Figures]]) -> Vec<f64> {
    let on_seed = |seed: usize| {
        let levels = own.iter().zip(other);
        mean(levels.map(|(own, other)| cost_ratio(own[seed].cost, other[seed].cost).ln()))
    };
    (0..own[0].len()).map(on_seed).collect()
}

/// Whether the paired differences count, by the rule of an eval.
fn differs(a: &[f64], b: &[f64], least: f64, comparisons: usize) -> bool {
    let differences = Vec::from_iter(a.iter().zip(b).map(|(a, b)| b - a));
    Estimate::of(&differences, comparisons).counts(least)
}

/// `entries`, best first, each with its rank and whether it shares that. `least` gives the smallest change that
/// counts, from the mean of a rank's leader.
fn ranked(
    mut entries: Vec<Entry>,
    least: impl Fn(f64) -> f64,
) -> impl Iterator<Item = (Entry, (usize, bool))> {
    entries.sort_by(|a, b| {
        a.demotion()
            .cmp(&b.demotion())
            .then(a.mean().total_cmp(&b.mean()))
    });
    let comparisons = entries.len().max(2) - 1;
    let ranks = ranks_with_ties(&entries, |leader, entry| {
        let least = least(leader.mean());
        leader.demotion() != entry.demotion()
            || differs(&leader.values, &entry.values, least, comparisons)
    });
    entries.into_iter().zip(ranks)
}

impl Yardsticks {
    /// The smallest change that counts, from the mean `cost` of one program's [`costs`].
    fn least(&self, level: &Contest, cost: f64) -> f64 {
        let mut seeds = level.columns.iter().flatten().flatten();
        if seeds.any(|seed| seed.drawn) {
            self.min_effect
        } else {
            self.min_effect * cost
        }
    }

    /// The figures of the cheapest shipped program, of those within the limits if any is.
    fn best_shipped<'a>(&self, level: &'a Contest) -> Option<&'a [Figures]> {
        let column = |&program: &usize| level.columns[program].as_deref();
        self.shipped.iter().filter_map(column).min_by(|a, b| {
            let by_limits = level.is_over_limit(a).cmp(&level.is_over_limit(b));
            by_limits.then(mean(costs(a)).total_cmp(&mean(costs(b))))
        })
    }

    /// Whether `own` is worse than `baseline` in cost or in mean latency, by the rule of an eval of `levels` levels.
    fn regresses(
        &self,
        level: &Contest,
        baseline: &[Figures],
        own: &[Figures],
        levels: usize,
    ) -> bool {
        let [before, after] = [baseline, own].map(costs);
        let cost = mean(before.iter().copied());
        if mean(after.iter().copied()) > cost
            && differs(&before, &after, self.least(level, cost), levels)
        {
            return true;
        }
        // Shards of an earlier release have no means.
        let has_means = baseline.iter().chain(own).all(|seed| seed.mean.is_some());
        let mut bar = Bar::new(0.0, levels);
        bar.max_mean_rise = self.max_mean_rise;
        has_means && bar.see(&Figures::paired(baseline, own), View::Mean).sight == Sight::Worse
    }

    /// Ranks one level by cost. The best is first, and each has its program's position.
    pub fn level(&self, level: &Contest) -> Vec<(usize, Standing)> {
        let entry = |(program, column): (usize, &Column)| {
            let seeds = column.as_deref()?;
            Some(Entry {
                program,
                over_limit: level.is_over_limit(seeds),
                regressed: Vec::new(),
                values: costs(seeds),
            })
        };
        let entries = level.columns.iter().enumerate().filter_map(entry).collect();
        let best_shipped = self.best_shipped(level).map(Figures::mean);
        let mut standings = Vec::new();
        let mut leader = None;
        for (Entry { program, .. }, (rank, tied)) in ranked(entries, |cost| self.least(level, cost))
        {
            let seeds = level.columns[program].as_deref().unwrap_or_default();
            let figures = Figures::mean(seeds);
            let interval = |time| {
                let ends = Estimate::of(&compared(seeds, time), 1).interval(0.0);
                if figures.drawn {
                    ends.map(f64::exp)
                } else {
                    ends.map(|ms| ms.max(0.0))
                }
            };
            let standing = Standing {
                rank,
                tied,
                figures,
                cvar_99_interval: interval(|seed| seed.cvar_99),
                cost_interval: interval(|seed| seed.cost),
                distance: best_shipped.map(|best| cost_ratio(figures.cost, best.cost).ln().exp()),
                over_leader: Some(Ratio::of(&[seeds], &[*leader.get_or_insert(seeds)])),
                cost_by_seed: seeds.iter().map(|seed| seed.cost).collect(),
                cvar_99_by_seed: seeds.iter().map(|seed| seed.cvar_99).collect(),
                broken_limits: level.limits.broken(&figures),
            };
            standings.push((program, standing));
        }
        standings
    }

    /// Ranks the programs that have figures on every level, in the same form.
    pub fn overall(&self, levels: &[Contest]) -> Vec<(usize, Overall)> {
        let programs = levels.first().map_or(0, |level| level.columns.len());
        let on_every_level = |program: usize| -> Option<Vec<&[Figures]>> {
            let columns = levels.iter().map(|level| level.columns[program].as_deref());
            columns.collect()
        };
        let entry = |program: usize| {
            let (baseline, own) = (on_every_level(0)?, on_every_level(program)?);
            let regresses =
                |&at: &usize| self.regresses(&levels[at], baseline[at], own[at], levels.len());
            Some(Entry {
                program,
                over_limit: (0..levels.len()).any(|at| levels[at].is_over_limit(own[at])),
                regressed: (0..levels.len()).filter(regresses).collect(),
                values: excess_by_seed(&own, &baseline),
            })
        };
        let entries = (0..programs).filter_map(entry).collect();
        let best_shipped: Option<Vec<_>> = levels
            .iter()
            .map(|level| self.best_shipped(level))
            .collect();
        let mut places = Vec::new();
        let mut leader = None;
        for (entry, (rank, tied)) in ranked(entries, |_| self.min_effect) {
            let own = on_every_level(entry.program).unwrap_or_default();
            let loss = Estimate::of(&entry.values, 1);
            let [low, high] = loss.interval(0.0);
            let figures = Figures::mean(&own.concat());
            let loads = own
                .iter()
                .filter_map(|seeds| Figures::mean(seeds).extra_load);
            let distance = |best: &Vec<_>| mean(excess_by_seed(&own, best)).exp();
            let overall = Overall {
                rank,
                tied,
                gain: (-loss.mean).exp(),
                gain_interval: [(-high).exp(), (-low).exp()],
                distance: best_shipped.as_ref().map(distance),
                over_leader: Some(Ratio::of(&own, leader.get_or_insert_with(|| own.clone()))),
                ok_rate: figures.ok_rate,
                calls_per_request: figures.calls_per_request,
                extra_load: loads.reduce(f64::max),
                over_limit: entry.over_limit,
                regressed: entry.regressed,
            };
            places.push((entry.program, overall));
        }
        places
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn yardsticks() -> Yardsticks {
        Yardsticks {
            shipped: vec![1],
            min_effect: 0.02,
            max_mean_rise: 0.25,
        }
    }

    fn unlimited(columns: &[Column]) -> Contest {
        Contest {
            columns: columns.into(),
            limits: Limits::default(),
        }
    }

    fn by_program<T>(ranked: Vec<(usize, T)>) -> BTreeMap<usize, T> {
        ranked.into_iter().collect()
    }

    fn column(cost: f64, spread: f64) -> Column {
        let figures = |cost| Figures {
            cost,
            ..Figures::default()
        };
        Some([cost - spread, cost + spread].map(figures).repeat(4))
    }

    #[test]
    fn programs_within_noise_or_the_smallest_change_share_a_rank() {
        let columns = [
            column(100.0, 0.0),
            column(10.0, 0.0),
            column(10.1, 0.0),
            column(12.0, 9.0),
            None,
            column(50.0, 0.0),
        ];
        let standings = by_program(yardsticks().level(&unlimited(&columns)));
        let place = |program| standings.get(&program).map(|one| (one.rank, one.tied));
        let seen = Vec::from_iter((0..columns.len()).map(place));
        assert_eq!(
            seen,
            [
                Some((5, false)),
                Some((1, true)),
                Some((1, true)),
                Some((1, true)),
                None,
                Some((4, false))
            ]
        );
        let distance = standings[&5].distance.unwrap();
        assert!((distance - 5.0).abs() < 1e-9);
    }

    #[test]
    fn a_small_step_behind_the_leader_shows_through_the_noise_that_both_share() {
        let level = unlimited(&[column(103.0, 51.5), column(100.0, 50.0)]);
        let behind = &by_program(yardsticks().level(&level))[&0];
        assert_eq!(behind.cost_by_seed[..2], [51.5, 154.5]);
        let overall = &by_program(yardsticks().overall(&[level]))[&0];
        for Ratio { ratio, interval } in [behind.over_leader.unwrap(), overall.over_leader.unwrap()]
        {
            assert!(
                [ratio, interval[0], interval[1]]
                    .iter()
                    .all(|one| (one - 1.03).abs() < 1e-6)
            );
        }
    }

    #[test]
    fn a_lower_tail_at_a_far_higher_mean_ranks_below_the_baseline() {
        let program = |(cost, mean)| {
            let figures = Figures {
                cost,
                mean: Some(mean),
                ..Figures::default()
            };
            Some(vec![figures; 4])
        };
        let level = [(200.0, 14.0), (100.0, 17.0), (50.0, 18.0)].map(program);
        let overall = by_program(yardsticks().overall(&[unlimited(&level)])).into_values();
        assert_eq!(Vec::from_iter(overall.map(|place| place.rank)), [2, 1, 3]);
    }

    #[test]
    fn a_regression_on_one_level_ranks_below_the_baseline_whatever_the_gain() {
        let levels = [[100.0, 50.0, 0.5], [100.0, 12.5, 200.0]]
            .map(|costs| unlimited(&costs.map(|cost| column(cost, 0.0))));
        let seen: Vec<_> = by_program(yardsticks().overall(&levels))
            .values()
            .map(|place| (place.rank, place.gain.round(), place.regressed.clone()))
            .collect();
        assert_eq!(
            seen,
            [(2, 1.0, vec![]), (1, 4.0, vec![]), (3, 10.0, vec![1])]
        );
    }
}
