//! Stored results as pages, and as traces for Perfetto.

mod own;
mod page;
mod site;

use std::path::{Path, PathBuf};

use tailbench_frontend::Problem;
use tailbench_ladder::plan::Side;
use tailbench_pages as pages;

use self::page::{Detail, Page, page};
use self::site::Site;
use super::explain::{TracedEval, TracedRun};
use crate::project::tally::Waiting;
use crate::project::{Context, Out, write_file};
use crate::store::stored::{self, Stored};

/// Under `results/`, since a result's own folder never changes.
const REPORTS: &str = "reports";

/// What to report on.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ReportRequest {
    /// A result's id, a loop's label, or the path of its folder [default: all results, with an index]
    pub run_id: Option<PathBuf>,
    /// Write the slowest requests as a trace for Perfetto, in place of the page
    #[arg(long, requires = "run_id")]
    pub trace: bool,
    /// The file to write, or a folder for it; for all results, a folder that can be moved whole [default: under results/reports/]
    #[arg(long, short, value_name = "PATH")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub out: Out,
}

/// Writes one self-contained file, or the index with a page for every result, and returns its path. Nothing is
/// measured on the wall clock.
pub fn report(request: &ReportRequest, context: &Context<'_>) -> Result<PathBuf, Problem> {
    let _waiting = Waiting::begin(&context.folder);
    let results = context.results(request.out.given());
    let output = request
        .output
        .as_ref()
        .map(|path| context.folder.join(path));
    let Some(id) = &request.run_id else {
        let site = Site::at(&results, output);
        site.require_results()?;
        return site.write(Detail::Full, context);
    };
    let folder = stored::find(&context.folder, &results, id)?;
    let folder = folder.canonicalize().unwrap_or(folder);
    let kind = Stored::among(&folder, &Stored::ALL)?;
    let site = Site::at(&results, output.clone());
    let is_of_a_site = output
        .as_ref()
        .is_none_or(|path| path.is_dir() && site.shows(&site::id(&folder, kind)));
    if is_of_a_site && !request.trace {
        // It links back, so the index must be there.
        let page = page(&folder, kind, Detail::Full, Some(&site.ids()), context)?;
        site.write(Detail::Brief, context)?;
        let path = site.add(&site::id(&folder, kind), &page, Detail::Full)?;
        return page.written(path);
    }
    let (page, ending) = if request.trace {
        (Page::new(trace(&folder, context)?, true), ".trace.json")
    } else {
        (page(&folder, kind, Detail::Full, None, context)?, ".html")
    };
    let path = output.unwrap_or_else(|| results.join(REPORTS));
    let is_folder = request.output.is_none()
        || path.is_dir()
        || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let path = if is_folder {
        path.join(site::id(&folder, kind) + ending)
    } else {
        path
    };
    own::check(&path)?;
    Site::spare_an_index(&results, &path)?;
    write_file(&path, page.html.as_bytes())?;
    page.written(path)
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
