//! Every stored eval, and the best so far. The result folders are the only record, so there is no index
//! to go stale.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tailbench_ladder::Class;
use tailbench_model::sha256_hex;
use tailbench_runner::{Problem, Provenance};

use crate::results::eval_folder::EvalFile;
use crate::results::stored::{Stored, Unreadable};
use crate::results::{Gate, Ruling, Verdict, stored};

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
    /// Why it has no group.
    pub unranked: Option<&'static str>,
    /// Whether it is the best of its group.
    pub best: bool,
    #[serde(skip)]
    pub(crate) keepable: bool,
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

/// One stored eval, whole.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Shown {
    /// The format and its version.
    pub schema: &'static str,
    /// As it was stored.
    pub verdict: Verdict,
    /// From the baseline to the candidate, in unified form. `None` if the eval ended before it had both.
    pub diff: Option<String>,
    /// Set if a stored source is missing or has changed, in which case there is no diff.
    pub error: Option<Problem>,
}

/// The eval folders under `results`, oldest first, each with its verdict. Shards are left out.
fn verdicts(results: &Path) -> impl Iterator<Item = (PathBuf, Result<Verdict, Unreadable>)> {
    Stored::Eval.all(results).filter_map(|folder| {
        let verdict = Verdict::read(&folder);
        let is_shard = verdict
            .as_ref()
            .is_ok_and(|verdict| verdict.shard.is_some());
        (!is_shard).then_some((folder, verdict))
    })
}

/// The earlier evals under `results` whose candidate had this hash, oldest first.
pub(crate) fn tries(results: &Path, candidate: &Provenance) -> Vec<Verdict> {
    let same = |verdict: &Verdict| {
        verdict
            .candidate
            .as_ref()
            .is_some_and(|earlier| earlier.program_sha256 == candidate.program_sha256)
    };
    // One that ended for another reason says nothing of the source.
    let judged =
        |verdict: &Verdict| verdict.verdict != Ruling::Error && verdict.gates.guard != Gate::Fail;
    verdicts(results)
        .filter_map(|(_, verdict)| verdict.ok())
        .filter(same)
        .filter(judged)
        .collect()
}

fn entry(folder: &Path, verdict: Verdict) -> Result<Entry, Unreadable> {
    let compared = !verdict.levels.is_empty();
    let plan: Option<EvalFile> = compared
        .then(|| stored::json(folder, "eval.json"))
        .transpose()?;
    let reasons = [
        (!compared, "it reached no comparison"),
        (
            plan.as_ref().is_none_or(|plan| !plan.whole_ladder),
            "it was not on the whole ladder",
        ),
        (!verdict.fresh_seed, "its seed was given"),
    ];
    let unranked = reasons
        .into_iter()
        .find(|(holds, _)| *holds)
        .map(|(_, reason)| reason);
    let baseline = verdict
        .baseline
        .as_ref()
        .map(|baseline| &baseline.program_sha256);
    let shared = plan.map(|plan| {
        json!([
            baseline,
            verdict.class,
            plan.seeds,
            plan.repeats,
            plan.min_effect,
            plan.conditions()
        ])
    });
    Ok(Entry {
        group: shared
            .filter(|_| unranked.is_none())
            .map(|shared| sha256_hex(shared.to_string())[..12].into()),
        unranked,
        best: false,
        keepable: verdict.is_keepable(),
        run_id: verdict.run_id,
        note: verdict.note,
        verdict: verdict.verdict,
        score: verdict.score,
        class: verdict.class,
        candidate: verdict.candidate,
        baseline: verdict.baseline,
    })
}

/// Reads every eval under `results`. A damaged folder is named, and hides no other.
pub fn history(results: &Path) -> History {
    let mut evals = Vec::new();
    let mut unreadable = Vec::new();
    for (folder, verdict) in verdicts(results) {
        match verdict.and_then(|verdict| entry(&folder, verdict)) {
            Ok(entry) => evals.push(entry),
            Err(why) => unreadable.push(why.to_string()),
        }
    }
    let mut leaders = std::collections::BTreeMap::<String, usize>::new();
    for (index, entry) in evals.iter().enumerate().filter(|(_, entry)| entry.keepable) {
        if let Some(leader) = entry
            .group
            .clone()
            .map(|group| leaders.entry(group).or_insert(index))
            && entry.score > evals[*leader].score
        {
            *leader = index;
        }
    }
    leaders
        .into_values()
        .for_each(|index| evals[index].best = true);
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

/// Reads the eval `given`, by its id under `results` or by its path from `here`.
pub fn show(here: &Path, results: &Path, given: &Path) -> Result<Shown, Problem> {
    let folder = stored::find(here, results, given)?;
    let verdict = Verdict::read(&folder)?;
    let diff = diff(&folder, &verdict);
    Ok(Shown {
        schema: "tailbench.show.v1",
        verdict,
        diff: diff.as_ref().ok().cloned().flatten(),
        error: diff.err().map(Into::into),
    })
}

/// From the baseline of the eval in `folder` to its candidate, if it got as far as having both.
pub(crate) fn diff(folder: &Path, verdict: &Verdict) -> Result<Option<String>, Unreadable> {
    let [from, to] = ["baseline/main.rs", "candidate/main.rs"];
    if !folder.join("eval.json").exists() && verdict.levels.is_empty() {
        return Ok(None);
    }
    let read = |name, program: &Option<Provenance>| {
        let hash = program
            .as_ref()
            .and_then(|program| program.program_sha256.as_deref());
        stored::checked(folder, name, hash)
    };
    let before = read(from, &verdict.baseline)?;
    let after = read(to, &verdict.candidate)?;
    if before == after {
        return Ok(Some(String::new()));
    }
    let patch = git2::Patch::from_buffers(
        &before,
        Some(from.as_ref()),
        &after,
        Some(to.as_ref()),
        None,
    )
    .and_then(|mut patch| patch.to_buf())
    .map_err(|error| Unreadable::new(folder, error.message()))?;
    Ok(Some(String::from_utf8_lossy(&patch).into()))
}
