//! `tailbench lab compare`, and samples in scenarios. The page is tested in `agent/tests/python`.

use serde_json::Value;

use crate::json::{Json, number};
use crate::programs::COPIES;
use crate::support::{World, assert_failed, assert_verdict, scenario};

fn column(comparison: &Value, key: &str) -> Vec<f64> {
    Vec::from_iter(comparison["rows"].column(key).items().map(number))
}

fn preset(name: &str, words: &str) -> Value {
    World::empty()
        .start_with(&format!("lab compare --json {words} --preset"), &[name])
        .finish()
        .json()
}

#[test]
fn the_quiet_preset_agrees_with_its_closed_form() {
    let quiet = preset("Quiet heavy tail", "");
    for (p99, expected) in column(&quiet, "p99")
        .into_iter()
        .zip([728.0, 88.7, 138.7, 238.7])
    {
        assert!((p99 / expected - 1.0).abs() < 0.01, "{quiet:#}");
    }
    // The same calls are slow at every delay, so the traffic is the very same.
    let traffic = column(&quiet, "traffic");
    assert!(
        traffic[0] == 1.0 && (traffic[1] - 1.03).abs() < 0.002 && traffic[1..] == [traffic[1]; 3]
    );
    assert!(
        (column(&quiet, "timeout_rate")[0] - 0.03).abs() < 0.002
            && column(&quiet, "queue_wait") == [0.0; 4]
    );
    assert_eq!(
        preset("quiet-heavy-tail", "--hedge-ms 100")["rows"][1],
        quiet["rows"][2]
    );
}

#[test]
fn near_saturation_the_same_hedge_harms_unless_the_loser_is_canceled() {
    let p99 = |words| column(&preset("Near saturation", words), "p99");
    let kept = p99("");
    let canceled = p99("--cancellation running");
    assert!(
        kept[1..].iter().all(|&hedged| hedged > kept[0])
            && canceled[1..].iter().all(|&hedged| hedged < kept[0]),
        "{kept:?} {canceled:?}"
    );
    let wild = column(&preset("Pathological tail", ""), "cvar_99");
    assert!(wild[1] < wild[0] / 10.0);
    for words in [
        "--hedge-ms -1",
        "--hedge-ms NaN",
        "--rps 0",
        "--workers 0",
        "--retry-correlation 2",
    ] {
        assert_eq!(
            preset("Near saturation", words)["error"]["code"],
            "invalid_cli",
            "{words}"
        );
    }
}

/// 10 to 11 ms, and one in twenty 300 ms.
fn samples() -> String {
    let row = |index: u32| {
        format!(
            "{index};{}\r\n",
            if index.is_multiple_of(20) {
                "300".into()
            } else {
                format!("10,{}", index % 10)
            }
        )
    };
    "Export\r\n\r\nid;Latency (ms)\r\n".to_owned() + &(0..2000).map(row).collect::<String>()
}

#[test]
fn advice_for_a_service_weakens_as_slow_calls_stay_slow() {
    let world = World::empty();
    world.write("mine.csv", samples());
    let compare = |words| {
        world.json(&format!(
            "lab compare --samples mine.csv --rps 100 --workers 32 {words}"
        ))
    };
    let found = compare("--column latency --retry-correlation 0,0.5");
    let free = &found["advice"][0];
    let sticky = &found["advice"][1];
    assert!(
        (10.9..25.0).contains(&number(&free["hedge_ms"]))
            && (number(&free["extra_load"]) - 0.05).abs() < 0.005,
        "{found:#}"
    );
    // 32 workers at a mean of 25 ms serve 1,280 a second.
    assert!((100.0..1280.0).contains(&number(&free["stops_helping_rps"])));
    // Half of 5% is still slow, which fills the worst 1%.
    assert!(sticky["hedge_ms"].is_null() && number(&sticky["cvar_99"]) == 300.0);
    // A single correlation holds for the table too.
    let table = compare("--column latency --retry-correlation 0.5 --hedge-ms 12");
    assert!(table["retry_correlation"] == 0.5 && column(&table, "cvar_99") == [300.0; 2]);
    assert!(
        compare("")["error"]["message"]
            .text()
            .starts_with("mine.csv:3: the latency could be column `id` or")
    );
}

