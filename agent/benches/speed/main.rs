//! How long a verdict takes and what the harness adds, each beside a comparison from the same run.
//!
//! `scripts/benchmark.sh` installs the peers and runs this. Name parts to run those alone: `virtual`,
//! `verdict`, `wall`, `scale`.

#[path = "../common/mod.rs"]
mod common;
mod peers;
mod virtual_clock;
mod wall_clock;

use std::time::Instant;

use tailbench::Source;
use tailbench::build::{Binary, Builder};
use tailbench_ladder::{BASELINE, Class, Rules};
use tailbench_model::Scenario;
use tailbench_runner::{Access, Host, HostLock};

use crate::common::{HEDGE, context, eval, print_table};

/// A figure, what was measured, what it is compared with, and its target.
type Row = Vec<String>;

fn row(figure: &str, measured: String, beside: String, target: &str, met: bool) -> Row {
    eprintln!("{figure}: {measured}; {beside}");
    vec![
        figure.into(),
        measured,
        beside,
        format!("{target}: {}", if met { "met" } else { "**missed**" }),
    ]
}

fn level(number: usize) -> Scenario {
    Scenario::parse(
        &std::fs::read(format!(
            "{}/scenarios/level{number}.toml",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap(),
    )
    .unwrap()
}

/// Poisson arrivals at one downstream that always takes `ms`, and never queues.
fn constant(ms: u32, rate: u32, seconds: f64) -> Scenario {
    let text = format!(
        "scenario = {{ id = 'constant', seed = 1, duration_s = {seconds}, warmup_s = 0.1 }}
        load = {{ arrival = 'poisson', rate_rps = {rate} }}
        slo = {{ budget_ms = 100 }}
        request_class = [{{ name = 'one', weight = 1, requires = ['a'] }}]
        downstream = [{{ id = 'a', capacity = 1000000, timeout_ms = 100, distribution = {{ kind = 'constant', ms = {ms} }} }}]"
    );
    Scenario::parse(text.as_bytes()).unwrap()
}

fn verdict_times() -> Vec<Row> {
    let rules = Rules::shipped();
    let plain_minutes = (1..=rules.levels.len())
        .map(|number| level(number).window.duration.secs())
        .sum::<f64>()
        * 5.0
        * 2.0
        / 60.0;
    let time = |(class, name, target): (Class, &str, f64)| {
        let start = Instant::now();
        eval(
            BASELINE,
            &format!(
                "{HEDGE}// Never compiled before: {:?}\n",
                std::time::SystemTime::now()
            ),
            class,
            |_| {},
        );
        let seconds = start.elapsed().as_secs_f64();
        let beside = format!("five whole wall replays of each: {plain_minutes:.0} minutes");
        row(
            &format!("Edit to {name} verdict, compile included"),
            format!("{seconds:.1} s"),
            beside,
            &format!("{target} s"),
            seconds <= target,
        )
    };
    [
        (Class::Quick, "`quick`", 15.0),
        (Class::Small, "default", 160.0),
    ]
    .map(time)
    .into()
}

fn main() {
    let parts = common::arguments();
    let context = context(&std::env::temp_dir());
    let builder = Builder::new(&context).unwrap();
    let [baseline, hedge]: [Binary; 2] =
        [BASELINE, HEDGE].map(|source| builder.build(&Source::new(source, ""), "").unwrap());
    if let [part, requests] = &parts[..]
        && part == virtual_clock::ONE_REPLAY
    {
        return virtual_clock::one_replay(&context, &baseline, requests.parse().unwrap());
    }
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|given| given == part);
    let mut rows = if wanted("verdict") {
        verdict_times()
    } else {
        Vec::new()
    };
    let _turn = HostLock::acquire(&context.lock, Access::Measure, &context.stop, || {
        eprintln!("waiting for the host")
    })
    .unwrap();
    if wanted("virtual") {
        rows.extend(virtual_clock::speeds(&context, &baseline, &hedge));
    }
    if wanted("scale") {
        rows.push(virtual_clock::scale());
    }
    if wanted("wall") {
        rows.extend(wall_clock::exactness(&context, &baseline));
    }
    let Host {
        cpu,
        cpus,
        kernel,
        environment,
        ..
    } = Host::detect(&context.topology);
    println!(
        "{cpus} cores of {cpu}, Linux {kernel}, {environment}, {}",
        builder.rustc()
    );
    print_table(&["Figure", "Measured", "Beside", "Target"], &rows);
}
