//! How often a verdict is wrong when nothing changed, and how small a change it finds.
//!
//! `cargo bench --bench calibration` runs all three parts, which takes over an hour on two cores. Name
//! one to run it alone: `-- quick [EVALS]`, `-- default [EVALS]`, or after those two, `-- power`.

#[path = "../common/mod.rs"]
mod common;
mod power;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use statrs::distribution::{Binomial, DiscreteCDF};
use tailbench::{Ruling, Verdict};
use tailbench_ladder::stats::{ALPHA, median};
use tailbench_ladder::{BASELINE, Class, LevelVerdict, Outcome};

use crate::common::{Burner, HEDGE, eval, print_table};

/// Where each part keeps its evals, for the last part to read.
const KEPT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/calibration");

fn main() -> ExitCode {
    let arguments = common::arguments();
    let count = |default| {
        arguments
            .get(1)
            .map_or(default, |count| count.parse().expect("a number of evals"))
    };
    let passed = match arguments.first().map(String::as_str) {
        None => [quick(200), default(12), power::report()] == [true; 3],
        Some("quick") => quick(count(200)),
        Some("default") => default(count(12)),
        Some("power") => power::report(),
        Some(other) => panic!("no part is named {other}"),
    };
    if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn run_evals(part: &str, evals: u64, one: impl Fn(u64, PathBuf) -> Verdict) -> Vec<Verdict> {
    let folder = Path::new(KEPT).join(part);
    let _ = std::fs::remove_dir_all(&folder);
    let run = |index| {
        let verdict = one(index, folder.clone());
        eprintln!(
            "{part} {} of {evals}: {} in {} s",
            index + 1,
            verdict.verdict,
            verdict.elapsed_s
        );
        verdict
    };
    (0..evals).map(run).collect()
}

fn count<T>(items: impl IntoIterator<Item = T>, holds: impl Fn(T) -> bool) -> u64 {
    items.into_iter().map(holds).map(u64::from).sum()
}

fn misses_zero(level: &LevelVerdict) -> bool {
    level
        .delta
        .is_none_or(|delta| delta.cost_interval[0] > 0.0 || delta.cost_interval[1] < 0.0)
}

/// One program against itself, each side meeting other draws.
fn quick(evals: u64) -> bool {
    let verdicts = run_evals("quick", evals, |index, out| {
        eval(BASELINE, BASELINE, Class::Quick, |request| {
            (request.salt, request.out) = (Some(index), Some(out))
        })
    });
    let row = |level: usize| {
        let levels = || verdicts.iter().map(|verdict| &verdict.levels[level]);
        let alarms = count(levels(), |level| level.verdict != Outcome::Unchanged);
        vec![
            verdicts[0].levels[level].level.clone(),
            alarms.to_string(),
            count(levels(), misses_zero).to_string(),
        ]
    };
    let mut rows: Vec<_> = (0..verdicts[0].levels.len()).map(row).collect();
    let alarms = count(&verdicts, |verdict| verdict.verdict != Ruling::Unchanged);
    let misses = count(&verdicts, |verdict| verdict.levels.iter().any(misses_zero));
    rows.push(vec![
        "any level".into(),
        alarms.to_string(),
        misses.to_string(),
    ]);
    print_table(
        &[
            &format!("Of {evals} quick evals"),
            "Not `unchanged`",
            "Interval misses zero",
        ],
        &rows,
    );

    // A rule that is wrong exactly 5% of the time stays within this in 98 runs out of 100.
    let allowed = Binomial::new(ALPHA, evals).unwrap().inverse_cdf(0.98);
    println!("\nThe stated rate allows {allowed} of each.");
    alarms <= allowed && misses <= allowed
}

/// A hedge against itself plus a comment, on the wall clock too. Every other eval has a busy neighbour.
fn default(evals: u64) -> bool {
    let verdicts = run_evals("default", evals, |index, out| {
        let _neighbour = (index % 2 == 1).then(Burner::start);
        eval(
            HEDGE,
            &format!("{HEDGE}// A comment.\n"),
            Class::Small,
            |request| request.out = Some(out),
        )
    });
    let rulings = [
        Ruling::Unchanged,
        Ruling::Inconclusive,
        Ruling::Regressed,
        Ruling::Improved,
    ];
    let row = |(skip, host): (usize, &str)| {
        let half = || verdicts.iter().skip(skip).step_by(2);
        let levels = || half().flat_map(|verdict| &verdict.levels);
        let noise: Vec<f64> = levels().filter_map(|level| level.noise.replay_sd).collect();
        let overhead = levels()
            .filter_map(|level| level.wall?.overhead)
            .fold(0.0, |largest, overhead| overhead.abs().max(largest));
        let counts =
            rulings.map(|ruling| count(half(), |verdict| verdict.verdict == ruling).to_string());
        [
            &[host.into()][..],
            &counts,
            &[
                format!("{:.2} ms", median(&noise)),
                format!("{overhead:.2} ms"),
            ],
        ]
        .concat()
    };
    let header = [
        "Host",
        "`unchanged`",
        "`inconclusive`",
        "`regressed`",
        "`improved`",
        "Median replay noise",
        "Largest overhead",
    ];
    print_table(&header, &[(0, "Quiet"), (1, "One core busy")].map(row));
    let of = |ruling| count(&verdicts, |verdict| verdict.verdict == ruling);
    of(Ruling::Improved) == 0 && of(Ruling::Regressed) <= evals.div_ceil(12)
}
