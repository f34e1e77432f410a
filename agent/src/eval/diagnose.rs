//! Each level's one line on where the candidate's tail comes from.

use std::path::Path;

use tailbench_ladder::explain::{Explanation, Fault, Trace};
use tailbench_ladder::{LevelVerdict, Plan, Reason, Side};
use tailbench_runner::records;

use super::Eval;
use super::inputs::Inputs;
use crate::commands::explain::trace_replay;

impl Eval<'_> {
    /// Replays each level's first seed again, this time with its records. Of shards, the one that has that seed does.
    pub(super) fn diagnose(&mut self, plan: &Plan, candidate: &Path) {
        let diagnosis = |(level, measured): (
            &tailbench_ladder::Level,
            &tailbench_ladder::Pair<tailbench_ladder::Measured>,
        )| {
            let first = measured[Side::Candidate]
                .virtuals
                .iter()
                .find(|done| done.index == 0)?;
            let mut trace = Trace::new(&Trace::fitting(&level.scenario));
            trace_replay(&mut trace, candidate, first.seed, self.context).ok()?;
            Some(Explanation::of(&trace).diagnosis())
        };
        self.diagnoses = plan
            .levels
            .iter()
            .zip(&self.measured)
            .map(diagnosis)
            .collect();
    }

    /// The virtual clock cannot see CPU time, so where that decided a level, the wall replays explain it.
    pub(super) fn diagnosis(
        &self,
        inputs: &Inputs,
        position: usize,
        level: &LevelVerdict,
    ) -> Option<String> {
        let from_virtual = self.diagnoses.get(position).cloned().flatten();
        let walls = &self.measured[position].candidate.walls;
        if !inputs.rules.hints
            || walls.is_empty()
            || !matches!(
                level.reason,
                Reason::CostsRealTime | Reason::NotConfirmed | Reason::TooSlow
            )
        {
            return from_virtual;
        }
        let mut trace = Trace::new(&inputs.levels[position].shortened(inputs.effort.window));
        for wall in walls {
            records::read_from(Ok(&wall.records[..]), Path::new(""), |record| {
                trace.add(record)
            })
            .ok()?;
        }
        let explanation = Explanation::of(&trace);
        let is_blocked = explanation
            .findings
            .iter()
            .any(|finding| finding.code == Fault::BlockedRuntime);
        from_virtual
            .filter(|_| !is_blocked)
            .or_else(|| Some(explanation.diagnosis()))
    }
}
