//! The page of one stored result.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tailbench_frontend::{Code, Problem, shell_word};
use tailbench_ladder::plan::Side;
use tailbench_pages::{self as pages, EvalPage, Part};

use crate::commands::explain::{TracedEval, TracedRun};
use crate::commands::view::View;
use crate::project::Context;
use crate::store::formats::table;
use crate::store::stored::{self, Stored};
use crate::store::{Verdict, history};

/// How much a page of a run or an eval has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// What is stored as figures.
    Brief,
    /// The requests too, which takes a moment: an eval's are replayed.
    Full,
}

/// A result's page.
pub struct Page {
    pub html: String,
    /// Whether it would be the same if it were made again. One that links to others, or tells of a fault, may not be.
    pub is_final: bool,
    /// Why it lacks a part, if it does.
    pub fault: Option<Problem>,
}

impl Page {
    pub fn new(html: String, is_final: bool) -> Self {
        Self {
            html,
            is_final,
            fault: None,
        }
    }

    /// What `report` gives for it, once it is at `path`.
    pub fn written(self, path: PathBuf) -> Result<PathBuf, Problem> {
        let Some(mut fault) = self.fault else {
            return Ok(path);
        };
        fault.hint += &format!(" {} shows the rest.", path.display());
        Err(fault)
    }
}

/// It may link to the results in `beside`, whose pages will be beside it.
pub fn page(
    folder: &Path,
    kind: Stored,
    detail: Detail,
    beside: Option<&BTreeSet<String>>,
    context: &Context<'_>,
) -> Result<Page, Problem> {
    match (kind, detail) {
        (Stored::Eval, _) => return eval(folder, detail, context),
        (Stored::Run, Detail::Full) => return Ok(Page::new(run(folder, context)?, true)),
        _ => {}
    }
    let id = stored::id(folder);
    let mut view = View::read(folder, kind)?;
    let mut is_final = true;
    for part in &mut view.parts {
        if let Part::Links(ids) = part {
            is_final = false;
            ids.retain(|id| beside.is_some_and(|beside| beside.contains(id)));
        }
    }
    if kind == Stored::Run {
        let id = shell_word(&id);
        let more = format!("`tailbench report {id}` adds its tail and its slowest requests.");
        view.parts.push(Part::Text(more));
    }
    let about = [kind.name().into(), view.program, view.ladder, view.outcome];
    let html = pages::sheet(&id, &about, &view.warnings, &view.parts);
    Ok(Page::new(html, is_final))
}

fn run(folder: &Path, context: &Context<'_>) -> Result<String, Problem> {
    let run = TracedRun::read(folder, context)?;
    let file = &run.file;
    let variant = &file.provenance.program_variant;
    let facts = [
        format!("{variant} on the {} clock", file.clock),
        format!("seed {}", file.seed),
        file.environment.to_string(),
        format!("the first of {} replay(s)", file.replays.len()),
    ];
    Ok(pages::run(
        &file.run_id,
        &facts,
        &run.report,
        &run.trace,
        &run.explained().explanation,
    ))
}

fn eval(folder: &Path, detail: Detail, context: &Context<'_>) -> Result<Page, Problem> {
    let verdict = Verdict::read(folder)?;
    let variants = [&verdict.candidate, &verdict.baseline].map(|program| {
        program
            .as_ref()
            .map_or("unknown", |program| &program.program_variant)
    });
    let score = table::score_of(&verdict);
    let mut facts = vec![
        variants.join(" against "),
        format!("score {score}"),
        format!("class {}", verdict.class),
        verdict.host.environment.to_string(),
    ];
    facts.extend(verdict.seed.map(|seed| format!("seed {seed}")));
    facts.extend(verdict.note.clone());
    let mut page = EvalPage {
        run_id: &verdict.run_id,
        word: verdict.verdict.to_string(),
        summary: &verdict.summary,
        facts,
        warnings: Vec::from_iter(verdict.warnings.iter().map(|note| note.message.clone())),
        levels: &verdict.levels,
        holdout: verdict.holdout.as_ref(),
        sections: Vec::new(),
        diff: None,
    };
    // The verdict is worth showing whatever else of the result is damaged.
    let mut faults = Vec::new();
    match history::diff(folder, &verdict) {
        Ok(diff) => page.diff = diff,
        Err(fault) => faults.push(Problem::from(fault)),
    }
    if detail == Detail::Full && !verdict.levels.is_empty() {
        match add_sections(&mut page, folder, context) {
            Err(problem) if problem.code == Code::Canceled => return Err(problem),
            Err(problem) if faults.iter().any(|one| one.message == problem.message) => {}
            added => faults.extend(added.err()),
        }
    }
    page.warnings.extend(
        faults
            .iter()
            .map(|fault| format!("This page lacks a part: {}", fault.message)),
    );
    Ok(Page {
        html: page.render(),
        is_final: faults.is_empty(),
        fault: faults.into_iter().next(),
    })
}

/// Replays each level, for its tails and its slowest requests.
fn add_sections(
    page: &mut EvalPage<'_>,
    folder: &Path,
    context: &Context<'_>,
) -> Result<(), Problem> {
    let mut eval = TracedEval::read(folder, context)?;
    for level in 0..eval.levels.len() {
        let clock = eval.best_clock(level);
        let baseline = eval.trace(level, Side::Baseline, clock)?;
        let candidate = eval.trace(level, Side::Candidate, clock)?;
        let explained = eval.explain_trace(level, clock, &candidate)?;
        page.sections.push(pages::level(
            &explained.level,
            &clock.to_string(),
            explained.draw,
            &baseline,
            &candidate,
            &explained.explanation,
        ));
    }
    page.warnings.extend(eval.warnings);
    Ok(())
}
