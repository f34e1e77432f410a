//! The index, with a page for every result. A result never changes, so its page is written once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use tailbench_pages::{self as pages, Listed};
use tailbench_runner::{Code, Problem};

use super::REPORTS;
use super::page::{Detail, page};
use crate::commands::optimise::{Loop, Ranking};
use crate::commands::views::{self, View};
use crate::project::{Context, write_file};
use crate::results::formats::table;
use crate::results::history::{self, history};
use crate::results::stored::{self, LOOP_PREFIX, Stored};

/// So many of the latest runs and evals get their full pages, and as many of the latest groups' bests.
const IN_FULL: usize = 3;

/// The id of the page that compares loops.
const AGENTS: &str = "agents";

const STAMP: &str = "<!-- tailbench";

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
    format!(
        "{}{}",
        if kind == Stored::Loop {
            LOOP_PREFIX
        } else {
            ""
        },
        stored::id(folder)
    )
}

/// A page's first line, by which a later report knows that it can stay. Raise the number when pages change.
fn stamp(detail: Detail) -> String {
    format!(
        "{STAMP} {} pages 2 {detail:?} -->\n",
        env!("CARGO_PKG_VERSION")
    )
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

    fn path(&self, id: &str) -> PathBuf {
        self.pages.join(format!("{id}.html"))
    }

    /// Writes the page of `id`, with its link back.
    pub fn add(&self, id: &str, page: &str, detail: Detail) -> Result<PathBuf, Problem> {
        let path = self.path(id);
        let text = stamp(detail) + &pages::linked(page, &self.to_index);
        write_file(&path, text.as_bytes()).map(|()| path)
    }

    fn has(&self, id: &str, least: Detail) -> bool {
        let first = first_line(&self.path(id));
        first == stamp(least) || first == stamp(Detail::Full)
    }

    /// Writes the index and each page that is missing, none with more than `most`. Returns the index.
    pub fn write(&self, most: Detail, context: &Context<'_>) -> Result<PathBuf, Problem> {
        let history = history(self.results);
        let evals = BTreeMap::from_iter(history.evals.iter().map(|eval| (&*eval.run_id, eval)));
        let folders = stored::folders(self.results)
            .into_iter()
            .chain(stored::folders(&self.results.join("loops")));
        let all = Vec::from_iter(folders.filter_map(|folder| Some((Stored::of(&folder)?, folder))));
        let ids = BTreeSet::from_iter(all.iter().map(|(kind, folder)| id(folder, *kind)));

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
            // A loop goes on changing.
            if *kind == Stored::Loop || !self.has(&id, detail) {
                if detail == Detail::Full || count % 200 == 199 {
                    context.tell_progress(
                        "report",
                        format!("{count} of {} pages", all.len()),
                        &id,
                        None,
                    );
                }
                let (page, detail) = best_page(folder, *kind, detail, &ids, context)?;
                self.add(&id, &page, detail)?;
            }
            listed.push(row(folder, *kind, evals.get(&*id).copied()));
        }
        listed.extend(self.agents()?);
        self.remove_all_but(&listed);
        let index = pages::index_of(&listed, &history.unreadable, &self.to_pages);
        write_file(&self.index, index.as_bytes()).map(|()| self.index.clone())
    }

    /// Removes the pages that it once wrote for results that are gone, so that they are not published.
    fn remove_all_but(&self, listed: &[Listed]) {
        let kept = BTreeSet::from_iter(listed.iter().map(|one| self.path(&one.entry.run_id)));
        let all = std::fs::read_dir(&self.pages)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for path in all.filter(|path| {
            !kept.contains(path) && path.extension().is_some_and(|ending| ending == "html")
        }) {
            if first_line(&path).starts_with(STAMP) {
                let _ = std::fs::remove_file(path);
            }
        }
    }

    /// Writes the page that compares the loops, if there are any.
    fn agents(&self) -> Result<Option<Listed>, Problem> {
        let folders = Stored::Loop.all(&self.results.join("loops"));
        let loops = Vec::from_iter(folders.filter_map(|folder| Loop::read(&folder).ok()?));
        if loops.is_empty() {
            return Ok(None);
        }
        let ranking = Ranking::of(loops);
        let notes = Vec::from_iter(ranking.error.iter().map(|problem| problem.message.clone()));
        self.add(
            AGENTS,
            &pages::sheet("Agents", &[], &notes, &views::loops::ranked(&ranking)),
            Detail::Brief,
        )?;
        let mut listed = blank(AGENTS.into(), "all loops");
        listed.program = format!("{} agent(s)", ranking.agents.len());
        listed.entry.outcome = "score against evals".into();
        Ok(Some(listed))
    }
}

/// With as much of `detail` as can be had. A result that cannot be read gets a page that says why.
fn best_page(
    folder: &Path,
    kind: Stored,
    detail: Detail,
    ids: &BTreeSet<String>,
    context: &Context<'_>,
) -> Result<(String, Detail), Problem> {
    match page(folder, kind, detail, Some(ids), context) {
        Ok(page) => Ok((page, detail)),
        Err(problem) if problem.code == Code::Canceled => Err(problem),
        Err(_) if detail == Detail::Full => best_page(folder, kind, Detail::Brief, ids, context),
        Err(problem) => Ok((
            pages::sheet(&id(folder, kind), &[], &[problem.message], &[]),
            detail,
        )),
    }
}

fn blank(id: String, kind: &str) -> Listed {
    let mut listed = Listed::default();
    listed.entry.run_id = id;
    listed.entry.kind = kind.into();
    listed.entry.has_page = true;
    listed
}

fn row(folder: &Path, kind: Stored, eval: Option<&history::Entry>) -> Listed {
    let mut listed = blank(id(folder, kind), kind.name());
    let Some(eval) = eval else {
        match View::read(folder, kind) {
            Ok(view) => {
                listed.program = view.program;
                listed.ladder = view.ladder;
                listed.entry.outcome = view.outcome;
            }
            Err(_) if kind == Stored::Eval => {
                listed.entry.outcome = "a shard, or unreadable".into()
            }
            Err(_) => listed.entry.outcome = "unreadable".into(),
        }
        return listed;
    };
    if let Some(program) = &eval.candidate {
        let hash = program
            .program_sha256
            .as_deref()
            .and_then(|hash| hash.get(..8));
        listed.program = format!("{} {}", program.program_variant, hash.unwrap_or_default());
    }
    listed.ladder.clone_from(&eval.ladder);
    listed.pooled_score = eval.pooled_score;
    listed.group_id = eval
        .group
        .as_deref()
        .map_or("-", |group| &group[..4])
        .into();
    let load = eval
        .extra_load
        .map(|_| format!(", {}% extra load", table::extra_load(eval.extra_load)));
    let entry = &mut listed.entry;
    entry.kind = format!("{} eval", eval.class);
    entry.outcome = format!("{}{}", eval.verdict, load.unwrap_or_default());
    entry.score = Some(eval.score);
    entry.note = eval.note.clone().unwrap_or_default();
    entry.group.clone_from(&eval.group_name);
    entry.keepable = eval.keepable;
    entry.best = eval.best;
    listed
}
