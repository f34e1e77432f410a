//! How programs do on the open ladder, and what room is left: `cargo bench --bench open_ladder`.
//!
//! Words after `--` choose among `rivals`, `mechanisms`, `room` and `noise`.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod common;

use std::path::Path;

use serde_json::Value;
use tailbench_ladder::engine::GENERALIST;
use tailbench_ladder::engine::tune::spelled;
use tailbench_ladder::stats::{Estimate, mean};

use crate::common::{json_of, print_table};

const FAMILIES: [&str; 5] = ["chain", "fanout", "replicas", "drift", "overload"];

/// The generalist's own constants were chosen on other seeds.
const SWEEP: &str = "sweep --ladder open --seeds 24 --seed 100";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn cost(level: &Value, program: &str) -> f64 {
    let mut rows = level["ranking"].as_array().unwrap().iter();
    number(&rows.find(|row| row["program"] == program).unwrap()["cost"])
}

/// The cost of `other` over that of `program`, on each family and then over all.
fn ratios(swept: &Value, program: &str, other: &str) -> Vec<String> {
    let levels = swept["levels"].as_array().unwrap().iter();
    let each = Vec::from_iter(levels.map(|level| cost(level, other) / cost(level, program)));
    let all = mean(each.iter().map(|ratio| ratio.ln())).exp();
    each.into_iter()
        .chain([all])
        .map(|ratio| format!("{ratio:.2}"))
        .collect()
}

fn print_by_family(first: &str, rows: &[Vec<String>]) {
    print_table(&[&[first], &FAMILIES[..], &["All"]].concat(), rows);
}

fn rivals(folder: &Path) {
    let mut names = vec!["generalist".to_owned(), "capacity_aware".into()];
    let mut files = String::new();
    let mut enter = |name: String, source: &str| {
        std::fs::write(folder.join(&name), source).unwrap();
        files += &format!(" --file {name}");
        names.push(name);
    };
    for policy in ["grpc", "envoy", "tower", "finagle"] {
        let tuned = json_of(
            folder,
            &format!("tune --policy {policy} --ladder open --trials 20 --seed 1 --shard 1/1"),
        );
        let best = folder
            .join(tuned["artifacts"].as_str().unwrap())
            .join("best.rs");
        let setting = spelled(tuned["best"]["params"].as_object().unwrap(), ",");
        enter(
            format!("{policy},{setting}"),
            &std::fs::read_to_string(best).unwrap(),
        );
    }
    for (name, source) in tailbench_ladder::POLICIES
        .iter()
        .filter(|(name, _)| ["fixed_hedge", "copies"].contains(name))
    {
        enter(format!("{name}.rs"), source);
    }
    let swept = json_of(folder, &format!("{SWEEP}{files}"));
    let row = |name: &String| [vec![name.clone()], ratios(&swept, name, "baseline")].concat();
    print_by_family("Score", &Vec::from_iter(names.iter().map(row)));
}

fn mechanisms(folder: &Path) {
    let row = |off: &str| {
        let swept = json_of(
            folder,
            &format!("{SWEEP} --file generalist.rs --param {off}"),
        );
        let name = swept["programs"].as_array().unwrap().last().unwrap()["name"]
            .as_str()
            .unwrap();
        [vec![format!("`{off}`")], ratios(&swept, "generalist", name)].concat()
    };
    let all = [
        "thrift=0",
        "urgency=0",
        "attempts=2",
        "quorum=0",
        "balance=0",
        "health=0",
        "queues=0",
        "cancel=0",
        "retry=0",
    ];
    print_by_family("Cost with", &all.map(row));
}

/// The generalist is given the drawn system's file, tunes its constants on that, and is then replayed on other seeds.
fn room(folder: &Path) {
    let gain = |family: &str, seed: u32| {
        let run = json_of(
            folder,
            &format!("run {family} --clock virtual --seed {seed}"),
        );
        let on = format!(
            "--scenario {}/scenario.toml",
            run["artifacts"].as_str().unwrap()
        );
        let tuned = json_of(
            folder,
            &format!("tune --file generalist.rs {on} --trials 60 --seed 1 --shard 1/1"),
        );
        let setting = spelled(tuned["best"]["params"].as_object().unwrap(), " --param ");
        let swept = json_of(
            folder,
            &format!("sweep --file generalist.rs {on} --seeds 8 --seed 2 --param {setting}"),
        );
        let told = swept["programs"].as_array().unwrap().last().unwrap()["name"]
            .as_str()
            .unwrap();
        let untold = json_of(
            folder,
            &format!("sweep --file generalist.rs {on} --seeds 8 --seed 2"),
        );
        (cost(&untold["levels"][0], "generalist.rs") / cost(&swept["levels"][0], told)).ln()
    };
    let each = FAMILIES.map(|family| Vec::from_iter((1..=3).map(|seed| gain(family, seed))));
    let all = Estimate::of(&each.concat(), 1);
    let [low, high] = all.interval(0.0).map(f64::exp);
    let cells = each.map(|gains| format!("{:.2}", mean(gains).exp()));
    let whole = format!("{:.2} ({low:.2} to {high:.2})", all.mean.exp());
    print_by_family(
        "Gain over the generalist",
        &[[&["Told each system".into()], &cells[..], &[whole]].concat()],
    );
}

/// The generalist against itself with another pace of looking, which changes most requests' fates and not its worth.
fn noise(folder: &Path) {
    std::fs::write(
        folder.join("other.rs"),
        GENERALIST.1.replace("\"step\", 0.3", "\"step\", 0.25"),
    )
    .unwrap();
    let eval = "eval --file other.rs --base-file generalist.rs --ladder open --class quick --seeds 32 --seed 100";
    let verdict = json_of(folder, eval);
    let needed = |level: &Value| {
        let sd = number(&level["noise"]["seed_sd"]) / number(&level["baseline"]["cost"]);
        tailbench_ladder::stats::samples_needed(0.05, sd, 25, 10_000).to_string()
    };
    let cells = verdict["levels"].as_array().unwrap().iter().map(needed);
    print_table(
        &[&[""], &FAMILIES[..]].concat(),
        &[["Seeds to find 5%, 9 times in 10".into()]
            .into_iter()
            .chain(cells)
            .collect()],
    );
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("generalist.rs"), GENERALIST.1).unwrap();
    let wanted = common::arguments();
    let parts = [
        ("rivals", rivals as fn(&Path)),
        ("mechanisms", mechanisms),
        ("room", room),
        ("noise", noise),
    ];
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            part(folder.path());
        }
    }
}
