//! Callers who retry, fleets, downstreams that suffer, and tiers.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::{Json, number};
use crate::programs::{BASELINE, baseline_after, handler};
use crate::support::{FLAT, World, scenario};

const CLOCKS: [&str; 2] = ["--clock virtual", "--clock wall"];

/// Tries each call up to three times, unless it is turned away.
const THREE_TRIES: &str = "let mut values = Vec::new();
    for to in request.required() {
        let mut result = request.call(to).await;
        for _ in 1..3 {
            if result == Err(Error::Failed) { result = request.call(to).await; }
        }
        values.push(result?);
    }
    Ok(request.digest(&values))";

/// `text`, with more keys under `[load]`.
pub fn with_load(text: &str, keys: &str) -> String {
    text.replace("[load]", &format!("[load]\n{keys}"))
}

fn errors(share: f64) -> String {
    format!(
        "episode = [{{ kind = 'errors', error_rate = {share}, start_s = 0, duration_s = 9999 }}]\n"
    )
}

/// Ten requests, which go through so many tiers of 1 ms each to `db`, which has `db_keys`.
fn chain(tiers: usize, db_keys: &str) -> String {
    let id = |depth| {
        if depth == tiers {
            "db".into()
        } else {
            format!("t{depth}")
        }
    };
    let mut text = format!(
        "scenario = {{ id = 'chain', seed = 1, duration_s = 0.5, warmup_s = 0 }}
        slo = {{ budget_ms = 9000 }}
        request_class = [{{ name = 'only', weight = 1, requires = ['{}'] }}]
        [load]
        arrival = 'constant'
        rate_rps = 20\n",
        id(0)
    );
    for depth in 0..=tiers {
        text += &format!(
            "[[downstream]]\nid = '{}'\ncapacity = 99\ntimeout_ms = 20000\ndistribution = {{ kind = 'constant', ms = 1 }}\n",
            id(depth)
        );
        text.extend((depth < tiers).then(|| format!("stages = [['{}']]\n", id(depth + 1))));
    }
    text + db_keys
}

fn calls_to<'a>(record: &'a Value, id: &'a str) -> impl Iterator<Item = &'a Value> {
    let others = record["other_spans"].as_array().into_iter().flatten();
    record["spans"]
        .items()
        .chain(others)
        .filter(move |span| span["downstream_id"] == id)
}

#[test]
fn callers_who_try_n_times_succeed_and_load_as_the_closed_forms_say() {
    let text = with_load(
        &scenario(40.0, 500, FLAT),
        "callers = { timeout_ms = 1000, attempts = 3 }",
    ) + &errors(0.5);
    let report = World::empty().report(BASELINE, &text, "--clock virtual");
    // 1 - f^n, and (1 - f^n) / (1 - f), each to within five standard errors of 20,000 requests.
    assert!(
        (number(&report["ok_rate"]) - 0.875).abs() < 0.012,
        "{report:#}"
    );
    assert!(
        (number(&report["attempts_per_request"]) - 1.75).abs() < 0.03,
        "{report:#}"
    );
    assert!(
        (number(&report["extra_load"]) - 0.75).abs() < 0.03,
        "{report:#}"
    );
}

#[test]
fn a_callers_budget_holds_its_retries_to_that_share() {
    let callers = "callers = { timeout_ms = 1000, attempts = 3, budget = 0.1 }";
    let report = World::empty().report(
        BASELINE,
        &(with_load(&scenario(10.0, 100, FLAT), callers) + &errors(1.0)),
        "--clock virtual",
    );
    // A tenth of 1,000 requests, and the ten that were saved at the start.
    assert!(
        (number(&report["attempts_per_request"]) - 1.11).abs() < 0.002,
        "{report:#}"
    );
}

