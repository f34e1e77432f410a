//! A verdict in the forms that other tools read.

pub(crate) mod csv;
mod junit;
mod markdown;
pub(crate) mod table;

pub(crate) use self::junit::nothing_to_judge;
use crate::store::{Verdict, VerdictKind};

/// How to print a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One JSON object
    #[default]
    Json,
    /// `METRIC score=…`, or nothing for an invalid candidate
    Metric,
    /// For a job summary or a comment
    Markdown,
    /// JUnit XML, with a test for each level and gate
    Junit,
    /// Flat numbers for a benchmark's runner. An invalid candidate gets 0, and an error nothing
    Reward,
}

impl Format {
    /// `verdict` in this form.
    pub fn render(self, verdict: &Verdict) -> String {
        match self {
            Self::Json => verdict.to_json().to_string(),
            Self::Metric if verdict.is_valid() => format!("METRIC score={:.6}", verdict.score),
            Self::Metric => String::new(),
            Self::Markdown => markdown::render(verdict),
            Self::Junit => junit::render(verdict),
            Self::Reward if verdict.verdict == VerdictKind::Error => String::new(),
            Self::Reward => reward(verdict),
        }
    }
}

fn reward(verdict: &Verdict) -> String {
    // A level that regressed on a disturbed host has the warning alone.
    let is_disturbed = verdict
        .warnings
        .iter()
        .any(|note| note.code == "noisy_host");
    let mut numbers = serde_json::json!({
        "reward": if verdict.is_valid() { verdict.score } else { 0.0 },
        "score": verdict.score,
        "valid": u8::from(verdict.is_valid()),
        "extra_load": verdict.extra_load().map_or(0.0, |(extra, _)| extra),
        "disturbed": u8::from(is_disturbed),
    });
    if let Some(ceiling) = verdict.ceiling {
        numbers["ceiling_share"] = if verdict.is_valid() {
            ceiling.share
        } else {
            0.0
        }
        .into();
    }
    super::verdict::rounded(&numbers).to_string()
}
