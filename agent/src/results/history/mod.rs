//! Every stored eval, and the best so far. The result folders are the only record, so there is no index
//! to go stale.

mod show;
mod tries;

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_ladder::stats::mean;
use tailbench_ladder::{Class, Reason};
use tailbench_runner::Provenance;

pub use self::show::{Shown, diff, show};
pub use self::tries::{note_shard, tries};
use super::eval_folder::StoredEval;
use super::stored::{Stored, Unreadable};
use super::terms::Terms;
use super::{Gate, Ruling, Verdict};

/// One stored eval.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// The name of its result folder.
    pub run_id: String,
    /// What the change tries, from `--note`.
    pub note: Option<String>,
    /// How the candidate compares with the baseline.
    pub verdict: Ruling,
    /// The number to maximise: baseline cost over candidate cost. 1 is no change.
    pub score: f64,
    /// How thorough the eval is.
    pub class: Class,
    /// `None` if the eval ended before it was read.
    pub candidate: Option<Provenance>,
    /// `None` if the eval ended before it was read.
    pub baseline: Option<Provenance>,
    /// Evals are ranked against each other only if they share this: a hash of their baseline, class,
    /// levels and rules.
    pub group: Option<String>,
    /// That group in words: its ladder, class and baseline, and whatever else sets it apart.
    pub group_name: Option<String>,
    /// The geometric mean of the scores that its source has had in that group. The best goes by this, so running
    /// a program again cannot win by one lucky seed.
    pub pooled_score: Option<f64>,
    /// How many evals that mean is of. One that a busy host left inconclusive is left out.
    pub pooled_evals: usize,
    /// The candidate's highest on any level.
    pub extra_load: Option<f64>,
    /// Why it has no group.
    pub unranked: Option<&'static str>,
    /// Whether it is the best of its group.
    pub best: bool,
    /// Whether it may be kept. Once pooled, most of its source's evals must say so.
    #[serde(skip)]
    pub(crate) keepable: bool,
    /// Its ladder, or else its levels.
    #[serde(skip)]
    pub(crate) ladder: String,
    /// Whether a busy host is all that it shows.
    #[serde(skip)]
    is_spoiled: bool,
    #[serde(skip)]
    terms: Option<Terms>,
}

/// The output of `tailbench history --json`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct History {
    /// `tailbench.history.v1`.
    pub schema: &'static str,
    /// Oldest first.
    pub evals: Vec<Entry>,
    /// The id of the best of each group that has an improvement, the most recent last.
    pub best: Vec<String>,
    /// The folders that could not be read, and why.
    pub unreadable: Vec<String>,
}

fn hash(program: &Option<Provenance>) -> &str {
    let hash = program
        .as_ref()
        .and_then(|program| program.program_sha256.as_deref());
    hash.unwrap_or_default()
}

/// What an eval must share with another to be ranked against it, or why it is not ranked.
fn terms(folder: &Path, verdict: &Verdict) -> Result<Result<Terms, &'static str>, Unreadable> {
    if verdict.levels.is_empty() {
        return Ok(Err("it reached no comparison"));
    }
    let stored = StoredEval::read(folder)?;
    let plan = &stored.plan;
    if !plan.whole_ladder {
        return Ok(Err("it was not on the whole ladder"));
    } else if verdict.issued_seed {
        return Ok(Err("its seed was issued, which does not prove it fresh"));
    } else if !verdict.fresh_seed {
        return Ok(Err("its seed was given"));
    }
    let levels = Vec::from_iter(
        plan.levels
            .iter()
            .map(|level| (&*level.level, &*level.scenario_hash)),
    );
    let rules = stored.rules()?;
    let mut terms = Terms::new(hash(&verdict.baseline), &rules, &levels);
    terms.set("class", format!("the {} class", verdict.class));
    let up_to = plan
        .max_seeds
        .map(|most| format!(" to {most}"))
        .unwrap_or_default();
    terms.set("seeds", format!("{}{up_to} seeds", plan.seeds));
    let workload = rules.workload(verdict.class);
    let length = match (workload.calm_window, workload.window) {
        (_, None) => "the whole level".into(),
        (None, Some(full)) => format!("{} s", full.duration.secs()),
        (Some(calm), Some(full)) => {
            format!("{} s to {} s", calm.duration.secs(), full.duration.secs())
        }
    };
    terms.set("wall", format!("{} wall replays of {length}", plan.repeats));
    Ok(Ok(terms))
}

