//! An eval, from a request to a verdict.

mod conclude;
mod diagnose;
mod inputs;
pub mod measuring;
mod shards;
mod store;
mod summary;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tailbench_ladder::{
    Bench, Class, Measured, Pair, Plan, Shard, SiblingReplay, Side, Stage, Stopped, Trouble,
};
use tailbench_model::Seed;
use tailbench_runner::cores::Environment;
use tailbench_runner::{Access, Code, Error, Host, Problem};

use self::inputs::Inputs;
pub(crate) use self::inputs::MAX_NOTE;
pub use self::shards::{Planned, merge, plan};
use crate::compile::{Builder, NotBuilt};
use crate::eval::measuring::{explain, fresh_seed, progress_events};
use crate::project::{Choice, Context, Event, Severity, Source, pin};
use crate::results::Demands;
use crate::results::{Gate, Ruling, Verdict, Warning, history};

/// When time runs out, a candidate is blamed if its replays took this many times as long as the baseline's.
const SLOWER: u32 = 3;

/// What to evaluate. The default is the working tree against the base, in the default class.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The program under test.
    pub candidate: Choice,
    /// What it is compared with.
    pub baseline: Choice,
    /// How thorough to be.
    pub class: Class,
    /// One of the other ladders of `ladder.toml`, such as `advanced`.
    pub ladder: Option<String>,
    /// Names from the ladder. Empty for all of them.
    pub levels: Vec<String>,
    /// A scenario file to use in place of the ladder.
    pub scenario: Option<PathBuf>,
    /// Wall replays, in place of the class's.
    pub repeats: Option<u32>,
    /// Virtual seeds, in place of the class's.
    pub seeds: Option<u32>,
    /// In place of a fresh secret one.
    pub seed: Option<Seed>,
    /// Whether to judge on unseen siblings of the levels too. The full and publish classes always do.
    pub holdout: bool,
    /// Which verdicts are errors.
    pub demands: Demands,
    /// Only this part, for [`merge`]. It needs a `seed`.
    pub shard: Option<Shard>,
    /// Waiting for the host does not count towards it.
    pub timeout: Option<Duration>,
    /// What was tried, for the history.
    pub note: Option<String>,
    /// In place of `results/`.
    pub out: Option<PathBuf>,
    /// See [`Plan::salt`].
    #[doc(hidden)]
    pub salt: Option<u64>,
}

/// Why an eval reached no comparison, and whose fault that was.
struct Failure(Ruling, Problem);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self(
            if problem.code == Code::GuardFail {
                Ruling::Rejected
            } else {
                Ruling::Error
            },
            problem,
        )
    }
}

/// An eval under way, with all that it will store.
struct Eval<'a> {
    request: &'a Request,
    context: &'a Context<'a>,
    verdict: Verdict,
    host: Host,
    candidate: Option<Source>,
    inputs: Option<Inputs>,
    rustc: Option<String>,
    measured: Vec<Pair<Measured>>,
    siblings: Vec<Vec<SiblingReplay>>,
    /// By level, from the virtual clock.
    diagnoses: Vec<Option<String>>,
    demands: Demands,
    /// In place of the replays' own: what a program printed as it failed, or in all the shards.
    logs: Pair<Option<String>>,
}

/// Runs an eval. Whatever happens, a bug in tailbench included, the verdict says so.
pub fn eval(request: &Request, context: &Context<'_>) -> Verdict {
    conduct(request, context, |eval| eval.run())
}