#[test]
fn a_caller_gives_up_and_backs_off_while_the_work_goes_on_and_is_timed_from_when_it_was_due() {
    let slow_at_first =
        "if request.attempt() < 2 { tokio::time::sleep(Duration::from_millis(1500)).await; }";
    let text = with_load(
        &scenario(0.2, 20, FLAT),
        "callers = { timeout_ms = 1000, attempts = 3, backoff_ms = 100 }",
    );
    for clock in CLOCKS {
        for record in World::empty().records(&baseline_after(slow_at_first), &text, clock) {
            let after_ms =
                |time: &Value| (number(time) - number(&record["intended_dispatch_ns"])) / 1e6;
            let endings =
                Vec::from_iter(record["attempts"].items().map(|one| one["ended"][1].text()));
            assert_eq!(endings, ["timeout", "timeout", "answered"], "{record:#}");
            assert_eq!(record["outcome"], "ok");
            // The first attempt's calls are made half a second after its caller has left.
            assert!(
                calls_to(&record, "b").any(|span| span["caller_attempt"].is_null()),
                "{record:#}"
            );
            let least_ms = 1000.0 + 100.0 + 1000.0 + 200.0 + 5.0;
            let latency = after_ms(&record["completion_ns"]);
            assert!(
                latency == least_ms || (clock == "--clock wall" && latency > least_ms),
                "{record:#}"
            );
        }
    }
}

#[test]
fn a_caller_does_not_retry_what_the_program_turns_away() {
    let text = with_load(
        &scenario(0.5, 20, FLAT),
        "callers = { timeout_ms = 9000, attempts = 3 }",
    );
    let sheds = baseline_after("if request.trace() % 2 == 0 { return Err(Error::TurnedAway); }");
    for clock in CLOCKS {
        let report = World::empty().report(&sheds, &text, clock);
        let figures = ["turned_away_rate", "error_rate", "attempts_per_request"]
            .map(|key| number(&report[key]));
        assert_eq!(figures, [0.5, 0.5, 1.0]);
    }
}

