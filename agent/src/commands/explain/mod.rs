//! The traces of a stored run or eval, and their explanations.

mod eval;
mod request;
mod view;

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_formats::records;
use tailbench_frontend::{Code, Problem, RunFile};
use tailbench_ladder::plan::Side;
use tailbench_model::{Nanos, Report, Seed};
use tailbench_runner::Clock;
use tailbench_studies::explain::{Explanation, Trace};

pub(crate) use self::eval::TracedEval;
pub use self::request::ExplainRequest;
use crate::project::tally::Waiting;
use crate::project::{Context, Need, Project};
use crate::store::run_folder::RunFolder;
use crate::store::stored::{self, Stored, Unreadable};

/// The output of `tailbench explain --json`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Explained {
    /// The format and its version.
    pub schema: &'static str,
    /// The name of its result folder.
    pub run_id: String,
    /// False if the rules withhold findings.
    pub hints: bool,
    /// A run has one.
    pub levels: Vec<LevelExplained>,
    /// What a reader should know.
    pub warnings: Vec<String>,
}

/// One program on one level.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LevelExplained {
    /// The level's name.
    pub level: String,
    /// Which time it ran on.
    pub clock: Clock,
    /// Of a family: the draw that lost most, whose classes, downstreams and requests are named. `tailbench run LEVEL --seed`
    /// repeats it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draw: Option<Seed>,
    /// Of an eval: the seeds on which it did worst against the other program, worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_most: Vec<Loss>,
    /// Where its tail comes from.
    #[serde(flatten)]
    pub explanation: Explanation,
}

/// Both programs' costs on one seed, in milliseconds.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Loss {
    /// `tailbench run LEVEL --seed` repeats it.
    pub seed: Seed,
    /// Of the program that is explained.
    pub cost: f64,
    /// Of the other.
    pub other_cost: f64,
}

/// A stored run, with its first replay. Its repeats are of the same seed.
pub(crate) struct TracedRun {
    pub file: RunFile,
    pub report: Report,
    pub trace: Trace,
    pub hints: bool,
}

impl TracedRun {
    pub fn read(folder: &Path, context: &Context<'_>) -> Result<Self, Problem> {
        let run = RunFolder::read(folder)?;
        let file = &run.file;
        if let Some(problem) = file.error.as_ref().filter(|_| file.replays.is_empty()) {
            return Err(Code::InvalidInput.problem(
                format!("that run finished no replay: {problem}"),
                "Choose another result.",
            ));
        }
        let report = run.report(0)?;
        let mut trace = Trace::new(&run.scenario()?);
        let first = file
            .replays
            .first()
            .filter(|_| file.provenance.command.is_some());
        trace.host_late = first.map(|replay| Nanos::from_ms(replay.harness_late_ms));
        let mut lines = 0;
        records::read(&run.records(0), |record| {
            lines += 1;
            trace.add(record);
        })?;
        if lines != report.n {
            return Err(Unreadable::new(
                folder,
                format_args!("it has {lines} records, and its report {}", report.n),
            )
            .into());
        }
        let project = Project::open(&context.folder, None, Need::Nothing);
        let hints = project.map_or(true, |project| project.rules.hints);
        Ok(Self {
            file: run.file,
            report,
            trace,
            hints,
        })
    }

    pub fn explained(&self) -> LevelExplained {
        let mut explanation = Explanation::of(&self.trace);
        explanation.findings.retain(|_| self.hints);
        LevelExplained {
            level: self.trace.scenario.id.clone(),
            clock: self.file.clock,
            draw: None,
            lost_most: Vec::new(),
            explanation,
        }
    }
}

/// Explains a stored run or eval. Nothing is measured on the wall clock.
pub fn explain(request: &ExplainRequest, context: &Context<'_>) -> Result<Explained, Problem> {
    const SCHEMA: &str = "tailbench.explain.v1";
    let _waiting = Waiting::begin(&context.folder);
    let folder = stored::find(
        &context.folder,
        &context.results(request.out.given()),
        &request.run_id,
    )?;
    if Stored::among(&folder, &[Stored::Eval, Stored::Run])? == Stored::Run {
        let run = TracedRun::read(&folder, context)?;
        return Ok(Explained {
            schema: SCHEMA,
            levels: vec![run.explained()],
            run_id: run.file.run_id,
            hints: run.hints,
            warnings: Vec::new(),
        });
    }
    let mut eval = TracedEval::read(&folder, context)?;
    let mut levels = Vec::new();
    let side = if request.baseline {
        Side::Baseline
    } else {
        Side::Candidate
    };
    for level in eval.positions(&request.levels)? {
        let clock = request.clock.unwrap_or(eval.best_clock(level));
        match eval.explain(level, side, clock)? {
            Some(explained) => levels.push(explained),
            None => eval.warnings.push(format!(
                "That eval has no {clock} replay of the {side} on {}.",
                eval.levels[level].name
            )),
        }
    }
    Ok(Explained {
        schema: SCHEMA,
        run_id: eval.stored.verdict.run_id,
        hints: eval.hints,
        levels,
        warnings: eval.warnings,
    })
}
