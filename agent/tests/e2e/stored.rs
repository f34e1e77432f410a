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

#[test]
fn levels_1_to_5_keep_their_hashes_and_their_figures() {
    let pinned = [
        ("f310d618a519ed8e", 14.66732156626506),
        ("e6846f9b783d4c63", 22.78322250909091),
        ("28b88644cce0b838", 13.003636601449275),
        ("399e893511078d15", 11.829716163636364),
        ("4a4b328f7334beea", 54.48765947089947),
    ];
    let world = World::empty();
    for (number, (hash, cvar_99)) in (1..).zip(pinned) {
        let folder = world.run(
            crate::programs::CAPACITY_AWARE,
            &crate::support::level(number),
            "--clock virtual",
        );
        let read = |name| serde_json::from_str::<Value>(&world.read(folder.join(name))).unwrap();
        assert!(
            read("run.json")["scenario_hash"]
                .as_str()
                .unwrap()
                .starts_with(hash)
        );
        assert_eq!(read("report.json")["cvar_99"], cvar_99);
    }
}

#[test]
fn a_stored_eval_is_shown_explained_and_drawn() {
    let world = World::empty();
    let run = |words| world.start_with(words, &[&format!("{V1}/eval")]).finish();
    let verdict = serde_json::from_str(&stored("eval/verdict.json")).unwrap();
    assert!(extends(&run("show --json").json()["verdict"], &verdict));
    for (words, replays) in [("explain --json", 2), ("explain --json --clock wall", 5)] {
        let explained = run(words).json();
        assert!(
            explained["levels"][0]["replays"] == replays
                && explained["warnings"] == serde_json::json!([]),
            "{explained:#}"
        );
    }
    assert!(
        world
            .read(run("report").stdout.trim())
            .contains("Tied calls")
    );
}
