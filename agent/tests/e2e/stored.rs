//! What the first release stored still opens, and its seeds still mean the same. Never regenerate it.

use std::fs;

use serde_json::Value;
use tailbench::Verdict;
use tailbench_ladder::Rules;

use crate::support::World;

const V1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/v1");

fn stored(name: &str) -> String {
    fs::read_to_string(format!("{V1}/{name}")).unwrap()
}

/// Whether `new` has everything that `old` has.
fn extends(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| extends(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| extends(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn a_stored_run_is_a_baseline_and_its_seed_gives_the_same_records() {
    let world = World::empty();
    for name in [
        "main.rs",
        "run/run.json",
        "run/report.json",
        "run/scenario.toml",
    ] {
        world.write(name, stored(name));
    }
    let again = world.tailbench("run run/scenario.toml --file main.rs --clock virtual --duration-s 0.15 --warmup-s 0 --json").json();
    let records = |text: String| Value::from(crate::support::json_lines(&text));
    assert!(extends(
        &records(world.artifact(&again, "requests.jsonl")),
        &records(stored("run/requests.jsonl"))
    ));
    assert!(extends(
        &again["replays"][0],
        &serde_json::from_str(&stored("run/report.json")).unwrap()
    ));
    assert_eq!(
        world.tailbench("compare run run --json").json()["verdict"],
        "unchanged"
    );
    tailbench_runner::records::read(format!("{V1}/run/requests.jsonl").as_ref(), |_| {}).unwrap();
}

#[test]
fn a_stored_verdict_and_its_rules_open_whole() {
    let verdict: Verdict = serde_json::from_str(&stored("verdict.json")).unwrap();
    assert!(extends(
        &verdict.to_json(),
        &serde_json::from_str(&stored("verdict.json")).unwrap()
    ));
    assert_eq!(
        Rules::parse(stored("ladder.toml").as_bytes())
            .unwrap()
            .levels
            .len(),
        5
    );
}
