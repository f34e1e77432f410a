//! The cost that no program can beat. `cargo bench --bench open_ladder -- ceiling` holds every shipped program to it.

use serde_json::Value;
use tailbench_model::Seed;

use crate::json::{Json, number};
use crate::programs::{BASELINE, policy};
use crate::support::{World, json_lines, shipped};

/// The geometric mean over a level's draws of the cost that no program can beat, once it is checked against each.
fn least_cost(world: &World, verdict: &Value, level: &str) -> f64 {
    let family = tailbench_formats::scenario::parse(shipped(level).as_bytes()).unwrap();
    let replays = json_lines(&world.artifact(verdict, "replays.jsonl"));
    let mut logs = Vec::new();
    for replay in replays.iter().filter(|line| line["level"] == level) {
        let seed = Seed::from_bits(replay["seed"].as_u64().unwrap());
        let least = family.least_cost(seed).unwrap();
        assert!(
            least < number(&replay["report"]["cost"]),
            "{least} on {level}, seed {seed}"
        );
        logs.push(least.ln());
    }
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}

#[test]
fn the_best_programs_come_part_of_the_way_to_the_ceiling_and_pass_it_on_no_draw() {
    for (ladder, program, least_share) in [
        ("open", "generalist", 0.5),
        ("fleet", "fleet_generalist", 0.3),
    ] {
        let world = World::empty();
        let words = format!("--ladder {ladder} --class quick --seeds 3 --seed 1");
        let verdict = world.eval_source(policy(program), &words);
        let mut rooms = Vec::new();
        for level in verdict["levels"].items() {
            let [before, after] =
                ["baseline", "candidate"].map(|side| number(&level[side]["cost"]));
            let room = (before / least_cost(&world, &verdict, level["level"].text())).ln();
            let share = (before / after).ln() / room;
            assert!(
                (number(&level["ceiling"]["share"]) - share).abs() < 1e-4,
                "{level:#}"
            );
            rooms.push(room);
        }
        let share = number(&verdict["score"]).ln() * rooms.len() as f64 / rooms.iter().sum::<f64>();
        let given = number(&verdict["ceiling"]["share"]);
        assert!(
            (given - share).abs() < 1e-4 && given > least_share,
            "{verdict:#}"
        );
    }
}

#[test]
fn only_families_have_a_ceiling() {
    let verdict =
        World::empty().eval_source(BASELINE, "--levels level1,chain --class quick --seeds 2");
    let [fixed, family] = [0, 1].map(|level| &verdict["levels"][level]["ceiling"]);
    assert!(
        fixed.is_null() && family["share"] == 0.0 && verdict["ceiling"].is_null(),
        "{verdict:#}"
    );
}

#[test]
fn a_reward_has_the_verdicts_share() {
    let world = World::empty();
    world.write("my.rs", policy("generalist"));
    let words = "--file my.rs --levels chain --class quick --seeds 2 --seed 1";
    let reward = world
        .tailbench(&format!("eval {words} --format reward"))
        .json();
    assert_eq!(
        number(&reward["ceiling_share"]),
        number(&world.eval(words)["ceiling"]["share"])
    );
}
