//! A candidate against its baseline.

use maud::{Markup, html};
use tailbench_ladder::judge::{Figures, HeldOut, Holdout, LevelVerdict};
use tailbench_model::Seed;
use tailbench_studies::explain::series::tail_curve;
use tailbench_studies::explain::{Explanation, Trace};

use crate::elements::{document, facts, number, table, warnings};
use crate::run::{details, tail_chart};

/// One level's part of the page, drawn so that its traces need not be kept.
pub struct Section {
    name: String,
    findings: Vec<String>,
    tails: Markup,
    details: Markup,
}

/// Both tails on the level `name`, and the candidate's in detail.
pub fn level(
    name: &str,
    clock: &str,
    draw: Option<Seed>,
    baseline: &Trace,
    candidate: &Trace,
    explanation: &Explanation,
) -> Section {
    let tails = |title: String| {
        tail_chart(title, candidate)
            .line("candidate", tail_curve(candidate))
            .line("baseline", tail_curve(baseline))
    };
    let of_draw = draw.map(|seed| format!("On the candidate's worst draw, the seed {seed}: "));
    let of_draw = of_draw.unwrap_or_default();
    let findings = explanation.findings.iter();
    let replays = match draw {
        Some(seed) => format!("the candidate's worst draw, the seed {seed}"),
        None => format!("{} {clock} replay(s) of each", candidate.replays()),
    };
    Section {
        name: name.into(),
        findings: findings
            .map(|one| format!("{of_draw}{}", one.message))
            .collect(),
        tails: html! { (tails(format!("{name}: {replays}"))) },
        details: html! { details.level { summary { (name) } (details(tails("Both tails".into()), candidate, explanation)) } },
    }
}

pub struct EvalPage<'a> {
    pub run_id: &'a str,
    /// The verdict's own word.
    pub word: String,
    /// What happened, then what to do next.
    pub summary: &'a str,
    /// Short phrases for the heading.
    pub facts: Vec<String>,
    pub warnings: Vec<String>,
    /// One for each level, in the ladder's order.
    pub levels: &'a [LevelVerdict],
    /// How it did on unseen levels, if they were run.
    pub holdout: Option<&'a Holdout>,
    pub sections: Vec<Section>,
    /// In unified form.
    pub diff: Option<String>,
}

impl EvalPage<'_> {
    /// Each line once, with the levels that it is of. A level's findings stand for its diagnosis, which is the first of them.
    fn diagnoses(&self) -> Vec<(&str, Vec<&str>)> {
        let mut all: Vec<(&str, Vec<&str>)> = Vec::new();
        for level in self.levels {
            let section = self
                .sections
                .iter()
                .find(|section| section.name == level.level && !section.findings.is_empty());
            for line in section.map_or(level.diagnosis.as_slice(), |section| &section.findings) {
                match all.iter_mut().find(|(known, _)| known == line) {
                    Some((_, levels)) => levels.push(&level.level),
                    None => all.push((line, vec![&level.level])),
                }
            }
        }
        all
    }

    pub fn render(&self) -> String {
        let line_kind = |line: &str| match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] => "place",
            [b'+', ..] => "added",
            [b'-', ..] => "removed",
            _ => "",
        };
        let body = html! {
            h1 { span class={ "badge " (self.word) } { (self.word) } " " (self.run_id) }
            (facts(&self.facts))
            p { (self.summary) }
            (warnings(&self.warnings))
            @if !self.levels.is_empty() {
                h2 { "The change in cost" }
                (deltas(self.levels))
                (figures(self.levels))
                @if self.levels.iter().flat_map(|level| [level.baseline, level.candidate]).flatten().any(|side| side.failure_rate() > 0.0) {
                    p.note { "* Not a real time: it includes the penalty for requests that failed." }
                }
                @for (level, rest) in self.levels.iter().filter_map(|level| Some((&level.level, level.rest?))) {
                    p.note { (format!("On {level}, both programs failed {}% of requests. On the others the baseline's cost is {} ms, and the change {:+.1}%.", number(rest.left_out * 100.0), number(rest.baseline_cost), rest.cost_pct)) }
                }
                @for (line, levels) in self.diagnoses() { p.finding { b { (levels.join(", ")) } " " (line) } }
                @if let Some(holdout) = self.holdout { h2 { "Unseen levels" } (unseen(holdout)) }
                @if self.sections.is_empty() {
                    p.note { code { "tailbench report " (self.run_id) } " replays this eval, and adds its tails and its slowest requests." }
                } @else {
                    h2 { "The tails" }
                    p.note { "A request that is not ok counts as the penalty." }
                    .grid { @for section in &self.sections { (section.tails) } }
                    h2 { "The candidate, level by level" }
                    @for section in &self.sections { (section.details) }
                }
            }
            @if let Some(diff) = &self.diff {
                h2 { "The source" }
                @if diff.is_empty() { p { "The two programs are the same." } } @else {
                    pre.diff { @for line in diff.lines() { span class=(line_kind(line)) { (line) "\n" } } }
                }
            }
        };
        document(self.run_id, body)
    }
}

