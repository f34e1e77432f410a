//! The index, with a page for every result. A result never changes, so most pages are written once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use tailbench_frontend::{Code, Problem};
use tailbench_pages::{self as pages, Entry};

use super::REPORTS;
use super::own::{self, STAMP};
use super::page::{Detail, Page, page};
use crate::commands::loops::{Loop, Ranking};
use crate::commands::view::{Presented, View};
use crate::project::{Context, write_file};
use crate::store::Verdict;
use crate::store::formats::table;
use crate::store::history::{self, history};
use crate::store::stored::{self, LOOP_PREFIX, Stored};

/// So many of the latest runs and evals get their full pages, and as many of the latest groups' bests.
const IN_FULL: usize = 3;

/// The id of the page that compares loops.
const AGENTS: &str = "agents";

/// Where the files go.
pub struct Site<'a> {
    results: &'a Path,
    index: PathBuf,
    pages: PathBuf,
    /// The addresses from the index to that folder, and from a page to the index.
    to_pages: String,
    to_index: String,
}

/// A loop's label could be another result's id, so it gets a prefix.
pub fn id(folder: &Path, kind: Stored) -> String {
    match kind {
        Stored::Loop => format!("{LOOP_PREFIX}{}", stored::id(folder)),
        _ => stored::id(folder),
    }
}

/// A page's first line, by which a later report knows that it can stay. Raise the number when pages change.
/// With no `detail`, it is to be written again each time.
fn stamp(detail: Option<Detail>) -> String {
    let version = env!("CARGO_PKG_VERSION");
    format!("{STAMP} {version} pages 4 {detail:?} -->\n")
}

fn first_line(path: &Path) -> String {
    let mut first = String::new();
    let _ = File::open(path).and_then(|file| BufReader::new(file).read_line(&mut first));
    first
}

fn escaped_name(path: &Path) -> String {
    pages::escaped(&path.file_name().unwrap_or_default().to_string_lossy())
}

impl<'a> Site<'a> {
    /// An `output` that names a file is the index, and gets a folder of pages beside it.
    pub fn at(results: &'a Path, output: Option<PathBuf>) -> Self {
        let in_folder = |folder: PathBuf| Self {
            results,
            index: folder.join("index.html"),
            pages: folder,
            to_pages: "./".into(),
            to_index: "./index.html".into(),
        };
        match output {
            None => in_folder(results.join(REPORTS)),
            Some(folder)
                if folder.is_dir() || (folder.extension().is_none() && !folder.exists()) =>
            {
                in_folder(folder)
            }
            // Such as /dev/stdout, which has nothing beside it.
            Some(index) if index.starts_with("/dev") => Self {
                index,
                ..Self::at(results, None)
            },
            Some(index) => {
                let pages = index.with_extension("pages");
                Self {
                    results,
                    to_pages: format!("./{}/", escaped_name(&pages)),
                    to_index: format!("../{}", escaped_name(&index)),
                    index,
                    pages,
                }
            }
        }
    }

    /// Refuses a `path` for one result's page if the index of a site is there.
    pub fn spare_an_index(results: &Path, path: &Path) -> Result<(), Problem> {
        let path = &*path.canonicalize().unwrap_or(path.into());
        let sites = [path.parent(), Some(path)].map(|at| Site::at(results, at.map(Into::into)));
        if !sites
            .iter()
            .any(|site| site.index == path && !site.published().is_empty())
        {
            return Ok(());
        }
        Err(Code::InvalidInput.problem(
            format!(
                "{} is the index of a site, and would be lost",
                path.display()
            ),
            "Give --output its folder, or another name.",
        ))
    }

    /// Whether its index is there and links to `id`.
    pub fn shows(&self, id: &str) -> bool {
        self.published().contains(id)
    }

    fn path(&self, id: &str) -> PathBuf {
        self.pages.join(format!("{id}.html"))
    }

    /// Writes the page of `id`, with its link back.
    pub fn add(&self, id: &str, page: &Page, detail: Detail) -> Result<PathBuf, Problem> {
        let path = self.path(id);
        own::check(&path)?;
        let text =
            stamp(page.is_final.then_some(detail)) + &pages::linked(&page.html, &self.to_index);
        write_file(&path, text.as_bytes()).map(|()| path)
    }

