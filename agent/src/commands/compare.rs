//! Comparing stored runs against their replay noise.

use std::fs;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tailbench_ladder::stats::{Estimate, mean};
use tailbench_ladder::{Figures, Outcome, Rules};
use tailbench_model::{Report, Scenario, Seed};
use tailbench_runner::cores::Environment;
use tailbench_runner::{Clock, Code, Problem, RUN_SCHEMA};

use crate::results::stored;
use crate::results::stored::Unreadable;

const ONE_SEED: &str = "One seed says nothing about seed noise, which is far larger than replay noise: use `tailbench eval` to decide whether a change helps.";

/// What two runs must share.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Conditions {
    pub scenario_hash: String,
    pub clock: Clock,
    /// The duration and the warm-up, in seconds.
    pub length: [f64; 2],
    pub environment: Environment,
}

impl Conditions {
    /// Those of a run that is about to start.
    pub fn planned(scenario: &Scenario, clock: Clock, environment: Environment) -> Self {
        Self {
            scenario_hash: scenario.hash.clone(),
            clock,
            length: [
                scenario.window.duration.secs(),
                scenario.window.warmup.secs(),
            ],
            environment,
        }
    }

    /// Refuses `other`, naming each difference.
    pub fn admit(&self, other: &Self) -> Result<(), Problem> {
        let describe = |Self {
                            scenario_hash,
                            clock,
                            length: [duration, warmup],
                            environment,
                        }: &Self| {
            [
                scenario_hash.clone(),
                clock.to_string(),
                format!("{duration} s with {warmup} s of warm-up"),
                environment.to_string(),
            ]
        };
        let aspects = ["scenario hash", "clock", "length", "pinning"]
            .into_iter()
            .zip(describe(self))
            .zip(describe(other));
        let differences: Vec<String> = aspects
            .filter(|((_, a), b)| a != b)
            .map(|((what, a), b)| format!("{what} ({a} against {b})"))
            .collect();
        if differences.is_empty() {
            return Ok(());
        }
        let message = format!(
            "the runs are not comparable: they differ in {}",
            differences.join(", and in ")
        );
        Err(Code::NoBaseline.problem(message, "Run the baseline again under the same conditions."))
    }
}

/// A run, read back from its folder.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct StoredRun {
    pub run_id: String,
    pub conditions: Conditions,
    pub seed: Seed,
    pub variant: String,
    pub reports: Vec<Report>,
    started: String,
}

impl StoredRun {
    /// Finds a run by its id under `results`, or by the path of its folder from `here`.
    pub fn find(here: &Path, results: &Path, given: &Path) -> Result<Self, Problem> {
        Self::read(&stored::find(here, results, given)?)
    }

    /// The newest whole run under `results` with these conditions and this seed.
    pub fn newest(results: &Path, conditions: &Conditions, seed: Seed) -> Result<Self, Problem> {
        let folders = fs::read_dir(results)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let matching = folders
            .filter_map(|folder| Self::read(&folder).ok())
            .filter(|run| run.conditions == *conditions && run.seed == seed);
        let message = "no earlier run has the same scenario, clock, length, pinning and seed";
        let none = || {
            Code::NoBaseline.problem(
                message,
                "This run was stored, and can be the baseline of the next.",
            )
        };
        matching
            .max_by(|a, b| a.started.cmp(&b.started))
            .ok_or_else(none)
    }

    fn read(folder: &Path) -> Result<Self, Problem> {
        let run: Value = stored::json(folder, "run.json")?;
        if run["schema"] != RUN_SCHEMA {
            return Err(Unreadable::new(
                folder,
                format_args!(
                    "its schema is {}, and this version reads {RUN_SCHEMA}",
                    run["schema"]
                ),
            )
            .into());
        }
        let numbered = !folder.join("report.json").exists();
        let report = |index| {
            stored::json(
                folder,
                &if numbered || index > 0 {
                    format!("report.{index}.json")
                } else {
                    "report.json".into()
                },
            )
        };
        let reports: Vec<Report> = (0..run["replays"].as_array().map_or(0, Vec::len))
            .map(report)
            .collect::<Result<_, _>>()?;
        let fields = || {
            let (text, head) = (
                |key| run.get(key)?.as_str().map(String::from),
                &run["scenario"]["scenario"],
            );
            let conditions = Conditions {
                scenario_hash: text("scenario_hash")?,
                clock: serde_json::from_value(run["clock"].clone()).ok()?,
                length: [head["duration_s"].as_f64()?, head["warmup_s"].as_f64()?],
                environment: serde_json::from_value(run["environment"].clone()).ok()?,
            };
            Some(Self {
                run_id: text("run_id")?,
                conditions,
                seed: Seed::from_bits(run["seed"].as_u64()?),
                variant: text("program_variant")?,
                reports,
                started: text("started")?,
            })
        };
        let stored = fields().ok_or_else(|| Unreadable::new(folder, "run.json lacks a field"))?;
        if stored.reports.is_empty()
            || stored
                .reports
                .iter()
                .any(|report| report.n_incorrect > 0 || report.n_post_warmup == 0)
        {
            let why = run["error"]["message"].as_str().unwrap_or_default();
            return Err(Code::NoBaseline.problem(
                format!("the run {} has no figures to compare: {why}", stored.run_id),
                "Choose another run.",
            ));
        }
        Ok(stored)
    }
}

