//! `tailbench explain`, and a verdict's `diagnosis`.

use serde_json::{Value, json};

use crate::json::{Json, number};
use crate::programs::{BASELINE, COPIES, HEDGE, SERIAL, baseline_after, handler, policy};
use crate::support::{FLAT, World, level, poisson, scenario, shipped};

fn explain(world: &World, source: &str, scenario: &str, words: &str) -> Value {
    world.explain(&world.run(source, scenario, &format!("--clock virtual {words}")))
}

pub fn codes(level: &Value) -> Vec<&str> {
    Vec::from_iter(
        level["findings"]
            .items()
            .map(|finding| finding["code"].text()),
    )
}

#[test]
fn each_fault_is_found_in_a_program_that_has_it_and_not_in_one_that_does_not() {
    let blocks = baseline_after(
        "if request.id() % 50 == 0 { std::thread::sleep(Duration::from_millis(25)); }",
    );
    let sleeps = baseline_after(
        "if request.id() % 2 == 0 { tokio::time::sleep(Duration::from_millis(25)).await; }",
    );
    let unbudgeted = policy("retry_budget").replace("self.retries >= 1.0", "true");
    let cases = [
        ("calls_in_series", 2, SERIAL, BASELINE),
        ("unhedged_straggler", 3, BASELINE, HEDGE),
        ("hedges_cause_queueing", 5, COPIES, BASELINE),
        // These queue too, but not because of hedges.
        ("hedges_cause_queueing", 7, HEDGE, BASELINE),
        ("hedges_cause_queueing", 7, COPIES, policy("tied_calls")),
        (
            "timeouts_on_healthy_calls",
            2,
            policy("timeout_and_retry"),
            HEDGE,
        ),
        (
            "retries_without_budget",
            9,
            &unbudgeted,
            policy("retry_budget"),
        ),
        ("blocked_runtime", 1, &blocks, &sleeps),
        ("uneven_queues", 7, BASELINE, policy("tied_calls")),
        ("slow_replica", 8, BASELINE, policy("probation")),
        ("dead_work", 9, BASELINE, policy("retry_budget")),
        ("hot_shard", 10, BASELINE, policy("selective_replication")),
        (
            "waited_past_quorum",
            10,
            BASELINE,
            policy("selective_replication"),
        ),
    ];
    let world = World::empty();
    // The hot shard's queue would be as long with no copies.
    assert!(!codes(&explain(&world, COPIES, &level(10), "")).contains(&"hedges_cause_queueing"));
    for (code, number, has, lacks) in cases {
        let [has, lacks] =
            [has, lacks].map(|source| explain(&world, source, &level(number), "--duration-s 20"));
        assert!(codes(&has).contains(&code), "{code}: {has:#}");
        assert!(!codes(&lacks).contains(&code), "{code}: {lacks:#}");
    }
}

#[test]
fn the_split_of_a_known_request_is_exact() {
    // 3 ms asleep, then 5 ms at `a`, then two 12 ms calls to the one place of `b`, of which the second is awaited.
    let source = handler(
        "std::thread::sleep(Duration::from_millis(3));
        let [a, b] = request.required() else { panic!() };
        let first = request.call(a).await?;
        let (_, second) = futures::join!(request.call(b), request.call(b));
        Ok(request.digest(&[first, second?]))",
    );
    let text = scenario(10.0, 10, "{ kind = 'constant', ms = 12 }");
    let (start, end) = text.rsplit_once("capacity = 10000").unwrap();
    let level = explain(
        &World::empty(),
        &source,
        &format!("{start}capacity = 1{end}"),
        "",
    );
    let tail = &level["tail"];
    let b = &level["downstreams"][0];
    let in_ms = |part: &str| (number(&tail[part]) * number(&tail["mean_ms"]) * 1e3).round() / 1e3;
    // The first call to `b` had served the request, so waiting for the second is the program's own delay.
    assert_eq!(
        ["queueing", "service", "own_delay", "slowest_branch"].map(in_ms),
        [0.0, 17.0, 15.0, 12.0]
    );
    assert_eq!(
        tail["by_downstream"],
        json!([{ "name": "b", "share": 1.0 }])
    );
    let figures = [
        "calls",
        "extra_calls",
        "hedges_won",
        "utilisation",
        "wasted",
        "mean_queue_wait_ms",
    ]
    .map(|key| number(&b[key]));
    assert_eq!(figures, [200.0, 100.0, 0.0, 0.24, 0.5, 6.0]);
    let marked = Vec::from_iter(b["latency"].items().map(|at| at["too_few_samples"] == true));
    assert!(marked == [false, false, true, true, true] && level["fan_out"]["max"] == 2);
}

