//! An eval on many hosts: issuing its seed, and joining its shards into one verdict.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tailbench_ladder::{
    Class, Effort, Measured, Pair, Plan, Shard, Side, VirtualReplay, WallReplay,
};
use tailbench_model::Seed;
use tailbench_runner::{BoundedLog, Problem, Provenance, Sandbox};

use super::inputs::Inputs;
use super::{Eval, Failure, Request, conduct};
use crate::eval::measuring::fresh_seed;
use crate::project::Context;
use crate::results::eval_folder::{Kind, ReplayLine, StoredEval, wall_records};
use crate::results::shard_set::Part;
use crate::results::stored::Unreadable;
use crate::results::{Gate, Ruling, Verdict, shard_set, stored};

/// The low bits of an issued seed are a hash of the others, of both programs and of the class. So any
/// host can tell that it was drawn after they were written.
const CHECK_BITS: u64 = 0xffff;

fn issue(random: Seed, class: Class, inputs: &Inputs) -> Seed {
    let high = random.get() & !CHECK_BITS;
    let claim = json!([
        class,
        inputs
            .sources
            .map(|source| &source.provenance.program_sha256)
    ]);
    Seed::from_bits(high | Seed::from_bits(high).derive(&claim.to_string(), 0).get() & CHECK_BITS)
}

pub(super) fn was_issued(seed: Seed, class: Class, inputs: &Inputs) -> bool {
    issue(seed, class, inputs) == seed
}

/// The output of `tailbench plan`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Planned {
    pub schema: &'static str,
    /// For every shard's `--seed`.
    pub seed: Seed,
    /// Each one's `--shard`.
    pub shards: Vec<String>,
    pub class: Class,
    #[serde(flatten)]
    pub programs: Pair<Provenance>,
}

/// Checks `request` as an eval would, and issues a seed for `count` shards of it. Nothing is built.
pub fn plan(request: &Request, count: u32, context: &Context<'_>) -> Result<Planned, Problem> {
    let inputs = Eval::new(request, context, jiff::Timestamp::now()).gather()?;
    Ok(Planned {
        schema: "tailbench.plan.v1",
        seed: issue(fresh_seed()?, request.class, &inputs),
        shards: Shard::all(count).map(|shard| shard.to_string()).collect(),
        class: request.class,
        programs: inputs.sources.map(|source| source.provenance.clone()),
    })
}

/// The one verdict of the shards in `folders`. Of `request`, only `demands`, `note` and `out` count.
pub fn merge(folders: &[PathBuf], request: &Request, context: &Context<'_>) -> Verdict {
    conduct(request, context, |eval| eval.join(folders))
}

impl From<Unreadable> for Failure {
    fn from(unreadable: Unreadable) -> Self {
        Problem::from(unreadable).into()
    }
}

fn part(shard: &StoredEval) -> Part<'_> {
    let StoredEval { verdict, plan, .. } = shard;
    let hash = |program: &Option<Provenance>| {
        json!(program.as_ref().map(|program| &program.program_sha256))
    };
    let order: Vec<&str> = plan.levels.iter().map(|level| &*level.level).collect();
    let shared: Vec<(&str, Value)> = vec![
        ("candidate", hash(&verdict.candidate)),
        ("baseline", hash(&verdict.baseline)),
        (
            "class",
            json!([verdict.class, plan.seeds, plan.repeats, plan.holdout]),
        ),
        ("levels", json!([order, plan.conditions()])),
        ("rules", json!(shard.file("ladder.toml").ok())),
        ("tailbench version", json!(plan.versions.tailbench)),
        ("seed", json!(verdict.seed)),
    ];
    Part {
        folder: &shard.folder,
        shard: verdict.shard,
        shared,
    }
}