/// One figure in both runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Change {
    pub figure: &'static str,
    pub baseline: f64,
    pub candidate: f64,
    pub delta: f64,
    /// At 95%, against replay noise. `None` when neither run has a repeat to measure that by.
    pub interval: Option<[f64; 2]>,
    /// The larger of the two runs' standard deviations.
    pub replay_sd: Option<f64>,
    pub verdict: Outcome,
}

/// The output of `tailbench compare --json`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Comparison {
    pub schema: &'static str,
    /// On this one seed, by cost.
    pub verdict: Outcome,
    pub baseline: Side,
    pub candidate: Side,
    pub changes: Vec<Change>,
    /// What the comparison cannot say.
    pub caveats: Vec<String>,
}

/// One run of a comparison.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Side {
    pub run_id: String,
    pub program_variant: String,
    pub seed: Seed,
    pub replays: usize,
    #[serde(flatten)]
    pub figures: Figures,
}

/// Compares `candidate` with `baseline`.
pub fn compare(baseline: &StoredRun, candidate: &StoredRun) -> Result<Comparison, Problem> {
    baseline.conditions.admit(&candidate.conditions)?;
    let (same_seed, min_effect) = (baseline.seed == candidate.seed, Rules::shipped().min_effect);
    let change = |figure, of: fn(&Report) -> f64| {
        let [before, after] =
            [baseline, candidate].map(|run| run.reports.iter().map(of).collect::<Vec<_>>());
        let [from, to] = [&before, &after].map(|values| mean(values.iter().copied()));
        // A virtual replay repeats exactly, so one is enough to know that it has no replay noise.
        let exact = (baseline.conditions.clock == Clock::Virtual).then_some(Estimate {
            mean: to - from,
            sd: 0.0,
            half_width: 0.0,
        });
        let estimate = exact.or(Estimate::of_change(&before, &after));
        let verdict = match estimate.filter(|_| same_seed) {
            None => Outcome::Inconclusive,
            Some(change) if !change.counts(min_effect * from) => Outcome::Unchanged,
            Some(change) if change.mean < 0.0 => Outcome::Improved,
            Some(_) => Outcome::Regressed,
        };
        Change {
            figure,
            baseline: from,
            candidate: to,
            delta: to - from,
            interval: estimate.map(|e| e.interval(0.0)),
            replay_sd: estimate.map(|e| e.sd),
            verdict,
        }
    };
    let changes = vec![
        change("cost", |r| r.cost),
        change("cvar_99", |r| r.cvar_99),
        change("p99", |r| r.p99),
        change("p50", |r| r.p50),
    ];

    let mut caveats = vec![ONE_SEED.into()];
    caveats.extend((!same_seed).then(|| format!("The seeds differ ({} against {}), so the difference includes seed noise. Run both with one --seed.", baseline.seed, candidate.seed)));
    caveats.extend(changes[0].interval.is_none().then(|| {
        "Neither run has a repeat, so replay noise is not known. Run them with --repeat 5.".into()
    }));
    for run in [baseline, candidate] {
        caveats.extend(
            run.reports
                .iter()
                .find_map(|report| report.failure_reason.as_ref())
                .map(|why| format!("{} says RUN FAILED: {why}.", run.run_id)),
        );
    }
    let side = |run: &StoredRun| {
        let figures = Figures::mean(&run.reports.iter().map(Figures::from).collect::<Vec<_>>());
        Side {
            run_id: run.run_id.clone(),
            program_variant: run.variant.clone(),
            seed: run.seed,
            replays: run.reports.len(),
            figures,
        }
    };
    Ok(Comparison {
        schema: "tailbench.compare.v1",
        verdict: changes[0].verdict,
        baseline: side(baseline),
        candidate: side(candidate),
        changes,
        caveats,
    })
}
