//! The room on the fleet ladder: its reference program beside what a model wrote with no eval.

use std::path::Path;

use tailbench_ladder::judge::stats::mean;
use tailbench_ladder::plan::policies::named;

use crate::common::json::{Json, number};
use crate::common::{json_of, mark, print_table};

pub const FAMILIES: [&str; 3] = ["balance", "admission", "mixed"];

/// A family is kept if a first program gets no more than this share of the reference's score.
const MOST: f64 = 0.75;

pub fn all(folder: &Path) {
    let programs = [
        ("fleet_generalist", named("fleet_generalist").source()),
        ("first_try", include_str!("first_try.rs")),
        ("second_try", include_str!("second_try.rs")),
        ("adaptive_limit", named("adaptive_limit").source()),
    ];
    let mut rows = Vec::new();
    let mut ceilings = Vec::new();
    for (name, source) in programs {
        std::fs::write(folder.join("program.rs"), source).unwrap();
        // No program was worked on with these seeds.
        let eval = "eval --file program.rs --ladder fleet --class quick --seeds 32 --seed 2027";
        let verdict = json_of(folder, eval);
        let gain = |level: &serde_json::Value| {
            number(&level["baseline"]["cost"]) / number(&level["candidate"]["cost"])
        };
        rows.push((name, Vec::from_iter(verdict["levels"].items().map(gain))));
        ceilings = Vec::from_iter(
            verdict["levels"]
                .items()
                .map(|level| number(&level["ceiling"]["score"])),
        );
    }
    for (family, (first, reference)) in FAMILIES.iter().zip(rows[1].1.iter().zip(&rows[0].1)) {
        let share = first / reference;
        mark(
            share <= MOST,
            format!("on {family} the first program gets {share:.2} of the reference's score"),
        );
    }
    rows.push(("The ceiling", ceilings));
    let cells = |(name, gains): &(&str, Vec<f64>)| {
        let all = mean(gains.iter().map(|gain| gain.ln())).exp();
        let figures = gains.iter().chain([&all]).map(|gain| format!("{gain:.2}"));
        std::iter::once(name.to_string()).chain(figures).collect()
    };
    print_table(
        &[&["Score"], &FAMILIES[..], &["All"]].concat(),
        &Vec::from_iter(rows.iter().map(cells)),
    );
}
