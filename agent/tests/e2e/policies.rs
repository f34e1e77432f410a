//! The policies that people run. Real clients and parsers meet their configs in `agent/tests/python`.

use serde_json::Value;
use tailbench_ladder::plan::policies::{self, Set};

use crate::json::{Json, number};
use crate::programs::policy;
use crate::support::{World, json_lines, scenario};
use crate::tune::STRAGGLERS;

const VIRTUAL: &str = "--clock virtual";

fn tuned(world: &World, policy: &str) -> Value {
    world.write(
        "s.toml",
        scenario(12.0, 100, STRAGGLERS).replace("warmup_s = 0", "warmup_s = 3"),
    );
    let ended = world.tailbench(&format!(
        "tune --policy {policy} --scenario s.toml --trials 6 --seeds 2 --seed 1 --json"
    ));
    ended.assert_ran();
    ended.json()
}

#[test]
fn every_policy_is_tuned_ranked_and_tried_in_other_worlds() {
    let world = World::empty();
    let all = tuned(&world, "all");
    let ranking = &all["ranking"];
    assert!(
        ranking.items().len() == 8 && all["max_extra_load"] == 0.1,
        "{all:#}"
    );
    let own = |policy: &str| {
        let row = ranking.row("name", policy);
        // Finagle's budget is no more than the share that it backs up, so with no reserve it denies many stragglers.
        let least = if policy == "finagle" { 1.0 } else { 1.2 };
        assert!(number(&row["gain"]) > least, "{all:#}");
        world.read_json(format!("results/{}/tune.json", row["run_id"].text()))
    };
    assert_eq!(ranking.row("name", "no hedging")["gain"], 1.0);
    // No call fails here, so there is nothing for gRPC to retry.
    assert_eq!(ranking.row("name", "grpc-retry")["refused"], true);
    // Three times slower, every call outlasts gRPC's delay. tower learns the new times, and has a budget.
    let [grpc, tower] = ["grpc", "tower"].map(own);
    assert!(
        grpc["stress"][2]["over_limit"] == true && number(&grpc["stress"][2]["extra_load"]) > 0.9,
        "{grpc:#}"
    );
    assert!(number(&grpc["doubles_load_at"]) <= 3.0 && tower["doubles_load_at"].is_null());
    let shown = world.tailbench(&format!("show {}", grpc["run_id"].text()));
    let caveat = shown.stdout.lines().nth(2).unwrap();
    assert!(caveat.contains("Go, Python and C++ ignore"));
    assert!(
        tower["stress"]
            .items()
            .all(|case| case["over_limit"] == false),
        "{tower:#}"
    );
    assert!(
        own("envoy")["config"].text().contains("per_try_timeout")
            && own("finagle")["config"].text().contains("backUp_b")
    );

    let snippet = tower["config"].text();
    let program = format!(
        "{snippet}\nuse tailbench_abi::tower::*;\nstatic STACKS: Stacks = Stacks::new(|_| Stack::new(hedge_b(Client::any(), |_| true)));\n{MAIN}"
    );
    let report = world.report(&program, &scenario(12.0, 100, STRAGGLERS), VIRTUAL);
    let load = number(&report["extra_load"]);
    assert!(load > 0.01 && load <= 0.1, "{report}");
}

const MAIN: &str = "
fn main() -> std::process::ExitCode {
    tailbench_abi::serve(|request: tailbench_abi::Request| async move {
        let fetches = request.required().iter().map(|to| STACKS.fetch(&request, to));
        Ok(request.digest(&futures::future::try_join_all(fetches).await?))
    })
}";

