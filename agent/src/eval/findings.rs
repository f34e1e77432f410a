//! What an eval's steps have found, and the verdict that follows from it.

use jiff::Timestamp;
use tailbench_frontend::Code;
use tailbench_ladder::plan::{Class, Shard};
use tailbench_runner::Host;

use super::conclude::Conclusion;
use super::failure::Failure;
use super::inputs::{Inputs, Programs};
use super::measure::Measurement;
use super::request::Request;
use super::seed::Seeding;
use super::warnings::Warnings;
use super::{gate, summary};
use crate::store::{Demands, Gate, Gates, Verdict, VerdictKind};

/// A field is empty until the step that finds it has run.
pub struct Findings {
    pub started: Timestamp,
    pub class: Class,
    pub note: Option<String>,
    shard: Option<Shard>,
    pub host: Host,
    pub warnings: Warnings,
    pub programs: Programs,
    pub inputs: Option<Inputs>,
    pub rustc: Option<String>,
    pub seeding: Seeding,
    pub measurement: Measurement,
}

impl Findings {
    pub fn new(request: &Request, host: Host) -> Self {
        Self {
            started: Timestamp::now(),
            class: request.class,
            note: request.note.clone(),
            shard: request.shard,
            host,
            warnings: Warnings::default(),
            programs: Programs::default(),
            inputs: None,
            rustc: None,
            seeding: Seeding::default(),
            measurement: Measurement::default(),
        }
    }

    /// What a verdict has however the eval ended.
    fn verdict_so_far(&self, parity: Gate) -> Verdict {
        let candidate = self.programs.candidate.as_ref();
        Verdict {
            note: self.note.clone(),
            shard: self.shard,
            seed: self.seeding.seed,
            fresh_seed: self.seeding.is_fresh,
            issued_seed: self.seeding.is_issued,
            candidate: candidate.map(|source| source.provenance.clone()),
            baseline: self.programs.baseline.clone(),
            gates: Gates {
                guard: self.programs.guard,
                parity,
                ..Gates::default()
            },
            warnings: self.warnings.0.clone(),
            ..Verdict::blank(self.started, self.class, &self.host)
        }
    }

    /// The failure's log is kept, to be stored.
    pub fn verdict_of_failure(&mut self, failure: Failure) -> Verdict {
        if let Some(log) = failure.log {
            let (side, text) = *log;
            self.measurement.logs[side] = Some(text);
        }
        let parity = Gate::of(failure.problem.code == Code::ParityFail, false);
        let mut verdict = self.verdict_so_far(parity);
        verdict.duplicate_writes = Some(failure.duplicate_writes).filter(|&count| count > 0);
        verdict.fail(failure.kind, *failure.problem);
        verdict
    }

    /// For a shard whose replays all finished.
    pub fn verdict_of_shard(&self, shard: Shard) -> Verdict {
        Verdict {
            verdict: VerdictKind::Inconclusive,
            summary: format!(
                "Shard {shard} is measured. Give the folders of all {} to `tailbench merge` for the verdict.",
                shard.count
            ),
            ..self.verdict_so_far(Gate::Pass)
        }
    }

    pub fn verdict_of(&self, conclusion: Conclusion, demands: Demands) -> Verdict {
        let so_far = self.verdict_so_far(Gate::Pass);
        Verdict {
            verdict: conclusion.outcome.into(),
            summary: summary::step(&conclusion, so_far.baseline.as_ref())
                + &summary::write(&conclusion),
            error: gate::failure(&conclusion, demands, self.class, &self.host),
            score: conclusion.score,
            duplicate_writes: self.measurement.replays.of_service().then_some(0),
            score_interval: Some(conclusion.score_interval),
            ceiling: conclusion.ceiling,
            gates: Gates {
                guard: so_far.gates.guard,
                parity: so_far.gates.parity,
                ..conclusion.gates
            },
            levels: conclusion.levels,
            cut_short: conclusion.cut_short,
            holdout: conclusion.holdout,
            headroom: conclusion.headroom,
            ..so_far
        }
    }
}
