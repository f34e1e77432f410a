//! Every exit code, in one place.

use std::fmt::Display;
use std::process::ExitCode;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a command failed. Serialises as a verdict's `error.code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// A bug in tailbench.
    Internal,
    /// A bad flag.
    InvalidCli,
    /// A bad scenario, ref or file.
    InvalidInput,
    /// Something other than the program changed.
    GuardFail,
    /// An incorrect answer.
    ParityFail,
    /// The program did not build or start.
    TargetFail,
    /// It crashed, hung or ran out of time.
    RunFail,
    /// Stored results cannot be read.
    AggregateFail,
    /// Results cannot be written.
    PublishFail,
    /// With `--gate`: a regression or a broken limit.
    GateFail,
    /// Nothing to compare with.
    NoBaseline,
    /// SIGINT or SIGTERM.
    Canceled,
}

impl Code {
    /// The process's exit status.
    pub fn exit(self) -> u8 {
        match self {
            Self::Internal => 1,
            Self::InvalidCli => 2,
            Self::InvalidInput | Self::GuardFail => 3,
            Self::ParityFail => 4,
            Self::TargetFail => 5,
            Self::RunFail => 6,
            Self::AggregateFail => 7,
            Self::PublishFail => 8,
            Self::GateFail => 9,
            Self::NoBaseline => 10,
            Self::Canceled => 11,
        }
    }

    /// A problem of this kind.
    pub fn problem(self, message: impl Display, hint: impl Display) -> Problem {
        Problem {
            code: self,
            message: message.to_string(),
            hint: hint.to_string(),
            paths: Vec::new(),
            diagnostics: Vec::new(),
        }
    }
}

/// What went wrong and what to do about it: a verdict's `error`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Problem {
    pub code: Code,
    pub message: String,
    pub hint: String,
    /// The files that should not have changed, or been read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The first compiler errors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
}

/// One compiler error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Diagnostic {
    pub file: String,
    /// Counts from one. `None` for an error with no place, such as the linker's.
    pub line: Option<u64>,
    pub column: Option<u64>,
    pub message: String,
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place: String = [self.line, self.column]
            .into_iter()
            .flatten()
            .map(|n| format!(":{n}"))
            .collect();
        write!(f, "{}{place}: {}", self.file, self.message)
    }
}

impl Problem {
    /// For people.
    pub fn text(&self) -> String {
        let mut text = format!("error: {}\n", self.message);
        for path in &self.paths {
            text += &format!("  {path}\n");
        }
        // The message holds the first.
        for diagnostic in self.diagnostics.iter().skip(1) {
            text += &format!("  {diagnostic}\n");
        }
        format!("{text}hint: {}", self.hint)
    }

    /// Prints it on stderr, and returns its exit status.
    pub fn print(&self) -> ExitCode {
        crate::say(self.text());
        self.code.exit().into()
    }
}
