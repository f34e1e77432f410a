//! A verdict in the forms that other tools read.

mod junit;
pub(crate) mod markdown;
pub(crate) mod table;

pub(crate) use self::junit::nothing_to_judge;
use crate::results::Verdict;

/// How to print a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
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
        }
    }
}
