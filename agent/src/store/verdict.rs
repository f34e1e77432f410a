//! The one JSON object that an eval prints.

use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailbench_frontend::{Folder, Problem, Provenance};
use tailbench_ladder::judge::{Ceiling, Holdout, LevelVerdict, Outcome};
use tailbench_ladder::plan::{Class, Shard, Side};
use tailbench_model::{Nanos, Seed};
use tailbench_runner::cores::Environment;
use tailbench_runner::{Host, Replay, Sandbox};

use super::storable::{Receipt, Storable};
use super::stored::{Stored, Unreadable};
use super::{Note, shard_set};

/// Agents' tools cut long results, so a verdict of five levels stays under this many bytes.
const MAX_BYTES: usize = 8000;

/// Until a verdict fits, the summary and the other texts are cut to each of these lengths in turn. The summary is what is
/// read first, so it is cut last.
const LONGEST_TEXTS: [(usize, usize); 6] = [
    (1000, 1000),
    (500, 500),
    (500, 250),
    (500, 120),
    (250, 60),
    (60, 60),
];

/// The verdict's own word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VerdictKind {
    /// Better beyond noise, and worse on no level.
    Improved,
    /// Worse on some level.
    Regressed,
    /// Nothing moved beyond noise.
    Unchanged,
    /// Evidence is missing.
    Inconclusive,
    /// No comparison, by the candidate's fault.
    Rejected,
    /// No comparison, for any other reason.
    Error,
}

impl From<Outcome> for VerdictKind {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Improved => Self::Improved,
            Outcome::Regressed => Self::Regressed,
            Outcome::Unchanged => Self::Unchanged,
            Outcome::Inconclusive => Self::Inconclusive,
        }
    }
}

serde_plain::derive_display_from_serialize!(VerdictKind);

/// One check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// It holds.
    Pass,
    /// It does not hold.
    Fail,
    /// It does not apply, the eval ended before it, or the evidence could not tell.
    #[default]
    Skip,
}

serde_plain::derive_display_from_serialize!(Gate);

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Gates {
    /// Only the program changed.
    pub guard: Gate,
    /// No answer was incorrect.
    pub parity: Gate,
    /// In each wall replay, at most 0.1% of dispatches were over 1 ms late, and the harness used at most
    /// 80% of a core.
    pub headroom: Gate,
    /// No level regressed, and none is left in doubt that the candidate could have cleared.
    pub regression: Gate,
    /// The limits of `ladder.toml` hold.
    pub limits: Gate,
    /// The gain carries over to unseen levels.
    pub holdout: Gate,
}

impl Gates {
    pub(crate) fn named(self) -> [(&'static str, Gate); 6] {
        [
            ("guard", self.guard),
            ("parity", self.parity),
            ("headroom", self.headroom),
            ("regression", self.regression),
            ("limits", self.limits),
            ("holdout", self.holdout),
        ]
    }
}

/// How near the harness came to its own limits, in the worst wall replay for each figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Headroom {
    /// The 99th percentile of dispatch lateness.
    pub dispatch_p99_us: f64,
    /// The share of dispatches that were over 1 ms late.
    pub late_share: f64,
    /// The share of its busiest core that the harness used.
    pub harness_cpu: f64,
}

impl Headroom {
    const MOST_CPU: f64 = 0.8;

    /// The headroom of a wall replay that lasted `duration`, with whether it is enough.
    pub(crate) fn of(replay: &Replay, duration: Nanos) -> (Self, bool) {
        let report = &replay.report;
        let harness_cpu = replay.harness_cpu_share(duration);
        let late = report.dispatch_lateness;
        let figures = Self {
            dispatch_p99_us: late.p99_us,
            late_share: late.over_1ms as f64 / report.n.max(1) as f64,
            harness_cpu,
        };
        (
            figures,
            report.has_headroom() && harness_cpu <= Self::MOST_CPU,
        )
    }

    pub(crate) fn worst(
        (a, a_is_enough): (Self, bool),
        (b, b_is_enough): (Self, bool),
    ) -> (Self, bool) {
        let figures = Self {
            dispatch_p99_us: a.dispatch_p99_us.max(b.dispatch_p99_us),
            late_share: a.late_share.max(b.late_share),
            harness_cpu: a.harness_cpu.max(b.harness_cpu),
        };
        (figures, a_is_enough && b_is_enough)
    }
}