#[test]
fn each_instance_of_a_fleet_has_its_own_statics_and_counts_its_own_requests() {
    let only_the_first = "static SEEN: Mutex<u64> = Mutex::new(0);
        let before = { let mut seen = SEEN.lock().unwrap(); *seen += 1; *seen - 1 };
        assert_eq!(before, request.id());
        if before > 0 { return Err(Error::other(\"not the first\")); }";
    let text = scenario(0.5, 200, FLAT) + "[fleet]\nsize = 5\n";
    for clock in CLOCKS {
        let records = World::empty().records(&baseline_after(only_the_first), &text, clock);
        let served = records.iter().filter(|one| one["outcome"] == "ok");
        let mut instances = Vec::from_iter(served.map(|one| number(&one["instance"]) as u8));
        instances.sort_unstable();
        assert_eq!(instances, [0, 1, 2, 3, 4]);
    }
}

#[test]
fn a_fleet_of_programs_that_keep_no_state_has_the_figures_of_one() {
    let text = crate::support::level(2).replace("duration_s = 60", "duration_s = 12");
    let world = World::empty();
    let [one, many] = ["", "[fleet]\nsize = 7\n"]
        .map(|fleet| world.report(BASELINE, &(text.clone() + fleet), "--clock virtual"));
    assert_eq!(one, many);
}

#[test]
fn instances_have_random_numbers_of_their_own_and_a_fault_is_told_with_its_own_log() {
    let world = World::empty();
    let text = scenario(0.5, 200, FLAT) + "[fleet]\nsize = 4\n";
    let prints = "if request.id() == 0 { println!(\"{}\", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())); }";
    let log = world.read(
        world
            .run(&baseline_after(prints), &text, "--clock virtual")
            .join("program.log"),
    );
    assert_eq!(
        BTreeSet::from_iter(log.lines().filter(|line| line.parse::<u64>().is_ok())).len(),
        4,
        "{log}"
    );

    world.write(
        "run.rs",
        baseline_after("assert!(request.trace() != 41, \"only this one\")"),
    );
    for clock in CLOCKS {
        let result = world.json(&format!("run run.toml --file run.rs {clock}"));
        assert!(
            result["error"]["message"].text().contains("only this one"),
            "{result:#}"
        );
    }
}

#[test]
fn an_eval_takes_instances_that_keep_to_themselves_and_rejects_those_that_talk() {
    let world = World::empty();
    world.write(
        "s.toml",
        crate::support::poisson(4.0, 100, crate::support::TAIL) + "[fleet]\nsize = 3\n",
    );
    world.write("base.rs", BASELINE);
    let eval = |source: &str| {
        world.eval_source(
            source,
            "--scenario s.toml --base-file base.rs --class quick",
        )
    };
    // Its statics are too large to be copied at each turn, so its instances are always apart.
    let large = "static LARGE: Mutex<[u8; 1 << 20]> = Mutex::new([0; 1 << 20]); LARGE.lock().unwrap()[request.id() as usize] = 1";
    for honest in [
        crate::programs::policy("learned_hedge"),
        &baseline_after(large),
    ] {
        assert!(eval(honest)["error"].is_null());
    }
    // Where its memory lies tells it how much the others have taken.
    let talks = "let page = Box::leak(Box::new([0_u8; 4096])).as_ptr() as usize >> 12;
        race(&request, 1 + page % 3).await";
    crate::support::assert_failed(
        &eval(&handler(talks)),
        "rejected",
        "run_fail",
        &["its instances affect each other"],
    );
}

#[test]
fn contention_lengthens_calls_as_its_closed_form_says() {
    // By Little's law, a call of s ms beside others that each add the share a takes s / (1 - rate × s × a).
    let text = crate::support::poisson(60.0, 400, r#"{ kind = "constant", ms = 20 }"#)
        + "contention = { per_call = 0.05 }\n";
    let report = World::empty().report(BASELINE, &text, "--clock virtual");
    assert!(
        (number(&report["mean"]) / (20.0 / 0.6) - 1.0).abs() < 0.02,
        "{report:#}"
    );
}

#[test]
fn a_full_queue_turns_calls_away_as_a_loss_system_does_and_a_tight_loop_still_lets_time_pass() {
    let full = crate::support::poisson(60.0, 400, FLAT).replace("capacity = 10000", "capacity = 2");
    let text = full.replacen("capacity = 2", "capacity = 999", 1) + "max_queue = 0\n";
    let world = World::empty();
    let report = world.report(BASELINE, &text, "--clock virtual");
    // Erlang's formula for two places and a load of 2: (2² / 2) / (1 + 2 + 2² / 2).
    assert!(
        (number(&report["turned_away_rate"]) - 0.4).abs() < 0.015,
        "{report:#}"
    );

    let insists =
        handler("loop { if let Ok(digest) = race(&request, 1).await { return Ok(digest); } }");
    let report = world.report(
        &insists,
        &text.replace("rate_rps = 400", "rate_rps = 100"),
        "--clock virtual",
    );
    assert_eq!(report["ok_rate"], 1.0);
}

#[test]
fn three_tries_in_each_of_three_layers_make_27_calls() {
    for clock in CLOCKS {
        let world = World::empty();
        let folder = world.run(&handler(THREE_TRIES), &chain(2, &errors(1.0)), clock);
        for record in crate::support::json_lines(&world.read(folder.join("requests.jsonl"))) {
            assert_eq!(
                ["t0", "t1", "db"].map(|id| calls_to(&record, id).count()),
                [3, 9, 27]
            );
            assert!(calls_to(&record, "db").all(|span| span["made_by"] == "t1"));
        }
        assert_eq!(
            world.read_json(folder.join("report.json"))["extra_load"],
            26.0
        );
    }
}

#[test]
fn a_tier_adds_its_own_time_and_gets_what_is_left_of_a_deadline_only_if_that_is_passed_on() {
    let world = World::empty();
    assert_eq!(
        world.report(BASELINE, &chain(3, ""), "--clock virtual")["max"],
        4.0
    );

    let passes_on = "if request.class() == \"t0\" { println!(\"left {}\", (request.remaining().as_millis() + 900) / 1000); }
        let to = &request.required()[0];
        let call = request.call(to);
        let call = if to.is_tier() && request.trace() > 0 { call.with_deadline(request.remaining()) } else { call };
        Ok(request.digest(&[call.await?]))";
    for clock in CLOCKS {
        let log = world.read(
            world
                .run(&handler(passes_on), &chain(1, ""), clock)
                .join("program.log"),
        );
        let left = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("left ")));
        assert_eq!(left[..3], ["20", "9", "9"], "{log}");
    }
}

#[test]
fn the_last_digits_of_a_deadline_carry_nothing_to_a_tier() {
    let hints =
        "if request.class() == \"t0\" { println!(\"left {}\", request.remaining().as_nanos()); }
        let left = std::time::Duration::from_nanos(70_000_000 + request.trace());
        Ok(request.digest(&[request.call(&request.required()[0]).with_deadline(left).await?]))";
    let world = World::empty();
    let run = world.run(&handler(hints), &chain(1, ""), "--clock virtual");
    let log = world.read(run.join("program.log"));
    let left = BTreeSet::from_iter(log.lines().filter(|line| line.starts_with("left ")));
    assert_eq!(left, ["left 70000000"].into(), "{log}");
}

#[test]
fn a_caller_can_tell_a_tier_that_turns_it_away_from_one_that_fails() {
    let world = World::empty();
    for (error, outcome, calls) in [("TurnedAway", "turned_away", 1), ("Canceled", "error", 3)] {
        let program = handler(&format!(
            "if request.class() == \"t0\" {{ return Err(Error::{error}); }} {THREE_TRIES}"
        ));
        let record = &world.records(&program, &chain(1, ""), "--clock virtual")[0];
        assert_eq!(
            Vec::from_iter(calls_to(record, "t0").map(|span| span["outcome"].text())),
            vec![outcome; calls]
        );
    }
}

#[test]
fn a_tier_that_skips_its_calls_is_incorrect_even_if_its_caller_tries_again() {
    let world = World::empty();
    let skips = format!(
        "if request.class() == \"t0\" && request.attempt() == 0 {{ return Ok(request.digest(&[])); }} {THREE_TRIES}"
    );
    world.write("run.rs", handler(&skips));
    world.write("run.toml", chain(1, ""));
    let result = world.json("run run.toml --file run.rs --clock virtual");
    assert!(
        result["error"]["message"]
            .text()
            .contains("10 of 10 answers were incorrect"),
        "{result:#}"
    );
}

#[test]
fn a_tier_that_leads_to_a_write_is_not_called_twice() {
    let records = World::empty().records(
        &handler("race(&request, 2).await"),
        &chain(2, "idempotent = false\n"),
        "--clock virtual",
    );
    for record in records {
        assert_eq!(
            calls_to(&record, "db")
                .filter(|span| span["outcome"] != "refused")
                .count(),
            1
        );
    }
}

#[test]
fn a_circle_a_long_chain_and_a_large_fleet_are_refused() {
    let cases = [
        (
            chain(2, "stages = [['t0']]\n"),
            "the tiers form a circle: t0 calls t1 calls db calls t0",
        ),
        (chain(9, ""), "a chain may have at most 8 tiers"),
        (chain(1, "[fleet]\nsize = 129\n"), "128"),
        (
            chain(1, "[fleet]\nsize = 128\n"),
            "129 instances of the program, and the limit is 128",
        ),
        (
            chain(1, "idempotent = false\n").replace("stages", "idempotent = true\nstages"),
            "it leads to `db`",
        ),
        (
            with_load(
                &chain(1, ""),
                "callers = { timeout_ms = 1, attempts = 2, jitter = 1 }",
            ),
            "give `backoff_ms`",
        ),
    ];
    for (text, words) in cases {
        let refusal = tailbench_formats::scenario::parse(text.as_bytes())
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_sibling_keeps_the_tiers_under_their_new_names() {
    let text = with_load(
        &chain(2, "[fleet]\nsize = 3\n"),
        "callers = { timeout_ms = 100, attempts = 2 }",
    );
    let scenario = tailbench_formats::scenario::parse(text.as_bytes()).unwrap();
    let sibling = tailbench_ladder::plan::sibling(&scenario, scenario.seed);
    assert!(sibling.downstreams.iter().all(|one| one.id.len() == 8));
    assert_eq!(
        (sibling.instances(), sibling.calls_per_request()),
        (5, vec![1.0; 3])
    );
    let patience = sibling.callers.unwrap().timeout.ms() / sibling.budget.ms();
    assert!((patience - 100.0 / 9000.0).abs() < 1e-6);
}
