//! `tailbench run`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tailbench_runner::project::{self, PROGRAM};
use tailbench_runner::{
    Access, Clock, Code, Job, Problem, Run, RunFlags, Stored, virtual_clock, wall_clock,
};

use super::ProgramFlags;
use super::progress::Progress;
use crate::base::level_from_file;
use crate::build::Builder;
use crate::git::Repo;
use crate::{Choice, Context, Event, Source, Warning};

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario file, or the name of one under scenarios/
    scenario: PathBuf,
    #[command(flatten)]
    program: ProgramFlags,
    /// Which time to run on
    #[arg(long, default_value_t = Clock::Wall)]
    clock: Clock,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn main(arguments: Arguments) -> ExitCode {
    let (progress, json) = (Progress::new(), arguments.flags.json);
    let listener = |event: &Event| progress.show(event);
    let stored = super::context(&listener).and_then(|context| run(arguments, &context));
    progress.finish();
    stored.unwrap_or_else(Stored::failed).print(json)
}

fn run(
    Arguments {
        scenario,
        program,
        clock,
        flags,
    }: Arguments,
    context: &Context<'_>,
) -> Result<Stored, Problem> {
    let scenario = flags
        .window
        .apply(&level_from_file(&context.folder, &scenario)?.scenario)?;
    Run::fits(&scenario, clock)?;
    let (source, warning) = unguarded(&program.into(), &context.folder)?;
    let builder = Builder::new(context)?;
    let binary = builder.build(&source, "the program")?;

    let _turn = context.turn(Access::Measure)?;
    let (topology, host) = (&context.topology, context.host());
    let warnings: Vec<String> = warning
        .iter()
        .map(Warning::to_string)
        .chain(host.sandbox.gap().map(Into::into))
        .collect();
    let lanes = if clock == Clock::Wall {
        topology.wall_lanes()
    } else {
        topology.virtual_lanes()
    };
    let job = Job {
        binary: &binary.path,
        scenario: &scenario,
        seed: flags.seed.unwrap_or(scenario.seed),
        lane: lanes[0],
        stop: &context.stop,
    };
    let run = Run {
        scenario: &scenario,
        seed: job.seed,
        clock,
        repeat: flags.repeat,
        provenance: source.provenance,
        rustc: Some(builder.rustc()),
        topology,
        host,
    };
    let mut stored = run.store(
        &context.folder,
        &context.results(flags.out.as_deref()),
        |index, keep| {
            if clock == Clock::Virtual {
                return virtual_clock::replay(&job, None, keep);
            }
            let total = flags.repeat.unwrap_or(1);
            let left = scenario.window.duration.secs() * f64::from(total - index);
            let event = Event::new(
                "wall",
                format!("{index} of {total} replays of {}", scenario.id),
            );
            (context.listener)(&Event {
                scenario: Some(scenario.id.clone()),
                seconds_left: Some(left.ceil() as u64),
                ..event
            });
            wall_clock::replay(&job, &context.launcher, keep)
        },
    );
    stored.warnings.extend(warnings);
    Ok(stored)
}

/// The chosen program, with no guard. Outside a repository the default is the embedded baseline.
pub fn unguarded(choice: &Choice, folder: &Path) -> Result<(Source, Option<Warning>), Problem> {
    Ok(match (choice, Repo::find(folder), project::root(folder)) {
        (Choice::File(path), ..) => (Source::read(folder, path)?, None),
        (Choice::Ref(name), ..) => {
            let repo = Repo::required(folder)?;
            let commit = repo.resolve(name)?;
            let left_out = repo
                .has_uncommitted_edits(&commit)
                .then(|| Warning::UncommittedEdits {
                    branch: name.clone(),
                });
            (repo.program(&commit, Code::InvalidInput)?, left_out)
        }
        (Choice::Default, Ok(Some(repo)), _) => (repo.working_program()?, None),
        (Choice::Default, _, Some(root)) => (Source::read(root, Path::new(PROGRAM))?, None),
        (Choice::Default, _, None) => (Source::shipped(), None),
    })
}
