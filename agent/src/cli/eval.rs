//! `tailbench eval`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tailbench_ladder::Class;
use tailbench_model::Seed;
use tailbench_runner::cores::Topology;
use tailbench_runner::{Host, Problem, print, say};

use super::progress::Progress;
use super::{ProgramFlags, table};
use crate::{Choice, Event, Request, Ruling, Verdict};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: ProgramFlags,
    /// Take the baseline, the scenarios and the rules from this ref [default: main, master, origin/main, origin/master]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Use the program in this file as the baseline
    #[arg(long, value_name = "PATH", conflicts_with = "base")]
    base_file: Option<PathBuf>,
    /// quick (virtual clock only), small, full or publish
    #[arg(long, default_value_t)]
    class: Class,
    /// Only these levels, such as level3,level5
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    levels: Vec<String>,
    /// This scenario, in place of the ladder
    #[arg(long, value_name = "FILE", conflicts_with = "levels")]
    scenario: Option<PathBuf>,
    /// Wall replays for each level and program, at least 5 [default: the class's]
    #[arg(long, value_name = "R")]
    repeat: Option<u32>,
    /// Virtual seeds for each level, at least 2 [default: the class's]
    #[arg(long, value_name = "N")]
    seeds: Option<u32>,
    /// Repeat an earlier eval's virtual figures [default: a fresh secret seed]
    #[arg(long, value_name = "S")]
    seed: Option<Seed>,
    /// Also judge on unseen siblings of the levels, as full and publish do
    #[arg(long)]
    holdout: bool,
    /// Exit with 9 on a regression or a broken limit
    #[arg(long)]
    gate: bool,
    /// Give up after this long, not counting waits for the host [default: a multiple of the planned time]
    #[arg(long, value_name = "T", value_parser = seconds)]
    timeout_s: Option<Duration>,
    /// Say what this change tries, for `tailbench history`
    #[arg(long, value_name = "TEXT", value_parser = note, allow_hyphen_values = true)]
    note: Option<String>,
    /// Print events as JSON Lines, with the verdict as the last line
    #[arg(long)]
    events: bool,
    /// Put the result folder here, not under results/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit
        .filter(|limit| !limit.is_zero())
        .ok_or("a time limit is a number of seconds above 0")
}

/// A longer note would be cut to keep the verdict small, so it is refused whole.
fn note(text: &str) -> Result<String, &'static str> {
    if text.len() > 500 {
        Err("a note is at most 500 bytes")
    } else {
        Ok(text.into())
    }
}

pub fn main(arguments: Arguments) -> ExitCode {
    let request = Request {
        candidate: arguments.program.into(),
        baseline: Choice::from_flags(arguments.base, arguments.base_file),
        class: arguments.class,
        levels: arguments.levels,
        scenario: arguments.scenario,
        repeats: arguments.repeat,
        seeds: arguments.seeds,
        seed: arguments.seed,
        holdout: arguments.holdout,
        gate: arguments.gate,
        timeout: arguments.timeout_s,
        note: arguments.note,
        out: arguments.out,
        ..Request::default()
    };
    let progress = Progress::new();
    let listener = |event: &Event| {
        if arguments.events {
            progress.suspend(|| _ = print(event.line()));
        }
        progress.show(event);
    };
    match super::context(&listener) {
        Ok(context) => {
            let verdict = crate::eval(&request, &context);
            progress.finish();
            finish(&verdict)
        }
        Err(problem) => refuse(problem),
    }
}

/// The verdict of an eval that could not begin.
pub fn refuse(problem: Problem) -> ExitCode {
    let mut verdict = Verdict::blank(
        jiff::Timestamp::now(),
        Class::default(),
        &Host::detect(&Topology::of_host()),
    );
    verdict.fail(Ruling::Error, problem);
    finish(&verdict)
}

fn finish(verdict: &Verdict) -> ExitCode {
    if !verdict.levels.is_empty() {
        say(format_args!(
            "{}\n\n{}\nscore {:.3}",
            table::verdict(verdict),
            verdict.summary,
            verdict.score
        ));
    }
    if let Some(problem) = &verdict.error {
        problem.print();
    }
    if let Some(artifacts) = &verdict.artifacts {
        say(format_args!("artifacts in {artifacts}"));
    }
    print(verdict.to_json()).map_or_else(|problem| problem.print(), |()| verdict.exit_code().into())
}