/// The machine that measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HostSummary {
    /// How well the processes were kept apart.
    pub environment: Environment,
    /// Whether it is `linux-pinned` and fully sandboxed.
    pub authoritative: bool,
    /// How much of the sandbox the kernel enforced.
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Verdict {
    /// The format and its version.
    pub schema: String,
    /// The name of its result folder.
    pub run_id: String,
    /// How the candidate compares with the baseline.
    pub verdict: VerdictKind,
    /// What happened, then what to do next.
    pub summary: String,
    /// The number to maximise: baseline cost over candidate cost. 1 is no change.
    pub score: f64,
    /// Its interval over other seeds, at 95%. Left out if there was no comparison, and by an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score_interval: Option<[f64; 2]>,
    /// Left out unless every level is a family.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Ceiling>,
    /// From `--note`.
    pub note: Option<String>,
    /// How thorough the eval is.
    pub class: Class,
    /// `None` if the eval ended before one was drawn.
    pub seed: Option<Seed>,
    /// False when the seed was given, so the candidate could have been fitted to it.
    pub fresh_seed: bool,
    /// Whether the seed has the mark by which `tailbench plan` issues one for these programs. That guards against a
    /// mix-up, and does not prove it fresh: a program can be altered until any seed has the mark.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub issued_seed: bool,
    /// The program under test. `None` if the eval ended before it was read.
    pub candidate: Option<Provenance>,
    /// What it was compared with. `None` likewise.
    pub baseline: Option<Provenance>,
    /// Each check, and how it came out.
    pub gates: Gates,
    /// Of a real service: how many writes it sent again in the replay that ended the eval, or 0 if none was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duplicate_writes: Option<u64>,
    /// One for each level, in the ladder's order.
    pub levels: Vec<LevelVerdict>,
    /// What `--fail-fast` left unmeasured, in phrases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut_short: Vec<String>,
    /// `None` unless unseen levels were run.
    pub holdout: Option<Holdout>,
    /// `None` with no wall replays.
    pub headroom: Option<Headroom>,
    /// Set if this is only a part of an eval.
    pub shard: Option<Shard>,
    /// The machine that measured.
    pub host: HostSummary,
    /// What a reader should know.
    pub warnings: Vec<Note>,
    /// What went wrong, if anything did.
    pub error: Option<Problem>,
    /// How long it took, in seconds.
    pub elapsed_s: f64,
    /// The part of `elapsed_s` that it waited for other commands on the host.
    #[serde(default)]
    pub waited_s: f64,
    /// `None` if nothing was stored.
    pub artifacts: Option<String>,
}

impl Verdict {
    /// The verdict of an eval that has only just started.
    pub(crate) fn blank(started: Timestamp, class: Class, host: &Host) -> Self {
        Self {
            schema: "tailbench.verdict.v1".into(),
            run_id: Folder::name(started, "eval"),
            verdict: VerdictKind::Error,
            summary: String::new(),
            score: 0.0,
            score_interval: None,
            ceiling: None,
            note: None,
            class,
            seed: None,
            fresh_seed: false,
            issued_seed: false,
            candidate: None,
            baseline: None,
            gates: Gates::default(),
            duplicate_writes: None,
            levels: Vec::new(),
            cut_short: Vec::new(),
            holdout: None,
            headroom: None,
            shard: None,
            host: host.into(),
            warnings: Vec::new(),
            error: None,
            elapsed_s: 0.0,
            waited_s: 0.0,
            artifacts: None,
        }
    }

    /// The verdict of the eval in `folder`.
    pub(crate) fn read(folder: &Path) -> Result<Self, Unreadable> {
        Stored::Eval.read(folder)
    }

    pub(crate) fn program(&self, side: Side) -> Option<&Provenance> {
        match side {
            Side::Baseline => self.baseline.as_ref(),
            Side::Candidate => self.candidate.as_ref(),
        }
    }

    /// The hash of one program's source.
    pub(crate) fn hash(&self, side: Side) -> Option<&str> {
        self.program(side)?.program_sha256.as_deref()
    }

