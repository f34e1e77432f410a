//! The command line.

mod capacity;
mod compare;
mod doctor;
mod eval;
mod history;
mod progress;
mod run;
mod sweep;
mod table;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tailbench_runner::{Code, Printed, Problem, Stop, project, wall_clock};

use crate::{Choice, Context, Event};

/// Tells you whether an edit lowered tail latency, measured against noise.
#[derive(Parser)]
#[command(name = "tailbench", version)]
enum Command {
    /// Compare a program with the baseline, and print one JSON verdict
    Eval(eval::Arguments),
    /// Replay one scenario against one program, and store every request
    Run(run::Arguments),
    /// List every stored eval, and the best so far
    History(history::Arguments),
    /// Show a stored eval's verdict, and what its candidate changed
    Show(history::ShowArguments),
    /// Rank many programs across the levels, on common seeds
    Sweep(sweep::Arguments),
    /// Find the most throughput that a program sustains under an objective
    Capacity(capacity::Arguments),
    /// Compare two stored runs against their replay noise
    Compare(compare::Arguments),
    /// Measure this host, and say which classes it can support and how to improve it
    Doctor(doctor::Arguments),
    #[command(name = wall_clock::ROLE_COMMAND, hide = true)]
    Role { name: String },
}

/// Which program to measure.
#[derive(clap::Args)]
struct ProgramFlags {
    /// The program in this branch, tag or commit [default: the working tree's]
    #[arg(long, value_name = "REF")]
    branch: Option<String>,
    /// The program in this file
    #[arg(long, value_name = "PATH", conflicts_with = "branch")]
    file: Option<PathBuf>,
}

impl From<ProgramFlags> for Choice {
    fn from(flags: ProgramFlags) -> Self {
        Self::from_flags(flags.branch, flags.file)
    }
}

/// Runs the command in this process's arguments.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    match Command::try_parse_from(&arguments) {
        Ok(Command::Eval(arguments)) => eval::main(arguments),
        Ok(Command::Run(arguments)) => reporting(arguments.flags.json, |context| {
            run::main(arguments, context)
        }),
        Ok(Command::History(arguments)) => {
            reporting(arguments.json, |context| history::list(&arguments, context))
        }
        Ok(Command::Show(arguments)) => reporting(arguments.common.json, |context| {
            history::one(&arguments, context)
        }),
        Ok(Command::Sweep(arguments)) => {
            reporting(arguments.json, |context| sweep::main(&arguments, context))
        }
        Ok(Command::Capacity(arguments)) => {
            reporting(arguments.json, |context| capacity::main(arguments, context))
        }
        Ok(Command::Compare(arguments)) => {
            reporting(arguments.json, |context| compare::main(&arguments, context))
        }
        Ok(Command::Doctor(arguments)) => {
            reporting(arguments.json, |context| doctor::main(&arguments, context))
        }
        Ok(Command::Role { name }) => wall_clock::play_role(&name),
        Err(error) => {
            let json = arguments.iter().any(|argument| argument == "--json");
            let command = arguments
                .iter()
                .skip(1)
                .find(|argument| !argument.to_string_lossy().starts_with('-'));
            match command
                .and_then(|command| command.to_str())
                .filter(|_| error.use_stderr())
            {
                Some(command @ "eval") => eval::refuse(bad_flag(&error, command)),
                Some(command) if json => reporting(json, |_| Err(bad_flag(&error, command))),
                _ => error.exit(),
            }
        }
    }
}

fn bad_flag(error: &clap::Error, command: &str) -> Problem {
    let text = error.render().to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let message = lines
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("; ");
    Code::InvalidCli.problem(
        message.trim_start_matches("error: "),
        format!("See `tailbench {command} --help`."),
    )
}

/// The current folder, with this very binary as the launcher even if its file is replaced meanwhile.
fn context<'a>(listener: &'a (dyn Fn(&Event) + Sync)) -> Result<Context<'a>, Problem> {
    Ok(Context::new(
        project::current()?,
        "/proc/self/exe".into(),
        Stop::on_signals(),
        listener,
    ))
}

/// Runs a command with its progress on stderr. With `json`, even a failure prints an object.
fn reporting(
    json: bool,
    command: impl FnOnce(&Context<'_>) -> Result<Printed, Problem>,
) -> ExitCode {
    let progress = progress::Progress::new();
    let listener = |event: &Event| progress.show(event);
    let result = context(&listener).and_then(|context| command(&context));
    progress.finish();
    let failed = |problem| {
        let output = json.then(|| {
            serde_json::json!({ "schema": "tailbench.error.v1", "error": problem }).to_string()
        });
        Printed {
            error: Some(problem),
            ..output.unwrap_or_default().into()
        }
    };
    result.unwrap_or_else(failed).finish()
}
