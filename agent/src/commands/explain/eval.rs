//! The traces of a stored eval.

use std::path::Path;

use tailbench_formats::suggest;
use tailbench_frontend::{Code, Problem};
use tailbench_ladder::judge::stats::LEAST_COST;
use tailbench_ladder::measure::{Done, Kind, Place, ReplaySet};
use tailbench_ladder::plan::{Level, Side};
use tailbench_model::Seed;
use tailbench_runner::{Access, Clock};
use tailbench_studies::explain::{Explanation, Fault, Trace, blocked_on_wall};

use super::{LevelExplained, Loss};
use crate::compile::Builder;
use crate::eval::{explained, pooled, systems, trace_replay, trace_walls};
use crate::project::base::find_level;
use crate::project::{Context, service};
use crate::store::eval_folder::StoredEval;
use crate::store::{Verdict, VerdictKind};

/// How many of an eval's seeds a picture is drawn from.
const PICTURED: usize = 4;

/// How many of the worst seeds are listed.
const LISTED: usize = 5;

/// A stored eval, whose virtual records come back by replaying its seeds.
pub(crate) struct TracedEval<'a> {
    pub stored: StoredEval,
    pub levels: Vec<Level>,
    pub hints: bool,
    pub warnings: Vec<String>,
    replays: ReplaySet,
    context: &'a Context<'a>,
    /// Found when first needed, since the wall replays need no compiler.
    builder: Option<Builder<'a>>,
}

impl<'a> TracedEval<'a> {
    pub fn read(folder: &Path, context: &'a Context<'a>) -> Result<Self, Problem> {
        let verdict = Verdict::read(folder)?;
        if matches!(verdict.verdict, VerdictKind::Rejected | VerdictKind::Error)
            || verdict.shard.is_some()
        {
            return Err(Code::InvalidInput.problem(
                format!(
                    "{} has no comparison to explain. {}",
                    verdict.run_id, verdict.summary
                ),
                "Choose another result.",
            ));
        }
        let stored = StoredEval::read(folder)?;
        Ok(Self {
            levels: stored.levels()?,
            hints: stored.rules()?.hints,
            replays: stored.replays_with_records()?,
            warnings: Vec::new(),
            stored,
            context,
            builder: None,
        })
    }

    /// The virtual clock, unless only the wall clock has both programs.
    pub fn best_clock(&self, level: usize) -> Clock {
        match self.replays.pairs(level, Kind::Virtual).next() {
            Some(_) => Clock::Virtual,
            None => Clock::Wall,
        }
    }

    fn wall_traces(&self, level: usize, side: Side) -> Result<Vec<Trace>, Problem> {
        let planned = &self.stored.plan.levels[level];
        let scenario = self.levels[level]
            .scenario
            .with_window(Some(planned.wall_duration_s), Some(planned.wall_warmup_s))
            .map_err(|why| self.stored.damaged("eval.json", why))?;
        trace_walls(&self.replays, level, side, &planned.level, &scenario)
    }

    /// The seeds that both programs met, from that on which `side` did worst against the other.
    fn losses(&self, level: usize, side: Side, clock: Clock) -> Vec<Loss> {
        let kind = if clock == Clock::Wall {
            Kind::Wall
        } else {
            Kind::Virtual
        };
        let loss = |(index, done): (u32, &Done)| {
            let other = self
                .replays
                .get(Place::new(level, side.other(), kind, index))?;
            Some(Loss {
                seed: done.seed,
                cost: done.replay.report.cost,
                other_cost: other.replay.report.cost,
            })
        };
        let mut all = Vec::from_iter(self.replays.of(level, side, kind).filter_map(loss));
        all.sort_by(|a, b| ratio(b).total_cmp(&ratio(a)));
        all
    }

    /// Replays the seeds that `pick` keeps, and gives `take` the trace of each system.
    fn replay(
        &mut self,
        level: usize,
        side: Side,
        pick: impl Fn(usize, Seed) -> bool,
        mut take: impl FnMut(Trace),
    ) -> Result<(), Problem> {
        if self.replays.of_service() {
            return Err(service::only_on_the_wall_clock());
        }
        let Level { name, scenario } = &self.levels[level];
        let builder = match &mut self.builder {
            Some(builder) => builder,
            none => none.insert(Builder::new(self.context)?),
        };
        let binary = builder.build(&self.stored.source(side)?, &format!("the {side}"))?;
        // Like a build, this may run beside anything but a measurement.
        let _turn = self.context.turn(Access::Build)?;
        let all = self.replays.of(level, side, Kind::Virtual);
        let seeds = Vec::from_iter(all.filter(|(index, done)| pick(*index as usize, done.seed)));
        let mut differs = false;
        for (system, seeds) in systems(scenario, &seeds) {
            let mut trace = Trace::new(&Trace::fitting(&system));
            for (_, done) in seeds {
                if !trace.truncated {
                    let report = trace_replay(&mut trace, &binary.path, done.seed, self.context)?;
                    differs |= trace.scenario.window == scenario.window
                        && report.cost != done.replay.report.cost;
                }
            }
            take(trace);
        }
        self.warnings.extend(differs.then(|| format!("The {side} did not repeat its stored figures on {name}; another compiler may have built it.")));
        Ok(())
    }