/// `None` for a shard.
fn entry(folder: &Path) -> Result<Option<Entry>, Unreadable> {
    let verdict = Verdict::read(folder)?;
    if verdict.shard.is_some() {
        return Ok(None);
    }
    let terms = terms(folder, &verdict)?;
    Ok(Some(Entry {
        group: terms.as_ref().ok().map(Terms::id),
        group_name: None,
        ladder: terms
            .as_ref()
            .ok()
            .and_then(Terms::ladder)
            .unwrap_or_else(|| {
                Vec::from_iter(verdict.levels.iter().map(|level| &*level.level)).join(", ")
            }),
        pooled_score: None,
        pooled_evals: 0,
        extra_load: verdict.extra_load().map(|(extra, _)| extra),
        unranked: terms.as_ref().err().copied(),
        terms: terms.ok(),
        best: false,
        keepable: verdict.is_keepable(),
        is_spoiled: verdict.gates.regression != Gate::Fail
            && verdict
                .levels
                .iter()
                .any(|level| level.reason == Reason::Disturbed),
        run_id: verdict.run_id,
        note: verdict.note,
        verdict: verdict.verdict,
        score: verdict.score,
        class: verdict.class,
        candidate: verdict.candidate,
        baseline: verdict.baseline,
    }))
}

/// Pools each source's evals in one group, and marks the first keepable eval of the best source.
fn rank(group: Vec<&mut Entry>) {
    let mut by_source = BTreeMap::<String, Vec<&mut Entry>>::new();
    for entry in group {
        by_source
            .entry(hash(&entry.candidate).into())
            .or_default()
            .push(entry);
    }
    let mut leader: Option<&mut Entry> = None;
    for mut evals in by_source.into_values() {
        let decided = || evals.iter().filter(|entry| !entry.is_spoiled);
        let count = decided().count();
        let pooled = (count > 0).then(|| mean(decided().map(|entry| entry.score.ln())).exp());
        let is_keepable =
            2 * decided().filter(|entry| entry.keepable).count() > count && pooled > Some(1.0);
        for entry in &mut evals {
            entry.pooled_score = pooled;
            entry.pooled_evals = count;
            entry.keepable &= is_keepable;
        }
        if leader
            .as_ref()
            .is_none_or(|leader| pooled > leader.pooled_score)
        {
            leader = evals.into_iter().find(|entry| entry.keepable).or(leader);
        }
    }
    if let Some(leader) = leader {
        leader.best = true;
    }
}

/// Reads every eval under `results`. A damaged folder is named, and hides no other.
pub fn history(results: &Path) -> History {
    let mut evals = Vec::new();
    let mut unreadable = Vec::new();
    for folder in Stored::Eval.all(results) {
        match entry(&folder) {
            Ok(entry) => evals.extend(entry),
            Err(why) => unreadable.push(why.to_string()),
        }
    }
    let mut groups = BTreeMap::<Terms, Vec<&mut Entry>>::new();
    for entry in &mut evals {
        if let Some(terms) = entry.terms.take() {
            groups.entry(terms).or_default().push(entry);
        }
    }
    let (all, members): (Vec<Terms>, Vec<_>) = groups.into_iter().unzip();
    let all = Vec::from_iter(&all);
    for (terms, mut group) in all.iter().zip(members) {
        let name = terms.in_words(&all);
        for entry in &mut group {
            entry.group_name = Some(name.clone());
        }
        rank(group);
    }
    let best = evals
        .iter()
        .filter(|entry| entry.best)
        .map(|entry| entry.run_id.clone())
        .collect();
    History {
        schema: "tailbench.history.v1",
        evals,
        best,
        unreadable,
    }
}
