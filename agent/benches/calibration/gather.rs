//! Real evals, whose replays are kept for resampling.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use tailbench::{Choice, Request, Ruling, Verdict};
use tailbench_ladder::stats::median;
use tailbench_ladder::{BASELINE, Class, Figures, Pair, Repeat, Rules, Side};
use tailbench_model::Report;

use crate::common::{Burner, GOOD, context, print_table, with_copies};
use crate::resample::{Level, Pool};

const KEPT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/calibration");

/// A whole eval of `candidate` against the good program, kept under `part`.
fn eval(part: &str, candidate: &str, adjust: impl FnOnce(&mut Request)) -> Verdict {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, source| {
        fs::write(folder.path().join(name), source).unwrap();
        Choice::File(name.into())
    };
    let mut request = Request::default();
    request.baseline = file("baseline.rs", GOOD);
    request.candidate = file("candidate.rs", candidate);
    request.out = Some(Path::new(KEPT).join(part));
    // A benchmark may be suspended.
    request.timeout = Some(std::time::Duration::MAX);
    adjust(&mut request);
    let verdict = tailbench::eval(&request, &context(folder.path()));
    assert!(verdict.error.is_none(), "{}", verdict.summary);
    eprintln!("{part}: {} in {} s", verdict.verdict, verdict.elapsed_s);
    verdict
}

/// Returns whether a program against itself was never called better or worse.
pub fn run() -> bool {
    let _ = fs::remove_dir_all(KEPT);
    eval("pair", &with_copies(GOOD, 4), |request| {
        request.seeds = Some(128)
    });
    eval("collapse", BASELINE, |request| {
        request.class = Class::Quick;
        request.seeds = Some(16);
    });

    let same = format!("{GOOD}// A comment.\n");
    let quiet = eval("same", &same, |_| {});
    let busy = {
        let _neighbour = Burner::start();
        eval("busy", &same, |_| {})
    };
    let row = |(host, verdict): (&str, &Verdict)| {
        let levels = || verdict.levels.iter();
        let noise: Vec<f64> = levels().filter_map(|level| level.noise.replay_sd).collect();
        let overheads = levels().filter_map(|level| level.wall?.overhead);
        vec![
            host.into(),
            format!("`{}`", verdict.verdict),
            format!("{:.2} ms", median(&noise)),
            format!("{:.2} ms", overheads.map(f64::abs).fold(0.0, f64::max)),
        ]
    };
    print_table(
        &["Host", "Verdict", "Median replay noise", "Largest overhead"],
        &[("Quiet", &quiet), ("One core busy", &busy)].map(row),
    );
    [quiet, busy]
        .iter()
        .all(|verdict| matches!(verdict.verdict, Ruling::Unchanged | Ruling::Inconclusive))
}

#[derive(Deserialize)]
struct Line {
    level: String,
    side: Side,
    kind: String,
    index: u32,
    report: Report,
}

/// The lines of the one eval that is kept under `part`.
fn lines(part: &str) -> Vec<Line> {
    let mut evals = fs::read_dir(Path::new(KEPT).join(part)).expect("gather the replays first");
    let file =
        evals.find_map(|eval| fs::read_to_string(eval.unwrap().path().join("replays.jsonl")).ok());
    file.unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// By index.
fn pairs(lines: &[Line], level: &str, kind: &str) -> BTreeMap<u32, Pair<Figures>> {
    let mut sides = BTreeMap::<u32, Pair<Option<Figures>>>::new();
    for line in lines
        .iter()
        .filter(|line| line.level == level && line.kind == kind)
    {
        sides.entry(line.index).or_default()[line.side] = Some(Figures::from(&line.report));
    }
    let whole = |(index, pair): (u32, Pair<Option<Figures>>)| {
        Some((
            index,
            Pair {
                baseline: pair.baseline?,
                candidate: pair.candidate?,
            },
        ))
    };
    sides.into_iter().filter_map(whole).collect()
}

fn repeats(lines: &[Line], level: &str) -> Vec<Repeat> {
    let twins = pairs(lines, level, "twin");
    let repeat = |(index, wall)| Repeat {
        wall,
        twin: twins.get(&index).copied(),
    };
    pairs(lines, level, "wall")
        .into_iter()
        .map(repeat)
        .collect()
}

/// What [`run`] kept.
pub fn read() -> Pool {
    let [pair, collapse, same] = ["pair", "collapse", "same"].map(lines);
    let level = |name: &String| {
        let mut level = Level {
            name: name.clone(),
            seeds: pairs(&pair, name, "virtual").into_values().collect(),
            repeats: repeats(&same, name),
            collapsed: pairs(&collapse, name, "virtual")
                .values()
                .map(|pair| pair.candidate)
                .collect(),
        };
        for repeat in repeats(&pair, name) {
            level.repeats.push(level.evened(repeat));
        }
        level
    };
    Pool {
        levels: Rules::shipped().levels.iter().map(level).collect(),
    }
}
