//! The command line.

mod capacity;
mod compare;
mod doctor;
mod eval;
mod explain;
mod history;
mod lab;
mod optimise;
mod progress;
mod run;
mod setup;
mod sweep;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use tailbench_runner::{Code, Printed, Problem, Stop, project, say, wall_clock};

pub(crate) use self::eval::seconds;
use crate::project::{Choice, Context, Event, pin};
use crate::results::Format;
use crate::results::formats::table;

/// Tells you whether an edit lowered tail latency, measured against noise.
#[derive(Parser)]
#[command(name = "tailbench", version)]
enum Command {
    /// Make a repository in which an agent can optimise the program
    Init(setup::InitArguments),
    /// Compare a program with the baseline, and print one JSON verdict
    Eval(eval::Arguments),
    /// Replay one scenario against one program, and store every request
    Run(run::Arguments),
    /// List every stored eval, and the best so far
    History(history::Arguments),
    /// Show a stored eval's verdict, and what its candidate changed
    Show(history::ShowArguments),
    /// Say where the tail of a stored run or eval comes from
    Explain(explain::Arguments),
    /// Write a stored run or eval as one HTML file, or an index of them all
    Report(crate::commands::report::Request),
    /// Serve a page that shows when a hedge helps and when it harms
    Lab(lab::Arguments),
    /// Serve evals to an agent by the Model Context Protocol, on stdin and stdout
    Mcp,
    /// Let a command-line agent edit the program round after round, and keep what is confirmed
    Loop(optimise::Arguments),
    /// Compare loops by score against evals spent
    Loops(optimise::ListArguments),
    /// An agent for `loop` that needs no model: one step of a search over a hedge's constants
    Search,
    /// Judge a pull request, whether or not it changes the program
    Gate(eval::GateArguments),
    /// Issue the seed for an eval or a sweep that runs in shards
    Plan(eval::PlanArguments),
    /// Join the shards of an eval or a sweep into one result
    Merge(eval::MergeArguments),
    /// Rank many programs across the levels, on common seeds
    Sweep(sweep::Arguments),
    /// Find the most throughput that a program sustains under an objective
    Capacity(capacity::Arguments),
    /// Compare two stored runs against their replay noise
    Compare(compare::Arguments),
    /// Measure this host, and say which classes it can support and how to improve it
    Doctor(doctor::Arguments),
    /// Print the JSON Schema of a result or of a file that you write
    Schema {
        /// Such as verdict or scenario [default: all of them, by name]
        name: Option<String>,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { dir: PathBuf },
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
    Command::try_parse_from(&arguments)
        .map_or_else(|error| refuse(&error, &arguments), Command::run)
}

impl Command {
    /// Whether it works on the repository that it is run in, and has no verdict to warn in.
    fn checks_the_pin(&self) -> bool {
        use Command::*;
        !matches!(
            self,
            Init(_)
                | Eval(_)
                | Search
                | Schema { .. }
                | Completions { .. }
                | Man { .. }
                | Role { .. }
        )
    }

    fn run(self) -> ExitCode {
        if self.checks_the_pin()
            && let Some(warning) = project::current().ok().and_then(|here| pin::check(&here))
        {
            say(format_args!("warning: {warning}"));
        }
        match self {
            Self::Init(arguments) => reporting(false, |_| setup::init(arguments)),
            Self::Eval(arguments) => eval::main(arguments),
            Self::Run(arguments) => reporting(arguments.flags.json, |context| {
                run::main(arguments, context)
            }),
            Self::History(arguments) => {
                reporting(arguments.json, |context| history::list(&arguments, context))
            }
            Self::Show(arguments) => reporting(arguments.common.json, |context| {
                history::one(&arguments, context)
            }),
            Self::Explain(arguments) => {
                reporting(arguments.json, |context| explain::main(&arguments, context))
            }
            Self::Report(request) => reporting(false, |context| explain::report(&request, context)),
            Self::Lab(arguments) => {
                reporting(arguments.json(), |context| lab::main(&arguments, context))
            }
            Self::Mcp => reporting(false, |context| {
                crate::frontends::mcp::serve(context).map(|()| Printed::default())
            }),
            Self::Loop(arguments) => reporting(arguments.json, |context| {
                optimise::main(&arguments, context)
            }),
            Self::Loops(arguments) => reporting(arguments.json, |context| {
                optimise::list(&arguments, context)
            }),
            Self::Search => reporting(false, |context| {
                Ok(crate::commands::optimise::search(&context.folder)?.into())
            }),
            Self::Gate(arguments) => eval::gate(arguments),
            Self::Plan(arguments) => reporting(true, |context| eval::plan(arguments, context)),
            Self::Merge(arguments) => eval::merge(arguments),
            Self::Sweep(arguments) => {
                reporting(arguments.json, |context| sweep::main(&arguments, context))
            }
            Self::Capacity(arguments) => {
                reporting(arguments.json, |context| capacity::main(arguments, context))
            }
            Self::Compare(arguments) => {
                reporting(arguments.json, |context| compare::main(&arguments, context))
            }
            Self::Doctor(arguments) => {
                reporting(arguments.json, |context| doctor::main(&arguments, context))
            }
            Self::Schema { name } => reporting(false, |_| setup::schema(name.as_deref())),
            Self::Completions { shell } => setup::completions(shell).finish(),
            Self::Man { dir } => reporting(false, |_| setup::man(&dir)),
            Self::Role { name } => wall_clock::play_role(&name),
        }
    }
}

/// Reports a bad command line in the form that it asked for.
fn refuse(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    let words: Vec<&str> = arguments
        .iter()
        .skip(1)
        .flat_map(|word| word.to_str().unwrap_or_default().splitn(2, '='))
        .collect();
    let format = words
        .windows(2)
        .find(|pair| pair[0] == "--format")
        .and_then(|pair| Format::from_str(pair[1], true).ok());
    match words
        .iter()
        .find(|word| !word.starts_with('-'))
        .filter(|_| error.use_stderr())
    {
        Some(&command @ ("eval" | "merge")) => {
            eval::refuse(bad_flag(error, command), format.unwrap_or_default())
        }
        Some(&command) if command == "plan" || words.contains(&"--json") => {
            reporting(true, |_| Err(bad_flag(error, command)))
        }
        _ => error.exit(),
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
