//! `report` and `show`, on every kind of result. How pages look is tested in `agent/tests/python`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::json::Json;
use crate::loops::repo;
use crate::programs::{COPIES, policy};
use crate::support::{COPY_AGENT, World};

/// The files that the page at `path` links to.
fn links(path: &Path) -> Vec<std::path::PathBuf> {
    let page = fs::read_to_string(path).unwrap();
    let addresses = page
        .split("<a href=\"")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap());
    addresses
        .map(|address| {
            path.with_file_name("")
                .join(address)
                .canonicalize()
                .expect(address)
        })
        .collect()
}

#[test]
fn every_kind_of_result_is_shown_and_has_a_page_in_a_folder_that_can_be_moved() {
    let world = repo();
    world.write("my.rs", policy("repeated_hedge"));
    let commands = [
        ("sweep --seeds 2", "gain over|distance"),
        ("sweep --seeds 2 --seed 1 --shard 1/2", "Shard 1/2"),
        (
            "tune --file my.rs --trials 2 --seeds 2 --class quick",
            "The front of tail",
        ),
        (
            "capacity tail --duration-s 1 --max-steps 3",
            "reference step",
        ),
        ("run tail --clock virtual", "cvar_99"),
    ];
    for (command, words) in commands {
        let result = world.json(command);
        let id = result["run_id"].text();
        let shown = world.tailbench(&format!("show {id}"));
        let page = world.page(id);
        assert!(
            words
                .split('|')
                .any(|words| shown.stdout.contains(words) && page.contains(words)),
            "{command}: {shown:#?}"
        );
        assert!(world.json(&format!("show {id}"))["seed"].is_u64());
    }
    world.write("../agent.rs", COPIES);
    let words = "loop --label mine --rounds 1 --agent";
    world.tailbench_with(words, &[COPY_AGENT]).assert_ran();
    world.tailbench("show mine").assert_prints("variant/mine-1");
    world.write("results/20200101T000000Z-sweep/sweep.json", "{");

    for (output, index) in [("site", "index.html"), ("site/all.html", "all.html")] {
        world
            .tailbench(&format!("report --output {output}"))
            .assert_ran();
        let one = world.tailbench(&format!("report mine --output site/{index}"));
        assert!(
            one.code == Some(3) && one.stderr.contains("is the index"),
            "{one:#?}"
        );
        fs::rename(world.path("site"), world.path("moved")).unwrap();
        let index = world.path("moved").join(index).canonicalize().unwrap();
        let pages = links(&index);
        // Every folder but `reports` and `loops`; and the loop, and the page of all loops.
        assert_eq!(
            pages.len(),
            fs::read_dir(world.path("results")).unwrap().count()
        );
        assert!(pages.iter().all(|page| links(page).contains(&index)));
        fs::remove_dir_all(world.path("moved")).unwrap();
    }
}

#[test]
fn the_best_comes_first_and_in_full_and_a_second_report_writes_only_what_is_new() {
    let world = World::repo();
    let best = world.eval_source(COPIES, "--class quick --seeds 4");
    let run = || world.json("run flat --clock virtual --duration-s 1");
    let runs: Vec<Value> = (0..4).map(|_| run()).collect();
    let path = |result: &Value| format!("results/reports/{}.html", result["run_id"].text());
    let index = world.path(world.tailbench("report").stdout.trim());
    assert_eq!(
        links(&index)[0],
        world.path(path(&best)).canonicalize().unwrap()
    );
    let is_full = |result| world.read(path(result)).contains("The slowest requests");
    assert_eq!(
        [&best, &runs[0], &runs[3]].map(is_full),
        [true, false, true]
    );

    world.write(&path(&best), world.read(path(&best)) + "untouched");
    let newest = run();
    fs::remove_dir_all(world.path(runs[0]["artifacts"].text())).unwrap();
    world.tailbench("report").assert_ran();
    assert!(
        world.read(path(&best)).ends_with("untouched")
            && is_full(&newest)
            && !world.path(path(&runs[0])).exists()
    );
}

#[test]
fn a_page_shows_what_it_can_of_a_damaged_result_and_all_once_that_is_mended() {
    let world = World::repo();
    let verdict = world.eval_source(COPIES, "--class quick --seeds 2");
    let page = || {
        world.tailbench("report").assert_ran();
        world.read(format!("results/reports/{}.html", verdict["run_id"].text()))
    };
    for (name, shows_the_verdict) in [("candidate/main.rs", true), ("verdict.json", false)] {
        let _ = fs::remove_dir_all(world.path("results/reports"));
        let path = format!("{}/{name}", verdict["artifacts"].text());
        let whole = world.read(&path);
        world.write(&path, "{");
        let damaged = page();
        assert!(
            damaged.contains(name) && !damaged.contains("The slowest requests"),
            "{damaged}"
        );
        assert_eq!(damaged.contains("The change in cost"), shows_the_verdict);
        world.write(&path, whole);
        assert!(page().contains("The slowest requests"), "{name}");
    }
}

#[test]
fn a_tune_links_to_its_eval_for_as_long_as_that_is_there_and_a_page_can_go_into_a_folder() {
    let world = World::repo();
    world.write("my.rs", policy("repeated_hedge"));
    let tuned = world.json("tune --file my.rs --trials 2 --seeds 2 --class quick");
    let id = tuned["run_id"].text();
    let page = world.path(world.tailbench(&format!("report {id}")).stdout.trim());
    assert_eq!(links(&page).len(), 2);
    fs::remove_dir_all(world.path(tuned["verdict"]["artifacts"].text())).unwrap();
    world.tailbench("report").assert_ran();
    assert_eq!(links(&page).len(), 1);

    world.tailbench("report --output site").assert_ran();
    let again = world.tailbench(&format!("report {id} --output site"));
    assert_eq!(links(&world.path(again.stdout.trim())).len(), 1);

    fs::create_dir(world.path("there")).unwrap();
    for folder in ["there", "new/"] {
        world
            .tailbench(&format!("report {id} --output {folder}"))
            .assert_ran();
        assert!(world.path(folder).join(format!("{id}.html")).is_file());
    }
}