    fn has(&self, id: &str, least: Detail) -> bool {
        let first = first_line(&self.path(id));
        first == stamp(Some(least)) || first == stamp(Some(Detail::Full))
    }

    /// Every result, oldest first, and then every loop.
    fn stored(&self) -> Vec<(Stored, PathBuf)> {
        let folders = stored::folders(self.results)
            .into_iter()
            .chain(stored::folders(&self.results.join("loops")));
        Vec::from_iter(folders.filter_map(|folder| Some((Stored::of(&folder)?, folder))))
    }

    /// The ids of the results that have pages here.
    pub fn ids(&self) -> BTreeSet<String> {
        BTreeSet::from_iter(self.stored().iter().map(|(kind, folder)| id(folder, *kind)))
    }

    /// The ids of the pages that the index links to now. A user's copy of a page is not among them.
    fn published(&self) -> BTreeSet<String> {
        let is_stored = self.index.is_file() && !self.index.starts_with("/dev");
        let index = is_stored.then(|| fs::read_to_string(&self.index).ok());
        let index = index.flatten().unwrap_or_default();
        let links = BTreeSet::from_iter(index.split('"'));
        let files = fs::read_dir(&self.pages).into_iter().flatten().flatten();
        let ids = files.filter_map(|file| {
            let path = file.path();
            let link = format!("{}{}", self.to_pages, escaped_name(&path));
            let id = path.file_name()?.to_str()?.strip_suffix(".html")?;
            (links.contains(&*link) && first_line(&path).starts_with(STAMP)).then(|| id.into())
        });
        ids.collect()
    }

    /// Refuses where there is nothing to draw, or where a site of other results would be lost.
    pub fn require_results(&self) -> Result<(), Problem> {
        let all = self.stored();
        if all.is_empty() {
            return Err(Code::InvalidInput.problem(
                format!("there is no result under {}", self.results.display()),
                "Run `tailbench eval` first, or name the folder of results with --out.",
            ));
        }
        // Only a loop's id can be the same in two folders of results.
        let mut published = self.published();
        published.retain(|id| id != AGENTS && !id.starts_with(LOOP_PREFIX));
        let is_of_these = published.is_empty()
            || self.pages == self.results.join(REPORTS)
            || all
                .iter()
                .any(|(kind, folder)| published.contains(&id(folder, *kind)));
        if is_of_these {
            return Ok(());
        }
        Err(Code::InvalidInput.problem(
            format!(
                "{} shows other results: none of its {} is under {}",
                self.index.display(),
                published.len(),
                self.results.display()
            ),
            "Correct --out or --output. To start that site anew, remove it first.",
        ))
    }

    /// Writes the index and each page that is missing, none with more than `most`. Returns the index.
    pub fn write(&self, most: Detail, context: &Context<'_>) -> Result<PathBuf, Problem> {
        let history = history(self.results);
        let evals = BTreeMap::from_iter(history.evals.iter().map(|eval| (&*eval.run_id, eval)));
        let all = self.stored();
        let ids = self.ids();

        // Before anything is written, so that a refusal changes nothing.
        own::check(&self.index)?;
        let has_loops = all.iter().any(|(kind, _)| *kind == Stored::Loop);
        let agents = has_loops.then_some(AGENTS);
        for id in ids.iter().map(String::as_str).chain(agents) {
            own::check(&self.path(id))?;
        }

        let traced = all
            .iter()
            .rev()
            .filter(|(kind, _)| matches!(kind, Stored::Eval | Stored::Run));
        let latest = traced.take(IN_FULL).map(|(_, folder)| stored::id(folder));
        let in_full =
            BTreeSet::from_iter(latest.chain(history.best.iter().rev().take(IN_FULL).cloned()));

        let mut listed = Vec::new();
        for (count, (kind, folder)) in all.iter().enumerate() {
            context.stop.check()?;
            let id = id(folder, *kind);
            let detail = if in_full.contains(&id) {
                most
            } else {
                Detail::Brief
            };
            let entry = match evals.get(&*id) {
                Some(eval) => Ok(eval_row(eval)),
                None => row(folder, *kind),
            };
            if entry.is_err() || !self.has(&id, detail) {
                if detail == Detail::Full || count % 200 == 199 {
                    let message = format!("{count} of {} pages", all.len());
                    context.tell_progress("report", message, &id, None);
                }
                let (page, detail) = best_page(folder, *kind, detail, &ids, context)?;
                self.add(&id, &page, detail)?;
            }
            listed.push(entry.unwrap_or_else(|unreadable| *unreadable));
        }
        listed.extend(self.agents()?);
        let mut gone = self.published();
        for one in &listed {
            gone.remove(&one.run_id);
        }
        let index = pages::index(&listed, &history.unreadable, &self.to_pages);
        write_file(&self.index, index.as_bytes())?;
        // Last, so that no index links to a page that is not there.
        for id in gone {
            let _ = fs::remove_file(self.path(&id));
        }
        Ok(self.index.clone())
    }

