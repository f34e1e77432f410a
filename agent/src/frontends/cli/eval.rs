//! `tailbench eval`, and the commands built on it: `gate`, `plan` and `merge`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tailbench_ladder::{Class, Shard};
use tailbench_model::Seed;
use tailbench_runner::cores::Topology;
use tailbench_runner::{Code, Host, Printed, Problem, print, say};

use super::progress::Progress;
use super::{ProgramFlags, reporting, table};
use crate::commands::sweep;
use crate::eval::Request;
use crate::project::{Choice, Context, Event};
use crate::results::{Demands, Format, Ruling, Verdict, shard_set};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// Run only this part, for `tailbench merge`; needs --seed
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print events as JSON Lines, with the verdict as the last line
    #[arg(long)]
    events: bool,
}

#[derive(clap::Args)]
#[command(mut_arg("file", |flag| flag.hide(true)), mut_arg("base_file", |flag| flag.hide(true)))]
#[command(mut_arg("branch", |flag| flag.help("The pull request's commit [default: HEAD]")))]
pub struct GateArguments {
    #[command(flatten)]
    flags: Flags,
    /// Pass a regression or a broken limit, as an intended trade-off
    #[arg(long)]
    accept: bool,
    /// What to print on stdout
    #[arg(long, value_enum, default_value = "markdown")]
    format: Format,
}

#[derive(clap::Args)]
#[command(mut_arg("seed", |flag| flag.hide(true).conflicts_with("shards")))]
pub struct PlanArguments {
    /// How many parts to cut it into
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Shard::MOST)))]
    shards: u32,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
