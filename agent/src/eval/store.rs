//! An eval's result folder. It is written after the last replay, so that the disk disturbs none.

use serde_json::json;
use tailbench_ladder::{Level, Pair, Side};
use tailbench_model::{Seed, sha256_hex};
use tailbench_runner::{BoundedLog, Code, Folder, Replay, Versions, project};

use super::Eval;
use crate::results::Warning;
use crate::results::eval_folder::{
    EvalFile, Kind, PlannedLevel, ReplayLine, SiblingLine, wall_records,
};

impl Eval<'_> {
    /// Stores the eval, unless it ended on its arguments. A failure to store leaves the verdict whole.
    pub(super) fn store(&mut self, started: jiff::Timestamp, events: &str) {
        let code = self.verdict.error.as_ref().map(|problem| problem.code);
        if self.inputs.is_none() && code != Some(Code::GuardFail) {
            return;
        }
        let variant = self
            .verdict
            .candidate
            .as_ref()
            .map_or("unknown", |candidate| &candidate.program_variant);
        let variant = variant
            .strip_suffix(".rs")
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or(variant);
        let label = match self.verdict.shard {
            Some(shard) => format!("shard-{}-of-{}-{variant}", shard.index, shard.count),
            None => format!("eval-{variant}"),
        };
        let here = &self.context.folder;
        let mut folder = Folder::create(
            &self.context.results(self.request.out.as_deref()),
            started,
            &label,
        );
        self.verdict.run_id.clone_from(&folder.run_id);
        self.verdict.artifacts = Some(project::shown(here, &folder.path()));
        self.fill(&mut folder, started);
        folder.write("events.jsonl", events);
        folder.write_json("verdict.json", &self.verdict.to_json());
        if let Err(problem) = folder.finish() {
            self.verdict.artifacts = None;
            match self.verdict.error {
                Some(_) => self.warn(Warning::NotStored(problem.message)),
                None => self.verdict.error = Some(problem),
            }
        }
    }

    fn fill(&self, folder: &mut Folder, started: jiff::Timestamp) {
        if let Some(candidate) = &self.candidate {
            folder.write("candidate/main.rs", &candidate.bytes);
        }
        let Some(inputs) = &self.inputs else { return };
        folder.write("baseline/main.rs", &inputs.sources.baseline.bytes);
        folder.write("ladder.toml", &inputs.rules.text);
        for level in &inputs.levels {
            folder.write(
                &format!("scenarios/{}.toml", level.name),
                &level.scenario.text,
            );
        }
        let replays_sha256 = self.write_replays(folder, &inputs.levels);
        let planned = |(position, level): (usize, &Level)| {
            let wall = level.shortened(inputs.effort.window).window;
            PlannedLevel {
                level: level.name.clone(),
                scenario_hash: level.scenario.hash.clone(),
                wall_duration_s: wall.duration.secs(),
                wall_warmup_s: wall.warmup.secs(),
                too_slow: Pair::from_fn(|side| self.measured.get(position)?[side].too_slow),
                diagnosis: self.diagnoses.get(position).cloned().flatten(),
            }
        };
        let plan = EvalFile {
            schema: "tailbench.eval.v1".into(),
            started: format!("{started:.0}"),
            seeds: inputs.effort.seeds,
            repeats: inputs.effort.repeats,
            holdout: inputs.holdout,
            min_effect: inputs.rules.min_effect,
            whole_ladder: inputs.whole_ladder,
            demands: self.demands,
            levels: inputs.levels.iter().enumerate().map(planned).collect(),
            host: self.host.clone(),
            versions: Versions::with(self.rustc.clone()),
            replays_sha256,
        };
        folder.write_json("eval.json", &plan);

        let mut lines = String::new();
        for (level, siblings) in inputs.levels.iter().zip(&self.siblings) {
            for sibling in siblings {
                let line = SiblingLine {
                    schema: "tailbench.sibling.v1",
                    level: &level.name,
                    index: sibling.index,
                    scenario: (&sibling.level.scenario).into(),
                };
                lines += &format!("{}\n", json!(line));
            }
        }
        if !lines.is_empty() {
            folder.write("siblings.jsonl", lines);
        }
    }

    /// Writes the figures, the wall records and the logs. Returns the hash of the figures.
    fn write_replays(&self, folder: &mut Folder, levels: &[Level]) -> String {
        let mut lines = String::new();
        for side in Side::BOTH {
            let mut log = BoundedLog::default();
            for (position, (Level { name, .. }, pair)) in
                levels.iter().zip(&self.measured).enumerate()
            {
                for (kind, index, seed, replay) in self.replays_of(position, side) {
                    if !replay.log.is_empty() {
                        log.push(format!("--- {name} {kind} {index}\n{}", replay.log).as_bytes());
                    }
                    let line = ReplayLine {
                        schema: "tailbench.replay.v1".into(),
                        level: name.clone(),
                        side,
                        kind,
                        index,
                        seed,
                        replay: replay.clone(),
                    };
                    lines += &format!("{}\n", json!(line));
                }
                for wall in &pair[side].walls {
                    folder.write(&wall_records(side, name, wall.index), &wall.records);
                }
            }
            folder.write(
                &format!("{side}/program.log"),
                self.logs[side].clone().unwrap_or_else(|| log.text()),
            );
        }
        folder.write("replays.jsonl", &lines);
        sha256_hex(lines)
    }

    fn replays_of(&self, level: usize, side: Side) -> Vec<(Kind, u32, Seed, &Replay)> {
        let measured = &self.measured[level][side];
        let mut all: Vec<_> = measured
            .virtuals
            .iter()
            .map(|done| (Kind::Virtual, done.index, done.seed, &done.replay))
            .collect();
        for wall in &measured.walls {
            let line = |kind, replay| (kind, wall.index, wall.seed, replay);
            all.push(line(Kind::Wall, &wall.replay));
            all.extend(wall.twin.iter().map(|twin| line(Kind::Twin, twin)));
            all.extend(
                wall.disturbed
                    .iter()
                    .map(|replay| line(Kind::Discarded, replay)),
            );
        }
        for sibling in self.siblings.get(level).into_iter().flatten() {
            all.extend(
                sibling.replays[side]
                    .iter()
                    .map(|replay| (Kind::Sibling, sibling.index, sibling.seed, replay)),
            );
        }
        all
    }
}
