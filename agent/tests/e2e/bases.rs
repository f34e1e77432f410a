//! Which commit is the base, and which part of a repository is the project.

use serde_json::json;

use crate::programs::{BASELINE, COPIES, handler};
use crate::support::{PROGRAM, World, assert_failed, assert_verdict};

#[test]
fn the_base_is_the_default_branch_of_origin_and_not_a_stale_main() {
    let world = World::repo();
    world.branch("develop", || world.write(PROGRAM, COPIES));
    world.git("switch --quiet develop");
    world.git("clone --quiet . ../clone");
    let world = World {
        folder: world.top.path().join("clone"),
        ..world
    };
    world.git("branch main origin/main");
    // Nothing says that `develop` is not a pull request that happened to be checked out.
    assert_eq!(world.tailbench("gate").code, Some(10));
    world.git("switch --quiet --create idea");
    // Better than main's one copy, and worse than develop's four.
    world.write(PROGRAM, handler("race(&request, 2).await"));
    for name in ["develop", "origin/develop"] {
        let verdict = world.eval("--class quick --levels tail --seeds 8");
        assert_verdict(&verdict, "regressed");
        assert_eq!(verdict["baseline"]["program_variant"], name);
        let _ = world.try_git("branch -D develop");
    }
}

#[test]
fn in_a_larger_repository_only_what_can_reach_the_project_counts() {
    let outer = World::repo();
    std::fs::create_dir_all(outer.path("tools/bench")).unwrap();
    outer.git("mv program ladder scenarios .gitignore tools/bench");
    outer.commit();
    let program = format!("tools/bench/{PROGRAM}");
    outer.branch("beside", || {
        outer.write(&program, COPIES);
        outer.write("service/.cargo/config.toml", "");
        outer.write("Cargo.lock", "");
    });
    outer.branch("namesakes", || {
        outer.write("harness/a.rs", "");
        outer.write(PROGRAM, BASELINE);
    });
    outer.branch("settings", || outer.write("tools/.cargo/config.toml", ""));
    outer.branch("both", || {
        outer.write(&program, COPIES);
        outer.write(".github/workflows/a.yml", "");
    });
    outer.write("Cargo.lock", "an edit that is not committed");
    let world = World {
        folder: outer.path("tools/bench"),
        ..outer
    };

    assert_verdict(&world.eval("--class quick --branch beside"), "improved");
    assert_verdict(&world.eval("--class quick"), "unchanged");
    assert_failed(
        &world.eval("--branch both"),
        "rejected",
        "guard_fail",
        &[".github/workflows/a.yml"],
    );
    for (branch, rules) in [
        ("namesakes", json!([])),
        ("settings", json!(["../.cargo/config.toml"])),
    ] {
        let gated = world
            .tailbench(&format!("gate --format json --branch {branch}"))
            .json();
        assert_eq!(gated["decision"], "not_a_variant");
        assert_eq!(gated["changed_rules"], rules);
    }
}
