//! Loops side by side, by their scores on unseen levels.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_frontend::{Code, Problem, project};

use super::{Loop, Standing, standings};
use crate::project::{Context, Need, Project, Selection};
use crate::store::Gate;
use crate::store::formats::csv;
use crate::store::terms::Terms;
use crate::store::verdict::rounded;

/// The output of `tailbench loops --json`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Ranking {
    /// The format and its version.
    pub schema: &'static str,
    /// The best first, if they are ranked.
    pub loops: Vec<Loop>,
    /// One for each label, with its trials together. The best first, if they are ranked.
    pub agents: Vec<Standing>,
    /// Why they are not.
    pub error: Option<Problem>,
}

impl Loop {
    /// What it is ranked by: its last eval's score on unseen levels, or 1 if it kept nothing. No gain there makes up
    /// for a regression in that eval. `None` until it ends.
    pub fn unseen_score(&self) -> Option<f64> {
        let score = self.score?;
        let Some(verdict) = &self.verdict else {
            return Some(score);
        };
        let unseen = verdict
            .holdout
            .as_ref()
            .map_or(score, |holdout| holdout.score);
        let has_regressed = verdict.gates.regression == Gate::Fail;
        Some(if has_regressed {
            unseen.min(score)
        } else {
            unseen
        })
    }

    /// Whether its best broke a limit in its last eval.
    pub(crate) fn is_over_limit(&self) -> bool {
        self.verdict
            .as_ref()
            .is_some_and(|verdict| !verdict.is_valid())
    }
}

/// The loop's terms, from its own base, in the repository that holds `folder`.
pub(super) fn terms(record: &Loop, folder: &Path) -> Option<Terms> {
    let mut project = Project::open(folder, Some(&record.base), Need::Repository).ok()?;
    project.rules.limit_extra_load(record.max_extra_load);
    let levels = project.levels(&Selection::of(record.levels.clone())).ok()?;
    let (repo, base) = project.repository().ok()?;
    let baseline = match &project.rules.service {
        Some(rules) => crate::project::service::in_repository(repo, base, false, rules),
        None => project.base().program(),
    };
    let baseline = baseline.ok()?.provenance.program_sha256?;
    Some(Terms::of_loop(&baseline, &project.rules, &levels))
}

/// The loops of the repositories in `folders`, or of this one.
pub fn rank(folders: &[PathBuf], context: &Context<'_>) -> Result<Ranking, Problem> {
    let mut loops = Vec::new();
    let mut add = |folder: &Path, found: Vec<Loop>| {
        for mut record in found {
            record.terms = record.terms.take().or_else(|| terms(&record, folder));
            loops.push(record);
        }
    };
    if folders.is_empty() {
        add(&context.folder, Loop::all(&context.results(None))?);
    }
    let mut seen = BTreeSet::new();
    for given in folders {
        let folder = context.folder.join(given);
        let results = project::results(&folder, None);
        let found = Loop::all(&results)?;
        if found.is_empty() || !folder.is_dir() {
            return Err(Code::InvalidInput.problem(
                format!("there is no loop in {}", given.display()),
                "Name a repository in which `tailbench loop` has run.",
            ));
        }
        if seen.insert(results.canonicalize().unwrap_or(results)) {
            add(&folder, found);
        }
    }
    Ok(Ranking::of(loops))
}

impl Ranking {
    pub fn of(mut loops: Vec<Loop>) -> Self {
        let error = loops
            .iter()
            .skip(1)
            .find_map(|other| obstacle(&loops[0], other));
        if error.is_none() {
            let score = |record: &Loop| record.unseen_score().unwrap_or(-1.0);
            loops.sort_by(|a, b| {
                a.is_over_limit()
                    .cmp(&b.is_over_limit())
                    .then(score(b).total_cmp(&score(a)))
            });
        }
        Self {
            schema: "tailbench.loops.v1",
            agents: standings::of(&loops, error.is_none()),
            loops,
            error,
        }
    }

    /// A row for each agent.
    pub fn to_csv(&self) -> String {
        const COLUMNS: [(&str, &str); 18] = [
            ("label", "/label"),
            ("rank", "/rank"),
            ("tied", "/tied"),
            ("trials", "/trials"),
            ("unfinished", "/unfinished"),
            ("unseen_score", "/unseen_score"),
            ("unseen_low", "/unseen_interval/0"),
            ("unseen_high", "/unseen_interval/1"),
            ("over_limit", "/over_limit"),
            ("extra_load", "/extra_load"),
            ("evals", "/evals"),
            ("agent_s", "/agent_s"),
            ("waiting_s", "/waiting_s"),
            ("model", "/model"),
            ("input_tokens", "/input_tokens"),
            ("output_tokens", "/output_tokens"),
            ("cost_usd", "/cost_usd"),
            ("ceiling_share", "/ceiling_share"),
        ];
        let row = |agent: &Standing| {
            let json = rounded(agent);
            COLUMNS
                .map(|(_, pointer)| csv::cell(json.pointer(pointer)))
                .into()
        };
        csv::write(
            [COLUMNS.map(|(name, _)| name.into()).into()]
                .into_iter()
                .chain(self.agents.iter().map(row)),
        )
    }
}

fn obstacle(one: &Loop, other: &Loop) -> Option<Problem> {
    let why = match one.terms.as_ref().zip(other.terms.as_ref()) {
        Some((ours, theirs)) if ours == theirs => return None,
        Some((ours, theirs)) => {
            let names = Vec::from_iter(ours.differences(theirs));
            format!("they differ in {}", names.join(", "))
        }
        None => "the base of one of them is no longer in its repository".into(),
    };
    Some(Code::NoBaseline.problem(
        format!(
            "the loops `{}` and `{}` cannot be ranked: {why}",
            one.label, other.label
        ),
        "Rank only loops that started from one baseline, with the same levels and rules.",
    ))
}
