//! Tables for people.

use tailbench_ladder::judge::{Ceiling, Figures, HeldOut, LevelVerdict};
use tailbench_pages::Part;

use crate::store::Verdict;

/// As a percentage, with a decimal where that tells small loads apart.
pub fn extra_load(share: Option<f64>) -> String {
    match share.map(|share| share * 100.0) {
        None => "-".into(),
        Some(percent) if percent != 0.0 && percent.abs() < 20.0 => format!("{percent:.1}"),
        Some(percent) => format!("{percent:.0}"),
    }
}

/// A score, with its interval if it has one.
pub fn score(score: f64, interval: Option<[f64; 2]>) -> String {
    match interval {
        Some([low, high]) => format!("{score:.3} ({low:.3} to {high:.3})"),
        None => format!("{score:.3}"),
    }
}

/// A verdict's score, and on families how far that is towards the ceiling.
pub fn score_of(verdict: &Verdict) -> String {
    let way = verdict.ceiling.map(|Ceiling { score, share }| {
        format!(
            ", {:.0}% of the way to a ceiling of {score:.2}",
            share * 100.0
        )
    });
    score(verdict.score, verdict.score_interval) + &way.unwrap_or_default()
}

/// Its word, its summary, its table, its error and its warnings.
pub fn whole_verdict(whole: &Verdict) -> String {
    tailbench_pages::text(&verdict_parts(whole))
}

/// The same, for a page too.
pub fn verdict_parts(whole: &Verdict) -> Vec<Part> {
    let mut parts = vec![Part::Text(format!(
        "{}: {}, score {}\n{}",
        whole.run_id,
        whole.verdict,
        score_of(whole),
        whole.summary
    ))];
    if let Some(note) = &whole.note {
        parts.push(Part::Text(format!("note: {note}")));
    }
    if !whole.levels.is_empty() {
        parts.extend(levels(whole));
    }
    let diagnostics = whole.error.iter().flat_map(|problem| &problem.diagnostics);
    for diagnostic in diagnostics.skip(1) {
        parts.push(Part::Text(format!("also: {diagnostic}")));
    }
    for warning in &whole.warnings {
        parts.push(Part::Text(format!("warning: {}", warning.message)));
    }
    parts
}

/// Its levels, their diagnoses and their siblings.
pub fn levels(verdict: &Verdict) -> Vec<Part> {
    let row = |level: &HeldOut| {
        let ratio = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{ratio:.2}x"));
        let overfit = if level.overfit { ", overfit" } else { "" };
        vec![
            level.level.clone(),
            format!("{}{overfit}", level.verdict),
            ratio(level.seen_ratio),
            ratio(level.ratio),
        ]
    };
    let rows = verdict.levels.iter().map(level_row);
    let mut parts = vec![Part::table("", &LEVEL_HEADER, rows, 2)];
    parts.extend(Part::list("", diagnoses(verdict)));
    if let Some(holdout) = &verdict.holdout {
        let header = ["siblings of", "verdict", "gain seen", "gain unseen"];
        parts.push(Part::table("", &header, holdout.levels.iter().map(row), 2));
    }
    parts
}

pub fn diagnoses(verdict: &Verdict) -> impl Iterator<Item = String> {
    let levels = verdict.levels.iter();
    levels.filter_map(|level| Some(format!("{}: {}", level.level, level.diagnosis.as_ref()?)))
}

pub const LEVEL_HEADER: [&str; 10] = [
    "level",
    "verdict",
    "cvar_99 ms",
    "p50 ms",
    "ok %",
    "calls",
    "extra load %",
    "Δ cost ms",
    "Δ %",
    "overhead",
];

pub fn level_row(level: &LevelVerdict) -> Vec<String> {
    let both = |show: fn(Figures) -> String| match level.baseline.zip(level.candidate) {
        Some((before, after)) => format!("{} → {}", show(before), show(after)),
        None => "-".into(),
    };
    let ok = |side: Figures| {
        let [ok, partial] = [side.ok_rate, side.partial_rate].map(|rate| rate * 100.0);
        if partial > 0.0 {
            format!("{ok:.2} ({partial:.1} partial)")
        } else {
            format!("{ok:.2}")
        }
    };
    let delta = level.delta;
    let overhead = level.wall.and_then(|wall| wall.overhead);
    vec![
        level.level.clone(),
        level.verdict.to_string(),
        both(|side| format!("{:.1}", side.cvar_99)),
        both(|side| format!("{:.1}", side.p50)),
        both(ok),
        both(|side| format!("{:.2}", side.calls_per_request)),
        both(|side| extra_load(side.extra_load)),
        delta.map_or("-".into(), |delta| {
            let noise = delta.cost_interval[1] - delta.cost;
            format!("{:+.1} ± {noise:.1}", delta.cost)
        }),
        delta.map_or("-".into(), |delta| format!("{:+.1}", delta.cost_pct)),
        overhead.map_or("-".into(), |overhead| format!("{overhead:+.2}")),
    ]
}
