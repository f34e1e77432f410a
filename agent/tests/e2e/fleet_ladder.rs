//! What does and does not win the fleet ladder. `cargo bench --bench open_ladder -- fleet` has its figures.

use serde_json::Value;

use crate::json::{Json, number};
use crate::programs::{baseline_after, policy};
use crate::support::{World, shipped};

/// By level, the cost of each program that was swept over the baseline's.
fn over_baseline(source: &str, words: &str) -> Vec<Vec<f64>> {
    let world = World::empty();
    world.write("my.rs", source);
    let swept = world.json(&format!(
        "sweep --file my.rs --ladder fleet --no-references --seed 1 {words}"
    ));
    let of_level = |level: &Value| {
        let baseline = number(&level["ranking"].row("program", "baseline")["cost"]);
        let others = level["ranking"]
            .items()
            .filter(|row| row["program"] != "baseline");
        others.map(|row| number(&row["cost"]) / baseline).collect()
    };
    swept["levels"].items().map(of_level).collect()
}

#[test]
fn the_reference_program_halves_the_cost_of_every_level() {
    let costs = over_baseline(policy("fleet_generalist"), "--seeds 3").concat();
    assert!(
        costs.len() == 3 && costs.iter().all(|&cost| cost < 0.5),
        "{costs:?}"
    );
}

#[test]
fn the_reference_program_holds_calls_no_longer_than_the_rule_on_mean_latency_allows() {
    let words = "--ladder fleet --levels admission --class quick --seeds 16 --seed 11";
    let verdict = World::empty().eval_source(policy("fleet_generalist"), words);
    let mean = |side: &str| number(&verdict["levels"][0][side]["mean"]);
    assert!(
        verdict["verdict"] == "improved" && mean("candidate") < 1.2 * mean("baseline"),
        "{verdict:#}"
    );
}

#[test]
fn no_level_is_won_by_turning_requests_away_blindly() {
    let sheds = baseline_after(
        "if request.trace() % 100 < tailbench_abi::param_int(\"percent\", 5, 0..=99) as u64 { return Err(Error::TurnedAway); }",
    );
    let costs = over_baseline(&sheds, "--seeds 4 --param percent=3,10,40").concat();
    assert!(
        costs.len() == 9 && costs.iter().all(|&cost| cost > 1.0),
        "{costs:?}"
    );
}

/// Requests of a warm-up could be failed for nothing, or made to earn tokens later.
#[test]
fn every_request_counts_and_every_trouble_goes_on_to_the_end() {
    for name in ["balance", "admission", "mixed"] {
        let draw = tailbench_formats::scenario::parse(shipped(name).as_bytes()).unwrap();
        let episodes = draw.downstreams.iter().flat_map(|one| &one.episodes);
        let mut times = episodes
            .map(|one| one.when)
            .chain(draw.surges.iter().map(|one| one.when));
        assert!(
            times.all(|when| when.start_s == 0.0 && when.every_s.is_some() && when.jitter_s > 0.0)
        );
        assert_eq!(draw.window.warmup.0, 0);
    }
}
