//! What each tool takes and gives. A whole answer stays under the 10 KiB at which clients cut it.

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailbench_frontend::{Code, Problem};
use tailbench_ladder::plan::Class;

use crate::commands::view::Presented;
use crate::project::{Context, Need, Project, Selection};
use crate::store::formats::table;
use crate::store::verdict::rounded;
use crate::store::{Verdict, VerdictKind, history};

/// A tool's result, and a short form of it for clients that show only text.
pub struct Answer {
    pub structured: Value,
    pub text: String,
}

pub fn cut(text: &str, most: usize) -> String {
    if text.len() <= most {
        text.into()
    } else {
        format!("{}... (cut)", &text[..text.floor_char_boundary(most)])
    }
}

/// Reads the result `id`, which may not be a path out of `results/`.
pub fn stored<T>(
    id: &str,
    context: &Context<'_>,
    read: impl FnOnce(&Path, &Path, &Path) -> Result<T, Problem>,
) -> Result<T, Problem> {
    if id.contains('/') || id.starts_with('.') {
        return Err(Code::InvalidInput.problem(
            format!("`{id}` is not a run_id"),
            "Take one from a verdict, or from `history`.",
        ));
    }
    read(&context.folder, &context.results(None), Path::new(id))
}

/// Seconds to wait for the verdict: 45 by default, and at most 50, since clients give up at 60.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Wait(f64);

impl Default for Wait {
    fn default() -> Self {
        Self(45.0)
    }
}

impl Wait {
    pub fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0.clamp(0.0, 50.0))
    }
}

/// A command's request, as a job that is followed for a while.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Started<R> {
    #[serde(flatten)]
    pub request: R,
    #[serde(default)]
    pub wait_s: Wait,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusInput {
    /// From `eval`. Give this or `run_id`.
    job_id: Option<String>,
    /// Of any stored eval.
    run_id: Option<String>,
    #[serde(default)]
    pub wait_s: Wait,
}

