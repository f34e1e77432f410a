//! `tailbench loop`.

use rustix::process::Signal;
use serde_json::{Value, json};
use tailbench_runner::Clock;

use crate::fake::costing;
use crate::json::{Json, number};
use crate::programs::{COPIES, SERIAL, handler, policy};
use crate::running::eventually;
use crate::support::{COPY_AGENT, PROGRAM, RULES, World, scenario, shipped};

/// No class has wall replays, so that a busy host cannot change what is kept.
pub fn repo() -> World {
    let world = World::repo();
    world.write(RULES, "levels = ['tail']\n[class.quick]\nseeds = 4\nrepeats = 0\n[class.small]\nseeds = 4\nrepeats = 0\n");
    world.commit();
    world.write("../copies.rs", COPIES);
    world.write("../serial.rs", SERIAL);
    let top = world.top.path().to_owned();
    world.with("TOP", &top).with("TMPDIR", top)
}

fn outcomes(record: &Value) -> Value {
    record["rounds"].column("outcome")
}

#[test]
fn the_shipped_agent_improves_the_program_and_the_last_eval_is_the_figure() {
    let world = repo();
    // 3% of calls fill the worst 1% with 200 ms. The search's first hedge leaves 0.09%, so about 30 ms.
    let stragglers = r#"{ kind = "bimodal", fast_ms = 5, slow_ms = 200, p_slow = 0.03 }"#;
    world.write("scenarios/tail.toml", scenario(200.0, 50, stragglers));
    world.commit();
    world.write(PROGRAM, "my own edit");
    let before = (world.git("status --porcelain"), world.git("rev-parse main"));
    let record = world
        .start_with(
            "loop --json --label a --rounds 2 --agent",
            &["tailbench search"],
        )
        .finish()
        .json();
    let verdict = &record["verdict"];
    assert!(
        verdict["verdict"] == "improved"
            && verdict["fresh_seed"] == true
            && verdict["holdout"].is_object(),
        "{record:#}"
    );
    assert!(
        record["score"] == verdict["score"]
            && number(&record["score"]) > 2.0
            && record["stopped_by"] == "rounds",
        "{record:#}"
    );
    assert_eq!(verdict["baseline"]["git_sha"], *before.1);
    assert_eq!(
        verdict["candidate"]["git_sha"],
        *world.git(&format!("rev-parse {}", record["branch"].text()))
    );
    assert_eq!(
        (world.git("status --porcelain"), world.git("rev-parse main")),
        before
    );
    assert_eq!(world.read(PROGRAM), "my own edit");
    assert_eq!(
        record["evals"],
        world.json("history")["evals"].items().len()
    );
    assert_eq!(world.json("loops")["loops"], json!([record]));
}

#[test]
fn on_families_an_agent_has_the_share_of_the_ceiling_that_its_last_eval_gives() {
    let world = repo();
    world.write(RULES, world.read(RULES).replace("tail", "chain"));
    world.write("scenarios/chain.toml", shipped("chain"));
    world.commit();
    world.write("../copies.rs", policy("generalist"));
    let agent = format!("cp \"$TOP/copies.rs\" {PROGRAM}");
    let words = "loop --json --label a --rounds 1 --agent";
    let record = world.tailbench_with(words, &[&agent]).json();
    let share = &world.json("loops")["agents"][0]["ceiling_share"];
    assert!(
        number(share) > 0.0 && *share == record["verdict"]["ceiling"]["share"],
        "{share} {record:#}"
    );
}

