//! The load generator, started by hand.

mod report;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tailbench_frontend::{Problem, Provenance, Reply, Run, RunFlags, project, say};
use tailbench_runner::by_hand::Role;
use tailbench_runner::cores::Topology;
use tailbench_runner::{Clock, Host, Sandbox, Stop};

/// Sends a scenario's load to a program, and scores what comes back.
#[derive(Parser)]
#[command(name = "loadgen", version)]
enum Arguments {
    /// Replay a scenario against `program` and `downstreams`, which may be started before or after
    Run(RunArguments),
    /// Work out a replay's figures again from its records
    Report(report::Arguments),
    /// Check each downstream's measured quantiles against the closed form
    Validate(validate::Arguments),
}

#[derive(clap::Args)]
struct RunArguments {
    /// The scenario
    #[arg(long, value_name = "SCENARIO")]
    config: PathBuf,
    /// The socket of `program --listen PATH`
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// The downstreams' control socket [default: control.sock beside --socket]
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
    /// Give up if the program or the downstreams are not there within this time [default: wait]
    #[arg(long, value_name = "SECONDS")]
    wait_s: Option<u64>,
    #[command(flatten)]
    flags: RunFlags,
}

fn main() -> ExitCode {
    let result = match Arguments::parse() {
        Arguments::Run(arguments) => run(arguments),
        Arguments::Report(arguments) => report::run(&arguments),
        Arguments::Validate(arguments) => validate::run(arguments),
    };
    result.unwrap_or_else(|problem| problem.print())
}

fn run(arguments: RunArguments) -> Result<ExitCode, Problem> {
    let flags = arguments.flags;
    let here = project::current()?;
    let role = Role::new(arguments.socket, arguments.control, Stop::on_signals(), say)
        .waiting_at_most(arguments.wait_s.map_or(Duration::MAX, Duration::from_secs));
    let topology = Topology::of_host();
    let scenario = project::scenario(&here, &arguments.config)?;
    let scenario = flags.window.apply(&scenario)?;
    Run::fits(&scenario, Clock::Wall)?;
    let seed = flags.seed.unwrap_or(scenario.seed);
    let scenario = scenario.drawn(seed);
    let mut host = Host::detect(&topology);
    host.sandbox = Sandbox::None;
    let provenance = Provenance {
        git_dirty: true,
        program_variant: "by hand".into(),
        ..Provenance::default()
    };
    let run = Run {
        scenario: &scenario,
        seed,
        clock: Clock::Wall,
        repeat: flags.repeat,
        provenance,
        rustc: None,
        topology: &topology,
        host,
    };
    let results = project::results(&here, flags.out.as_deref());
    let lane = topology.wall_lanes()[0];
    let stored = run.store(&here, &results, |_, keep| {
        role.replay(&scenario, seed, lane, keep)
    });
    let output = if flags.json {
        serde_json::json!(stored).to_string()
    } else {
        stored.text()
    };
    let reply = Reply::from(output).warn(&stored.warnings);
    Ok(reply.fail(stored.error.as_ref()).send())
}