#[test]
fn towers_own_layers_run_on_both_clocks_and_repeat_for_a_seed() {
    let program = format!("
        use std::time::Duration;
        use tailbench_abi::tower::*;
        use tower::{{ServiceBuilder, balance::p2c::Balance, discover::ServiceList, load::{{CompleteOnResponse, PendingRequests}}}};
        #[derive(Clone)]
        struct Always;
        impl tower::hedge::Policy<Fetch> for Always {{
            fn clone_request(&self, fetch: &Fetch) -> Option<Fetch> {{ Some(fetch.clone()) }}
            fn can_retry(&self, _: &Fetch) -> bool {{ true }}
        }}
        static STACKS: Stacks = Stacks::new(|to| {{
            let replicas = Client::each(to).into_iter().map(|client| PendingRequests::new(client, CompleteOnResponse::default()));
            let balanced = ServiceBuilder::new().buffer(1000).load_shed().concurrency_limit(100_000).timeout(Duration::from_secs(60))
                .service(Balance::new(ServiceList::new::<Fetch>(Vec::from_iter(replicas))));
            Stack::new(tower::hedge::Hedge::new(balanced, Always, 5, 0.5, Duration::from_millis(100)))
        }});{MAIN}");
    let world = World::empty();
    let text = scenario(0.6, 200, STRAGGLERS) + "replicas = 3";
    let records = |clock| {
        let folder = world.run(&program, &text, &format!("--clock {clock}"));
        world.read(folder.join("requests.jsonl"))
    };
    let first = records("virtual");
    assert!(
        first == records("virtual")
            && first.contains("\"attempt\":1")
            && first.contains("\"replica\":2")
    );
    assert!(
        json_lines(&records("wall"))
            .iter()
            .all(|record| record["outcome"] == "ok")
    );
}

#[test]
fn grpc_hedges_every_call_to_a_slow_or_failing_downstream_and_none_to_an_unsafe_one() {
    let world = World::empty();
    let attempts = |more: &str| {
        let text = scenario(2.0, 100, "{ kind = 'constant', ms = 500 }") + more;
        world.records(policy("grpc_hedging"), &text, VIRTUAL)[100..]
            .iter()
            .map(|record| record["spans"].items().len() - 1)
            .sum::<usize>()
    };
    assert_eq!(attempts(""), 200);
    assert_eq!(
        attempts("episode = [{ kind = 'errors', error_rate = 1, start_s = 0, duration_s = 9 }]"),
        200
    );
    assert_eq!(attempts("idempotent = false"), 100);
}

/// The README of bhope/hedge gives these, from real timers: a lognormal backend of mean 5 ms and deviation 2 ms, where
/// 5% of calls take ten times as long.
#[test]
fn the_lab_gives_the_published_p99s_of_a_real_hedge() {
    let sigma = (0.16_f64).ln_1p().sqrt();
    let backend = tailbench_model::Distribution::Lognormal {
        median_ms: 5.0 / 1.16_f64.sqrt(),
        sigma,
    };
    let quantiles = |count: u32, times: f64| {
        Vec::from_iter((0..count).map(|step| {
            format!(
                "{:.4}\n",
                times
                    * backend
                        .sample([(f64::from(step) + 0.5) / f64::from(count), 0.5])
                        .ms()
            )
        }))
    };
    let world = World::empty();
    world.write(
        "backend.txt",
        [quantiles(19_000, 1.0), quantiles(1000, 10.0)]
            .concat()
            .concat(),
    );
    let found = world.json("lab compare --samples backend.txt --rps 1000 --workers 1000 --hedge-ms 10,50 --retry-correlation 0");
    for (row, published) in found["rows"].items().zip([64.3, 17.4, 54.7]) {
        assert!(
            (number(&row["p99"]) / published - 1.0).abs() < 0.04,
            "{row}"
        );
    }
}

/// One call in 33 takes 150 ms, and the rest about 10.
fn one_downstream(rate_rps: u32, more: &str) -> String {
    format!(
        "scenario = {{ id = 'one', seed = 1, duration_s = 12, warmup_s = 1 }}
        load = {{ arrival = 'poisson', rate_rps = {rate_rps} }}
        slo = {{ budget_ms = 1000 }}
        request_class = [{{ name = 'only', weight = 1, requires = ['db'] }}]
        [[downstream]]
        id = 'db'
        distribution = {{ kind = 'bimodal', fast_ms = 10, slow_ms = 150, p_slow = 0.03, jitter = 0.3 }}
        timeout_ms = 1000
        {more}"
    )
}

#[test]
fn a_setting_that_would_collapse_a_slowed_downstream_is_not_chosen() {
    let world = World::empty();
    // Ample, but a guess. Three times slower, 12 places are left, and every call outlasts a delay of under 39 ms.
    let text = one_downstream(200, "capacity = 1000\nguessed = ['capacity']");
    world.write("s.toml", &text);
    let tuned = world
        .json("tune --policy grpc --scenario s.toml --trials 8 --seeds 2 --seed 1 --shard 1/1");
    assert_eq!(tuned["start"]["harms_if"], "db 3 times slower", "{tuned:#}");
    assert!(tuned["best"]["harms_if"].is_null() && tuned["config"].is_null());
    // With no hedge, the slowest calls would take 450 to 585 ms.
    let slowed = one_downstream(200, "capacity = 12\ntime_factor = 3");
    let best = world.report(&world.artifact(&tuned, "best.rs"), &slowed, VIRTUAL);
    let untuned = world.report(policy("grpc_hedging"), &slowed, VIRTUAL);
    assert!(
        number(&best["cost"]) < 600.0 && number(&untuned["cost"]) > 1000.0,
        "{best} {untuned}"
    );
}

#[test]
fn with_no_room_or_nothing_safe_the_advice_is_not_to_hedge_and_there_is_nothing_to_paste() {
    let world = World::empty();
    let refused = |policy: &str, text: String| {
        world.write("s.toml", text);
        let ended = world.tailbench(&format!(
            "tune --policy {policy} --scenario s.toml --trials 4 --seeds 2 --json"
        ));
        let tuned = ended.json();
        let shown = world.tailbench(&format!("show {}", tuned["run_id"].text()));
        assert!(
            ended.code == Some(9)
                && tuned["config"].is_null()
                && !shown.stdout.contains("To paste"),
            "{tuned:#}"
        );
        shown.assert_prints("\nDo not hedge: ");
        tuned
    };
    // Two places are 97% busy, and no call is slow of itself.
    let full = one_downstream(194, "capacity = 2").replace("p_slow = 0.03", "p_slow = 0");
    refused("finagle", full);

    let write = "capacity = 64\noperation = { kind = 'http', method = 'POST', path = '/charge' }";
    let gain = &refused("all", one_downstream(200, write))["if_safe"][0];
    assert!(
        gain["downstreams"][0] == "db"
            && number(&gain["cost_if_safe"]) < number(&gain["cost"]) / 3.0,
        "{gain}"
    );
}

#[test]
fn in_no_policy_does_a_hedge_that_fails_beat_a_first_attempt_that_succeeds() {
    let world = World::empty();
    let errors = "capacity = 64\nepisode = [{ kind = 'errors', error_rate = 0.05, start_s = 0, duration_s = 99 }]";
    let hedging = policies::in_set(Set::Production).filter(|one| !one.name.ends_with("_retry"));
    for (name, program) in hedging.map(|one| (one.name, one.source())) {
        let records = world.records(program, &one_downstream(1000, errors), VIRTUAL);
        let ended = |record: &Value, attempt: u32, outcome: &str| {
            let mut spans = record["spans"].items();
            spans.any(|span| span["attempt"] == attempt && span["outcome"] == outcome)
        };
        let cases = records
            .iter()
            .filter(|one| ended(one, 0, "ok") && ended(one, 1, "error"));
        let outcomes = Vec::from_iter(cases.map(|record| &record["outcome"]));
        assert!(
            outcomes.len() > 5 && outcomes.iter().all(|outcome| *outcome == "ok"),
            "{name}: {outcomes:?}"
        );
    }
}

#[test]
fn finagle_keeps_to_its_share_at_a_low_rate_when_all_calls_slow_down() {
    let slowdown =
        "capacity = 64\nepisode = [{ kind = 'slow', factor = 5, start_s = 5, duration_s = 99 }]";
    let text = one_downstream(20, slowdown);
    let found = World::empty().report(policy("finagle_backup"), &text, VIRTUAL);
    // Its share is 5% of the last 10 s, which began before the figures do. A reserve would allow ten times that.
    assert!(
        (0.02..0.08).contains(&number(&found["extra_load"])),
        "{found}"
    );
}
