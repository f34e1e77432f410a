//! Every stored result, and the progress of the best score.

use maud::{Markup, html};

use crate::chart::{Chart, Scale};
use crate::elements::{document, escaped, number, table, warnings};

/// One stored result.
#[derive(Clone, Debug, Default)]
pub struct Entry {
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
    /// Why an eval has no group.
    pub unranked: Option<&'static str>,
    /// Whether it may be the best.
    pub keepable: bool,
    /// Whether it is the best of its group.
    pub best: bool,
    /// The program or the agent.
    pub program: String,
    /// The ladder, the levels or the scenario.
    pub ladder: String,
    /// A short name for its group.
    pub group_id: String,
    /// The geometric mean of its source's scores in that group, by which the best is chosen.
    pub pooled_score: Option<f64>,
}

/// Whether a group has programs to keep, and yet no best.
fn is_tied(group: &[&Entry]) -> bool {
    group.iter().any(|entry| entry.keepable) && !group.iter().any(|entry| entry.best)
}

fn progress(group: &[&Entry]) -> Chart {
    let mut best = 1.0;
    let mut steps = vec![(0.0, 1.0)];
    let mut scores = Vec::new();
    for (count, entry) in (1..).map(f64::from).zip(group) {
        let score = entry.score.unwrap_or(0.0);
        scores.push((count, score));
        steps.push((count, best));
        if entry.keepable {
            best = entry.pooled_score.unwrap_or(score).max(best);
        }
        steps.push((count, best));
    }
    let title = format!(
        "The highest score so far in group {}: {}",
        group[0].group_id,
        group[0].group.as_deref().unwrap_or_default()
    );
    Chart::new(title, ("evals", Scale::Linear), ("score", Scale::Linear))
        .line("highest", steps)
        .dots("each eval", scores)
}

fn rows<'a>(all: impl Iterator<Item = &'a Entry>, pages: &str) -> Markup {
    let row = |entry: &Entry| {
        vec![
            html! { a href={ (pages) (escaped(&entry.run_id)) ".html" } { (entry.run_id) } },
            html! { (entry.note) },
            html! { @if let Some(score) = entry.score { (number(score)) } @if entry.best { " " span.badge.improved { "best" } } },
            html! { @if let Some(score) = entry.pooled_score { (number(score)) } },
            html! { (entry.kind) },
            html! { (entry.program) },
            html! { (entry.ladder) },
            html! { @if let Some(why) = entry.unranked { "unranked: " (why) } @else if entry.group.is_some() { span title=[&entry.group] { (entry.group_id) } } },
            html! { (entry.outcome) },
        ]
    };
    let header = [
        "result", "note", "score", "pooled", "kind", "program", "ladder", "group", "outcome",
    ];
    table(&header, all.map(row), header.len())
}

/// The page for `all`, which are oldest first. The addresses of their own pages start with `pages`.
pub fn index(all: &[Entry], unreadable: &[String], pages: &str) -> String {
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    for entry in all.iter().filter(|entry| entry.group.is_some()) {
        match groups
            .iter_mut()
            .find(|group| group[0].group == entry.group)
        {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    let is_best = |entry: &&Entry| entry.best;
    let body = html! {
        h1 { "Results" }
        (warnings(unreadable))
        @if all.is_empty() {
            p { "Nothing is stored yet. Run " code { "tailbench eval" } "." }
        } @else {
            p.note { "The best of each group comes first, and then the newest. Scores compare only within a group: whole-ladder evals on fresh seeds, with one baseline, class and rules. The best goes by the pooled score, which is over all evals of one source, and must lead by more than luck." }
            @for group in groups.iter().rev().filter(|group| is_tied(group)) {
                p.finding { "Group " (group[0].group_id) " has no best: its top programs cannot be told apart. " code { "tailbench history" } " lists them, with the eval that would settle it." }
            }
            (rows(all.iter().rev().filter(is_best).chain(all.iter().rev().filter(|entry| !is_best(entry))), pages))
            .grid { @for group in groups.iter().rev().take(12) { (progress(group)) } }
        }
    };
    document("Results", body)
}