#[test]
fn it_survives_agents_that_fail_hang_cheat_or_repeat_themselves() {
    let world = repo().faked();
    let agent = r#"case $TAILBENCH_ROUND in
        1) echo no luck >&2; exit 3 ;;
        2) cp "$TOP/copies.rs" program/src/main.rs; sleep 1000 ;;
        3) cp "$TOP/copies.rs" program/src/main.rs; echo >>scenarios/tail.toml; git commit -qam cheat ;;
        4) rm -rf "$PWD" ;;
        5) echo 'fn main( {' >program/src/main.rs ;;
        6|7) cp "$TOP/serial.rs" program/src/main.rs; cat >"$TOP/brief" ;;
        8) cp "$TOP/copies.rs" program/src/main.rs; echo Race copies ;;
    esac"#;
    let record = world.run_loop("--patience 8 --rounds 9 --agent-timeout-s 8", agent);
    let expected = [
        "agent_failed",
        "agent_hung",
        "edited_other_files",
        "edited_other_files",
        "rejected",
        "screened_out",
        "repeated",
        "kept",
        "no_edit",
    ];
    assert_eq!(outcomes(&record), json!(expected), "{record:#}");
    assert_eq!(
        world.git("log --format=%s main..variant/loop-8"),
        "Race copies"
    );
    assert_eq!(world.git("diff --name-only main variant/loop-8"), PROGRAM);
    let brief = world.read("../brief");
    for part in [
        "nothing else",
        "no luck",
        "scenarios/tail.toml",
        "## The last verdict",
        "Regressed",
    ] {
        assert!(brief.contains(part), "no `{part}` in {brief}");
    }
}

#[test]
fn it_resumes_after_a_kill_and_stops_at_its_limits() {
    let world = repo();
    let agent =
        r#"echo "$TAILBENCH_ROUND" >>"$TOP/calls"; cp "$TOP/copies.rs" program/src/main.rs"#;
    let start = |words: &str| {
        world.start_with(
            &format!("loop --json --patience 2 {words} --agent"),
            &[agent],
        )
    };
    // While the host is taken, the first round's edit waits to be judged.
    let host = std::fs::File::create(world.top.path().join("lock")).unwrap();
    host.lock().unwrap();
    let mut first = start("");
    first.wait_for("waiting for another");
    start("").finish().assert_says("running already");
    first.signal(Signal::KILL);
    first.finish();
    drop(host);

    let record = start("").finish().json();
    assert!(
        outcomes(&record) == json!(["kept", "no_edit", "no_edit"])
            && record["stopped_by"] == "patience",
        "{record:#}"
    );
    assert_eq!(world.read("../calls"), "1\n2\n3\n");
    let is_worktree = |entry: std::fs::DirEntry| {
        entry
            .file_name()
            .to_string_lossy()
            .starts_with("tailbench-loop-")
    };
    eventually("the worktrees' removal", || {
        (!std::fs::read_dir(world.top.path())
            .unwrap()
            .flatten()
            .any(is_worktree))
        .then_some(())
    });

    assert_eq!(start("").finish().json()["verdict"], record["verdict"]);
    assert_eq!(
        start("--label timed --minutes 0.0000001").finish().json()["stopped_by"],
        "time"
    );
    assert_eq!(world.tailbench("loop --agent other").code, Some(2));
    assert_eq!(
        world.tailbench("loop --agent true --label ../up").code,
        Some(2)
    );
}

#[test]
fn a_winner_of_the_screen_is_discarded_unless_the_default_class_confirms_it() {
    let world = repo().faked_by(|asked| {
        let is_late = asked.clock == Clock::Wall && asked.source.contains("if on_wall_clock()");
        Ok(if is_late {
            costing(250.0)
        } else {
            asked.usual()
        })
    });
    world.write(RULES, "levels = ['tail']\n[class.quick]\nseeds = 3\nrepeats = 0\n[class.small]\nseeds = 3\nrepeats = 5\nmeasure_s = 0.1\n");
    world.commit();
    let source = handler(
        "if on_wall_clock() { std::thread::sleep(Duration::from_millis(150)); } race(&request, 4).await",
    );
    world.write("../agent.rs", source);
    let record = world.run_loop("--rounds 1", COPY_AGENT);
    assert!(
        outcomes(&record) == json!(["not_confirmed"])
            && record["score"] == 1.0
            && record["branch"].is_null(),
        "{record:#}"
    );
}