impl StatusInput {
    pub fn id(&self) -> Result<&str, Problem> {
        match (&self.job_id, &self.run_id) {
            (Some(id), None) | (None, Some(id)) => Ok(id),
            _ => Err(Code::InvalidCli.problem(
                "exactly one of `job_id` and `run_id` is needed",
                "Give the one that you have.",
            )),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelInput {
    /// From `eval`.
    pub job_id: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Done,
}

#[derive(Serialize, JsonSchema)]
pub struct Status {
    pub job_id: String,
    pub status: State,
    pub progress: Option<String>,
    pub seconds_left: Option<u64>,
    /// Of an eval. Set once it is done, however it ended.
    pub verdict: Option<Verdict>,
    /// The same, of a tune or a sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<super::studies::Study>,
}

impl Status {
    pub fn answer(&self) -> Answer {
        let mut structured = rounded(self);
        let text = match (&self.verdict, &self.result) {
            (None, Some(study)) => study.text.clone(),
            (None, None) => format!(
                "Still running ({}). Call eval_status with job_id {}.",
                self.progress.as_deref().unwrap_or("starting"),
                self.job_id
            ),
            (Some(verdict), _) => {
                structured["verdict"] = verdict.to_json();
                table::whole_verdict(verdict)
            }
        };
        let room = 9500_usize.saturating_sub(structured.to_string().len());
        Answer {
            text: cut(&text, room.max(500)),
            structured,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RulesInput {
    /// Give this level's scenario file, in place of the task.
    level: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct RulesOutput {
    /// The task, or the level's scenario.
    text: String,
    /// The source that a candidate is compared with.
    baseline: Option<String>,
    levels: Vec<String>,
    /// The levels of each other ladder.
    ladders: std::collections::BTreeMap<String, Vec<String>>,
    /// The smallest change that counts, as a fraction of the baseline's cost.
    min_effect: f64,
    /// A level regresses if its mean latency rises by over this fraction of the baseline's, and by over 1 ms.
    max_mean_rise: f64,
    /// The limits of each level that has any, such as `max_extra_load`.
    limits: std::collections::BTreeMap<String, std::collections::BTreeMap<String, f64>>,
}

pub fn rules(input: &RulesInput, context: &Context<'_>) -> Result<Answer, Problem> {
    let project = Project::open(&context.folder, None, Need::Base)?;
    let base = project.base();
    let (text, baseline) = match &input.level {
        Some(level) => (
            project
                .levels(&Selection::of(vec![level.clone()]))?
                .remove(0)
                .scenario
                .text,
            None,
        ),
        None => (
            base.task()?,
            match project.rules.service {
                Some(_) => None,
                None => Some(cut(&String::from_utf8_lossy(&base.program()?.bytes), 4000)),
            },
        ),
    };
    let rules = project.rules;
    let limited = rules
        .every_ladder()
        .flatten()
        .filter(|level| rules.limits(level).any());
    let output = RulesOutput {
        limits: limited
            .map(|level| (level.clone(), rules.limits(level).by_key()))
            .collect(),
        text: cut(&text, 5500),
        baseline,
        levels: rules.levels,
        ladders: rules.ladders.into_iter().collect(),
        min_effect: rules.min_effect,
        max_mean_rise: rules.max_mean_rise,
    };
    let baseline = output
        .baseline
        .as_ref()
        .map(|source| format!("\n## The baseline\n\n```rust\n{source}```\n"));
    Ok(Answer {
        text: output.text.clone() + &baseline.unwrap_or_default(),
        structured: rounded(&output),
    })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HistoryInput {
    /// Leave out this many of the latest evals, to page back.
    skip: usize,
    /// Give this eval's diff from its baseline, in place of the list.
    run_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Tried {
    run_id: String,
    note: Option<String>,
    verdict: VerdictKind,
    score: f64,
    /// At 95%.
    score_interval: Option<[f64; 2]>,
    /// Over all the evals of its source in its group. The best goes by this.
    pooled_score: Option<f64>,
    extra_load: Option<f64>,
    class: Class,
    /// Scores compare only within one group. An eval with none is not ranked.
    group: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct HistoryOutput {
    total: usize,
    /// The latest first.
    evals: Vec<Tried>,
    /// The best of each of the latest groups.
    best: Vec<Tried>,
    /// The latest groups with no best, since their top programs cannot be told apart. Each lists up to five.
    ties: Vec<history::Tie>,
    diff: Option<String>,
}

pub fn history(input: &HistoryInput, context: &Context<'_>) -> Result<Answer, Problem> {
    let history::History {
        evals: all, ties, ..
    } = history::history_in(context, None);
    let tried = |entry: &history::Entry| Tried {
        run_id: entry.run_id.clone(),
        note: entry
            .note
            .as_deref()
            .map(|note| cut(&note.replace(char::is_control, " "), 100)),
        verdict: entry.verdict,
        score: entry.score,
        score_interval: entry.score_interval,
        pooled_score: entry.pooled_score,
        extra_load: entry.extra_load,
        class: entry.class,
        group: entry.group.clone(),
    };
    let mut output = HistoryOutput {
        total: all.len(),
        ..HistoryOutput::default()
    };
    match &input.run_id {
        Some(id) => {
            let shown = stored(id, context, history::show)?;
            if let Some(problem) = shown.error {
                return Err(problem);
            }
            output.diff = shown.diff.map(|diff| cut(&diff, 8000));
        }
        None => {
            output.evals = all
                .iter()
                .rev()
                .skip(input.skip)
                .take(12)
                .map(tried)
                .collect();
            output.best = all
                .iter()
                .rev()
                .filter(|entry| entry.best)
                .take(3)
                .map(tried)
                .collect();
            output.ties = ties.into_iter().rev().take(3).collect();
            for tie in &mut output.ties {
                tie.run_ids.truncate(5);
            }
        }
    }
    let structured = rounded(&output);
    Ok(Answer {
        text: structured.to_string(),
        structured,
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainInput {
    /// From a verdict, or from `history`.
    run_id: String,
    /// By default the one where the candidate's cost is highest.
    level: Option<String>,
    /// Explain the baseline in place of the candidate.
    #[serde(default)]
    baseline: bool,
}

pub fn explain(
    ExplainInput {
        run_id,
        level,
        baseline,
    }: ExplainInput,
    context: &Context<'_>,
) -> Result<Answer, Problem> {
    const SHOWN: usize = 5;
    stored(&run_id, context, crate::store::stored::find)?;
    let levels = stored(&run_id, context, history::show)
        .map(|shown| shown.verdict.levels)
        .unwrap_or_default();
    let cost = |level: &tailbench_ladder::judge::LevelVerdict| {
        level.candidate.map_or(0.0, |figures| figures.cost)
    };
    let worst = levels
        .into_iter()
        .max_by(|a, b| cost(a).total_cmp(&cost(b)))
        .map(|level| level.level);
    let request = crate::commands::explain::ExplainRequest {
        run_id: run_id.into(),
        levels: level.or(worst).into_iter().collect(),
        baseline,
        ..Default::default()
    };
    let mut explained = crate::commands::explain::explain(&request, context)?;
    for level in &mut explained.levels {
        let explanation = &mut level.explanation;
        explanation.downstreams.truncate(SHOWN);
        explanation.slowest.truncate(2);
        for lesser in explanation.downstreams.iter_mut().skip(1) {
            lesser.tokens.clear();
        }
        explanation.tail.by_class.truncate(SHOWN);
        explanation.tail.by_downstream.truncate(SHOWN);
    }
    Ok(Answer {
        text: explained.text(),
        structured: rounded(&explained),
    })
}
