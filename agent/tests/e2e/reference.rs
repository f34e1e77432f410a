//! The ladder's figures beside those of an independent queueing model, which has other random streams.

use crate::programs::{COPIES, HEDGE, SERIAL};
use crate::support::{World, number};
use crate::turns::alone;

const SEEDS: f64 = 5.0;
const THEIR_SEEDS: f64 = 48.0;

/// For each level: the mean cost, its standard deviation between seeds, p50, and the percentage `ok`.
type Figures = [(f64, f64, f64, f64); 5];

#[rustfmt::skip]
const EXPECTED: [Figures; 4] = [
    [(29.2, 0.6, 10.00, 100.0), (94.0, 15.0, 15.84, 99.92), (1784.7, 80.8, 8.16, 97.03), (2260.1, 79.1, 7.62, 95.48), (2226.2, 73.1, 6.16, 94.43)],
    [(29.2, 0.6, 10.00, 100.0), (3078.5, 125.7, 26.64, 94.87), (1785.4, 80.4, 10.35, 97.02), (2365.7, 80.6, 11.13, 95.27), (2731.0, 77.9, 8.58, 93.17)],
    [(18.6, 0.3, 8.04, 100.0), (29.3, 0.4, 11.91, 100.0), (122.8, 21.8, 6.09, 99.82), (162.7, 19.5, 5.58, 99.70), (369.8, 66.1, 4.83, 99.09)],
    [(13.1, 0.2, 6.71, 100.0), (19.6, 0.2, 9.44, 100.0), (11.5, 1.0, 4.86, 100.0), (10.5, 1.1, 4.49, 100.0), (6950.3, 382.3, 11.11, 82.62)],
];

fn four_standard_errors(sd: f64) -> f64 {
    4.0 * sd * (1.0 / SEEDS + 1.0 / THEIR_SEEDS).sqrt() + 0.05
}

fn eval(baseline: &str, candidate: &str) -> serde_json::Value {
    let world = World::empty();
    world.write("base.rs", baseline);
    world.eval_source(
        candidate,
        &format!("--base-file base.rs --class quick --seed 1 --seeds {SEEDS}"),
    )
}

#[test]
fn means_over_seeds_agree_for_the_baseline_serial_calls_and_two_and_four_copies() {
    alone();
    let verdicts = [
        eval(crate::programs::BASELINE, SERIAL),
        eval(&COPIES.replace("usize = 4", "usize = 2"), COPIES),
    ];
    let sides = verdicts
        .iter()
        .flat_map(|verdict| ["baseline", "candidate"].map(|side| (verdict, side)));
    for ((verdict, side), expected) in sides.zip(EXPECTED) {
        for (level, (cost, sd, p50, ok)) in expected.into_iter().enumerate() {
            let ours = &verdict["levels"][level][side];
            assert!(
                (number(&ours["cost"]) - cost).abs() <= four_standard_errors(sd),
                "{cost}: {ours}"
            );
            // Saturated, level 5 has a p50 that varies more between seeds.
            assert!(
                (number(&ours["p50"]) / p50 - 1.0).abs() < if ok < 90.0 { 0.1 } else { 0.02 },
                "{p50}: {ours}"
            );
            assert!(
                (number(&ours["ok_rate"]) * 100.0 - ok).abs() <= 0.05 + 0.12 * (100.0 - ok),
                "{ok}: {ours}"
            );
        }
    }
    assert_eq!(
        [0, 1].map(|level| &verdicts[0]["levels"][level]["verdict"]),
        ["unchanged", "regressed"]
    );
}

#[test]
fn a_hedge_at_6_ms_improves_every_level_as_much_as_the_model_says() {
    alone();
    let verdict = eval(crate::programs::BASELINE, HEDGE);
    // The model's timers are exact. Tokio's round up, which adds up to a millisecond.
    for (level, (cvar_99, sd)) in [
        (21.6, 0.4),
        (32.5, 0.4),
        (127.0, 22.0),
        (163.0, 20.0),
        (220.0, 30.0),
    ]
    .into_iter()
    .enumerate()
    {
        let ours = &verdict["levels"][level];
        assert_eq!(ours["verdict"], "improved", "{ours}");
        assert!(
            (number(&ours["candidate"]["cvar_99"]) - cvar_99 - 0.5).abs()
                <= 0.5 + four_standard_errors(sd),
            "{ours}"
        );
    }
}
