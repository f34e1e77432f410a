//! The hedging lab: several delays set side by side, with advice.

mod request;
mod view;

use std::fs::File;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_formats::samples::{self, Samples, Selection};
use tailbench_frontend::{Code, Problem};
use tailbench_model::{Cancellation, Scenario};
use tailbench_studies::lab::{
    ASSUMPTIONS, Advice, Adviser, Config, IfSafe, PRESETS, Passed, Row, System, candidate_delays,
    if_safe, simulate_each,
};
use tailbench_studies::worlds::ADVISED_EXTRA_LOAD;

pub use self::request::LabRequest;
use crate::project::Context;
use crate::project::base::level_from_file;

const PRESET_DELAYS: [f64; 3] = [50.0, 100.0, 200.0];
const CORRELATIONS: [f64; 4] = [0.0, 0.25, 0.5, 0.75];
const MOST_VALUES: usize = 50;

/// Below this, the worst 1% is under ten samples.
const ENOUGH_SAMPLES: usize = 1000;

/// The output of `tailbench lab compare --json`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Comparison {
    /// The format and its version.
    pub schema: &'static str,
    /// Requests a second.
    pub rate_rps: f64,
    /// The busiest downstream's utilisation with no hedge.
    pub load: f64,
    /// A slower request counts as a timeout.
    pub timeout_ms: f64,
    /// What becomes of the attempt that loses.
    pub cancellation: Cancellation,
    /// Whether that is the most that the scenario's own downstreams allow, each of which has its way.
    pub as_declared: bool,
    /// From `--max-extra-load`, or 0.1. No delay that adds more is advised. `None` if there is no advice.
    pub max_extra_load: Option<f64>,
    /// The chance in `rows` that a slow call is slow again: the highest of any downstream.
    pub retry_correlation: f64,
    /// No hedge first.
    pub rows: Vec<Row>,
    /// For each retry correlation.
    pub advice: Vec<Advice>,
    /// The delays that would have been advised, but for a world in which the scenario is wrong.
    pub passed_over: Vec<Passed>,
    /// What marking a downstream as safe to call twice would gain.
    pub if_safe: Vec<IfSafe>,
    /// What the advice takes for granted.
    pub assumptions: Vec<&'static str>,
    /// What a reader should know.
    pub warnings: Vec<String>,
}

fn refuse(why: String) -> Problem {
    Code::InvalidCli.problem(why, "See `tailbench lab compare --help`.")
}

