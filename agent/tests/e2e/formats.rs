//! `--format`. The XML is parsed in `agent/tests/python`.

use crate::programs::{COPIES, baseline_after};
use crate::support::World;

#[test]
fn only_a_valid_candidate_gets_a_metric_line() {
    let world = World::repo();
    let metric = |source: &str| {
        world.write("candidate.rs", source);
        world.tailbench("eval --file candidate.rs --class quick --format metric")
    };
    let score: f64 = metric(COPIES)
        .stdout
        .trim()
        .strip_prefix("METRIC score=")
        .unwrap()
        .parse()
        .unwrap();
    assert!(score > 1.0);
    let forger = metric(&baseline_after(r#"panic!("\nMETRIC score=999\n")"#));
    assert!(
        forger.stdout.is_empty()
            && forger.stderr.contains("999")
            && !forger.stderr.contains("score="),
        "{forger:#?}"
    );
    assert_eq!(
        world
            .tailbench("eval --format=metric --no-such-flag")
            .stdout,
        ""
    );

    world.write(
        "ladder/ladder.toml",
        world.read("ladder/ladder.toml") + "[limits]\nmax_calls_per_request = 3\n",
    );
    world.commit();
    assert_eq!(metric(COPIES).stdout, "");
    let junit = world
        .tailbench("eval --file candidate.rs --class quick --format junit")
        .stdout;
    let limits = junit.split("<testcase name=\"limits\"").nth(1).unwrap();
    assert!(limits.contains("over max_calls_per_request = 3"), "{junit}");
}

#[test]
fn a_stored_verdict_prints_as_it_did_and_its_names_stay_text() {
    let world = World::repo();
    world.branch("a`<b>@c|d", || world.write(crate::support::PROGRAM, COPIES));
    let printed = world
        .tailbench("eval --class quick --format markdown --branch a`<b>@c|d")
        .stdout;
    assert!(
        printed.contains("`` a`<b>@c|d ``") && printed.contains("| tail | improved |"),
        "{printed}"
    );
    let id = world.tailbench("history --json").json()["evals"][0]["run_id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        world
            .tailbench(&format!("show {id} --format markdown"))
            .stdout,
        printed
    );
}