/// Each level's interval, over the band that noise and the smallest change that counts cover.
fn deltas(levels: &[LevelVerdict]) -> Markup {
    let in_percent = |level: &LevelVerdict| {
        let delta = level.delta?;
        let cost = level.baseline?.cost.max(1e-9);
        Some((
            delta.cost_pct,
            delta.cost_interval.map(|end| 100.0 * end / cost),
            level.noise.detectable_pct?,
        ))
    };
    let all = levels.iter().filter_map(in_percent);
    let ends = all.flat_map(|(_, [low, high], noise)| [low, high, -noise, noise]);
    let least = ends.clone().fold(-1.0, f64::min) * 1.05;
    let most = ends.fold(1.0, f64::max) * 1.05;
    let span = |from: f64, to: f64| {
        format!(
            "left:{:.2}%;width:{:.2}%",
            100.0 * (from - least) / (most - least),
            100.0 * (to - from) / (most - least)
        )
    };
    html! {
        figure {
            .waterfall.deltas { @for level in levels {
                span { (level.level) }
                @if let Some((delta, [low, high], noise)) = in_percent(level) {
                    .track { i.noise style=(span(-noise, noise)) {} b.answer style=(span(0.0, 0.0)) {} i class={ "interval " (level.verdict) } style=(span(low, high)) {} }
                    span { (format!("{delta:+.1}% ± {:.1} ", high - delta)) (level.verdict) }
                } @else { .track {} span { (level.verdict) } }
            } }
            .legend { span { i.improved {} "95% interval; left is better" } span { i.noise {} "too small to count" } span { i.answer {} "no change" } }
        }
    }
}

/// A time of the tail, with a mark if the penalty is in it.
fn marked(ms: f64, figures: Figures) -> String {
    let has_penalty = figures.failure_rate() > 0.0;
    number(ms) + if has_penalty { "*" } else { "" }
}

fn figures(levels: &[LevelVerdict]) -> Markup {
    let row = |level: &LevelVerdict| {
        let both = |show: fn(Figures) -> String| match level.baseline.zip(level.candidate) {
            Some((before, after)) => format!("{} → {}", show(before), show(after)),
            None => "-".into(),
        };
        vec![
            level.level.clone(),
            both(|side| marked(side.cvar_99, side)),
            both(|side| marked(side.cost, side)),
            both(|side| number(side.p50)),
            both(|side| side.mean.map_or("-".into(), |mean| marked(mean, side))),
            both(|side| format!("{:.2}", side.ok_rate * 100.0)),
            both(|side| number(side.partial_rate * 100.0)),
            both(|side| number(side.calls_per_request)),
            both(|side| {
                side.extra_load
                    .map_or("-".into(), |extra| number(extra * 100.0))
            }),
            level.noise.seed_sd.map_or("-".into(), number),
            level.noise.replay_sd.map_or("-".into(), number),
        ]
    };
    let header = [
        "level",
        "cvar_99 ms",
        "cost ms",
        "p50 ms",
        "mean ms",
        "ok %",
        "partial %",
        "calls",
        "extra load %",
        "seed noise ms",
        "replay noise ms",
    ];
    table(&header, levels.iter().map(row), 1)
}

fn unseen(holdout: &Holdout) -> Markup {
    let gain = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| number(ratio) + "x");
    let row = |level: &HeldOut| {
        vec![
            level.level.clone(),
            gain(level.seen_ratio),
            gain(level.ratio),
            if level.overfit {
                "overfit".into()
            } else {
                level.verdict.to_string()
            },
        ]
    };
    let header = ["siblings of", "gain seen", "gain unseen", "verdict"];
    table(&header, holdout.levels.iter().map(row), 1)
}
