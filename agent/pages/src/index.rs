//! Every stored result, and the progress of the best score.

use maud::html;

use crate::chart::{Chart, Scale};
use crate::parts::{document, number, warnings};

/// One stored result.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The name of its result folder.
    pub run_id: String,
    /// Such as `run` or `quick eval`.
    pub kind: String,
    /// Its verdict or its main figure, in words.
    pub outcome: String,
    /// The number to maximise: baseline cost over candidate cost. 1 is no change.
    pub score: Option<f64>,
    /// What the change tries, from `--note`.
    pub note: String,
    /// Scores compare only within one.
    pub group: Option<String>,
    /// Whether it may be the best.
    pub keepable: bool,
    /// Whether it is the best of its group.
    pub best: bool,
    /// Whether its report is beside the index.
    pub has_page: bool,
}

fn progress(group: &[&Entry]) -> Chart {
    let mut best = 1.0;
    let mut steps = vec![(0.0, 1.0)];
    let mut scores = Vec::new();
    for (count, entry) in (1..).map(f64::from).zip(group) {
        let score = entry.score.unwrap_or(0.0);
        scores.push((count, score));
        steps.push((count, best));
        best = if entry.keepable {
            score.max(best)
        } else {
            best
        };
        steps.push((count, best));
    }
    let title = format!(
        "The best so far on {}",
        group[0].group.as_deref().unwrap_or_default()
    );
    Chart::new(title, ("evals", Scale::Linear), ("score", Scale::Linear))
        .line("best", steps)
        .dots("each eval", scores)
}

/// The page for `entries`, which are oldest first.
pub fn index(entries: &[Entry], unreadable: &[String]) -> String {
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    for entry in entries.iter().filter(|entry| entry.group.is_some()) {
        match groups
            .iter_mut()
            .find(|group| group[0].group == entry.group)
        {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    let link = |entry: &Entry| {
        entry
            .run_id
            .bytes()
            .map(|byte| {
                if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
                    char::from(byte).into()
                } else {
                    format!("%{byte:02X}")
                }
            })
            .collect::<String>()
    };
    let body = html! {
        h1 { "Results" }
        (warnings(unreadable))
        @if entries.is_empty() { p { "Nothing is stored yet. Run " code { "tailbench eval" } "." } } @else {
            .grid { @for group in groups.iter().rev().take(12) { (progress(group)) } }
            p.note { "Scores compare only within a group: whole-ladder evals on fresh seeds, with one baseline, class and rules. " code { "tailbench report RUN_ID" } " writes a result's own page, and the next index links to it." }
            .scroll { table {
                thead { tr { th { "result" } th { "kind" } th { "outcome" } th { "score" } th { "note" } } }
                tbody { @for entry in entries.iter().rev() { tr {
                    td { @if entry.has_page { a href={ "./" (link(entry)) ".html" } { (entry.run_id) } } @else { (entry.run_id) } }
                    td { (entry.kind) }
                    td { (entry.outcome) }
                    td { @if let Some(score) = entry.score { (number(score)) } @if entry.best { " " span.badge.improved { "best" } } }
                    td { (entry.note) }
                } } }
            } }
        }
    };
    document("Results", body)
}
