//! `tailbench history` and `tailbench show`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::fake::costing;
use crate::json::Json;
use crate::programs::{COPIES, SERIAL, handler};
use crate::support::{FLAT, PROGRAM, World, assert_failed, scenario, warned};

#[test]
fn the_best_is_taken_only_among_evals_that_can_be_compared() {
    let world = World::repo().faked();
    assert_eq!(world.json("history")["evals"], json!([]));
    let best = handler("race(&request, 64).await");
    let better = handler("race(&request, 16).await");
    let eval = |source: &str, words: &str| {
        world.eval_source(source, &format!("--class quick {words}"))["run_id"].clone()
    };
    eval(COPIES, "--note four");
    let leader = eval(&better, "");
    eval(SERIAL, "");
    eval(&best, "--levels tail");
    eval(&best, "--seed 1");
    eval("fn main( {", "");
    let with_more_seeds = eval(COPIES, "--seeds 5");

    let history = world.json("history");
    assert_eq!(history["best"], json!([leader, with_more_seeds]));
    assert_eq!(history["evals"][1]["group"], history["evals"][2]["group"]);

    assert_eq!(
        history["evals"].column("unranked"),
        json!([
            null,
            null,
            null,
            "it was not on the whole ladder",
            "its seed was given",
            "it reached no comparison",
            null
        ])
    );
    assert!(
        history["evals"][0]["note"] == "four"
            && history["evals"][0]["candidate"]["program_sha256"]
                == *tailbench_model::sha256_hex(COPIES)
    );

    world.write(&format!("results/{}/verdict.json", leader.text()), "{");
    let damaged = world.tailbench("history");
    assert!(
        damaged.code == Some(0)
            && damaged.stderr.contains(leader.text())
            && damaged.stdout.contains("best  four"),
        "{damaged:#?}"
    );
    assert_eq!(
        world.tailbench(&format!("show {}", leader.text())).code,
        Some(7)
    );
}

#[test]
fn a_source_that_was_tried_before_says_so_and_show_gives_its_diff() {
    let world = World::repo().faked();
    let [first, second] = [(); 2].map(|()| world.eval_source(COPIES, "--class quick"));
    let id = first["run_id"].text();
    assert!(
        !warned(&first, "tried_before")
            && warned(&second, "tried_before")
            && second["warnings"].to_string().contains(id)
    );
    world.write("other.toml", scenario(3.0, 77, FLAT));
    let elsewhere = world.eval_source(COPIES, "--class quick --scenario other.toml");
    assert!(!warned(&elsewhere, "tried_before"));
    let shown = world.json(&format!("show {id}"));
    assert!(
        shown["verdict"] == first
            && shown["diff"]
                .text()
                .contains("\n+const COPIES: usize = 4;\n"),
        "{shown:#}"
    );
    world
        .tailbench(&format!("show {id}"))
        .assert_prints("Improved");
    assert_eq!(world.tailbench("show nothing").code, Some(3));
}

#[test]
fn the_best_base_follows_each_step_that_won_and_a_branch_of_that_name_goes_first() {
    static IS_LUCKY: AtomicBool = AtomicBool::new(false);
    let source = |cost: u32| format!("{COPIES}// {cost}");
    let world = World::repo().faked_by(|asked| {
        let cost = asked.source.rsplit("// ").next().unwrap().parse();
        Ok(costing(match cost {
            Ok(_) if IS_LUCKY.load(Relaxed) => 1.0,
            cost => cost.unwrap_or(100.0),
        }))
    });
    let eval =
        |cost, words: &str| world.eval_source(&source(cost), &format!("--class quick {words}"));
    let step = |cost| eval(cost, "--base best");
    assert_eq!(step(50)["score"], 2.0);
    eval(80, "");
    eval(10, "--seed 1");
    eval(11, "--levels tail");
    let second = step(40);
    assert!(
        second["score"] == 1.25 && second["summary"].text().contains("is +25.0% in score"),
        "{second:#}"
    );
    let beaten = format!("beaten in steps, last by {}", second["run_id"].text());
    world.tailbench("history").assert_prints(&beaten);
    assert_eq!(step(70)["verdict"], "regressed");
    IS_LUCKY.store(true, Relaxed);
    assert_eq!(eval(70, "")["score"], 100.0);
    IS_LUCKY.store(false, Relaxed);
    eval(45, "");
    let same = step(40);
    assert!(warned(&same, "same_program"), "{same:#}");
    assert_eq!(
        same["baseline"]["program_variant"],
        format!("best:{}", second["run_id"].text())
    );
    eval(20, "");
    assert_eq!(step(10)["score"], 2.0);

    world.write(PROGRAM, source(90));
    world.commit();
    assert_failed(&step(5), "error", "invalid_input", &["no eval links"]);
    eval(10, "");
    assert_eq!(step(5)["score"], 2.0);
    let latest = step(4)["run_id"].text().to_owned();

    world.commit_rules(|rules| rules + "[limits]\nmax_cvar_99_ms = 0.5\n");
    assert_eq!(step(9)["score"], 10.0);

    world.write(&format!("results/{latest}/verdict.json"), "{");
    assert_failed(&step(3), "error", "invalid_input", &[&latest]);

    world.git("branch best");
    assert_eq!(step(30)["score"], 3.0);
}