#[test]
fn a_file_of_samples_comes_from_the_base_and_is_stored_inside_the_scenario() {
    let world = World::repo();
    world.write("data/mine.csv", samples());
    world.write(
        "scenarios/tail.toml",
        scenario(
            20.0,
            50,
            "{ kind = 'empirical', samples_file = '../data/mine.csv', column = 'latency' }",
        ),
    );
    let hash = || {
        let run = world.json("run tail --clock virtual");
        world.artifact_json(&run, "run.json")["scenario_hash"].take()
    };
    let before = hash();
    world.git("add scenarios");
    world.git("commit --message=level");
    assert_failed(
        &world.eval_source(COPIES, "--class quick"),
        "error",
        "invalid_input",
        &["main:data/mine.csv does not exist"],
    );
    world.commit();
    world.write("data/mine.csv", "latency_ms\n1\n");
    assert_ne!(hash(), before);

    let verdict = world.eval_source(COPIES, "--class quick --levels tail");
    assert_verdict(&verdict, "improved");
    assert_eq!(verdict["levels"][0]["baseline"]["p99"], 300.0);
    std::fs::remove_dir_all(world.path("data")).unwrap();
    let explained = world.tailbench(&format!("explain {}", verdict["run_id"].text()));
    assert_eq!(explained.code, Some(0));
}

/// One downstream, where 15% of calls time out.
fn timing_out(more: &str) -> String {
    format!(
        "scenario = {{ id = 'mine', seed = 1, duration_s = 60, warmup_s = 5 }}
        load = {{ arrival = 'poisson', rate_rps = 100 }}
        slo = {{ budget_ms = 300 }}
        request_class = [{{ name = 'get', weight = 1, requires = ['db'] }}]
        [[downstream]]
        id = 'db'
        distribution = {{ kind = 'bimodal', fast_ms = 10, slow_ms = 900, p_slow = 0.15 }}
        capacity = 64
        timeout_ms = 200
        {more}"
    )
}

#[test]
fn failing_sooner_does_not_win_and_a_files_own_cancellation_holds_unless_a_flag_says_otherwise() {
    let world = World::empty();
    world.write("s.toml", timing_out("cancellation = 'running'"));
    let compare = |more| {
        world
            .json(&format!("lab compare --scenario s.toml --hedge-ms 50 --retry-correlation 0 --max-extra-load 0.2 {more}"
            ))
    };
    let own = compare("");
    let [cvar_99, cost] = ["cvar_99", "cost"].map(|key| column(&own, key));
    assert!(
        cvar_99[1] > cvar_99[0] && cost[1] < cost[0] / 5.0 && own["advice"][0]["hedge_ms"] == 50.0,
        "{own:#}"
    );
    assert!(own["cancellation"] == "running" && own["warnings"] == serde_json::json!([]));
    assert!(
        compare("--cancellation none")["warnings"][0]
            .text()
            .contains("the file gives db")
    );
}

#[test]
fn episodes_that_would_cost_far_more_than_their_requests_are_refused() {
    let world = World::empty();
    let load = "rate_rps = 0.001, episode = [{ factor = 1.1, start_s = 0, duration_s = 0.005, every_s = 0.01 }]";
    world.write(
        "s.toml",
        timing_out("")
            .replace("rate_rps = 100", load)
            .replace("duration_s = 60", "duration_s = 604800"),
    );
    for command in [
        "lab compare --scenario",
        "run --clock virtual",
        "sweep --scenario",
    ] {
        let ended = world.tailbench(&format!("{command} s.toml"));
        ended.assert_says("episodes of load");
    }
}

