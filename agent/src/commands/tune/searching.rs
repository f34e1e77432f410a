//! Runs the search until its budget is spent.

use std::ops::Range;
use std::time::{Duration, Instant};

use tailbench_frontend::{Code, Problem};
use tailbench_ladder::measure::Program;
use tailbench_model::Seed;
use tailbench_runner::Access;
use tailbench_studies::tune::{
    Care, Goal, Measured, Params, Point, Rig, Search, Veto, best_of, defaults, front_of, spelled,
};

use super::elsewhere::Elsewhere;
use super::measure::{measure, measure_one};
use super::subject::Subject;
use super::{TuneRequest, Tuned};
use crate::compile::Binary;
use crate::eval::measuring::fresh_seed;
use crate::project::Context;

const SEEDS: u32 = 8;

/// This share of a budget of time is kept for the front.
const FOR_THE_FRONT: f64 = 0.15;

/// Unless the user sets a budget, each setting since the last gain of this share uses up three settings' worth of it.
const NOTABLE_GAIN: f64 = 0.01;
const IDLE_WEIGHT: usize = 3;

struct Budget {
    trials: usize,
    /// Whether it runs out sooner while the search finds nothing.
    is_impatient: bool,
    time: Option<Duration>,
    start: Instant,
}

impl Budget {
    fn of(request: &TuneRequest, parameters: usize) -> Self {
        let usual = if request.seconds.is_some() {
            100_000
        } else {
            (40 + 15 * parameters).min(200)
        };
        let trials = request.trials.map_or(usual, |trials| trials as usize);
        Self {
            trials: trials.div_ceil(request.shard.map_or(1, |shard| shard.count as usize)),
            is_impatient: request.trials.is_none() && request.seconds.is_none(),
            time: request
                .seconds
                .map(|time| time.mul_f64(1.0 - FOR_THE_FRONT)),
            start: Instant::now(),
        }
    }

    /// The share of it that is gone.
    fn spent(&self, trials: usize) -> f64 {
        let of_time = self
            .time
            .map_or(0.0, |time| self.start.elapsed().div_duration_f64(time));
        of_time.max(trials as f64 / self.trials as f64)
    }

    /// Runs `search` until this is spent, and says how far it has come.
    fn spend(&self, search: &mut Search<'_>, replays: &mut Replays<'_>) -> Result<(), Problem> {
        let mut spent = 0.0;
        // The best after the last notable gain, and how many settings had been tried by then.
        let mut mark: Option<(Point, usize)> = None;
        while spent < 1.0
            && search.step(spent, self.trials.saturating_sub(search.trials()), replays)?
        {
            let mut message = format!("{} settings tried", search.trials());
            if let Some(best) = best_of(&search.points()) {
                if mark
                    .as_ref()
                    .is_none_or(|(earlier, _)| has_gained(best, earlier))
                {
                    mark = Some((best.clone(), search.trials()));
                }
                let (cost, percent) = (best.cost, best.extra_load * 100.0);
                message += &format!("; the best costs {cost:.1} ms for {percent:.1}% more load");
            }
            let since = mark
                .as_ref()
                .filter(|_| self.is_impatient)
                .map(|(_, trials)| *trials);
            let idle = since.map_or(0, |trials| search.trials() - trials);
            spent = self.spent(search.trials() + (IDLE_WEIGHT - 1) * idle);
            let left = self
                .start
                .elapsed()
                .mul_f64((1.0 - spent).max(0.0) / spent.max(0.01));
            let level = &replays.subject.levels[0].name;
            replays
                .context
                .tell_progress("tune", message, level, Some(left));
        }
        search.finish(replays)
    }
}

/// Whether the search has moved on from `earlier`, or that was no setting to advise. A veto can raise the best cost too.
fn has_gained(best: &Point, earlier: &Point) -> bool {
    let is_sound =
        earlier.harms_if.is_none() && earlier.over_limit == 0.0 && earlier.regression == 0.0;
    let cost = |point: &Point| point.cost + point.hidden_tail;
    !is_sound || (cost(best) / cost(earlier) - 1.0).abs() >= NOTABLE_GAIN
}

/// Replays the settings that the search proposes.
struct Replays<'a> {
    subject: &'a Subject,
    program: &'a Program,
    seed: Seed,
    context: &'a Context<'a>,
    /// Only a policy must survive other worlds.
    elsewhere: Option<Elsewhere<'a>>,
    count: usize,
}