impl LabRequest {
    fn scenario(
        &self,
        context: &Context<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Scenario, Problem> {
        if let Some(path) = &self.scenario {
            let scenario = level_from_file(&context.folder, path)?.scenario;
            for warning in &scenario.warnings {
                warnings.push(warning.in_file(path.display()));
            }
            return Ok(scenario);
        }
        let Some(path) = &self.samples else {
            let mut system =
                System::preset(self.preset.as_deref().unwrap_or(PRESETS[0].0)).map_err(refuse)?;
            system.rate_rps = self.rps.unwrap_or(system.rate_rps);
            system.workers = self.workers.unwrap_or(system.workers);
            system.timeout_ms = self.timeout_ms.unwrap_or(system.timeout_ms);
            return system.scenario().map_err(refuse);
        };
        let unreadable = |error| {
            Code::InvalidInput.problem(
                format!("cannot read {}: {error}", path.display()),
                "Give the path of a list or a CSV file.",
            )
        };
        let file = File::open(context.folder.join(path)).map_err(unreadable)?;
        let unclear = |invalid: tailbench_formats::Invalid| {
            Code::InvalidInput.problem(
                invalid.in_file(path.display()),
                "Correct the file, or say more with --column, --unit or --where.",
            )
        };
        let selection = Selection {
            column: self.column.clone(),
            unit: self.unit,
            filters: self.filters.clone(),
        };
        let read = samples::read_with(file, &selection).map_err(unclear)?;
        warnings.extend(doubts(&read, &path.display().to_string()));
        let rps = self.rps.unwrap_or(0.0);
        let workers = self.workers.unwrap_or(0);
        System::measured(&read, rps, workers, self.timeout_ms).map_err(refuse)
    }
}

/// Forces `given`, or else no cancellation unless the scenario's own `is_declared`. It says so if `given` differs from
/// one that is declared.
pub(crate) fn choose_cancellation(
    config: &mut Config,
    given: Option<Cancellation>,
    is_declared: bool,
) -> Option<String> {
    config.force_cancellation(given.or((!is_declared).then_some(Cancellation::None)));
    let given = given.filter(|_| is_declared)?;
    let mut downstreams = config.scenario.downstreams.iter();
    let differing = downstreams.find(|one| one.cancellation != given)?;
    let [own, given] = [differing.cancellation, given].map(|which| serde_json::json!(which));
    Some(format!(
        "the file gives {} the cancellation {own}; these figures have {given} for every downstream",
        differing.id
    ))
}

/// What a reader should know of the samples in the file `name`.
pub(crate) fn doubts(read: &Samples, name: &str) -> Vec<String> {
    let notes = read.notes.iter().map(|note| format!("{name}: {note}"));
    let unit = read
        .doubt
        .as_ref()
        .map(|doubt| doubt.in_file(name) + "; give --unit if that is wrong");
    let count = read.ms.len();
    let few = (count < ENOUGH_SAMPLES).then(|| {
        format!("{count} sample(s) say little about the worst 1%; give {ENOUGH_SAMPLES} or more")
    });
    notes.chain(unit).chain(few).collect()
}

/// Simulates no hedge and each delay on one workload. For a user's own service it also advises.
pub fn compare(request: &LabRequest, context: &Context<'_>) -> Result<Comparison, Problem> {
    if request.hedge_ms.len().max(request.retry_correlation.len()) > MOST_VALUES {
        return Err(refuse(format!(
            "give at most {MOST_VALUES} delays and {MOST_VALUES} correlations"
        )));
    }
    let mut warnings = Vec::new();
    let mut config = Config::new(request.scenario(context, &mut warnings)?);
    let seed = request.seed.unwrap_or(config.scenario.seed);
    config.scenario = config.scenario.drawn(seed).into_owned();
    config.scenario.seed = seed;
    config.stop = context.stop.clone();
    config.withhold_writes();
    if let [chance] = request.retry_correlation[..] {
        config = config.correlated(chance).map_err(refuse)?;
    }
    let overridden = choose_cancellation(
        &mut config,
        request.cancellation,
        request.scenario.is_some(),
    );
    warnings.extend(overridden);
    let refuse = |why| match context.stop.check() {
        Ok(()) => refuse(why),
        Err(stopped) => Problem::from(stopped),
    };
    let is_own = request.samples.is_some() || request.scenario.is_some();
    warnings.extend(config.caveat());
    warnings.extend(config.scenario.rests_on());
    let load = config.scenario.utilisation();
    warnings.extend((load >= 1.0).then(|| format!("with no hedge the load is already {:.0}% of capacity, so latency grows for as long as the run lasts; add workers first", load * 100.0)));
    let given_or = |given: &[f64], own: Vec<f64>, preset: &[f64]| {
        if !given.is_empty() {
            given.to_vec()
        } else if is_own {
            own
        } else {
            preset.to_vec()
        }
    };
    let delays = given_or(&request.hedge_ms, candidate_delays(&config), &PRESET_DELAYS);
    let hedged = |index: usize| {
        let mut config = config.clone();
        config.hedge_ms = index.checked_sub(1).map(|index| delays[index]);
        config
    };
    let rows = simulate_each(1 + delays.len(), hedged).map_err(refuse)?;

    let downstreams = config.scenario.downstreams.iter();
    let mut usual = Vec::from_iter(downstreams.map(|one| one.retry_correlation));
    let retry_correlation = usual.iter().copied().fold(0.0, f64::max);
    usual.extend(CORRELATIONS);
    usual.sort_by(f64::total_cmp);
    usual.dedup();
    usual.truncate(MOST_VALUES);
    let limit = request.load.max_extra_load.unwrap_or(ADVISED_EXTRA_LOAD);
    let mut adviser = Adviser::new(&config, limit);
    let advise = |correlation| {
        context.stop.check()?;
        adviser
            .advise(&config, &request.hedge_ms, correlation)
            .map_err(refuse)
    };
    let for_a_preset = request.load.max_extra_load.map(|_| 0.0);
    let advice: Vec<Advice> = given_or(&request.retry_correlation, usual, for_a_preset.as_slice())
        .into_iter()
        .map(advise)
        .collect::<Result<_, _>>()?;
    Ok(Comparison {
        schema: "tailbench.lab.v1",
        rate_rps: config.scenario.rate_rps,
        load,
        timeout_ms: config.scenario.budget.ms(),
        cancellation: config.cancels(),
        as_declared: config.forced_cancellation().is_none(),
        max_extra_load: (!advice.is_empty()).then_some(limit),
        retry_correlation,
        rows,
        passed_over: adviser.passed_over,
        if_safe: if_safe(&config, limit).map_err(refuse)?,
        assumptions: if advice.is_empty() {
            Vec::new()
        } else {
            ASSUMPTIONS.into()
        },
        advice,
        warnings,
    })
}
