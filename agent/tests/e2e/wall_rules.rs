//! What the wall clock adds to a verdict, on given figures: no host can promise these on demand.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::Value;
use tailbench_runner::Clock;

use crate::fake::costing;
use crate::json::{Json, number};
use crate::programs::{BASELINE, COPIES, SERIAL};
use crate::support::{World, assert_failed, assert_verdict, json_lines, warned};

/// A repository whose host disturbs the first `count` wall replays, and makes them look ten times better.
fn disturbing(count: usize) -> World {
    let seen = AtomicUsize::new(0);
    World::repo().faked_by(move |asked| {
        let mut replay = asked.usual();
        if asked.clock == Clock::Wall && seen.fetch_add(1, Relaxed) < count {
            replay.harness_late_ms = 50.0;
            replay.report.cvar_99 /= 10.0;
        }
        Ok(replay)
    })
}

fn count(world: &World, verdict: &Value, kind: &str) -> usize {
    let replays = json_lines(&world.artifact(verdict, "replays.jsonl"));
    replays.iter().filter(|line| line["kind"] == kind).count()
}

#[test]
fn a_gain_that_the_wall_clock_confirms_is_improved() {
    let verdict = World::repo().faked().eval_source(COPIES, "");
    assert_verdict(&verdict, "improved");
    assert_eq!(verdict["levels"][0]["reason"], "lower_tail");
    assert_eq!(verdict["levels"][0]["noise"]["repeats"], 5);
    assert!((number(&verdict["score"]) - 4.0).abs() < 1e-6);
    assert!(verdict["summary"].text().contains("Keep this change"));
}

#[test]
fn a_disturbed_wall_replay_is_run_again_whatever_it_scored() {
    let world = disturbing(3);
    let verdict = world.eval_source(COPIES, "--levels tail");
    assert_verdict(&verdict, "improved");
    assert_eq!(
        [
            count(&world, &verdict, "discarded"),
            count(&world, &verdict, "wall")
        ],
        [3, 10]
    );
    assert!(number(&verdict["levels"][0]["wall"]["baseline_cvar_99"]) >= 100.0);
}

#[test]
fn more_disturbance_than_may_be_repeated_is_never_improved() {
    let world = disturbing(4);
    let verdict = world.eval_source(COPIES, "--levels tail --gate");
    assert_verdict(&verdict, "inconclusive");
    assert!(warned(&verdict, "noisy_host") && verdict["score"] == 1.0);
    assert_eq!(count(&world, &verdict, "discarded"), 3);
}

#[test]
fn only_a_program_that_computes_needs_wall_replays_and_a_loss_on_a_disturbed_host_says_so() {
    let reward = |cpu_share: f64| {
        let world = World::repo().faked_by(move |asked| {
            let mut replay = asked.usual();
            replay.cpu_share = Some(if asked.source == BASELINE {
                0.0
            } else {
                cpu_share
            });
            if asked.clock == Clock::Wall {
                replay.harness_late_ms = 50.0;
                replay.report.cost *= if asked.source == BASELINE { 1.0 } else { 10.0 };
            }
            Ok(replay)
        });
        world.write("my.rs", COPIES);
        let words = "eval --file my.rs --levels tail --walls-if-needed --format reward";
        let reward = world.tailbench(words).json();
        (number(&reward["reward"]), reward["disturbed"] == 1)
    };
    assert_eq!(reward(0.0), (4.0, false));
    // That is 0.8 ms for each request, which is 3% of its cost.
    let (score, is_disturbed) = reward(0.04);
    assert!(score < 1.0 && is_disturbed, "{score}");
}

#[test]
fn computing_less_is_an_improvement_that_only_the_wall_clock_sees() {
    let world = World::repo().faked_by(|asked| {
        let computes = asked.clock == Clock::Wall && asked.source == BASELINE;
        Ok(costing(if computes { 125.0 } else { 100.0 }))
    });
    let leaner = format!("{BASELINE}// Leaner.\n");
    assert_verdict(&world.eval_source(&leaner, "--class quick"), "unchanged");
    let verdict = world.eval_source(&leaner, "");
    assert_verdict(&verdict, "improved");
    assert_eq!(verdict["levels"][0]["reason"], "saves_real_time");
    assert_eq!(verdict["score"], 1.25);
}

#[test]
fn shards_of_the_publish_class_need_an_issued_seed_and_merge_into_a_gated_verdict() {
    let world = World::repo().faked();
    world.write("candidate.rs", SERIAL);
    let words = "--class publish --file candidate.rs --levels flat";
    let seed = world.tailbench(&format!("plan --shards 2 {words}")).json()["seed"]
        .as_u64()
        .unwrap();
    let forged = world.eval(&format!("{words} --shard 1/2 --seed {}", seed ^ 1));
    assert_failed(&forged, "error", "invalid_cli", &["issued for it"]);
    for shard in 1..=2 {
        assert_verdict(
            &world.eval(&format!(
                "{words} --shard {shard}/2 --seed {seed} --out parts"
            )),
            "inconclusive",
        );
    }
    let merged = world.tailbench("merge parts").verdict();
    assert_failed(&merged, "regressed", "gate_fail", &["regressed on flat"]);
    assert_eq!(merged["host"]["authoritative"], true);
    assert_eq!(merged["levels"][0]["noise"]["seeds"], 64);
    assert_eq!(merged["holdout"]["siblings"], 64);
}