/// Does `work`, with its events recorded, its failure in the verdict and its result stored.
fn conduct(
    request: &Request,
    context: &Context<'_>,
    work: impl FnOnce(&mut Eval<'_>) -> Result<(), Failure>,
) -> Verdict {
    let (started, clock) = (jiff::Timestamp::now(), Instant::now());
    let events = Mutex::new(String::new());
    let record = |event: &Event| {
        *events.lock().unwrap_or_else(PoisonError::into_inner) += &(event.line() + "\n");
        (context.listener)(event);
    };
    let context = &context.heard_by(&record);
    let mut eval = Eval::new(request, context, started);
    let result = catch_unwind(AssertUnwindSafe(|| work(&mut eval))).unwrap_or_else(|panic| {
        let what = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Code::Internal
            .problem(
                format!("tailbench panicked: {}", what.unwrap_or_default()),
                "Report this bug.",
            )
            .into())
    });
    context.stop.allow(Duration::MAX);
    if let Err(Failure(ruling, problem)) = result {
        eval.verdict.fail(ruling, problem);
    }
    eval.verdict.elapsed_s += crate::results::verdict::tenths(clock.elapsed());
    let level = if eval.verdict.error.is_some() {
        Severity::Error
    } else {
        Severity::Info
    };
    record(&Event {
        level,
        ..Event::new("verdict", &eval.verdict.summary)
    });
    let events = events
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone();
    eval.store(started, &events);
    eval.verdict
}

impl<'a> Eval<'a> {
    fn new(request: &'a Request, context: &'a Context<'a>, started: jiff::Timestamp) -> Self {
        let host = context.host();
        Self {
            request,
            context,
            verdict: Verdict::blank(started, request.class, &host),
            host,
            candidate: None,
            inputs: None,
            rustc: None,
            measured: Vec::new(),
            siblings: Vec::new(),
            diagnoses: Vec::new(),
            demands: request.demands,
            logs: Pair::default(),
        }
    }

    fn warn(&mut self, warning: Warning) {
        (self.context.listener)(&Event {
            level: Severity::Warn,
            ..Event::new("warning", warning.to_string())
        });
        self.verdict.warnings.push(warning.into());
    }

    fn run(&mut self) -> Result<(), Failure> {
        let (request, context) = (self.request, self.context);
        context.stop.allow(request.timeout.unwrap_or(Duration::MAX));
        self.verdict.note.clone_from(&request.note);
        self.verdict.shard = request.shard;
        self.check_host()?;
        if let Some(warning) = pin::check(&context.folder) {
            self.warn(warning);
        }
        let inputs = self.gather()?;
        let given = self.given_seed(&inputs)?;
        self.inputs = Some(inputs.clone());
        let mut tries = history::tries(
            &context.results(request.out.as_deref()),
            &inputs.sources.candidate.provenance,
        );
        if let Some(last) = tries.pop() {
            self.warn(Warning::TriedBefore {
                times: tries.len() + 1,
                last: Box::new(last),
            });
        }

        let builder = Builder::new(context)?;
        self.rustc = Some(builder.rustc());
        let candidate = builder
            .build(&inputs.sources.candidate, "the candidate")
            .map_err(|not_built| match not_built {
                NotBuilt::Source(problem) => Failure(Ruling::Rejected, problem),
                NotBuilt::Other(problem) => problem.into(),
            })?;
        let baseline = builder
            .build(&inputs.sources.baseline, "the baseline")
            .map_err(|not_built| match not_built {
                NotBuilt::Source(problem) => baseline_failed(problem),
                NotBuilt::Other(problem) => problem.into(),
            })?;

        // Drawn after the build, so that nothing compiled can depend on it.
        let seed = given.map_or_else(fresh_seed, Ok)?;
        self.verdict.seed = Some(seed);
        self.verdict.fresh_seed = given.is_none()
            || (request.shard.is_some() && shards::was_issued(seed, request.class, &inputs));
        let plan = Plan {
            levels: inputs.levels.clone(),
            effort: inputs.effort,
            holdout: inputs.holdout,
            seed,
            shard: request.shard.unwrap_or(Shard::WHOLE),
            salt: request.salt,
        };
        if request.timeout.is_none() {
            context.stop.allow(plan.time_limit());
        }

        let _turn = context.turn(Access::Measure)?;
        let wall_time = plan.wall_time() / context.topology.wall_lanes().len() as u32;
        let progress = progress_events(context, wall_time);
        let bench = Bench::new(
            vec![&baseline.path, &candidate.path],
            &context.topology,
            &context.stop,
            &progress,
        );
        self.measured = plan
            .measure(&bench, &context.launcher)
            .map_err(|stopped| self.explain(stopped, &bench))?;
        if plan.holdout {
            self.siblings = plan
                .measure_siblings(&bench)
                .map_err(|stopped| self.explain(stopped, &bench))?;
        }
        if inputs.rules.hints {
            self.diagnose(&plan, &candidate.path);
        }
        context.stop.check().map_err(Problem::from)?;
        self.note_pinning();
        match request.shard {
            Some(shard) => self.verdict.leave_to_merge(shard),
            None => self.conclude(&inputs),
        }
        Ok(())
    }