#[test]
fn an_overload_is_blamed_on_neither_the_program_nor_one_replica() {
    let world = World::empty();
    let source = policy("timeout_and_retry");
    let queued = explain(
        &world,
        source,
        &shipped("balance"),
        "--seed 3591790065851827",
    );
    assert!(number(&queued["tail"]["queueing"]) > 0.8, "{queued:#}");
    let replicas = queued["downstreams"][0]["replica_utilisation"].items();
    assert_eq!(replicas.map(number).fold(0.0, f64::max), 1.0);
    let behind_tiers = explain(
        &world,
        source,
        &shipped("admission"),
        "--seed 1224909640722460",
    );
    assert!(!codes(&behind_tiers).contains(&"slow_replica"));
    // This one calls only each tier's first replica.
    let source = policy("fleet_generalist");
    let at_hubs = explain(
        &world,
        source,
        &shipped("admission"),
        "--seed 1224909640722460",
    );
    assert!(!codes(&at_hubs).contains(&"slow_replica"), "{at_hubs:#}");
}

#[test]
fn a_straggler_whose_hedge_was_refused_is_not_called_unhedged() {
    let slow = "{ kind = 'bimodal', fast_ms = 1, slow_ms = 200, p_slow = 0.2 }";
    let text = scenario(20.0, 100, slow) + "quota = { extra = 0.01, burst = 1 }\n";
    let level = explain(&World::empty(), HEDGE, &text, "");
    assert_eq!(codes(&level), ["quota_spent"]);
}

#[test]
fn an_eval_is_explained_from_its_seeds_unless_hints_are_withheld() {
    let world = World::repo();
    let explained = |verdict: &Value, words| {
        world.json(&format!("explain {} {words}", verdict["run_id"].text()))
    };
    let verdict = world.eval_source(SERIAL, "--class quick");
    assert!(
        verdict["levels"][0]["diagnosis"]
            .text()
            .contains("in series"),
        "{verdict:#}"
    );
    let [candidate, baseline] =
        ["", "--baseline --levels flat"].map(|words| explained(&verdict, words));
    assert!(
        codes(&candidate["levels"][1]) == ["calls_in_series"] && candidate["warnings"] == json!([]),
        "{candidate:#}"
    );
    assert_eq!(
        [
            &candidate["levels"][1]["cvar_99"],
            &baseline["levels"][0]["cvar_99"]
        ],
        [10.0, 5.0]
    );

    world.commit_rules(|rules| format!("hints = false\n{rules}"));
    let verdict = world.eval_source(SERIAL, "--class quick");
    assert!(
        verdict["levels"][0]["diagnosis"].is_null()
            && codes(&explained(&verdict, "")["levels"][1]).is_empty()
    );
    assert!(codes(&explain(&world, SERIAL, &scenario(2.0, 50, FLAT), "")).is_empty());
    assert!(!world.page(verdict["run_id"].text()).contains("in series"));

    assert_eq!(
        explained(&world.eval_source("fn main( {", ""), "")["error"]["code"],
        "invalid_input"
    );
    world.write(
        &format!("{}/candidate/main.rs", verdict["artifacts"].text()),
        COPIES,
    );
    assert_eq!(explained(&verdict, "")["error"]["code"], "aggregate_fail");
}

#[test]
fn a_runtime_that_is_blocked_only_in_real_time_is_diagnosed_from_the_wall_replays() {
    let world = World::repo();
    world.write("busy.toml", scenario(20.0, 200, FLAT));
    let source = baseline_after(
        "if on_wall_clock() && request.id() == 20 { std::thread::sleep(Duration::from_secs(1)); }",
    );
    let verdict = world.eval_source(&source, "--scenario busy.toml");
    assert!(
        verdict["levels"][0]["diagnosis"].text().contains("blocked"),
        "{verdict:#}"
    );
}

#[test]
fn the_trace_holds_every_attempt_of_the_slowest_requests() {
    let world = World::empty();
    let folder = world.run(COPIES, &scenario(2.0, 50, FLAT), "--clock virtual");
    let path = world
        .start_with("report --trace", &[folder.to_str().unwrap()])
        .finish()
        .stdout;
    let trace = world.read_json(path.trim());
    let slices = trace["traceEvents"]
        .items()
        .filter(|event| event["ph"] == "X" && event["pid"] == 1);
    assert_eq!(
        slices
            .map(|slice| number(&slice["dur"]))
            .collect::<Vec<_>>(),
        [5000.0; 9]
    );
}

#[test]
fn a_queue_in_the_program_is_not_taken_for_a_blocked_runtime() {
    // Calls take 5 ms, and a pair of requests is let through at a time.
    let source = handler(
        "static PLACES: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);
        let _place = PLACES.acquire().await;
        race(&request, 1).await",
    );
    let level = explain(&World::repo(), &source, &poisson(5.0, 350, FLAT), "");
    assert_eq!(codes(&level), ["local_queue"]);
}

