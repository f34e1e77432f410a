//! The released items of `tailbench`.

use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
#[allow(unused_imports)]
use tailbench::lab::{Advice, Config, PRESETS, Row, Shape, System, simulate};
use tailbench::{
    Choice, Context, Decision, Demands, Event, Format, Gate, Gated, Gates, Headroom, HostSummary,
    Note, Planned, Request, Ruling, Severity, Source, Verdict, Warning, build, capacity, cli,
    compare, doctor, eval, explain, gate, history, init, lab, merge, optimise, plan, report,
    schema, sweep,
};
use tailbench_ladder as ladder;
use tailbench_model as model;
use tailbench_runner as runner;

use super::checks::any;

fn released<'a>() {
    closed_structs! {
        compare::Conditions { scenario_hash: String, clock: runner::Clock, length: [f64; 2],
            environment: runner::cores::Environment }
        doctor::Support { class: ladder::Class, supported: bool, reason: Option<&'static str> }
        sweep::OverallRow { program: String, overall: ladder::ranking::Overall, regressed_on: Vec<String> }
        sweep::Row { program: String, standing: ladder::ranking::Standing }
        Note { code: String, message: String }
    }
    open_structs! {
        build::Binary { path: PathBuf }
        build::Builder<'a> {}
        capacity::Request { scenario: PathBuf, slos: Vec<ladder::capacity::Slo>, max_failure_rate: f64,
            clock: runner::Clock, start_rps: Option<f64>, factor: f64, max_steps: u16, reference_step: u16,
            window: runner::WindowFlags, seed: Option<model::Seed>, out: Option<PathBuf> }
        capacity::Capacity { schema: &'static str, run_id: String, outcome: ladder::capacity::Saturation,
            peak_rps: Option<f64>, lower_bound_rps: Option<f64>, reference: ladder::capacity::Reference,
            slo: Vec<String>, max_failure_rate: f64, steps: ladder::capacity::Curve, scenario_id: String,
            scenario_hash: String, duration_s: f64, warmup_s: f64, seed: model::Seed, clock: runner::Clock,
            provenance: runner::Provenance, host: runner::Host, warnings: Vec<String>, error: Option<runner::Problem>,
            artifacts: Option<String> }
        compare::StoredRun { run_id: String, conditions: compare::Conditions, seed: model::Seed, variant: String,
            reports: Vec<model::Report> }
        compare::Change { figure: &'static str, baseline: f64, candidate: f64, delta: f64, interval: Option<[f64; 2]>,
            replay_sd: Option<f64>, verdict: ladder::Outcome }
        compare::Comparison { schema: &'static str, verdict: ladder::Outcome, baseline: compare::Side,
            candidate: compare::Side, changes: Vec<compare::Change>, caveats: Vec<String> }
        compare::Side { run_id: String, program_variant: String, seed: model::Seed, replays: usize,
            figures: ladder::Figures }
        doctor::Findings { host: runner::Host, cores: Vec<usize>, isolated: Vec<usize>, wall_lanes: usize,
            virtual_lanes: usize, governors: Vec<String>, steal_pct: f64, realtime: bool,
            timer_lateness: runner::vitals::Delays, socket_round_trip: runner::vitals::Delays, turn_us: f64,
            rustc: Option<String> }
        doctor::Diagnosis { schema: &'static str, findings: doctor::Findings, classes: Vec<doctor::Support>,
            advice: Vec<String> }
        explain::Request { run_id: PathBuf, levels: Vec<String>, baseline: bool, clock: Option<runner::Clock>,
            out: Option<PathBuf> }
        explain::Explained { schema: &'static str, run_id: String, hints: bool, levels: Vec<explain::LevelExplained>,
            warnings: Vec<String> }
        explain::LevelExplained { level: String, clock: runner::Clock, explanation: ladder::explain::Explanation }
        history::Entry { run_id: String, note: Option<String>, verdict: Ruling, score: f64, class: ladder::Class,
            candidate: Option<runner::Provenance>, baseline: Option<runner::Provenance>, group: Option<String>,
            unranked: Option<&'static str>, best: bool }
        history::History { schema: &'static str, evals: Vec<history::Entry>, best: Vec<String>, unreadable: Vec<String>
            }
        history::Shown { schema: &'static str, verdict: Verdict, diff: Option<String> }
        lab::Request { preset: Option<String>, scenario: Option<PathBuf>, samples: Option<PathBuf>,
            column: Option<String>, unit: Option<model::samples::Unit>, rps: Option<f64>, workers: Option<u32>,
            timeout_ms: Option<f64>, hedge_ms: Vec<f64>, cancellation: Option<model::Cancellation>,
            retry_correlation: Vec<f64>, seed: Option<model::Seed> }
        lab::Comparison { schema: &'static str, rate_rps: f64, load: f64, timeout_ms: f64,
            cancellation: model::Cancellation, rows: Vec<ladder::lab::Row>, advice: Vec<ladder::lab::Advice>,
            assumptions: Vec<&'static str>, warnings: Vec<String> }
        optimise::Loop { schema: String, label: String, agent: String, levels: Vec<String>, base: String, best: String,
            branch: Option<String>, rounds: Vec<optimise::Round>, pending: Option<optimise::Round>, evals: u32,
            elapsed_s: f64, stopped_by: Option<optimise::Limit>, score: Option<f64>, verdict: Option<Verdict>,
            worktree: Option<PathBuf> }
        optimise::Round { round: u32, note: String, program_sha256: Option<String>, outcome: optimise::Fate,
            detail: String, run_ids: Vec<String>, evals_spent: u32, score_so_far: f64 }
        optimise::Request { agent: String, label: String, rounds: u32, minutes: Option<Duration>, patience: u32,
            agent_timeout_s: Duration, base: Option<String>, ladder: Option<String>, levels: Vec<String> }
        report::Request { run_id: Option<PathBuf>, trace: bool, output: Option<PathBuf>, out: Option<PathBuf> }
        sweep::Program { name: String, provenance: runner::Provenance, error: Option<runner::Problem> }
        sweep::Sweep { schema: &'static str, run_id: String, seed: model::Seed, seeds: u32,
            shard: Option<ladder::Shard>, programs: Vec<sweep::Program>, levels: Vec<sweep::Table>,
            overall: Vec<sweep::OverallRow>, warnings: Vec<Note>, error: Option<runner::Problem>, elapsed_s: f64,
            artifacts: Option<String> }
        sweep::Table { level: String, title: String, vary: serde_json::Map<String, serde_json::Value>,
            ranking: Vec<sweep::Row> }
        sweep::Request { branches: Vec<String>, files: Vec<PathBuf>, policies: bool, base: Option<String>,
            ladder: Option<String>, levels: Vec<String>, scenario: Option<PathBuf>, vary: Vec<ladder::vary::Vary>,
            seeds: Option<u32>, seed: Option<model::Seed>, shard: Option<ladder::Shard>, out: Option<PathBuf> }
        Context<'a> { folder: PathBuf, launcher: PathBuf, stop: runner::Stop, topology: runner::cores::Topology,
            cache: Option<PathBuf>, lock: PathBuf, listener: &'a (dyn Fn(&Event) + Sync) }
        Demands { gate: bool, require_improvement: bool }
        Planned { schema: &'static str, seed: model::Seed, shards: Vec<String>, class: ladder::Class,
            programs: ladder::Pair<runner::Provenance> }
        Request { candidate: Choice, baseline: Choice, class: ladder::Class, ladder: Option<String>,
            levels: Vec<String>, scenario: Option<PathBuf>, repeats: Option<u32>, seeds: Option<u32>,
            seed: Option<model::Seed>, holdout: bool, demands: Demands, shard: Option<ladder::Shard>,
            timeout: Option<Duration>, note: Option<String>, out: Option<PathBuf>, salt: Option<u64> }
        Event { schema: &'static str, time: String, level: Severity, step: &'static str, msg: String,
            scenario: Option<String>, seconds_left: Option<u64> }
        Gated { schema: &'static str, decision: Decision, reason: &'static str, changed_rules: Vec<String>,
            verdict: Option<Verdict> }
        Source { bytes: Vec<u8>, path: String, provenance: runner::Provenance }
        Gates { guard: Gate, parity: Gate, headroom: Gate, regression: Gate, limits: Gate, holdout: Gate }
        Headroom { dispatch_p99_us: f64, late_share: f64, harness_cpu: f64 }
        HostSummary { environment: runner::cores::Environment, authoritative: bool, sandbox: runner::Sandbox }
        Verdict { schema: String, run_id: String, verdict: Ruling, summary: String, score: f64, note: Option<String>,
            class: ladder::Class, seed: Option<model::Seed>, fresh_seed: bool, candidate: Option<runner::Provenance>,
            baseline: Option<runner::Provenance>, gates: Gates, levels: Vec<ladder::LevelVerdict>,
            holdout: Option<ladder::Holdout>, headroom: Option<Headroom>, shard: Option<ladder::Shard>,
            host: HostSummary, warnings: Vec<Note>, error: Option<runner::Problem>, elapsed_s: f64,
            artifacts: Option<String> }
    }
    closed_enums! {
        build::NotBuilt { Source(runner::Problem), Other(runner::Problem) }
        Severity { Info, Warn, Error }
        Gate { Pass, Fail, Skip }
        Ruling { Improved, Regressed, Unchanged, Inconclusive, Rejected, Error }
    }
    open_enums! {
        optimise::Fate { Kept, ScreenedOut, NotConfirmed, Rejected, NoEdit, Repeated, EditedOtherFiles, AgentFailed,
            AgentHung }
        optimise::Limit { Rounds, Time, Patience }
        Format { Json, Metric, Markdown, Junit }
        Decision { NotAVariant, Passed, Accepted, Failed }
        Choice { Default, Ref(String), File(PathBuf), Text(Source) }
        Warning { UncommittedEdits { branch: String }, BaseMoved { base: String, commits: usize, program_changed: bool
            }, EmbeddedBaseline { why: String }, SameProgram, TriedBefore { times: usize, last: Box<Verdict> },
            IgnoredKey(String), IgnoredSeed, WeakSandbox(runner::Sandbox), Unpinned, TooSlow { side: ladder::Side,
            levels: Vec<String>, cpu_share: f64 }, CpuGrowth { level: String, early_us: f64, late_us: f64 }, NoisyHost {
            levels: Vec<String> }, BrokenLimit { broken: Vec<String> }, Overfit { levels: Vec<String> },
            NotStored(String), NotRanked { program: String, why: String }, NotVaried { levels: Vec<String>, why: String
            } }
    }
    values! {
        build::Builder::new: fn(&'a Context<'a>) -> Result<build::Builder<'a>, runner::Problem>;
        build::Builder::rustc: fn(&build::Builder<'a>) -> String;
        build::Builder::build: fn(&build::Builder<'a>, &Source, &str) -> Result<build::Binary, build::NotBuilt>;
        capacity::capacity: fn(&capacity::Request, &Choice, &Context<'_>) -> Result<capacity::Capacity,
            runner::Problem>;
        cli::main: fn() -> ExitCode;
        compare::Conditions::planned: fn(&model::Scenario, runner::Clock, runner::cores::Environment)
            -> compare::Conditions;
        compare::Conditions::admit: fn(&compare::Conditions, &compare::Conditions) -> Result<(), runner::Problem>;
        compare::StoredRun::find: fn(&Path, &Path, &Path) -> Result<compare::StoredRun, runner::Problem>;
        compare::StoredRun::newest: fn(&Path, &compare::Conditions, model::Seed) -> Result<compare::StoredRun,
            runner::Problem>;
        compare::compare: fn(&compare::StoredRun, &compare::StoredRun) -> Result<compare::Comparison, runner::Problem>;
        doctor::examine: fn(&Context<'_>) -> Result<doctor::Diagnosis, runner::Problem>;
        explain::explain: fn(&explain::Request, &Context<'_>) -> Result<explain::Explained, runner::Problem>;
        history::history: fn(&Path) -> history::History;
        history::show: fn(&Path, &Path, &Path) -> Result<history::Shown, runner::Problem>;
        lab::compare: fn(&lab::Request, &Context<'_>) -> Result<lab::Comparison, runner::Problem>;
        optimise::Loop::all: fn(&Path) -> Result<Vec<optimise::Loop>, runner::Problem>;
        optimise::search: fn(&Path) -> Result<String, runner::Problem>;
        optimise::run: fn(&optimise::Request, &Context<'_>) -> Result<optimise::Loop, runner::Problem>;
        report::report: fn(&report::Request, &Context<'_>) -> Result<PathBuf, runner::Problem>;
        any::<schema::Named>: fn() -> (&'static str, fn() -> schemars::Schema);
        schema::SCHEMAS: &[schema::Named];
        sweep::Sweep::to_json: fn(&sweep::Sweep) -> serde_json::Value;
        sweep::Sweep::to_csv: fn(&sweep::Sweep) -> String;
        sweep::merge: fn(&[PathBuf], Option<&Path>, &Context<'_>) -> Result<sweep::Sweep, runner::Problem>;
        sweep::sweep: fn(&sweep::Request, &Context<'_>) -> Result<sweep::Sweep, runner::Problem>;
        Context::new: fn(PathBuf, PathBuf, runner::Stop, &'a (dyn Fn(&Event) + Sync)) -> Context<'a>;
        eval: fn(&Request, &Context<'_>) -> Verdict;
        merge: fn(&[PathBuf], &Request, &Context<'_>) -> Verdict;
        plan: fn(&Request, u32, &Context<'_>) -> Result<Planned, runner::Problem>;
        Event::line: fn(&Event) -> String;
        Format::render: fn(Format, &Verdict) -> String;
        Gated::exit_code: fn(&Gated) -> u8;
        Gated::render: fn(&Gated, Format) -> String;
        gate: fn(Request, bool, &Context<'_>) -> Gated;
        init: fn(&Path) -> Result<(), runner::Problem>;
        Choice::from_flags: fn(Option<String>, Option<PathBuf>) -> Choice;
        Source::new: fn(Vec<u8>, String) -> Source;
        Source::shipped: fn() -> Source;
        Source::read: fn(&Path, &Path) -> Result<Source, runner::Problem>;
        Verdict::is_valid: fn(&Verdict) -> bool;
        Verdict::is_keepable: fn(&Verdict) -> bool;
        Verdict::exit_code: fn(&Verdict) -> u8;
        Verdict::to_json: fn(&Verdict) -> serde_json::Value;
    }
    traits! {
        [Clone] capacity::Request, capacity::Capacity, compare::Conditions, compare::StoredRun, compare::Change,
            compare::Comparison, compare::Side, doctor::Findings, doctor::Support, doctor::Diagnosis, explain::Request,
            explain::Explained, explain::LevelExplained, history::Entry, history::History, history::Shown, lab::Request,
            lab::Comparison, optimise::Fate, optimise::Limit, optimise::Loop, optimise::Round, optimise::Request,
            report::Request, sweep::OverallRow, sweep::Program, sweep::Row, sweep::Sweep, sweep::Table, sweep::Request,
            Demands, Planned, Request, Event, Severity, Format, Decision, Gated, Choice, Source, Gate, Gates, Headroom,
            HostSummary, Ruling, Verdict, Note, Warning;
        [Copy] optimise::Fate, optimise::Limit, Demands, Severity, Format, Decision, Gate, Gates, Headroom, HostSummary,
            Ruling;
        [Debug] build::NotBuilt, capacity::Request, capacity::Capacity, compare::Conditions, compare::StoredRun,
            compare::Change, compare::Comparison, compare::Side, doctor::Findings, doctor::Support, doctor::Diagnosis,
            explain::Request, explain::Explained, explain::LevelExplained, history::Entry, history::History,
            history::Shown, lab::Request, lab::Comparison, optimise::Fate, optimise::Limit, optimise::Loop,
            optimise::Round, optimise::Request, report::Request, sweep::OverallRow, sweep::Program, sweep::Row,
            sweep::Sweep, sweep::Table, sweep::Request, Demands, Planned, Request, Event, Severity, Format, Decision,
            Gated, Choice, Source, Gate, Gates, Headroom, HostSummary, Ruling, Verdict, Note, Warning;
        [Default] explain::Request, lab::Request, optimise::Fate, optimise::Round, report::Request, sweep::Request,
            Demands, Request, Format, Choice, Gate, Gates;
        [DeserializeOwned] optimise::Fate, optimise::Limit, optimise::Loop, optimise::Round, sweep::Program, Demands,
            Gate, Gates, Headroom, HostSummary, Ruling, Verdict, Note;
        [Display] optimise::Fate, optimise::Limit, Gate, Ruling, Warning;
        [Eq] optimise::Fate, optimise::Limit, Severity, Format, Decision, Choice, Source, Gate, Gates, HostSummary,
            Ruling, Note;
        [From<&'static runner::Host>] HostSummary;
        [From<Warning>] Note;
        [From<build::NotBuilt>] runner::Problem;
        [From<ladder::Outcome>] Ruling;
        [From<runner::Problem>] build::NotBuilt;
        [JsonSchema + Serialize] capacity::Capacity, compare::Change, compare::Comparison, compare::Side,
            doctor::Findings, doctor::Support, doctor::Diagnosis, explain::Explained, explain::LevelExplained,
            history::Entry, history::History, history::Shown, lab::Comparison, optimise::Fate, optimise::Limit,
            optimise::Loop, optimise::Round, sweep::OverallRow, sweep::Program, sweep::Row, sweep::Sweep, sweep::Table,
            Demands, Planned, Event, Severity, Decision, Gated, Gate, Gates, Headroom, HostSummary, Ruling, Verdict,
            Note;
        [PartialEq] compare::Conditions, optimise::Fate, optimise::Limit, Severity, Format, Decision, Choice, Source,
            Gate, Gates, Headroom, HostSummary, Ruling, Verdict, Note;
        [Send + Sync] build::NotBuilt, build::Binary, build::Builder<'static>, capacity::Request, capacity::Capacity,
            compare::Conditions, compare::StoredRun, compare::Change, compare::Comparison, compare::Side,
            doctor::Findings, doctor::Support, doctor::Diagnosis, explain::Request, explain::Explained,
            explain::LevelExplained, history::Entry, history::History, history::Shown, lab::Request, lab::Comparison,
            optimise::Fate, optimise::Limit, optimise::Loop, optimise::Round, optimise::Request, report::Request,
            sweep::OverallRow, sweep::Program, sweep::Row, sweep::Sweep, sweep::Table, sweep::Request, Context<'static>,
            Demands, Planned, Request, Event, Severity, Format, Decision, Gated, Choice, Source, Gate, Gates, Headroom,
            HostSummary, Ruling, Verdict, Note, Warning;
        [clap::Args] capacity::Request, explain::Request, lab::Request, optimise::Request, report::Request,
            sweep::Request, Demands;
        [clap::ValueEnum] Format;
    }
}