#[test]
fn a_simulation_that_is_stopped_says_so() {
    let world = World::empty();
    world.write("s.toml", timing_out("instances = 1000"));
    let context = world.context();
    context.stop.cancel();
    let words = "tailbench lab compare --scenario s.toml --json".split(' ');
    let reply = tailbench::testing::reply(&Vec::from_iter(words.map(Into::into)), &context);
    assert!(
        reply.output.contains(r#""code":"canceled""#),
        "{}",
        reply.output
    );
}

#[test]
fn an_episode_that_happens_once_counts_for_as_much_as_in_its_own_scenario() {
    let world = World::empty();
    let outage = "episode = [{ kind = 'errors', error_rate = 1, start_s = 10, duration_s = 11 }]";
    world.write(
        "s.toml",
        timing_out(outage).replace("p_slow = 0.15", "p_slow = 0"),
    );
    let found = world.json("lab compare --scenario s.toml --hedge-ms 50 --retry-correlation 1");
    assert!(
        (column(&found, "timeout_rate")[0] - 0.2).abs() < 0.01,
        "{found:#}"
    );
}

#[test]
fn by_default_no_delay_is_advised_that_adds_over_a_tenth_or_would_collapse_a_slowed_service() {
    let world = World::empty();
    world.write("mine.csv", samples());
    let advised = |words: &str| {
        let words = format!(
            "lab compare --json --samples mine.csv --column latency --rps 100 --retry-correlation 0 {words}"
        );
        world.tailbench(&words).json()
    };
    // Half of all calls outlast the one delay.
    let early = advised("--workers 1000 --hedge-ms 10.45");
    assert!(early["advice"][0]["hedge_ms"].is_null() && early["max_extra_load"] == 0.1);
    // Three times slower, 12 workers are 62% busy, and every call outlasts the shorter delay.
    let tight = advised("--workers 12 --hedge-ms 20");
    assert!(
        tight["advice"][0]["hedge_ms"].is_null()
            && tight["passed_over"][0]["why"] == "harms with service 3 times slower",
        "{tight:#}"
    );
    assert_eq!(
        advised("--workers 1000 --hedge-ms 20")["advice"][0]["hedge_ms"],
        20.0
    );
}

#[test]
fn the_lab_says_what_marking_a_downstream_safe_would_gain() {
    let world = World::empty();
    let text = timing_out("idempotent = false").replace("0.15", "0.03");
    world.write("s.toml", text);
    let ended =
        world.tailbench("lab compare --scenario s.toml --hedge-ms 50 --retry-correlation 0");
    // 3% fail, at a penalty of 3 s. Hedged, 0.09% do, which is 9% of the worst 1%.
    ended.assert_prints("- db: up to 9");
}

#[test]
fn latencies_of_zero_are_refused_and_tiny_ones_make_no_run_longer() {
    let world = World::empty();
    world.write("zero.txt", "0\n".repeat(2000));
    let ended = world.tailbench("lab compare --samples zero.txt --rps 10 --workers 32");
    assert!(
        ended.code != Some(0) && ended.stderr.contains("zero"),
        "{ended:#?}"
    );

    // To keep these places busy would take billions of requests a second.
    let text = scenario(1.0, 100, "{ kind = 'constant', ms = 0.000001 }")
        .replace("ms = 5", "ms = 0.000001");
    let mut config =
        tailbench::lab::Config::new(tailbench_formats::scenario::parse(text.as_bytes()).unwrap());
    config.requests = 1000;
    let survey = tailbench_studies::lab::Survey::of(&config).unwrap();
    assert_eq!(survey.map.len(), 1, "only its own load is on the map");
    config.scenario.rate_rps = 1e10;
    assert!(
        tailbench::lab::simulate(&config)
            .unwrap_err()
            .contains("more than the lab can hold")
    );
}

#[test]
fn a_hedge_is_advised_for_slow_calls_and_for_hangs_but_not_for_a_slow_label() {
    let world = World::empty();
    let compare = |header: &str, usual: &str, slow: &str| {
        let row = |number: u32| {
            if number.is_multiple_of(40) {
                slow
            } else {
                usual
            }
        };
        let rows = Vec::from_iter((0..1000).map(row)).join("\n");
        world.write("a.csv", format!("{header}\n{rows}"));
        let words = "lab compare --json --samples a.csv --rps 2 --workers 32 --retry-correlation 0";
        let found = world.tailbench(words).json();
        let is_hedged = !found["advice"][0]["hedge_ms"].is_null();
        (number(&found["timeout_ms"]), is_hedged)
    };
    assert_eq!(compare("ms", "1500", "7500"), (15_000.0, true));
    assert_eq!(compare("ms,ok", "10,true", "1000,false"), (2000.0, true));
    assert_eq!(
        compare("ms,route", "20,/home", "400,/export"),
        (1000.0, false)
    );
}
