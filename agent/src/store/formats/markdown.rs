//! A verdict in Markdown. What a candidate's author chose is quoted as code.

use tailbench_ladder::judge::LevelVerdict;
use tailbench_pages::Part;
use tailbench_pages::markdown::{code, plain};

use super::table;
use crate::store::Verdict;

fn levels(levels: &[LevelVerdict]) -> String {
    let header = [&table::LEVEL_HEADER[..], &["detectable %"]].concat();
    let row = |level: &LevelVerdict| {
        let detectable = level.noise.detectable_pct;
        let mut cells = table::level_row(level);
        cells.push(detectable.map_or("-".into(), |percent| format!("{percent:.1}")));
        cells
    };
    Part::table("", &header, levels.iter().map(row), 2).markdown()
}

pub fn render(verdict: &Verdict) -> String {
    let mut parts = vec![format!("### tailbench: {}", verdict.verdict)];
    if !verdict.levels.is_empty() {
        parts.extend([plain(&verdict.summary), levels(&verdict.levels)]);
    } else if verdict.error.is_none() {
        parts.push(plain(&verdict.summary));
    }
    let mut items = Vec::from_iter(table::diagnoses(verdict).map(|line| plain(&line)));
    if let Some(problem) = &verdict.error {
        items.push(format!(
            "**Exit {}:** {} {}",
            problem.code.exit(),
            code(&problem.message),
            code(&problem.hint)
        ));
        items.extend(
            problem
                .log
                .iter()
                .map(|log| format!("Its log ends: {}", code(log))),
        );
        items.extend(
            problem
                .paths
                .iter()
                .map(|path| format!("Path: {}", code(path))),
        );
        items.extend(
            problem
                .diagnostics
                .iter()
                .skip(1)
                .map(|diagnostic| format!("Also: {}", code(&diagnostic.to_string()))),
        );
    }
    items.extend(
        verdict
            .warnings
            .iter()
            .map(|warning| format!("Warning: {}", code(&warning.message))),
    );
    items.extend(
        verdict
            .note
            .iter()
            .map(|note| format!("Note: {}", code(note))),
    );
    if let Some((candidate, baseline)) = verdict.candidate.as_ref().zip(verdict.baseline.as_ref()) {
        items.push(format!(
            "{} against {}: score {}",
            code(&candidate.program_variant),
            code(&baseline.program_variant),
            table::score_of(verdict)
        ));
    }
    let gates = verdict
        .gates
        .named()
        .map(|(name, gate)| format!("{name} {gate}"));
    items.push(format!("Gates: {}", gates.join(", ")));
    let seed = verdict
        .seed
        .map(|seed| format!(", seed {seed}"))
        .unwrap_or_default();
    items.push(format!(
        "Class {}{seed}, on a {} host: {}",
        verdict.class,
        verdict.host.environment,
        code(&verdict.run_id)
    ));
    parts.push(format!("- {}", items.join("\n- ")));
    parts.join("\n\n")
}