impl Rig for Replays<'_> {
    type Error = Problem;

    fn measure(
        &mut self,
        settings: &[&Params],
        seeds: Range<u32>,
    ) -> Result<Vec<Measured>, Problem> {
        let levels = &self.subject.levels;
        self.count += settings.len() * levels.len() * seeds.len();
        let program = |params: &&Params| self.program.with_params(spelled(params, ","));
        let programs = settings.iter().map(program);
        measure(programs, levels, self.seed, seeds, self.context)
    }

    fn veto(&mut self, params: &Params, care: Care) -> Result<Option<Veto>, Problem> {
        match &mut self.elsewhere {
            Some(elsewhere) => elsewhere.veto(params, care, self.context),
            None => Ok(None),
        }
    }
}

/// The best setting and the front, not yet confirmed. If it is stopped after its first setting, that is its `error`.
pub fn search(
    subject: &Subject,
    request: &TuneRequest,
    context: &Context<'_>,
) -> Result<Tuned, Problem> {
    let Subject {
        levels, searched, ..
    } = subject;
    let policy = subject.policy.as_ref().map(|(policy, _)| *policy);
    let binaries = subject.build(context)?;
    let programs = binaries.map(Binary::program);
    let seed = request.seed.map_or_else(fresh_seed, Ok)?;
    let seeds = request.seeds.unwrap_or(SEEDS);
    let _turn = context.turn(Access::Measure)?;
    let budget = Budget::of(request, searched.len());
    let baseline = &programs.baseline;
    let goal = Goal {
        limits: Vec::from_iter(levels.iter().map(|level| subject.rules.limits(&level.name))),
        baseline: measure_one(baseline, "the baseline", levels, seed, 0..seeds, context)?,
        min_effect: subject.rules.min_effect,
        max_mean_rise: subject.rules.max_mean_rise,
    };
    let mut replays = Replays {
        subject,
        program: &programs.candidate,
        seed,
        context,
        elsewhere: policy.map(|_| Elsewhere::new(subject, &binaries, seed)),
        count: 0,
    };
    // Shards meet the same seeds, and propose different settings.
    let shard = request.shard.map_or(0, |shard| shard.index.into());
    let mut search = Search::new(searched, &goal, seed.derive("proposals", shard));
    let error = budget.spend(&mut search, &mut replays).err();
    let points = search.points();
    let failure = search
        .failures()
        .next()
        .map(|(params, why)| format!("at {}, {why}", spelled(params, " ")));
    let Some(best) = best_of(&points).cloned() else {
        let why = format!(
            "the program failed at every setting: {}",
            failure.unwrap_or_default()
        );
        return Err(error.unwrap_or(Code::RunFail.problem(why, "Mend it, and run again.")));
    };
    let mut warnings = subject.warnings.clone();
    warnings.extend(failure.map(|first| {
        format!(
            "The program failed at {} setting(s), which are left out; first {first}.",
            search.failures().count()
        )
    }));
    let defaults = defaults(searched);
    Ok(Tuned {
        schema: "tailbench.tune.v1".into(),
        run_id: String::new(),
        program: subject.source.provenance.clone(),
        policy,
        parameters: searched.clone(),
        levels: levels.iter().map(|level| level.name.clone()).collect(),
        on_scenario: request.selection.scenario.is_some(),
        conditions: subject.conditions(),
        max_extra_load: subject.most_load(),
        flagged_load: request.load.max_extra_load,
        confirming: request.confirming.clone(),
        seed,
        seeds,
        shard: request.shard,
        trials: search.trials(),
        replays: replays.count + replays.elsewhere.map_or(0, |elsewhere| elsewhere.replays),
        baseline: goal.plain(),
        start: points
            .iter()
            .find(|point| point.params == defaults)
            .cloned(),
        front: front_of(&points),
        best,
        effects: Vec::new(),
        verdict: None,
        verified: None,
        audience: policy.map(|policy| policy.audience().into()),
        config: None,
        before_pasting: None,
        doubles_load_at: None,
        if_safe: Vec::new(),
        stress: Vec::new(),
        recoveries: Vec::new(),
        budget: None,
        ranking: Vec::new(),
        written: None,
        warnings,
        error,
        elapsed_s: 0.0,
        artifacts: None,
    })
}