    /// Ends it with no comparison.
    pub(crate) fn fail(&mut self, kind: VerdictKind, problem: Problem) {
        let word = if kind == VerdictKind::Rejected {
            "Rejected"
        } else {
            "No verdict"
        };
        self.summary = format!(
            "{word}: {}. {}",
            problem.message.trim_end_matches('.'),
            problem.hint
        );
        self.verdict = kind;
        self.score = 0.0;
        self.score_interval = None;
        self.ceiling = None;
        self.error = Some(problem);
    }

    /// Whether the candidate was compared with the baseline, and broke no limit.
    pub fn is_valid(&self) -> bool {
        !self.levels.is_empty() && self.gates.limits != Gate::Fail
    }

    /// Whether it is valid, and no level regressed or is left in doubt.
    pub(crate) fn is_sound(&self) -> bool {
        self.is_valid() && self.gates.regression != Gate::Fail
    }

    /// Whether the candidate is an improvement that passed the limits and any unseen levels.
    pub fn is_keepable(&self) -> bool {
        self.verdict == VerdictKind::Improved
            && self.is_valid()
            && self.gates.holdout != Gate::Fail
            && self
                .holdout
                .as_ref()
                .is_none_or(|holdout| !holdout.undecided)
    }

    /// The candidate's highest extra load, and the level that has it.
    pub fn extra_load(&self) -> Option<(f64, &str)> {
        LevelVerdict::most_extra_load(&self.levels)
    }

    /// The process's exit status.
    pub fn exit_code(&self) -> u8 {
        self.error.as_ref().map_or(0, |problem| problem.code.exit())
    }

    /// As it is printed and stored: figures to seven digits, and long text cut until the whole fits.
    pub fn to_json(&self) -> Value {
        let mut json = rounded(self);
        let room = MAX_BYTES * self.levels.len().max(5) / 5;
        for (of_summary, of_others) in LONGEST_TEXTS {
            cut_texts(&mut json["summary"], of_summary);
            for part in [
                "note",
                "warnings",
                "error",
                "candidate",
                "baseline",
                "levels",
            ] {
                cut_texts(&mut json[part], of_others);
            }
            if json.to_string().len() <= room {
                break;
            }
        }
        json
    }
}

impl Storable for Verdict {
    fn label(&self) -> String {
        let candidate = self.candidate.as_ref();
        let variant = candidate.map_or("unknown", |candidate| &candidate.program_variant);
        let path = variant.strip_suffix(".rs");
        let name = path
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or(variant);
        match self.shard {
            Some(shard) => shard_set::label(shard, name),
            None => format!("eval-{name}"),
        }
    }

    fn receipt(&mut self) -> Receipt<'_> {
        Receipt {
            run_id: &mut self.run_id,
            artifacts: &mut self.artifacts,
            error: &mut self.error,
        }
    }
}

/// Takes the middle out of each text in `json` that is over `longest`. The end is where a summary says what to do.
fn cut_texts(json: &mut Value, longest: usize) {
    visit(json, &mut |value| {
        // Hashes are never cut.
        if let Value::String(text) = value
            && text.len() > longest.max(64)
        {
            let head = text.floor_char_boundary(longest / 2);
            let tail = text.ceil_char_boundary(text.len() - longest / 2);
            text.replace_range(head..tail, "...");
        }
    });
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

#[cfg(test)]
mod tests {
    use tailbench_runner::Usage;

    use super::*;

    #[test]
    fn roles_that_share_a_core_share_its_headroom() {
        let enough = |cores: [usize; 2]| {
            let mut replay = Replay::default();
            let usage = |core| Usage {
                cores: vec![core],
                cpu_ms: 500.0,
                peak_rss_kib: None,
            };
            replay.processes = ["loadgen", "downstreams"]
                .map(String::from)
                .into_iter()
                .zip(cores.map(usage))
                .collect();
            let (figures, enough) = Headroom::of(&replay, Nanos::from_secs(1.0));
            (figures.harness_cpu, enough)
        };
        assert_eq!(
            [enough([0, 1]), enough([1, 1])],
            [(0.5, true), (1.0, false)]
        );
    }
}
