//! Every command on a family. `cargo bench --bench open_ladder -- marks` holds the generalist's leads.

use serde_json::Value;

use crate::fake::costing;
use crate::json::{Json, number};
use crate::programs::{BASELINE, COPIES, policy};
use crate::support::{World, assert_verdict, json_lines, scenario, shipped};

#[test]
fn the_generalist_halves_the_cost_of_a_baseline_that_meets_its_deadlines() {
    let words = "--ladder open --class quick --seeds 2 --seed 1";
    let verdict = World::empty().eval_source(policy("generalist"), words);
    let mut log_leads = Vec::new();
    for level in verdict["levels"].items() {
        assert!(number(&level["baseline"]["ok_rate"]) > 0.995, "{level:#}");
        log_leads
            .push((number(&level["baseline"]["cost"]) / number(&level["candidate"]["cost"])).ln());
    }
    let lead = (log_leads.iter().sum::<f64>() / 5.0).exp();
    assert!(log_leads.len() == 5 && lead >= 2.0, "{verdict:#}");
}

#[test]
fn the_generalist_does_worse_when_it_may_not_choose_among_replicas() {
    let world = World::empty();
    world.write("my.rs", policy("generalist"));
    let swept =
        world.json("sweep --file my.rs --param balance=0 --levels replicas --seeds 2 --seed 1");
    let [with, without] = ["generalist", "my.rs balance=0"]
        .map(|name| number(&swept["levels"][0]["ranking"].row("program", name)["cost"]));
    assert!(without > 1.2 * with, "{swept:#}");
}

#[test]
fn a_change_of_five_percent_is_found_among_systems_whose_costs_differ_a_thousandfold() {
    let judged = |factor: f64| {
        let world = World::empty().faked_by(move |asked| {
            // As the generalist's does between two near versions of it.
            let noise = (asked.seed.derive(asked.source, 0).get() % 1000) as f64 / 1000.0 * 0.25;
            let own = if asked.source == BASELINE {
                1.0
            } else {
                factor
            };
            let mut replay = costing(own * 1000_f64.powf(asked.luck()) * noise.exp());
            replay.report.drawn = asked.scenario.is_family();
            Ok(replay)
        });
        world.eval_source(COPIES, "--ladder open --seed 1")
    };
    for (factor, word) in [(0.95, "improved"), (1.05, "regressed"), (1.0, "unchanged")] {
        let verdict = judged(factor);
        assert_verdict(&verdict, word);
        let level = &verdict["levels"][0];
        let [before, after] = ["baseline", "candidate"].map(|side| number(&level[side]["cost"]));
        let ends = [0, 1].map(|end| 1.0 + number(&level["delta"]["cost_interval"][end]) / before);
        assert!(
            ((ends[0] * ends[1]).sqrt() / (after / before) - 1.0).abs() < 0.01,
            "{level:#}"
        );
        // The mean of such costs is 145, and their geometric mean 36.
        assert!(
            (15.0..80.0).contains(&before)
                && (number(&level["delta"]["cost"]) - (after - before)).abs() < 0.2 * before,
            "{level:#}"
        );
    }
}

#[test]
fn a_family_is_judged_explained_and_sharded_and_its_draw_can_be_run_again() {
    let world = World::repo();
    world.write(
        "scenarios/chain.toml",
        shipped("chain").replace("14.0", "4.0"),
    );
    world.commit();
    world.write("candidate.rs", policy("generalist"));
    let flags = "--file candidate.rs --levels chain --seed 5";
    let verdict = world.eval(&format!("{flags} --holdout"));
    assert!(
        verdict["levels"][0]["baseline"]["drawn"] == true
            && verdict["levels"][0]["noise"]["repeats"] == 5,
        "{verdict:#}"
    );

    let replays = json_lines(&world.artifact(&verdict, "replays.jsonl"));
    let of_kind = |kind: &'static str| {
        replays
            .iter()
            .filter(move |line| line["kind"] == kind && line["side"] == "candidate")
    };
    let requests = |kind| Vec::from_iter(of_kind(kind).map(|line| line["report"]["n"].as_u64()));
    assert_eq!(requests("wall"), requests("twin"));

    let id = verdict["run_id"].text();
    let explained = world.json(&format!("explain {id}"));
    let level = &explained["levels"][0];
    assert!(
        explained["warnings"] == Value::Array(Vec::new())
            && level["replays"] == verdict["levels"][0]["noise"]["seeds"],
        "{explained:#}"
    );
    world
        .tailbench(&format!("explain {id} --clock wall"))
        .assert_prints("of its quota spent");

    let run = world.json(&format!(
        "run chain --file candidate.rs --clock virtual --seed {}",
        level["draw"]
    ));
    let worst = of_kind("virtual").find(|line| line["seed"] == level["draw"]);
    let first = &worst.unwrap()["report"];
    assert_eq!(level["lost_most"][0]["seed"], level["draw"]);
    assert_eq!(run["replays"][0]["cost"], first["cost"]);
    let drawn = world.artifact(&run, "scenario.toml");
    let again = world.report(policy("generalist"), &drawn, "--clock virtual");
    assert_eq!(again["cost"], first["cost"]);

    for shard in ["1/2", "2/2"] {
        world.eval(&format!(
            "{flags} --class quick --shard {shard} --out parts"
        ));
    }
    assert_eq!(
        world.tailbench("merge parts").verdict()["levels"][0]["delta"],
        world.eval(&format!("{flags} --class quick"))["levels"][0]["delta"]
    );
    world
        .tailbench("sweep --levels chain --vary load.rate_rps=1,2")
        .assert_says("store one draw");
}

#[test]
fn a_quota_holds_on_both_clocks_and_its_running_out_is_explained() {
    let world = World::empty();
    let text = scenario(4.0, 500, crate::tune::STRAGGLERS)
        .replace("capacity", "quota = { extra = 0.1, burst = 5 }\ncapacity");
    let told = COPIES.replace("let races", "assert_eq!(request.required()[0].quota().map(|quota| (quota.extra, quota.burst)), Some((0.1, 5.0))); let races");
    for clock in ["wall --duration-s 1", "virtual"] {
        let folder = world.run(&told, &text, &format!("--clock {clock}"));
        let report = world.read_json(folder.join("report.json"));
        let allowed = 0.1 + 5.0 / number(&report["n"]);
        assert!(
            report["ok_rate"] == 1.0 && (0.1..=allowed).contains(&number(&report["extra_load"])),
            "{report:#}"
        );
        if clock == "virtual" {
            let level = world.explain(&folder);
            assert_eq!(level["findings"][0]["code"], "quota_spent", "{level:#}");
        }
    }
}
