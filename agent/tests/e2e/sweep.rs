//! `tailbench sweep`.

use serde_json::{Value, json};
use tailbench::Source;
use tailbench::testing::Builder;
use tailbench_model::Seed;
use tailbench_runner::{Job, virtual_clock};

use crate::fake::costing;
use crate::json::{Json, number};
use crate::programs::{BASELINE, COPIES, SERIAL, baseline_after, handler, policy};
use crate::support::{PROGRAM, World, level, scenario, warned};
use crate::tune::STRAGGLERS;

fn row<'a>(ranking: &'a Value, program: &str) -> &'a Value {
    ranking.row("program", program)
}

/// `cargo bench --bench calibration -- lessons` has the real figures of this sweep.
#[test]
fn every_reference_program_is_ranked_and_one_that_loses_a_level_is_marked() {
    let world = World::empty().faked_by(|asked| {
        Ok(costing(match asked.source {
            BASELINE => 100.0,
            COPIES if asked.scenario.text == level(5) => 300.0,
            COPIES => 10.0,
            _ => 50.0,
        }))
    });
    let sweep = world.json("sweep --policies --levels 3,5 --seeds 3");
    let level3 = &sweep["levels"][0]["ranking"];
    assert!(
        sweep["warnings"] == json!([])
            && level3.items().len() == 10
            && level3[0]["program"] == "copies",
        "{sweep:#}"
    );
    assert_eq!(
        row(&sweep["overall"], "copies")["regressed_on"],
        json!(["level5"])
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
    let sweep = world.json(&format!("sweep {flags}"));
    let errors: Vec<_> = sweep["programs"]
        .items()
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
        .items()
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
        csv.contains(",over_leader_high\n") && csv.contains(",2.0,2.0,2.0\n"),
        "{csv}"
    );
    assert!(
        csv.contains(
            "flat,\"one,by\"\"one.rs\",5,false,10.0,10.0,10.0,10.0,10.0,10.0,10.0,10.0,1.0,2.0,2.0"
        ),
        "{csv}"
    );
    world
        .tailbench(&format!("sweep {flags}"))
        .assert_prints("1=    baseline");
}

#[test]
fn any_scenario_value_can_be_swept_and_a_wrong_one_is_refused_before_anything_runs() {
    let world = World::repo();
    let sweep = world.json("sweep --vary downstream.b.distribution.ms=7,9 --vary downstream.a.distribution.ms=1,8 --levels flat");
    let costs: Vec<_> = (0..4)
        .map(|index| number(&row(&sweep["levels"][index]["ranking"], "working tree")["cost"]))
        .collect();
    assert_eq!(costs, [7.0, 8.0, 9.0, 9.0]);
    assert_eq!(
        sweep["levels"][1]["vary"],
        json!({ "downstream.b.distribution.ms": 7, "downstream.a.distribution.ms": 8 })
    );

    let partly = World::empty().json("sweep --vary downstream.svc_b.capacity=1 --vary scenario.duration_s=6 --levels 1,3 --seeds 2");
    assert!(warned(&partly, "not_varied") && partly["levels"].items().len() == 1);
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

#[test]
fn a_program_that_crashes_on_one_level_keeps_the_others() {
    let world = World::repo();
    world.write("picky.rs", baseline_after("let start = tokio::time::Instant::now(); _ = request.call(request.required().iter().next().unwrap()).await; if start.elapsed().as_millis() > 7 { std::process::exit(1); }"));
    let sweep = world.json("sweep --file picky.rs --levels flat --vary downstream.a.distribution.ms=9,1 --no-references");
    assert_eq!(
        sweep["programs"].column("error"),
        json!([null, null]),
        "{sweep:#}"
    );
    assert_eq!(
        sweep["levels"][0]["ranking"].column("program"),
        json!(["baseline"])
    );
    let kept = row(&sweep["levels"][1]["ranking"], "picky.rs");
    assert!(
        kept["cost_by_seed"].items().len() == 4 && kept["distance"].is_null(),
        "{kept}"
    );
    assert!(warned(&sweep, "not_ranked") && sweep["overall"].items().len() == 1);
}

#[test]
fn a_program_in_the_worlds_own_process_has_the_figures_of_one_in_its_own() {
    let world = World::empty();
    let source = policy("adaptive_limit");
    let binary = Builder::new(&world.context())
        .unwrap()
        .loadable()
        .build(&Source::new(source, "it"), "it")
        .unwrap();
    let alone = scenario(2.0, 200, STRAGGLERS);
    for text in [format!("{alone}\n[fleet]\nsize = 5\n"), alone] {
        let scenario = tailbench_formats::scenario::parse(text.as_bytes()).unwrap();
        let job = Job {
            binary: &binary.path,
            params: "",
            scenario: &scenario,
            seed: Seed::from_bits(3),
            lane: Default::default(),
            stop: &Default::default(),
        };
        let inside = virtual_clock::replay_inside(&job, None).unwrap().unwrap();
        assert_eq!(
            inside.report,
            virtual_clock::replay(&job, None, None).unwrap().report
        );
    }
}
