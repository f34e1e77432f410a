//! `tailbench run`.

use std::path::{Path, PathBuf};

use tailbench_runner::{
    Access, Clock, Job, Problem, Run, RunFlags, Stored, project, virtual_clock, wall_clock,
};

use super::{Printed, ProgramFlags};
use crate::commands::compare::{Comparison, Conditions, StoredRun, compare};
use crate::compile::Builder;
use crate::project::base::level_from_file;
use crate::project::git::Repo;
use crate::project::{Choice, Context, Event};
use crate::results::Warning;

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario file, or the name of one under scenarios/
    scenario: PathBuf,
    #[command(flatten)]
    program: ProgramFlags,
    /// Which time to run on
    #[arg(long, default_value_t = Clock::Wall)]
    clock: Clock,
    /// Compare with this stored run, or with `auto` for the newest that matches
    #[arg(long, value_name = "RUN_ID")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
}

pub fn main(arguments: Arguments, context: &Context<'_>) -> Result<Printed, Problem> {
    let json = arguments.flags.json;
    let (stored, comparison) =
        run(arguments, context).unwrap_or_else(|problem| (Stored::failed(problem), None));
    let output = if json {
        let mut output = serde_json::json!(stored);
        output["comparison"] = serde_json::json!(comparison);
        output.to_string()
    } else {
        [stored.text()]
            .into_iter()
            .chain(comparison.as_ref().map(super::compare::text))
            .collect::<Vec<_>>()
            .join("\n\n")
    };
    Ok(Printed {
        output,
        warnings: stored.warnings,
        error: stored.error,
    })
}

fn run(
    Arguments {
        scenario,
        program,
        clock,
        baseline,
        flags,
    }: Arguments,
    context: &Context<'_>,
) -> Result<(Stored, Option<Comparison>), Problem> {
    let path = project::locate_scenario(&context.folder, &scenario);
    let scenario = flags
        .window
        .apply(&level_from_file(&context.folder, &scenario)?.scenario)?;
    Run::fits(&scenario, clock)?;
    let (seed, results) = (
        flags.seed.unwrap_or(scenario.seed),
        context.results(flags.out.as_deref()),
    );
    let conditions = Conditions::planned(&scenario, clock, context.host().environment);
    // A baseline that was named is refused before anything runs. With none to be found, the run goes ahead.
    let baseline = match baseline {
        Some(auto) if auto == Path::new("auto") => {
            Some(StoredRun::newest(&results, &conditions, seed))
        }
        Some(named) => Some(Ok(StoredRun::find(&context.folder, &results, &named)
            .and_then(|run| run.conditions.admit(&conditions).map(|()| run))?)),
        None => None,
    };
    let (mut source, warning) = Choice::from(program).unguarded(&context.folder)?;
    if let (Ok(Some(repo)), Some(commit)) =
        (Repo::find(&context.folder), &source.provenance.git_sha)
    {
        source.provenance.git_dirty |= repo.is_edited(commit, &path);
    }
    let builder = Builder::new(context)?;
    let binary = builder.build(&source, "the program")?;

    let _turn = context.turn(Access::Measure)?;
    let (topology, host) = (&context.topology, context.host());
    let warnings: Vec<String> = warning
        .iter()
        .map(Warning::to_string)
        .chain(host.sandbox.gap().map(Into::into))
        .collect();
    let job = Job {
        binary: &binary.path,
        scenario: &scenario,
        seed,
        lane: topology.lanes_for(clock)[0],
        stop: &context.stop,
    };
    let run = Run {
        scenario: &scenario,
        seed,
        clock,
        repeat: flags.repeat,
        provenance: source.provenance,
        rustc: Some(builder.rustc()),
        topology,
        host,
    };
    let mut stored = run.store(&context.folder, &results, |index, keep| {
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
    });
    stored.warnings.extend(warnings);
    let against = |(baseline, folder): (Result<StoredRun, Problem>, &String)| {
        compare(
            &baseline?,
            &StoredRun::find(&context.folder, &results, folder.as_ref())?,
        )
    };
    let comparison = baseline
        .zip(stored.artifacts.as_ref())
        .map(against)
        .transpose();
    stored.error = stored.error.take().or(comparison.as_ref().err().cloned());
    Ok((stored, comparison.ok().flatten()))
}