    /// The seed that the request gives, if that is to be used.
    fn given_seed(&mut self, inputs: &Inputs) -> Result<Option<Seed>, Problem> {
        let &Request {
            class, seed, shard, ..
        } = self.request;
        let refuse = |why| {
            Err(Code::InvalidCli.problem(why, "Run `tailbench plan` with the same programs and class, and give its seed to every shard."))
        };
        match (class, seed, shard) {
            (_, None, Some(_)) => refuse("--shard needs --seed, so that all shards meet one world"),
            (Class::Publish, Some(seed), Some(_)) if !shards::was_issued(seed, class, inputs) => {
                refuse("a shard of the publish class needs a seed that was issued for it")
            }
            (Class::Publish, Some(_), None) => {
                self.warn(Warning::IgnoredSeed);
                Ok(None)
            }
            _ => Ok(seed),
        }
    }

    /// Records the weakest pinning that held in any wall replay.
    fn note_pinning(&mut self) {
        let walls = self
            .measured
            .iter()
            .flat_map(|pair| pair.baseline.walls.iter().chain(&pair.candidate.walls));
        if let Some(held) = walls
            .map(|wall| wall.replay.environment(&self.context.topology))
            .min()
        {
            self.host.environment = held;
            self.verdict.host = (&self.host).into();
            if held == Environment::Unpinned {
                self.warn(Warning::Unpinned);
            }
        }
    }

    fn check_host(&mut self) -> Result<(), Problem> {
        let Host {
            environment,
            sandbox,
            ..
        } = self.host;
        if self.request.class == Class::Publish && !self.host.authoritative() {
            let message = format!(
                "the publish class needs a linux-pinned host with a full sandbox; this one is {environment}, and its sandbox is {sandbox}"
            );
            return Err(Code::InvalidInput.problem(
                message,
                "Use --class full here, or a host with three physical cores, Landlock and seccomp.",
            ));
        }
        if sandbox.gap().is_some() {
            self.warn(Warning::WeakSandbox(sandbox));
        }
        Ok(())
    }

    /// Names the phase, the cause and the side at fault.
    fn explain(&mut self, stopped: Stopped, bench: &Bench<'_>) -> Failure {
        let side = Side::BOTH[stopped.program];
        let (mut problem, log) = explain(&stopped, &format!("the {side}"));
        if problem.code == Code::ParityFail {
            self.verdict.gates.parity = Gate::Fail;
        }
        let mut at_fault = log.is_some().then_some(side);
        self.logs[side] = log;
        if matches!(stopped.trouble, Trouble::Replay(Error::TimedOut)) {
            // A wall replay takes its own time whatever the program does.
            let spent = Pair::from_fn(|side| bench.time_spent(side as usize));
            if stopped.stage != Stage::Wall && spent.candidate > spent.baseline * SLOWER {
                at_fault = Some(Side::Candidate);
            } else {
                problem.hint = "The candidate did not use up the time. Raise --timeout-s, or run again when the host is less busy.".into();
            }
        }
        match at_fault {
            Some(Side::Candidate) => Failure(Ruling::Rejected, problem),
            Some(Side::Baseline) => baseline_failed(problem),
            None => Failure(Ruling::Error, problem),
        }
    }
}

/// The baseline's own fault, with a hint that does not send anyone to the candidate.
fn baseline_failed(mut problem: Problem) -> Failure {
    problem.hint = format!(
        "The candidate is not at fault. Mend the baseline, or name another with --base. {}",
        problem.hint
    );
    Failure(Ruling::Error, problem)
}