    /// Writes the page that compares the loops, if there are any.
    fn agents(&self) -> Result<Option<Entry>, Problem> {
        let folders = Stored::Loop.all(&self.results.join("loops"));
        let loops = Vec::from_iter(folders.filter_map(|folder| Loop::read(&folder).ok()?));
        if loops.is_empty() {
            return Ok(None);
        }
        let ranking = Ranking::of(loops);
        let notes = Vec::from_iter(ranking.error.iter().map(|problem| problem.message.clone()));
        let html = pages::sheet("Agents", &[], &notes, &ranking.parts());
        self.add(AGENTS, &Page::new(html, false), Detail::Brief)?;
        Ok(Some(Entry {
            run_id: AGENTS.into(),
            kind: "all loops".into(),
            program: format!("{} agent(s)", ranking.agents.len()),
            outcome: "score against evals".into(),
            ..Entry::default()
        }))
    }
}

/// With as much of `detail` as can be had. A result that cannot be read gets a page that says why.
fn best_page(
    folder: &Path,
    kind: Stored,
    detail: Detail,
    ids: &BTreeSet<String>,
    context: &Context<'_>,
) -> Result<(Page, Detail), Problem> {
    match page(folder, kind, detail, Some(ids), context) {
        Ok(page) => Ok((page, detail)),
        Err(problem) if problem.code == Code::Canceled => Err(problem),
        Err(_) if detail == Detail::Full => best_page(folder, kind, Detail::Brief, ids, context),
        Err(problem) => {
            let html = pages::sheet(&id(folder, kind), &[], &[problem.message], &[]);
            Ok((Page::new(html, false), detail))
        }
    }
}

/// The error is the row of a result that cannot be read.
fn row(folder: &Path, kind: Stored) -> Result<Entry, Box<Entry>> {
    let entry = |outcome: String| Entry {
        run_id: id(folder, kind),
        kind: kind.name().into(),
        outcome,
        ..Entry::default()
    };
    if let Ok(view) = View::read(folder, kind) {
        return Ok(Entry {
            program: view.program,
            ladder: view.ladder,
            ..entry(view.outcome)
        });
    }
    match (kind == Stored::Eval).then(|| Verdict::read(folder)) {
        Some(Ok(verdict)) if verdict.shard.is_some() => Ok(entry("a shard".into())),
        Some(Ok(verdict)) => Ok(entry(format!(
            "{}, but part of it is damaged",
            verdict.verdict
        ))),
        _ => Err(entry("unreadable".into()).into()),
    }
}

fn eval_row(eval: &history::Entry) -> Entry {
    let program = eval.candidate.as_ref().map(|program| {
        let hash = program.program_sha256.as_deref().unwrap_or_default();
        let short = hash.get(..8).unwrap_or_default();
        format!("{} {short}", program.program_variant)
    });
    let load = eval
        .extra_load
        .map(|_| format!(", {}% extra load", table::extra_load(eval.extra_load)));
    Entry {
        run_id: eval.run_id.clone(),
        kind: format!("{} eval", eval.class),
        outcome: format!("{}{}", eval.verdict, load.unwrap_or_default()),
        score: Some(eval.score),
        note: eval.note.clone().unwrap_or_default(),
        group: eval.group_name.clone(),
        unranked: eval.unranked,
        keepable: eval.keepable,
        best: eval.best,
        program: program.unwrap_or_default(),
        ladder: eval.ladder.clone(),
        group_id: eval.group.as_deref().map_or("-", |id| &id[..4]).into(),
        pooled_score: eval.pooled_score,
    }
}
