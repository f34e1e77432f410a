//! Stored results as pages, and as traces for Perfetto.

use std::fs;
use std::path::{Path, PathBuf};

use tailbench_ladder::Side;
use tailbench_pages::{self as pages, Entry, EvalPage};
use tailbench_runner::{Code, Problem};

use super::explain::{TracedEval, TracedRun};
use crate::project::Context;
use crate::results::Verdict;
use crate::results::formats::table;
use crate::results::history::{self, history};
use crate::results::run_folder::RunFolder;
use crate::results::stored::{self, Stored};

/// Under `results/`, since a result's own folder never changes.
const REPORTS: &str = "reports";

/// What to report on.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct ReportRequest {
    /// A run's or an eval's id, or the path of its folder [default: an index of all results]
    pub run_id: Option<PathBuf>,
    /// Write the slowest requests as a trace for Perfetto, in place of the page
    #[arg(long, requires = "run_id")]
    pub trace: bool,
    /// The file to write [default: under results/reports/]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Look here, not under results/
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

/// Writes one self-contained file, and returns its path. Nothing is measured on the wall clock.
pub fn report(request: &ReportRequest, context: &Context<'_>) -> Result<PathBuf, Problem> {
    let results = context.results(request.out.as_deref());
    let (name, text) = match &request.run_id {
        None => ("index".into(), index(&results)),
        Some(id) => {
            let folder = stored::find(&context.folder, &results, id)?;
            let text = if request.trace {
                trace(&folder, context)?
            } else {
                page(&folder, context)?
            };
            (stored::id(&folder.canonicalize().unwrap_or(folder)), text)
        }
    };
    let default = results.join(REPORTS).join(
        name + if request.trace {
            ".trace.json"
        } else {
            ".html"
        },
    );
    let path = request
        .output
        .as_ref()
        .map_or(default, |given| context.folder.join(given));
    let written =
        fs::create_dir_all(path.parent().unwrap_or(&results)).and_then(|()| fs::write(&path, text));
    written.map_err(|error| {
        Code::PublishFail.problem(
            format!("cannot write {}: {error}", path.display()),
            "Free some space, or name another file with --output.",
        )
    })?;
    Ok(path)
}

fn page(folder: &Path, context: &Context<'_>) -> Result<String, Problem> {
    if Stored::among(folder, &[Stored::Eval, Stored::Run])? == Stored::Run {
        let run = TracedRun::read(folder, context)?;
        let file = &run.file;
        let facts = [
            format!(
                "{} on the {} clock",
                file.provenance.program_variant, file.clock
            ),
            format!("seed {}", file.seed),
            file.environment.to_string(),
            format!("the first of {} replay(s)", file.replays.len()),
        ];
        return Ok(pages::run(
            &file.run_id,
            &facts,
            &run.report,
            &run.trace,
            &run.explained().explanation,
        ));
    }
    let verdict = Verdict::read(folder)?;
    let variants = [&verdict.candidate, &verdict.baseline].map(|program| {
        program
            .as_ref()
            .map_or("unknown", |program| &program.program_variant)
    });
    let mut facts = vec![
        variants.join(" against "),
        format!("score {:.3}", verdict.score),
        format!("class {}", verdict.class),
        verdict.host.environment.to_string(),
    ];
    facts.extend(
        verdict
            .seed
            .map(|seed| format!("seed {seed}"))
            .into_iter()
            .chain(verdict.note.clone()),
    );
    let mut page = EvalPage {
        run_id: &verdict.run_id,
        word: verdict.verdict.to_string(),
        summary: &verdict.summary,
        facts,
        warnings: verdict
            .warnings
            .iter()
            .map(|note| note.message.clone())
            .collect(),
        levels: &verdict.levels,
        holdout: verdict.holdout.as_ref(),
        sections: Vec::new(),
        diff: history::diff(folder, &verdict)?,
    };
    if !verdict.levels.is_empty() {
        let mut eval = TracedEval::read(folder, context)?;
        for level in 0..eval.levels.len() {
            let clock = eval.best_clock(level);
            let baseline = eval.trace(level, Side::Baseline, clock)?;
            let candidate = eval.trace(level, Side::Candidate, clock)?;
            let explained = eval.explained(level, Side::Candidate, clock, &candidate)?;
            page.sections.push(pages::level(
                &explained.level,
                &clock.to_string(),
                &baseline,
                &candidate,
                &explained.explanation,
            ));
        }
        page.warnings.extend(eval.warnings);
    }
    Ok(page.render())
}

fn trace(folder: &Path, context: &Context<'_>) -> Result<String, Problem> {
    let mut export = pages::Perfetto::default();
    if Stored::among(folder, &[Stored::Eval, Stored::Run])? == Stored::Run {
        let trace = TracedRun::read(folder, context)?.trace;
        export.add(&trace.scenario.id, &trace);
    } else {
        let mut eval = TracedEval::read(folder, context)?;
        for level in 0..eval.levels.len() {
            let trace = eval.trace(level, Side::Candidate, eval.best_clock(level))?;
            export.add(&eval.levels[level].name, &trace);
        }
    }
    Ok(export.finish())
}

fn index(results: &Path) -> String {
    let history = history(results);
    let entry = |folder: PathBuf| {
        let run_id = stored::id(&folder);
        let mut entry = Entry {
            has_page: results
                .join(REPORTS)
                .join(format!("{run_id}.html"))
                .exists(),
            kind: Stored::of(&folder)?.name().into(),
            run_id,
            ..Entry::default()
        };
        if let Some(eval) = history
            .evals
            .iter()
            .find(|eval| eval.run_id == entry.run_id)
        {
            entry.kind = format!("{} eval", eval.class);
            entry.outcome = eval.verdict.to_string();
            if eval.extra_load.is_some() {
                entry.outcome += &format!(", {}% extra load", table::extra_load(eval.extra_load));
            }
            entry.score = eval.pooled_score.or(Some(eval.score));
            entry.note = eval.note.clone().unwrap_or_default();
            entry.group = eval.group_name.clone();
            entry.keepable = eval.keepable;
            entry.best = eval.best;
        } else if let Ok(report) = RunFolder::read(&folder).and_then(|run| run.report(0)) {
            entry.outcome = format!("cvar_99 {:.1} ms", report.cvar_99);
        }
        Some(entry)
    };
    let entries: Vec<Entry> = stored::folders(results)
        .into_iter()
        .filter_map(entry)
        .collect();
    pages::index(&entries, &history.unreadable)
}
