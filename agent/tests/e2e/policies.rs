//! The policies that people run. Real clients and parsers meet their configs in `agent/tests/python`.

use serde_json::Value;
use tailbench_ladder::engine::PRODUCTION;
use tailbench_ladder::engine::production::Policy;

use crate::support::{World, json_lines, number, scenario};
use crate::tune::STRAGGLERS;

fn tuned(world: &World, policy: &str) -> Value {
    world.write(
        "s.toml",
        scenario(12.0, 100, STRAGGLERS).replace("warmup_s = 0", "warmup_s = 3"),
    );
    let ended = world.tailbench(&format!("tune --policy {policy} --scenario s.toml --max-extra-load 0.1 --trials 6 --seeds 2 --seed 1 --json"));
    ended.assert_ran();
    ended.json()
}

#[test]
fn every_policy_is_tuned_ranked_and_tried_in_other_worlds() {
    let world = World::empty();
    let all = tuned(&world, "all");
    let ranking = all["ranking"].as_array().unwrap();
    assert_eq!(ranking.len(), 6, "{all:#}");
    let own = |policy: &str| {
        let row = ranking.iter().find(|row| row["name"] == policy).unwrap();
        assert!(number(&row["gain"]) > 1.2, "{all:#}");
        serde_json::from_str::<Value>(&world.read(format!(
            "results/{}/tune.json",
            row["run_id"].as_str().unwrap()
        )))
        .unwrap()
    };
    assert!(
        ranking
            .iter()
            .any(|row| row["name"] == "no hedging" && row["gain"] == 1.0)
    );
    // Three times slower, every call outlasts gRPC's delay. tower learns the new times, and has a budget.
    let [grpc, tower] = ["grpc", "tower"].map(own);
    assert!(
        grpc["stress"][2]["over_limit"] == true && number(&grpc["stress"][2]["extra_load"]) > 0.9,
        "{grpc:#}"
    );
    assert!(
        tower["stress"]
            .as_array()
            .unwrap()
            .iter()
            .all(|case| case["over_limit"] == false),
        "{tower:#}"
    );
    assert!(
        own("envoy")["config"]
            .as_str()
            .unwrap()
            .contains("per_try_timeout")
            && own("finagle")["config"]
                .as_str()
                .unwrap()
                .contains("backUp_b")
    );

    let snippet = tower["config"].as_str().unwrap();
    let program = format!(
        "{snippet}\nuse tailbench_abi::tower::*;\nstatic STACKS: Stacks = Stacks::new(|_| Stack::new(hedge_b(Client::any())));\n{MAIN}"
    );
    let report = world.read(
        world
            .run(
                &program,
                &scenario(12.0, 100, STRAGGLERS),
                "--clock virtual",
            )
            .join("report.json"),
    );
    let load = number(&serde_json::from_str::<Value>(&report).unwrap()["extra_load"]);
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
        world.read(
            world
                .run(&program, &text, &format!("--clock {clock}"))
                .join("requests.jsonl"),
        )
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
fn grpc_hedges_a_slow_downstream_without_limit_and_a_failing_one_not_at_all() {
    let world = World::empty();
    let attempts = |program: usize, more: &str| {
        let text = scenario(2.0, 100, "{ kind = 'constant', ms = 500 }") + more;
        let records = json_lines(
            &world.read(
                world
                    .run(PRODUCTION[program].1, &text, "--clock virtual")
                    .join("requests.jsonl"),
            ),
        );
        records[100..]
            .iter()
            .map(|record| record["spans"].as_array().unwrap().len() - 1)
            .sum::<usize>()
    };
    assert_eq!(attempts(0, ""), 200);
    assert_eq!(
        attempts(
            0,
            "episode = [{ kind = 'errors', error_rate = 1, start_s = 0, duration_s = 9 }]"
        ),
        100
    );
    assert_eq!(attempts(0, "idempotent = false"), 100);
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
    let found = world.tailbench("lab compare --samples backend.txt --rps 1000 --workers 1000 --hedge-ms 10,50 --retry-correlation 1 --json").json();
    for (row, published) in found["rows"]
        .as_array()
        .unwrap()
        .iter()
        .zip([64.3, 17.4, 54.7])
    {
        assert!(
            (number(&row["p99"]) / published - 1.0).abs() < 0.04,
            "{row}"
        );
    }
}

#[test]
fn a_config_names_all_that_was_hedged_and_nothing_else_and_towers_budget_rounds_down() {
    let text = scenario(1.0, 100, STRAGGLERS)
        .replace("id = \"a\"", "id = \"a\"\ninstances = 3")
        .replace("[\"a\",", "[\"a_2\",")
        + "idempotent = false";
    let one = tailbench_model::Scenario::parse(text.as_bytes()).unwrap();
    for (scenarios, prefix) in [(&[&one][..], "a."), (&[&one, &one], "")] {
        let deployment = Policy::Grpc.deploy(scenarios, Some(0.1));
        let params = [("delay_ms", 9), ("attempts", 2)]
            .map(|(name, value)| (format!("{prefix}{name}"), value.into()));
        let config: Value =
            serde_json::from_str(&deployment.config(&params.into_iter().collect())).unwrap();
        let names = ["a_0", "a_1", "a_2"].map(|name| serde_json::json!({ "service": name }));
        assert_eq!(
            config["methodConfig"][0]["name"],
            Value::from(names.to_vec())
        );
        assert!(deployment.warning().unwrap().ends_with(": b."));
    }
    for limit in [0.002, 0.1, 0.3, 0.4, 0.6, 0.99] {
        let source = Policy::Tower.deploy(&[&one], Some(limit)).source();
        let budget: f32 = source
            .split("0.9), budget: ")
            .nth(1)
            .unwrap()
            .split(',')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let allowed = 1.0 / f64::from((1.0 / budget).trunc());
        assert!((limit / 2.0..limit).contains(&allowed), "{limit} {budget}");
    }
}
