//! How programs do on the ladders of families, and what room is left: `cargo bench --bench open_ladder`.
//!
//! Words after `--` choose among `marks`, `rivals`, `mechanisms`, `told`, `tuned`, `noise`, `ceiling` and `fleet`.

mod ceiling;
#[path = "../common/mod.rs"]
mod common;
mod fleet;
mod marks;

use std::path::Path;
use std::process::ExitCode;

use serde_json::Value;

use tailbench_ladder::judge::stats::{Estimate, mean};
use tailbench_ladder::plan::policies::{self, Set};
use tailbench_studies::tune::spelled;

use tailbench_model::{Draws, Mishap, Seed, Timeline};

use crate::common::json::{Json, number};
use crate::common::{build, json_of, print_table, replay, shipped};

const FAMILIES: [&str; 5] = ["chain", "fanout", "replicas", "drift", "overload"];

/// The generalist's own constants were chosen on other seeds.
const SWEEP: &str = "sweep --ladder open --seeds 24 --seed 100";

fn generalist() -> &'static str {
    policies::named("generalist").source()
}

fn cost(level: &Value, program: &str) -> f64 {
    number(&level["ranking"].row("program", program)["cost"])
}

/// The cost of `other` over that of `program`, on each family and then over all.
fn ratios(swept: &Value, program: &str, other: &str) -> Vec<String> {
    let levels = swept["levels"].items();
    let each = Vec::from_iter(levels.map(|level| cost(level, other) / cost(level, program)));
    let all = mean(each.iter().map(|ratio| ratio.ln())).exp();
    each.into_iter()
        .chain([all])
        .map(|ratio| format!("{ratio:.2}"))
        .collect()
}

fn print_by_family(first: &str, rows: &[Vec<String>]) {
    print_table(&[&[first], &FAMILIES[..], &["All"]].concat(), rows);
}

fn rivals(folder: &Path) {
    let mut names = vec!["generalist".to_owned(), "capacity_aware".into()];
    let mut files = String::new();
    let mut enter = |name: String, source: &str| {
        std::fs::write(folder.join(&name), source).unwrap();
        files += &format!(" --file {name}");
        names.push(name);
    };
    // As plain programs, so that they are held to no limit and no other world that the generalist is not.
    for (policy, source) in policies::in_set(Set::Production).map(|one| (one.name, one.source())) {
        std::fs::write(folder.join("policy.rs"), source).unwrap();
        let tuned = json_of(
            folder,
            "tune --file policy.rs --ladder open --trials 20 --seed 1 --shard 1/1",
        );
        let best = folder.join(tuned["artifacts"].text()).join("best.rs");
        let setting = spelled(tuned["best"]["params"].as_object().unwrap(), ",");
        enter(
            format!("{policy},{setting}"),
            &std::fs::read_to_string(best).unwrap(),
        );
    }
    for name in ["fixed_hedge", "copies"] {
        enter(format!("{name}.rs"), policies::named(name).source());
    }
    let swept = json_of(folder, &format!("{SWEEP}{files}"));
    let row = |name: &String| [vec![name.clone()], ratios(&swept, name, "baseline")].concat();
    print_by_family("Score", &Vec::from_iter(names.iter().map(row)));
}

fn mechanisms(folder: &Path) {
    let row = |off: &str| {
        let swept = json_of(
            folder,
            &format!("{SWEEP} --file generalist.rs --param {off}"),
        );
        let name = swept["programs"].items().last().unwrap()["name"].text();
        [vec![format!("`{off}`")], ratios(&swept, "generalist", name)].concat()
    };
    let all = [
        "thrift=0",
        "urgency=0",
        "attempts=2",
        "quorum=0",
        "balance=0",
        "health=0",
        "queues=0",
        "cancel=0",
        "retry=0",
    ];
    print_by_family("Cost with", &all.map(row));
}

/// The log gain of a generalist that is given one draw's file and tunes its constants on that, on other seeds of it.
fn gain_when_tuned(folder: &Path, family: &str, seed: u64) -> f64 {
    let run = json_of(
        folder,
        &format!("run {family} --clock virtual --seed {seed}"),
    );
    let on = format!("--scenario {}/scenario.toml", run["artifacts"].text());
    let tuned = json_of(
        folder,
        &format!("tune --file generalist.rs {on} --trials 60 --seed 1 --shard 1/1"),
    );
    let setting = spelled(tuned["best"]["params"].as_object().unwrap(), " --param ");
    let swept = json_of(
        folder,
        &format!("sweep --file generalist.rs {on} --seeds 8 --seed 2 --param {setting}"),
    );
    let told = swept["programs"].items().last().unwrap()["name"].text();
    let untold = json_of(
        folder,
        &format!("sweep --file generalist.rs {on} --seeds 8 --seed 2"),
    );
    (cost(&untold["levels"][0], "generalist.rs") / cost(&swept["levels"][0], told)).ln()
}