#[test]
fn on_level_10_a_quorum_counts_as_ok_and_instances_are_named_as_their_group() {
    let world = World::empty();
    let source = policy("selective_replication");
    let folder = world.run(source, &level(10), "--clock virtual --duration-s 6");
    let report = world.read_json(folder.join("report.json"));
    let explained = world.explain(&folder);
    let ok = &explained["outcomes"][0];
    assert!(
        ok["name"] == "ok" && report["partial_rate"].as_f64() > Some(0.01),
        "{explained:#}"
    );
    assert!((ok["share"].as_f64().unwrap() - report["ok_rate"].as_f64().unwrap()).abs() < 1e-6);

    let voters = level(10).replace("requires = [\"store\"]", "requires = [\"voter\"]");
    let level = explain(&world, BASELINE, &voters, "--duration-s 6");
    let named = format!("{}{}", level["tail"]["by_downstream"], level["findings"]);
    assert!(
        named.contains("\"voter\"") && !named.contains("voter_"),
        "{named}"
    );
}

/// Calls take 5 ms, or one time in twenty 100 ms. `keys` are further keys of the downstream.
fn stragglers(keys: &str) -> String {
    let slow = "{ kind = 'bimodal', fast_ms = 5, slow_ms = 100, p_slow = 0.05 }";
    scenario(10.0, 200, slow).replace("capacity", &format!("{keys}\ncapacity"))
}

/// Calls `a` again after `ms`, if `may` holds then.
fn hedges_after(ms: u32, may: &str) -> String {
    handler(&format!(
        "let request = &request;
        let [a, b] = request.required() else {{ panic!() }};
        let again = |to| async move {{
            let hedge = async {{
                tokio::time::sleep(Duration::from_millis({ms})).await;
                match {may} {{
                    true => request.call(to).await,
                    false => std::future::pending().await,
                }}
            }};
            let (first, hedge) = (std::pin::pin!(request.call(to)), std::pin::pin!(hedge));
            let both = [futures::future::Either::Left(first), futures::future::Either::Right(hedge)];
            futures::future::select_ok(both).await.map(|(value, _)| value)
        }};
        let (a, b) = futures::try_join!(again(a), again(b))?;
        Ok(request.digest(&[a, b]))"
    ))
}

#[test]
fn late_hedges_and_correlated_retries_are_told_apart() {
    let world = World::empty();
    let found = |ms, keys| {
        let level = explain(&world, &hedges_after(ms, "true"), &stragglers(keys), "");
        Vec::from_iter(codes(&level).into_iter().map(String::from))
    };
    assert_eq!(found(40, ""), ["late_hedges"]);
    assert_eq!(found(6, "retry_correlation = 0.5"), ["correlated_retries"]);
    assert_eq!(found(6, ""), [""; 0]);
}

#[test]
fn an_empty_bucket_is_named_though_no_attempt_was_refused() {
    let world = World::empty();
    // It spends its three tokens, and earns none.
    let counts = "{ use std::sync::atomic::*; static SPENT: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
        SPENT[usize::from(to == a)].fetch_add(1, Ordering::Relaxed) < 3 }";
    let quota = stragglers("quota = { extra = 0, burst = 3 }");
    let level = explain(&world, &hedges_after(6, counts), &quota, "");
    let first = &level["downstreams"][0];
    assert!(
        codes(&level)[0] == "quota_spent" && first["refused"] == 0,
        "{level:#}"
    );
    assert_eq!(first["tokens"][27], 0.0);

    let level = explain(&world, &hedges_after(6, "false"), &quota, "");
    assert_eq!(codes(&level), ["unhedged_straggler"]);
    assert!(
        level["downstreams"][0]["tokens"]
            .items()
            .all(|tokens| tokens == 3.0)
    );
    let slowest = &level["slowest"][0];
    assert!(
        slowest["ms"] == 100.0 && slowest["attempts"][0]["served_ms"] == 100.0,
        "{slowest:#}"
    );
}

#[test]
fn a_fault_that_no_one_draw_has_enough_requests_for_is_found_over_all_of_them() {
    let world = World::repo();
    let short = shipped("fanout")
        .replace("14.0", "1.0")
        .replace("2.0", "0.0");
    world.write("scenarios/fanout.toml", short);
    world.commit();
    let verdict = world.eval_source(COPIES, "--levels fanout --class quick --seeds 12 --seed 1");
    let id = verdict["run_id"].text();
    let level = &world.json(&format!("explain {id} --baseline"))["levels"][0];
    assert!(
        level["replays"] == 12 && number(&level["tail"]["requests"]) < 36.0,
        "{level:#}"
    );
    assert!(codes(level).contains(&"unhedged_straggler"), "{level:#}");
    let [pooled, judged] = [
        &level["cvar_99"],
        &verdict["levels"][0]["baseline"]["cvar_99"],
    ]
    .map(number);
    assert!((pooled / judged - 1.0).abs() < 1e-4, "{pooled} {judged}");
    let ratio = |loss: &Value| number(&loss["cost"]) / number(&loss["other_cost"]);
    let ratios = Vec::from_iter(level["lost_most"].items().map(ratio));
    assert!(
        ratios.len() == 5 && ratios.is_sorted_by(|a, b| a >= b),
        "{ratios:?}"
    );
}