pub struct MergeArguments {
    /// The shards' result folders, or folders that hold them
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    demands: Demands,
    /// What to print for an eval
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print a sweep as JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Print a sweep as CSV
    #[arg(long, conflicts_with_all = ["json", "format"])]
    csv: bool,
    /// Put the result folder here, not under results/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// What to evaluate.
#[derive(clap::Args)]
struct Flags {
    #[command(flatten)]
    program: ProgramFlags,
    /// Take the baseline, the scenarios and the rules from this ref [default: origin's default branch, or else main or master]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Use the program in this file as the baseline
    #[arg(long, value_name = "PATH", conflicts_with = "base")]
    base_file: Option<PathBuf>,
    /// quick (virtual clock only), small, full or publish
    #[arg(long, default_value_t)]
    class: Class,
    /// Use this ladder of ladder.toml, such as advanced
    #[arg(long, value_name = "NAME")]
    ladder: Option<String>,
    /// Only these levels, such as level3,level5
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    levels: Vec<String>,
    /// This scenario, in place of the ladder
    #[arg(long, value_name = "FILE", conflicts_with_all = ["levels", "ladder"])]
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
    #[command(flatten)]
    demands: Demands,
    /// Give up after this long, not counting waits for the host [default: a multiple of the planned time]
    #[arg(long, value_name = "T", value_parser = seconds)]
    timeout_s: Option<Duration>,
    /// Say what this change tries, for `tailbench history`
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Put the result folder here, not under results/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit
        .filter(|limit| !limit.is_zero())
        .ok_or("a time limit is a number of seconds above 0")
}

impl From<Flags> for Request {
    fn from(flags: Flags) -> Self {
        Self {
            candidate: flags.program.into(),
            baseline: Choice::from_flags(flags.base, flags.base_file),
            class: flags.class,
            ladder: flags.ladder,
            levels: flags.levels,
            scenario: flags.scenario,
            repeats: flags.repeat,
            seeds: flags.seeds,
            seed: flags.seed,
            holdout: flags.holdout,
            demands: flags.demands,
            timeout: flags.timeout_s,
            note: flags.note,
            out: flags.out,
            ..Self::default()
        }
    }
}

/// Runs `work` with its progress on stderr, and with `events` on stdout too.
fn watched<T>(events: bool, work: impl FnOnce(&Context<'_>) -> T) -> Result<T, Problem> {
    let progress = Progress::new();
    let listener = |event: &Event| {
        if events {
            progress.suspend(|| _ = print(event.line()));
        }
        progress.show(event);
    };
    let result = super::context(&listener).map(|context| work(&context));
    progress.finish();
    result
}

pub fn main(
    Arguments {
        flags,
        shard,
        format,
        events,
    }: Arguments,
) -> ExitCode {
    if events && format != Format::Json {
        return refuse(
            Code::InvalidCli.problem(
                "--events prints JSON, so it cannot go with another --format",
                "Leave out one of them.",
            ),
            format,
        );
    }
    let request = Request {
        shard,
        ..flags.into()
    };
    watched(events, |context| crate::eval::eval(&request, context)).map_or_else(
        |problem| refuse(problem, format),
        |verdict| finish(&verdict, format),
    )
}

pub fn gate(
    GateArguments {
        flags,
        accept,
        format,
    }: GateArguments,
) -> ExitCode {
    if flags.program.file.is_some() || flags.base_file.is_some() {
        return refuse(
            Code::InvalidCli.problem(
                "the gate judges commits, not files",
                "Use --branch and --base, or `tailbench eval --gate`.",
            ),
            format,
        );
    }
    match watched(false, |context| {
        crate::commands::gate::gate(flags.into(), accept, context)
    }) {
        Ok(gated) => {
            gated
                .verdict
                .iter()
                .for_each(|verdict| tell(verdict, format));
            if let Some(problem) = &gated.error {
                say(problem.text());
            }
            say(format_args!("gate: {}", gated.reason));
            end(&gated.render(format), gated.exit_code())
        }
        Err(problem) => refuse(problem, format),
    }
}

pub fn plan(
    PlanArguments { shards, flags }: PlanArguments,
    context: &Context<'_>,
) -> Result<Printed, Problem> {
    Ok(
        serde_json::json!(crate::eval::plan(&flags.into(), shards, context)?)
            .to_string()
            .into(),
    )
}

pub fn merge(
    MergeArguments {
        folders,
        demands,
        format,
        json,
        csv,
        out,
    }: MergeArguments,
) -> ExitCode {
    let folders = match shard_set::find(&folders) {
        Ok(folders) => folders,
        Err(problem) => return refuse(problem, format),
    };
    if folders[0].join(sweep::SHARD_FILE).exists() {
        return reporting(json, |context| {
            Ok(super::sweep::printed(
                sweep::merge(&folders, out.as_deref(), context)?,
                json,
                csv,
            ))
        });
    }
    let request = Request {
        demands,
        out,
        ..Request::default()
    };
    watched(false, |context| {
        crate::eval::merge(&folders, &request, context)
    })
    .map_or_else(
        |problem| refuse(problem, format),
        |verdict| finish(&verdict, format),
    )
}

/// The verdict of an eval that could not begin.
pub fn refuse(problem: Problem, format: Format) -> ExitCode {
    let mut verdict = Verdict::blank(
        jiff::Timestamp::now(),
        Class::default(),
        &Host::detect(&Topology::of_host()),
    );
    verdict.fail(Ruling::Error, problem);
    finish(&verdict, format)
}

fn finish(verdict: &Verdict, format: Format) -> ExitCode {
    tell(verdict, format);
    end(&format.render(verdict), verdict.exit_code())
}

fn end(output: &str, code: u8) -> ExitCode {
    let printed = if output.is_empty() {
        Ok(())
    } else {
        print(output)
    };
    printed.map_or_else(|problem| problem.print(), |()| code.into())
}

/// The verdict for people, on stderr.
fn tell(verdict: &Verdict, format: Format) {
    if !verdict.levels.is_empty() {
        say(format_args!(
            "{}\n\n{}\nscore {:.3}",
            table::verdict(verdict),
            verdict.summary,
            verdict.score
        ));
    }
    match &verdict.error {
        // An error can quote the program, and a tool that looks for the score may read stderr too.
        Some(problem) if format == Format::Metric => say(problem
            .text()
            .replace('=', "\u{ff1d}")
            .replace("METRIC", "metric")),
        Some(problem) => say(problem.text()),
        None => {}
    }
    if let Some(artifacts) = &verdict.artifacts {
        say(format_args!("artifacts in {artifacts}"));
    }
}
