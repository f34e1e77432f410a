//! The gate on a pull request, which may or may not be a variant.

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_runner::project::PROGRAM;
use tailbench_runner::{Code, Problem};

use crate::base::Base;
use crate::formats::{self, Format, markdown};
use crate::git::Repo;
use crate::{Choice, Context, Request, Verdict};

/// Changing one of these changes how later pull requests are judged.
const RULES: [&str; 10] = [
    "ladder/ladder.toml",
    "ladder/src",
    "scenarios",
    "harness",
    "agent/src",
    "agent/kit",
    ".github",
    ".gitlab-ci.yml",
    ".tailbench-version",
    "CODEOWNERS",
];

/// What became of a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// It leaves the program alone.
    NotAVariant,
    /// Its eval passed the gate.
    Passed,
    /// Its eval failed the gate, and a maintainer has accepted that.
    Accepted,
    /// Anything else.
    Failed,
}

/// The output of `tailbench gate --format json`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Gated {
    pub schema: &'static str,
    pub decision: Decision,
    pub reason: &'static str,
    /// The changed files that bear on how later pull requests are judged.
    pub changed_rules: Vec<String>,
    /// `None` if it is not a variant.
    pub verdict: Option<Verdict>,
}

/// The paths that differ since the merge base.
fn changes(request: &Request, context: &Context<'_>) -> Result<Vec<std::path::PathBuf>, Problem> {
    let repo = Repo::required(&context.folder)?;
    let name = |choice: &'_ Choice| {
        if let Choice::Ref(name) = choice {
            Some(name.clone())
        } else {
            None
        }
    };
    let base = Base::commit(&repo, name(&request.baseline).as_deref())?;
    repo.changed_paths(
        &base,
        &repo.resolve(name(&request.candidate).as_deref().unwrap_or("HEAD"))?,
    )
}

/// Judges the commit that `request` names. With `accept`, a trade-off passes; a broken program never does.
pub fn gate(mut request: Request, accept: bool, context: &Context<'_>) -> Gated {
    request.demands.gate = true;
    if request.candidate == Choice::Default {
        request.candidate = Choice::Ref("HEAD".into());
    }
    // If the changes cannot be listed, the eval says why.
    let changed = changes(&request, context).unwrap_or_else(|_| vec![PROGRAM.into()]);
    let rules = changed
        .iter()
        .filter(|path| RULES.iter().any(|rule| path.starts_with(rule)));
    let is_variant = changed.iter().any(|path| path.starts_with(PROGRAM));
    let verdict = is_variant.then(|| crate::eval(&request, context));
    let (decision, reason) = match verdict
        .as_ref()
        .map(|verdict| verdict.error.as_ref().map(|problem| problem.code))
    {
        None => (
            Decision::NotAVariant,
            "It leaves the program alone, so there is nothing to measure.",
        ),
        Some(None) => (
            Decision::Passed,
            "No level regressed, and no limit is broken.",
        ),
        Some(Some(Code::GateFail)) if accept => (
            Decision::Accepted,
            "It fails the gate, and a maintainer has accepted that trade-off.",
        ),
        Some(Some(Code::GateFail)) => (
            Decision::Failed,
            "It fails the gate. If the trade-off is intended, a maintainer can accept it.",
        ),
        Some(Some(Code::GuardFail)) => (
            Decision::Failed,
            "It changes more than the program's contents. Split it into two pull requests.",
        ),
        Some(Some(_)) => (Decision::Failed, "The eval did not finish."),
    };
    Gated {
        schema: "tailbench.gate.v1",
        decision,
        reason,
        changed_rules: rules.map(|path| path.display().to_string()).collect(),
        verdict,
    }
}

impl Gated {
    /// The process's exit status.
    pub fn exit_code(&self) -> u8 {
        self.verdict
            .as_ref()
            .filter(|_| self.decision == Decision::Failed)
            .map_or(0, Verdict::exit_code)
    }

    /// In `format`.
    pub fn render(&self, format: Format) -> String {
        match (format, &self.verdict) {
            (Format::Json, _) => crate::verdict::rounded(self).to_string(),
            (Format::Markdown, _) => self.markdown(),
            (_, Some(verdict)) => format.render(verdict),
            (Format::Junit, None) => formats::nothing_to_judge(self.reason),
            (Format::Metric, None) => String::new(),
        }
    }

    fn markdown(&self) -> String {
        const SHOWN: usize = 20;
        let word = if self.decision == Decision::Failed {
            "failed"
        } else {
            "passed"
        };
        let mut parts = vec![format!("## The tailbench gate {word}"), self.reason.into()];
        if !self.changed_rules.is_empty() {
            let items: String = self
                .changed_rules
                .iter()
                .take(SHOWN)
                .map(|path| format!("\n- {}", markdown::code(path)))
                .collect();
            let more = self
                .changed_rules
                .get(SHOWN..)
                .filter(|more| !more.is_empty())
                .map(|more| format!("\n- and {} more", more.len()));
            parts.push(format!("**It changes the rules** by which later pull requests are judged. Review these:\n{items}{}", more.unwrap_or_default()));
        }
        parts.extend(self.verdict.as_ref().map(markdown::render));
        parts.join("\n\n")
    }
}