/// Added to the generalist: how many usual times later a replica will answer for its episodes. It is given them
/// as numbers, four for each: a replica, a start, an end and that figure.
const FORETOLD: &str = r#"
fn foretold(replica: usize, usual: f64) -> f64 {
    static TOLD: LazyLock<Vec<f64>> = LazyLock::new(|| {
        std::env::var("TAILBENCH_PARAMS").unwrap().split_whitespace().map(|word| word.parse().unwrap()).collect()
    });
    let meets = |one: &&[f64]| one[0] == replica as f64 && one[1] < now() + 2.0 * usual && now() < one[2];
    TOLD.chunks(4).filter(meets).map(|one| one[3]).sum()
}"#;

/// The log gain of a generalist that is told what each replica of one draw will go through, and when.
fn gain_when_told(family: &str, draw: u64) -> f64 {
    let seed = Seed::from_bits(draw);
    let scenario = &shipped(family).drawn(seed).into_owned();
    // Its clock starts with its first request.
    let first = Timeline::new(scenario, &Draws::new(seed))
        .next()
        .unwrap()
        .at
        .ms();
    let mut told = "-1 0 0 0".to_owned();
    for replica in 0..scenario.downstreams[0].replicas {
        for (mishap, start, end) in scenario.episodes_at(seed, 0, replica) {
            let later = match mishap {
                Mishap::Slow { factor } => factor - 1.0,
                Mishap::Stragglers { .. } => continue,
                Mishap::Crowd { .. } => 2.0,
                _ => 20.0,
            };
            told += &format!(
                " {replica} {} {} {later}",
                start.ms() - first,
                end.ms() - first
            );
        }
    }
    let cost = |source: &str| {
        replay(&build(source), &told, scenario, draw, None)
            .report
            .cost
    };
    let choice = "queued * usual";
    assert!(generalist().contains(choice));
    let knowing =
        generalist().replace(choice, "(queued + foretold(position, usual)) * usual") + FORETOLD;
    (cost(generalist()) / cost(&knowing)).ln()
}

fn print_gains(what: &str, families: &[&str], draws: u64, gain: impl Fn(&str, u64) -> f64) {
    let row = |family: &&str| {
        let all = Estimate::of(
            &Vec::from_iter((1..=draws).map(|seed| gain(family, seed))),
            1,
        );
        let [low, high] = all.interval(0.0).map(f64::exp);
        vec![
            family.to_string(),
            what.into(),
            draws.to_string(),
            format!("{:.2} ({low:.2} to {high:.2})", all.mean.exp()),
        ]
    };
    print_table(
        &["Family", "It is told", "Draws", "Gain over the generalist"],
        &Vec::from_iter(families.iter().map(row)),
    );
}

fn told(_: &Path) {
    print_gains(
        "Its episodes",
        &["replicas", "overload"],
        48,
        gain_when_told,
    );
}

fn tuned(folder: &Path) {
    print_gains(
        "Its file",
        &["chain", "fanout", "drift"],
        3,
        |family, seed| gain_when_tuned(folder, family, seed),
    );
}

/// The generalist against itself with another pace of looking, which changes most requests' fates and not its worth.
fn noise(folder: &Path) {
    std::fs::write(
        folder.join("other.rs"),
        generalist().replace("\"step\", 0.3", "\"step\", 0.25"),
    )
    .unwrap();
    let eval = "eval --file other.rs --base-file generalist.rs --ladder open --class quick --seeds 32 --seed 100";
    let verdict = json_of(folder, eval);
    let needed = |level: &Value| {
        let sd = number(&level["noise"]["seed_sd"]) / number(&level["baseline"]["cost"]);
        tailbench_ladder::judge::stats::samples_needed(0.05, sd, 25, 10_000).to_string()
    };
    let cells = verdict["levels"].items().map(needed);
    print_table(
        &[&[""], &FAMILIES[..]].concat(),
        &[["Seeds to find 5%, 9 times in 10".into()]
            .into_iter()
            .chain(cells)
            .collect()],
    );
}

fn main() -> ExitCode {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("generalist.rs"), generalist()).unwrap();

    let parts = [
        ("marks", marks::all as fn(&Path)),
        ("rivals", rivals),
        ("mechanisms", mechanisms),
        ("told", told),
        ("tuned", tuned),
        ("noise", noise),
        ("ceiling", ceiling::all),
        ("fleet", fleet::all),
    ];
    for (name, part) in parts {
        if common::is_wanted(name) {
            part(folder.path());
        }
    }
    common::exit_code()
}
