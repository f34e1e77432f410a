//! `tailbench sweep`.

use serde_json::{Value, json};

use crate::programs::{BASELINE, COPIES, SERIAL, handler};
use crate::support::{PROGRAM, World, number, warned};

fn row<'a>(ranking: &'a Value, program: &str) -> &'a Value {
    ranking
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["program"] == program)
        .unwrap_or_else(|| panic!("no {program} in {ranking:#}"))
}

#[test]
fn the_best_fixed_rule_on_level_3_is_worse_than_the_baseline_on_level_5() {
    let sweep = World::empty()
        .tailbench("sweep --policies --levels 3,5 --seeds 3 --seed 1 --json")
        .json();
    let [level3, level5] = [0, 1].map(|level| &sweep["levels"][level]["ranking"]);
    assert!(
        sweep["warnings"] == json!([]) && level3.as_array().unwrap().len() == 10,
        "{sweep:#}"
    );
    let learns = ["capacity_aware", "learned_hedge"];
    let best = level3
        .as_array()
        .unwrap()
        .iter()
        .find(|row| !learns.iter().any(|name| row["program"] == *name))
        .unwrap()["program"]
        .as_str()
        .unwrap();
    assert!(
        number(&row(level5, best)["cost_interval"][0])
            > number(&row(level5, "baseline")["cost_interval"][1]),
        "{sweep:#}"
    );
    assert_eq!(
        row(&sweep["overall"], best)["regressed_on"],
        json!(["level5"])
    );

    // One hedge improves level 5 tenfold. Only its distance shows how much it leaves.
    let hedge = row(level5, "fixed_hedge");
    assert!(
        number(&hedge["cost"]) < 0.2 * number(&row(level5, "baseline")["cost"])
            && number(&hedge["distance"]) > 2.5
    );
    assert_eq!(sweep["overall"][0]["program"], "capacity_aware");
    for name in ["timeout_and_retry", "learned_hedge", "budgeted_hedge"] {
        assert!(
            number(&row(level3, name)["cost"]) < 0.2 * number(&row(level3, "baseline")["cost"]),
            "{name}"
        );
    }
    assert!(
        number(&row(level3, "budgeted_hedge")["calls_per_request"])
            < 1.21 * number(&row(level3, "baseline")["calls_per_request"])
    );
}

#[test]
fn branches_and_files_are_ranked_with_ties_and_a_failure_stops_no_other() {
    let world = World::repo();
    world.branch("variant/copies", || world.write(PROGRAM, COPIES));
    world.branch("variant/comment", || {
        world.write(PROGRAM, format!("{BASELINE}// A comment."))
    });
    world.branch("variant/broken", || world.write(PROGRAM, "fn main( {"));
    world.branch("other", || world.write(PROGRAM, COPIES));
    world.write("one,by\"one.rs", SERIAL);
    world.write("cheats.rs", handler("Ok(request.digest(&[]))"));
    let flags = "--branch variant/* --file one,by\"one.rs --file cheats.rs --seed 5";
    let sweep = world.tailbench(&format!("sweep {flags} --json")).json();
    let errors: Vec<_> = sweep["programs"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|program| {
            Some((
                program["name"].as_str()?,
                program["error"]["code"].as_str()?,
            ))
        })
        .collect();
    assert_eq!(
        errors,
        [
            ("variant/broken", "target_fail"),
            ("cheats.rs", "parity_fail")
        ]
    );
    assert!(warned(&sweep, "not_ranked"));

    let tail = &sweep["levels"][0]["ranking"];
    let flat = &sweep["levels"][1]["ranking"];
    assert!(
        row(tail, "variant/comment")["rank"] == row(tail, "baseline")["rank"]
            && row(tail, "variant/copies")["rank"].as_u64()
                < row(tail, "baseline")["rank"].as_u64()
    );
    let ranks: Vec<_> = flat
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (number(&row["rank"]), row["tied"] == true))
        .collect();
    assert_eq!(
        ranks,
        [
            (1.0, true),
            (1.0, true),
            (1.0, true),
            (1.0, true),
            (5.0, false)
        ]
    );

    let eval = world.eval("--branch variant/copies --class quick --seed 5");
    assert_eq!(
        row(tail, "variant/copies")["cost"],
        eval["levels"][0]["candidate"]["cost"]
    );
    let csv = world.tailbench(&format!("sweep {flags} --csv")).stdout;
    assert!(
        csv == world.artifact(&sweep, "sweep.csv") && csv.lines().count() == 11,
        "{csv}"
    );
    assert!(
        csv.contains(
            "flat,\"one,by\"\"one.rs\",5,false,10.0,10.0,10.0,10.0,10.0,10.0,10.0,10.0,1.0,2.0,2.0"
        ),
        "{csv}"
    );
    assert!(
        world
            .tailbench(&format!("sweep {flags}"))
            .stdout
            .contains("1=    baseline")
    );
}

#[test]
fn any_scenario_value_can_be_swept_and_a_wrong_one_is_refused_before_anything_runs() {
    let world = World::repo();
    let sweep = world.tailbench("sweep --vary downstream.b.distribution.ms=7,9 --vary downstream.a.distribution.ms=1,8 --levels flat --json").json();
    let costs: Vec<_> = (0..4)
        .map(|index| number(&row(&sweep["levels"][index]["ranking"], "working tree")["cost"]))
        .collect();
    assert_eq!(costs, [7.0, 8.0, 9.0, 9.0]);
    assert_eq!(
        sweep["levels"][1]["vary"],
        json!({ "downstream.b.distribution.ms": 7, "downstream.a.distribution.ms": 8 })
    );

    let partly = World::empty().tailbench("sweep --vary downstream.svc_b.capacity=1 --vary scenario.duration_s=6 --levels 1,3 --seeds 2 --json").json();
    assert!(warned(&partly, "not_varied") && partly["levels"].as_array().unwrap().len() == 1);
    for (words, code, fix) in [
        ("--vary downstream.c.capacity=1", 2, "there is no `c`"),
        ("--vary load.rate_rps=5,-1", 2, "above 0"),
        ("--branch none/*", 3, "no branch matches"),
    ] {
        let ended = world.tailbench(&format!("sweep {words} --json"));
        assert!(
            ended.code == Some(code) && ended.json()["error"].to_string().contains(fix),
            "{ended:#?}"
        );
    }
}

#[test]
fn a_name_that_starts_like_a_formula_stays_text_in_csv() {
    let world = World::repo();
    world.write("=1+1,x.rs", COPIES);
    let csv = world
        .tailbench("sweep --file =1+1,x.rs --seeds 2 --levels flat --csv")
        .stdout;
    assert!(csv.contains("\nflat,\"'=1+1,x.rs\","), "{csv}");
}
