//! Stored results as pages, and as traces for Perfetto.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tailbench_ladder::Side;
use tailbench_pages::{self as pages, Entry, EvalPage};
use tailbench_runner::{Code, Problem};

use crate::commands::explain::{TracedEval, TracedRun};
use crate::project::Context;
use crate::results::history::history;
use crate::results::{Verdict, history, stored};

/// Under `results/`, since a result's own folder never changes.
const REPORTS: &str = "reports";

/// What to report on.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Request {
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
pub fn report(request: &Request, context: &Context<'_>) -> Result<PathBuf, Problem> {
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
            (
                folder
                    .canonicalize()
                    .unwrap_or(folder)
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
                text,
            )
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
    if folder.join("run.json").exists() {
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
    let verdict: Verdict = stored::json(folder, "verdict.json")?;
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
        let mut eval = TracedEval::read(folder)?;
        for level in 0..eval.levels.len() {
            let clock = eval.best_clock(level);
            let (baseline, candidate) = (
                eval.trace(level, Side::Baseline, clock, context)?,
                eval.trace(level, Side::Candidate, clock, context)?,
            );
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
    if folder.join("run.json").exists() {
        let trace = TracedRun::read(folder, context)?.trace;
        export.add(&trace.scenario.id, &trace);
    } else {
        let mut eval = TracedEval::read(folder)?;
        for level in 0..eval.levels.len() {
            let trace = eval.trace(level, Side::Candidate, eval.best_clock(level), context)?;
            export.add(&eval.levels[level].name, &trace);
        }
    }
    Ok(export.finish())
}

fn index(results: &Path) -> String {
    let history = history(results);
    let folders = fs::read_dir(results)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|folder| !stored::is_partial(folder));
    let entry = |folder: PathBuf| {
        let run_id = folder.file_name()?.to_string_lossy().into_owned();
        let kind = ["verdict", "run", "sweep", "sweep-shard", "capacity"]
            .into_iter()
            .find(|kind| folder.join(format!("{kind}.json")).exists())?;
        let mut entry = Entry {
            has_page: results
                .join(REPORTS)
                .join(format!("{run_id}.html"))
                .exists(),
            run_id,
            kind: kind.replace("verdict", "eval"),
            ..Entry::default()
        };
        if let Some(eval) = history
            .evals
            .iter()
            .find(|eval| eval.run_id == entry.run_id)
        {
            (entry.kind, entry.outcome, entry.score) = (
                format!("{} eval", eval.class),
                eval.verdict.to_string(),
                Some(eval.score),
            );
            (entry.note, entry.group, entry.keepable, entry.best) = (
                eval.note.clone().unwrap_or_default(),
                eval.group.clone(),
                eval.keepable,
                eval.best,
            );
        } else if let Some(report) = ["report.json", "report.0.json"]
            .iter()
            .find_map(|name| stored::json::<Value>(&folder, name).ok())
        {
            entry.outcome = format!(
                "cvar_99 {:.1} ms",
                report["cvar_99"].as_f64().unwrap_or(f64::NAN)
            );
        }
        Some(entry)
    };
    let mut entries: Vec<Entry> = folders.filter_map(entry).collect();
    entries.sort_by_cached_key(|entry| history::order(&entry.run_id));
    pages::index(&entries, &history.unreadable)
}
