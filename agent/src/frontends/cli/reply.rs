//! From a command's result to what it writes where, and its exit code.

use tailbench_frontend::{Problem, Reply};
use tailbench_ladder::plan::Class;
use tailbench_runner::Host;
use tailbench_runner::cores::Topology;

use crate::commands::view::Presented;
use crate::store::formats::table;
use crate::store::{Format, Verdict, VerdictKind};

/// The verdict in `format` on stdout, and for people on stderr.
pub fn of_verdict(verdict: &Verdict, format: Format) -> Reply {
    let mut remarks = Vec::new();
    if !verdict.levels.is_empty() {
        remarks.push(format!(
            "{}\n\n{}\nscore {}",
            tailbench_pages::text(&table::levels(verdict)),
            verdict.summary,
            table::score_of(verdict)
        ));
    }
    remarks.extend(verdict.error.as_ref().map(|problem| {
        match format {
            // An error can quote the program, and a tool that looks for the score may read stderr too.
            Format::Metric => problem
                .text()
                .replace('=', "\u{ff1d}")
                .replace("METRIC", "metric"),
            _ => problem.text(),
        }
    }));
    remarks.extend(
        verdict
            .artifacts
            .iter()
            .map(|artifacts| format!("artifacts in {artifacts}")),
    );
    Reply {
        remarks,
        output: format.render(verdict),
        last_words: None,
        code: verdict.exit_code(),
    }
}

/// What a command's stdout holds, even if it fails.
#[derive(Clone, Copy)]
pub enum Form {
    Text,
    Json,
    Csv,
    Verdict(Format),
}

impl Form {
    pub fn of(json: bool, csv: bool) -> Self {
        match (json, csv) {
            (true, _) => Self::Json,
            (_, true) => Self::Csv,
            _ => Self::Text,
        }
    }

    pub fn reply(self, result: &impl Presented) -> Reply {
        let output = match self {
            Self::Json => result.json().to_string(),
            Self::Csv if let Some(csv) = result.csv() => csv.trim_end().into(),
            _ => result.text(),
        };
        Reply::from(output)
            .warn(result.warnings())
            .fail(result.error())
    }

    /// The reply of a command that has no result.
    pub fn refuse(self, problem: Problem) -> Reply {
        let output = match self {
            Self::Text | Self::Csv => String::new(),
            Self::Json => {
                serde_json::json!({ "schema": "tailbench.error.v1", "error": problem }).to_string()
            }
            Self::Verdict(format) => {
                let host = Host::detect(&Topology::of_host());
                let mut verdict = Verdict::blank(jiff::Timestamp::now(), Class::default(), &host);
                verdict.fail(VerdictKind::Error, problem);
                return of_verdict(&verdict, format);
            }
        };
        Reply::from(output).fail(Some(&problem))
    }
}
