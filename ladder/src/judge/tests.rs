//! The rule, on given figures. The baseline costs 100 ms throughout, so the smallest change is 2 ms.

use super::Reason::*;
use super::*;
use crate::plan::Pair;

const BAR: Bar = Bar {
    min_effect: 0.02,
    levels: 5,
};

fn pair(baseline: f64, candidate: f64) -> Pair<Figures> {
    Pair {
        baseline,
        candidate,
    }
    .map(|&cost| Figures {
        cost,
        cvar_99: cost,
        ..Figures::default()
    })
}

/// Paired differences of `v` ± `spread` over 32 seeds, and wall replays that add `r` to the twins.
fn evidence(v: f64, spread: f64, r: &[f64]) -> LevelFigures {
    LevelFigures {
        seeds: [spread, -spread]
            .repeat(16)
            .iter()
            .map(|noise| pair(100.0, 100.0 + v + noise))
            .collect(),
        repeats: r
            .iter()
            .map(|r| Repeat {
                wall: pair(100.5, 100.5 + v + r),
                twin: Some(pair(100.0, 100.0 + v)),
            })
            .collect(),
        lack: None,
    }
}

fn judged(evidence: &LevelFigures) -> Judged {
    judge_level("level", evidence, BAR)
}

fn lacking(lack: Lack, mut evidence: LevelFigures) -> LevelFigures {
    if lack == Lack::TooSlow {
        evidence.seeds.clear();
        evidence
            .repeats
            .iter_mut()
            .for_each(|repeat| repeat.twin = None);
    }
    LevelFigures {
        lack: Some(lack),
        ..evidence
    }
}

#[test]
fn each_row_of_the_rule_decides_its_case() {
    let cases: [(f64, f64, &[f64], Reason); 16] = [
        (0.0, 0.0, &[3.0; 5], CostsRealTime),
        (-10.0, 1.0, &[13.0; 5], CostsRealTime),
        (0.0, 0.0, &[3.0, 3.0, 3.0, 3.0, 1.9], WithinNoise),
        (0.0, 0.0, &[0.0, 0.1, 200.0, -0.1, 0.0], WithinNoise),
        (-10.0, 1.0, &[0.1; 5], LowerTail),
        (-10.0, 1.0, &[3.0; 5], LowerTail),
        (-10.0, 1.0, &[0.0, 0.0, 0.0, 0.0, 200.0], LowerTail),
        (-10.0, 1.0, &[0.0, 0.0, 0.0, 200.0, 200.0], NotConfirmed),
        (-10.0, 1.0, &[9.0; 5], NotConfirmed),
        (0.0, 0.0, &[-3.0; 5], SavesRealTime),
        (10.0, 1.0, &[0.0; 5], HigherTail),
        (1.9, 0.0, &[0.0; 5], WithinNoise),
        (-1.9, 0.0, &[], WithinNoise),
        (-10.0, 30.0, &[], WithinNoise),
        (-10.0, 1.0, &[], LowerTail),
        (10.0, 1.0, &[], HigherTail),
    ];
    for (v, spread, r, reason) in cases {
        assert_eq!(
            judged(&evidence(v, spread, r)).verdict.reason,
            reason,
            "v {v} ± {spread}, r {r:?}"
        );
    }
}

#[test]
fn overhead_within_the_replay_noise_is_no_regression() {
    let mut noisy = evidence(0.0, 0.0, &[3.0; 5]);
    noisy.repeats[0].wall = pair(120.0, 123.0);
    assert_eq!(judged(&noisy).verdict.reason, WithinNoise);
}

#[test]
fn a_bad_twin_wins_nothing() {
    let with = |v, wall| {
        let repeats = vec![
            Repeat {
                wall: pair(100.0, wall),
                twin: Some(pair(100.0, 150.0))
            };
            5
        ];
        judged(&LevelFigures {
            repeats,
            ..evidence(v, 0.0, &[])
        })
    };
    assert_eq!(
        (with(0.0, 100.0).verdict.reason, with(0.0, 100.0).ratio),
        (WithinNoise, 1.0)
    );
    assert_eq!(with(-10.0, 150.0).verdict.reason, NotConfirmed);
    // Nor does it swell a real saving.
    assert_eq!(
        (with(0.0, 97.0).verdict.reason, with(0.0, 97.0).ratio),
        (SavesRealTime, 1.03)
    );
}

#[test]
fn missing_evidence_can_regress_a_level_but_never_improve_it_or_the_eval() {
    for (lack, reason) in [(Lack::TooSlow, TooSlow), (Lack::Disturbed, Disturbed)] {
        let gain = judged(&lacking(lack, evidence(-50.0, 0.0, &[0.0; 5])));
        assert_eq!(gain.verdict.reason, reason);
        let levels = [judged(&evidence(-50.0, 0.0, &[0.0; 5])), gain];
        assert_eq!(
            (overall(&levels), score(&levels)),
            (Outcome::Inconclusive, 1.0)
        );
        let loss = judged(&lacking(lack, evidence(0.0, 0.0, &[3.0; 5])));
        assert!(loss.verdict.reason == CostsRealTime && loss.ratio < 0.98);
    }
    let nothing = judged(&lacking(Lack::TooSlow, evidence(0.0, 0.0, &[]))).verdict;
    assert_eq!(
        (nothing.reason, nothing.delta, nothing.settle),
        (TooSlow, None, Some(Settle::Repeat(5)))
    );
}

#[test]
fn the_score_is_a_geometric_mean_unless_a_level_regressed() {
    let level = |v, r| judged(&evidence(v, 0.0, &[r; 5]));
    assert!((score(&[level(-50.0, 0.1), level(-87.5, -0.1)]) - 4.0).abs() < 1e-12);
    let mixed = [level(-99.0, 0.0), level(25.0, 0.0), level(10.0, 0.0)];
    assert_eq!((overall(&mixed), score(&mixed)), (Outcome::Regressed, 0.8));
    assert_eq!(score(&[level(0.0, 25.0)]), 0.8);
    assert_eq!(
        overall(&[level(-50.0, 0.0), level(-10.0, 9.0)]),
        Outcome::Improved
    );
    assert_eq!(
        overall(&[level(0.0, 0.0), level(-10.0, 9.0)]),
        Outcome::Inconclusive
    );
}

#[test]
fn deltas_and_their_intervals_include_the_overhead() {
    let verdict = judged(&evidence(-10.0, 0.0, &[0.0, 0.5, 1.0, 1.5, 90.0])).verdict;
    let delta = verdict.delta.unwrap();
    assert_eq!(
        (delta.cost, delta.cost_interval, delta.cost_pct),
        (-9.0, [-9.0; 2], -9.0)
    );
    assert_eq!(
        (verdict.wall.unwrap().overhead, verdict.noise.detectable_pct),
        (Some(1.0), Some(2.0))
    );
}

#[test]
fn the_seeds_that_a_verdict_asks_for_do_settle_it() {
    let Some(Settle::Seeds(seeds)) = judged(&evidence(-10.0, 30.0, &[])).verdict.settle else {
        panic!("no seeds were asked for")
    };
    // (2.6 + 1.29)² × 3.05² by the normal approximation, with a little more for t.
    assert!((138..=146).contains(&seeds), "{seeds}");
    let mut more = evidence(-10.0, 30.0, &[]);
    more.seeds = more
        .seeds
        .iter()
        .copied()
        .cycle()
        .take(seeds as usize)
        .collect();
    assert_eq!(judged(&more).verdict.reason, LowerTail);
    assert_eq!(judged(&evidence(0.0, 0.1, &[])).verdict.settle, None);
}
