//! Every stored eval, and who leads each group, for people.

use tailbench_frontend::Provenance;
use tailbench_pages::Part;

use super::view::Presented;
use crate::store::formats::table;
use crate::store::history::{BEST_PREFIX, Entry, History};

impl Presented for History {
    fn parts(&self) -> Vec<Part> {
        parts(self)
    }

    fn json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn warnings(&self) -> Vec<String> {
        self.unreadable.clone()
    }
}

fn hash(program: Option<&Provenance>) -> String {
    program
        .and_then(|program| program.program_sha256.as_ref()?.get(..8))
        .unwrap_or("-")
        .into()
}

/// The last in a chain of evals on the same ladder, each of which beat the one before, from the program of `entry` on.
fn successor<'a>(history: &'a History, entry: &'a Entry) -> Option<&'a Entry> {
    let hash = |program: &'a Option<Provenance>| program.as_ref()?.program_sha256.as_ref();
    let mut leader = entry;
    for step in history
        .evals
        .iter()
        .filter(|step| step.best && step.ladder == entry.ladder)
    {
        if hash(&step.baseline).is_some_and(|baseline| Some(baseline) == hash(&leader.candidate)) {
            leader = step;
        }
    }
    (hash(&leader.candidate) != hash(&entry.candidate)).then_some(leader)
}

/// Who leads `group`, in words.
fn standing(history: &History, group: &str) -> String {
    let of = |entry: &Entry| {
        let pooled = entry.pooled_score.unwrap_or(entry.score);
        format!(
            "{}, with a score of {} over {} eval(s)",
            entry.run_id,
            table::score(pooled, entry.pooled_interval),
            entry.pooled_evals
        )
    };
    let members = || {
        let evals = history.evals.iter();
        evals.filter(|entry| entry.group.as_deref() == Some(group))
    };
    if let Some(best) = members().find(|entry| entry.best) {
        return match successor(history, best) {
            Some(last) => format!(
                "Best against this baseline: {}. It has been beaten in steps, last by {}.",
                of(best),
                last.run_id
            ),
            None => format!("Best so far: {}.", of(best)),
        };
    }
    let Some(tie) = history.ties.iter().find(|tie| tie.group == group) else {
        return "Nothing has improved on the baseline.".into();
    };
    let tied = tie.run_ids.iter().filter_map(|id| {
        let entry = members().find(|entry| entry.run_id == *id)?;
        Some(format!("\n    {}", of(entry)))
    });
    let next = match &tie.settle {
        Some(command) => {
            format!("To settle it, run this eval and then `history` again:\n    {command}")
        }
        None if members().any(|entry| {
            entry
                .candidate
                .as_ref()
                .is_some_and(|one| one.command.is_some() && one.git_dirty)
        }) =>
        {
            "To settle it, commit each, and run `tailbench eval --branch ONE --base OTHER`.".into()
        }
        None => "Evals of one against another found none better than the first.".into(),
    };
    format!(
        "No best: these cannot be told apart.{}\n  {next}",
        String::from_iter(tied)
    )
}

fn parts(history: &History) -> Vec<Part> {
    if history.evals.is_empty() {
        return vec![Part::Text("No eval is stored yet.".into())];
    }
    let row = |entry: &Entry| {
        let note = entry
            .note
            .as_deref()
            .unwrap_or_default()
            .replace(char::is_control, " ");
        let group = entry.group.as_deref().map_or("-".into(), |group| {
            let mark = match (entry.best, entry.tied) {
                (true, _) => " best",
                (_, true) => " tied",
                _ => "",
            };
            format!("{}{mark}", &group[..4])
        });
        let candidate = hash(entry.candidate.as_ref());
        let baseline = hash(entry.baseline.as_ref());
        vec![
            entry.run_id.clone(),
            entry.class.to_string(),
            entry.verdict.to_string(),
            table::score(entry.score, entry.score_interval),
            table::extra_load(entry.extra_load),
            candidate,
            baseline,
            group,
            note,
        ]
    };
    let header = [
        "eval",
        "class",
        "verdict",
        "score (95%)",
        "extra load %",
        "candidate",
        "baseline",
        "group",
        "note",
    ];
    let mut lines = Vec::new();
    let mut named = std::collections::BTreeSet::new();
    for entry in history
        .evals
        .iter()
        .filter(|entry| entry.group.is_some() && named.insert(&entry.group))
    {
        let id = entry.group.as_deref().unwrap_or_default();
        let standing = standing(history, id);
        lines.push(format!(
            "Group {} is {}.\n  {standing}",
            &id[..4],
            entry.group_name.as_deref().unwrap_or_default()
        ));
    }
    let is_a_step = |entry: &Entry| {
        let baseline = entry.baseline.as_ref();
        baseline.is_some_and(|one| one.program_variant.starts_with(BEST_PREFIX))
    };
    lines.extend(history.evals.iter().any(is_a_step).then(|| {
        "A score from `--base best` is a step over an earlier best, so a small one there beats a large one against the baseline.".into()
    }));
    lines.push("Only whole-ladder evals on fresh seeds are ranked, and only within a group: one baseline, class and rules. The evals of one source are pooled.".into());
    vec![
        Part::table("", &header, history.evals.iter().map(row), header.len()),
        Part::Text(lines.join("\n")),
    ]
}
