//! The one JSON object that an eval prints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailbench_ladder::{Class, Holdout, LevelVerdict, Outcome};
use tailbench_model::Seed;
use tailbench_runner::cores::Environment;
use tailbench_runner::{Folder, Host, Problem, Provenance, Sandbox};

use crate::Note;

/// Agents' tools cut long results, so a verdict of five levels stays under this many bytes.
const MAX_BYTES: usize = 8000;

/// The verdict's own word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Ruling {
    Improved,
    Regressed,
    Unchanged,
    Inconclusive,
    /// No comparison, by the candidate's fault.
    Rejected,
    /// No comparison, for any other reason.
    Error,
}

impl From<Outcome> for Ruling {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Improved => Self::Improved,
            Outcome::Regressed => Self::Regressed,
            Outcome::Unchanged => Self::Unchanged,
            Outcome::Inconclusive => Self::Inconclusive,
        }
    }
}

impl std::fmt::Display for Ruling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Gate {
    Pass,
    Fail,
    /// It does not apply, or the eval ended before it.
    #[default]
    Skip,
}

impl Gate {
    pub(crate) fn of(applies: bool, passes: bool) -> Self {
        match (applies, passes) {
            (false, _) => Self::Skip,
            (true, true) => Self::Pass,
            (true, false) => Self::Fail,
        }
    }
}

/// Every check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gates {
    /// Only the program changed.
    pub guard: Gate,
    /// No answer was incorrect.
    pub parity: Gate,
    /// At most 0.1% of each wall replay's dispatches were over 1 ms late.
    pub headroom: Gate,
    /// No level regressed.
    pub regression: Gate,
    /// The limits of `ladder.toml` hold.
    pub limits: Gate,
    /// The gain carries over to unseen levels.
    pub holdout: Gate,
}

/// The machine that measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct HostSummary {
    pub environment: Environment,
    /// Whether it is `linux-pinned` and fully sandboxed.
    pub authoritative: bool,
    pub sandbox: Sandbox,
}

impl From<&Host> for HostSummary {
    fn from(host: &Host) -> Self {
        Self {
            environment: host.environment,
            authoritative: host.authoritative(),
            sandbox: host.sandbox,
        }
    }
}

/// The result of an eval, whatever happened. `docs/verdict.md` describes each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Verdict {
    pub schema: String,
    pub run_id: String,
    pub verdict: Ruling,
    pub summary: String,
    pub score: f64,
    /// From `--note`.
    pub note: Option<String>,
    pub class: Class,
    /// `None` if the eval ended before one was drawn.
    pub seed: Option<Seed>,
    /// False when the seed was given, so the candidate could have been fitted to it.
    pub fresh_seed: bool,
    pub candidate: Option<Provenance>,
    pub baseline: Option<Provenance>,
    pub gates: Gates,
    pub levels: Vec<LevelVerdict>,
    /// `None` unless unseen levels were run.
    pub holdout: Option<Holdout>,
    pub host: HostSummary,
    pub warnings: Vec<Note>,
    pub error: Option<Problem>,
    pub elapsed_s: f64,
    /// `None` if nothing was stored.
    pub artifacts: Option<String>,
}

impl Verdict {
    /// Of an eval that has only just started.
    pub(crate) fn blank(started: Timestamp, class: Class, host: &Host) -> Self {
        Self {
            schema: "tailbench.verdict.v1".into(),
            run_id: Folder::name(started, "eval"),
            verdict: Ruling::Error,
            summary: String::new(),
            score: 0.0,
            note: None,
            class,
            seed: None,
            fresh_seed: false,
            candidate: None,
            baseline: None,
            gates: Gates::default(),
            levels: Vec::new(),
            holdout: None,
            host: host.into(),
            warnings: Vec::new(),
            error: None,
            elapsed_s: 0.0,
            artifacts: None,
        }
    }

    /// Ends it with no comparison.
    pub(crate) fn fail(&mut self, ruling: Ruling, problem: Problem) {
        let word = if ruling == Ruling::Rejected {
            "Rejected"
        } else {
            "No verdict"
        };
        self.summary = format!(
            "{word}: {}. {}",
            problem.message.trim_end_matches('.'),
            problem.hint
        );
        (self.verdict, self.score, self.error) = (ruling, 0.0, Some(problem));
    }

    /// The process's exit status.
    pub fn exit_code(&self) -> u8 {
        self.error.as_ref().map_or(0, |problem| problem.code.exit())
    }

    /// As it is printed and stored: figures to seven digits, and long text cut until the whole fits.
    pub fn to_json(&self) -> Value {
        let mut json = rounded(self);
        let room = MAX_BYTES * self.levels.len().max(5) / 5;
        for longest in [1000, 500, 250, 120, 60] {
            for part in [
                "summary",
                "note",
                "warnings",
                "error",
                "candidate",
                "baseline",
            ] {
                visit(&mut json[part], &mut |value| match value {
                    // Hashes are never cut.
                    Value::String(text) if text.len() > longest.max(64) => {
                        // The end is kept too: that is where a summary says what to do.
                        let (head, tail) = (
                            text.floor_char_boundary(longest / 2),
                            text.ceil_char_boundary(text.len() - longest / 2),
                        );
                        text.replace_range(head..tail, "...");
                    }
                    _ => {}
                });
            }
            if json.to_string().len() <= room {
                break;
            }
        }
        json
    }
}

/// In seconds, to a tenth.
pub(crate) fn tenths(time: std::time::Duration) -> f64 {
    (time.as_secs_f64() * 10.0).round() / 10.0
}

/// `value` as JSON, with its figures to seven digits.
pub(crate) fn rounded(value: &impl Serialize) -> Value {
    let mut json = serde_json::to_value(value).expect("results serialise");
    visit(&mut json, &mut |value| {
        if let Some(figure) = value.as_f64().filter(|_| value.is_f64()) {
            *value = (format!("{figure:.6e}").parse().unwrap_or(figure) + 0.0).into();
        }
    });
    json
}

fn visit(value: &mut Value, leaf: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, leaf)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit(field, leaf)),
        _ => leaf(value),
    }
}