impl Eval<'_> {
    fn join(&mut self, folders: &[PathBuf]) -> Result<(), Failure> {
        let verdicts = folders
            .iter()
            .map(|folder| stored::json(folder, "verdict.json"))
            .collect::<Result<Vec<Verdict>, _>>()?;
        if let Some(rejected) = rejection(&verdicts) {
            let (run_id, problem) = (self.verdict.run_id.clone(), rejected.error.clone());
            self.verdict = Verdict {
                run_id,
                shard: None,
                ..rejected.clone()
            };
            return problem.map_or(Ok(()), |problem| Err(Failure(Ruling::Rejected, problem)));
        }
        // A shard that was canceled or met a fault of its host does not stand in the way of its rerun.
        let finished = folders
            .iter()
            .zip(&verdicts)
            .filter(|(_, verdict)| verdict.verdict != Ruling::Error);
        let mut shards = finished
            .map(|(folder, _)| StoredEval::read(folder))
            .collect::<Result<Vec<_>, _>>()?;
        shard_set::check(&shards.iter().map(part).collect::<Vec<_>>())?;
        shards.sort_by_key(|shard| shard.verdict.shard.map(|shard| shard.index));

        let first = &shards[0];
        let rules = first.rules()?;
        let inputs = Inputs {
            sources: Pair {
                baseline: first.source(Side::Baseline)?,
                candidate: first.source(Side::Candidate)?,
            },
            levels: first.levels()?,
            effort: Effort {
                seeds: first.plan.seeds,
                repeats: first.plan.repeats,
                ..rules.effort(first.verdict.class)
            },
            rules,
            holdout: first.plan.holdout,
            whole_ladder: first.plan.whole_ladder,
        };
        let (run_id, note) = (
            self.verdict.run_id.clone(),
            self.request.note.clone().or(first.verdict.note.clone()),
        );
        self.verdict = Verdict {
            run_id,
            note,
            shard: None,
            artifacts: None,
            ..first.verdict.clone()
        };
        (self.host, self.rustc) = (first.plan.host.clone(), first.plan.versions.rustc.clone());
        (self.measured, self.diagnoses) = (
            vec![Pair::default(); inputs.levels.len()],
            vec![None; inputs.levels.len()],
        );
        if let Some(seed) = first.verdict.seed.filter(|_| inputs.holdout) {
            let (levels, effort) = (inputs.levels.clone(), inputs.effort);
            self.siblings = Plan {
                levels,
                effort,
                holdout: true,
                seed,
                shard: Shard::WHOLE,
                salt: None,
            }
            .siblings();
        }
        let mut logs = Pair::<BoundedLog>::default();
        for shard in &shards {
            self.add_conditions(shard);
            for line in shard.replays()? {
                self.add_replay(shard, line)?;
            }
            for side in Side::BOTH {
                logs[side].push(&shard.file(&format!("{side}/program.log"))?);
            }
        }
        self.logs = logs.map(|log| Some(log.text()));
        (self.candidate, self.inputs) =
            (Some(inputs.sources.candidate.clone()), Some(inputs.clone()));
        self.conclude(&inputs);
        Ok(())
    }

    /// The whole is held to the strictest demands of any shard, and is as weak as the weakest.
    fn add_conditions(&mut self, StoredEval { verdict, plan, .. }: &StoredEval) {
        self.demands.gate |= plan.demands.gate;
        self.demands.require_improvement |= plan.demands.require_improvement;
        self.host.environment = self.host.environment.min(plan.host.environment);
        if plan.host.sandbox != Sandbox::Full {
            self.host.sandbox = plan.host.sandbox;
        }
        if verdict.gates.guard == Gate::Skip {
            self.verdict.gates.guard = Gate::Skip;
        }
        self.verdict.elapsed_s = self.verdict.elapsed_s.max(verdict.elapsed_s);
        for note in &verdict.warnings {
            if self
                .verdict
                .warnings
                .iter()
                .all(|known| known.code != note.code)
            {
                self.verdict.warnings.push(note.clone());
            }
        }
        for ((pair, diagnosis), level) in self
            .measured
            .iter_mut()
            .zip(&mut self.diagnoses)
            .zip(&plan.levels)
        {
            *diagnosis = diagnosis.take().or(level.diagnosis.clone());
            for side in Side::BOTH {
                pair[side].too_slow = pair[side].too_slow.or(level.too_slow[side]);
            }
        }
    }

    fn add_replay(&mut self, shard: &StoredEval, line: ReplayLine) -> Result<(), Unreadable> {
        let ReplayLine {
            level,
            side,
            kind,
            index,
            seed,
            replay,
            ..
        } = line;
        let stray = || {
            shard.damaged(
                "replays.jsonl",
                format_args!("{level} has no place for {kind} replay {index}"),
            )
        };
        let position = shard
            .plan
            .levels
            .iter()
            .position(|planned| planned.level == level)
            .ok_or_else(stray)?;
        let Measured {
            virtuals, walls, ..
        } = &mut self.measured[position][side];
        match kind {
            Kind::Virtual => virtuals.push(VirtualReplay {
                index,
                seed,
                replay,
            }),
            Kind::Wall => {
                let records = shard.file(&wall_records(side, &level, index))?;
                walls.push(WallReplay {
                    index,
                    seed,
                    replay,
                    twin: None,
                    records,
                    disturbed: Vec::new(),
                });
            }
            Kind::Twin => walls.last_mut().ok_or_else(stray)?.twin = Some(replay),
            Kind::Discarded => walls.last_mut().ok_or_else(stray)?.disturbed.push(replay),
            Kind::Sibling => {
                let sibling = self
                    .siblings
                    .get_mut(position)
                    .and_then(|siblings| siblings.get_mut(index as usize));
                sibling.ok_or_else(stray)?.replays[side] = Some(replay);
            }
        }
        Ok(())
    }
}

/// A candidate that one shard rejects is rejected, whatever the others found.
fn rejection(verdicts: &[Verdict]) -> Option<&Verdict> {
    let hash = |verdict: &Verdict| {
        verdict
            .candidate
            .clone()
            .map(|candidate| candidate.program_sha256)
    };
    let rejected = verdicts
        .iter()
        .find(|verdict| verdict.shard.is_some() && verdict.verdict == Ruling::Rejected)?;
    verdicts
        .iter()
        .all(|verdict| hash(verdict) == hash(rejected))
        .then_some(rejected)
}