    /// A trace to draw: of the first few seeds, or of a family the draw on which the candidate did worst.
    pub fn trace(&mut self, level: usize, side: Side, clock: Clock) -> Result<Trace, Problem> {
        let scenario = &self.levels[level].scenario;
        let losses = self.losses(level, Side::Candidate, clock);
        let worst = losses
            .first()
            .map(|loss| loss.seed)
            .filter(|_| scenario.is_family());
        let mut trace = Trace::new(scenario);
        if clock == Clock::Wall {
            let mut all = self.wall_traces(level, side)?.into_iter();
            let is_wanted = |one: &Trace| worst.is_none_or(|seed| seed == one.scenario.seed);
            return Ok(all.find(is_wanted).unwrap_or(trace));
        }
        let pick = |index, seed| worst.map_or(index < PICTURED, |worst| worst == seed);
        self.replay(level, side, pick, |own| trace = own)?;
        Ok(trace)
    }

    /// From all the level's seeds. `None` if it has no replay on that clock.
    pub fn explain(
        &mut self,
        level: usize,
        side: Side,
        clock: Clock,
    ) -> Result<Option<LevelExplained>, Problem> {
        let mut each = Vec::new();
        let mut take =
            |trace: Trace| each.extend((!trace.requests.is_empty()).then(|| explained(&trace)));
        match clock {
            Clock::Wall => self.wall_traces(level, side)?.into_iter().for_each(take),
            Clock::Virtual => self.replay(level, side, |_, _| true, &mut take)?,
        }
        let worst = self
            .losses(level, side, clock)
            .first()
            .map(|loss| loss.seed);
        each.sort_by_key(|(seed, _)| Some(*seed) != worst);
        let shown = each.first().map(|(seed, _)| *seed);
        let explanation = pooled(&self.levels[level].scenario, each);
        let whole = shown.zip(explanation);
        whole
            .map(|(shown, explanation)| self.finish(level, side, clock, shown, explanation))
            .transpose()
    }

    /// Of the candidate, from a `trace` that [`trace`](Self::trace) gave.
    pub fn explain_trace(
        &self,
        level: usize,
        clock: Clock,
        trace: &Trace,
    ) -> Result<LevelExplained, Problem> {
        let (seed, explanation) = explained(trace);
        self.finish(level, Side::Candidate, clock, seed, explanation)
    }

    /// Computing takes no virtual time, so the wall replays are searched for a blocked runtime too.
    fn finish(
        &self,
        level: usize,
        side: Side,
        clock: Clock,
        shown: Seed,
        mut explanation: Explanation,
    ) -> Result<LevelExplained, Problem> {
        let is_blocked = explanation
            .findings
            .iter()
            .any(|finding| finding.code == Fault::BlockedRuntime);
        if clock == Clock::Virtual && !is_blocked {
            let blocked = blocked_on_wall(
                &self.wall_traces(level, side)?[0],
                &self.wall_traces(level, side.other())?[0],
            );
            explanation.findings.splice(0..0, blocked);
        }
        explanation.findings.retain(|_| self.hints);
        let mut lost_most = self.losses(level, side, clock);
        lost_most.truncate(LISTED);
        Ok(LevelExplained {
            level: self.levels[level].name.clone(),
            clock,
            draw: self.levels[level].scenario.is_family().then_some(shown),
            lost_most,
            explanation,
        })
    }

    /// The positions of the levels named, or of all.
    pub fn positions(&self, wanted: &[String]) -> Result<Vec<usize>, Problem> {
        let names: Vec<&str> = self.levels.iter().map(|level| &*level.name).collect();
        let position = |given: &String| {
            find_level(given, &names).ok_or_else(|| {
                Code::InvalidInput.problem(
                    format!(
                        "that eval has no level `{given}`; {}",
                        suggest(given, &names)
                    ),
                    "Correct --levels.",
                )
            })
        };
        if wanted.is_empty() {
            Ok((0..names.len()).collect())
        } else {
            wanted.iter().map(position).collect()
        }
    }
}

/// One program's cost over the other's.
fn ratio(loss: &Loss) -> f64 {
    loss.cost / loss.other_cost.max(LEAST_COST)
}
