//! An eval's result folder. It is written after the last replay, so that the disk disturbs none.

use serde_json::{Value, json};
use tailbench_ladder::{Level, Measured, Side};
use tailbench_model::Seed;
use tailbench_runner::{BoundedLog, Code, Folder, Replay, project};

use super::Eval;
use crate::{Choice, Warning};

impl Eval<'_> {
    /// Stores the eval, unless it ended on its arguments. A failure to store leaves the verdict whole.
    pub(super) fn store(&mut self, started: jiff::Timestamp, events: &str) {
        let code = self.verdict.error.as_ref().map(|problem| problem.code);
        if self.inputs.is_none() && code != Some(Code::GuardFail) {
            return;
        }
        let variant = match (&self.request.candidate, &self.verdict.candidate) {
            (Choice::File(path), _) => path.file_stem().unwrap_or_default().to_string_lossy(),
            (_, Some(candidate)) => candidate.program_variant.as_str().into(),
            (_, None) => "unknown".into(),
        };
        let here = &self.context.folder;
        let mut folder = Folder::create(
            &self.context.results(self.request.out.as_deref()),
            started,
            &format!("eval-{variant}"),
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
        let level = |level: &Level| {
            let wall = level.shortened(inputs.effort.window).window;
            json!({ "level": level.name, "scenario_hash": level.scenario.hash, "wall_duration_s": wall.duration.secs(), "wall_warmup_s": wall.warmup.secs() })
        };
        folder.write_json(
            "eval.json",
            &json!({
                "schema": "tailbench.eval.v1",
                "started": format!("{started:.0}"),
                "seeds": inputs.effort.seeds,
                "repeats": inputs.effort.repeats,
                "min_effect": inputs.rules.min_effect,
                "whole_ladder": inputs.whole_ladder,
                "levels": inputs.levels.iter().map(level).collect::<Vec<_>>(),
                "host": self.host,
                "versions": { "tailbench": env!("CARGO_PKG_VERSION"), "rustc": self.rustc },
            }),
        );

        let mut replays = String::new();
        for side in Side::BOTH {
            let mut log = BoundedLog::default();
            for (position, (level, pair)) in inputs.levels.iter().zip(&self.measured).enumerate() {
                for (kind, index, seed, replay) in each_replay(&pair[side]) {
                    replays += &format!("{}\n", line(&level.name, side, kind, index, seed, replay));
                    if !replay.log.is_empty() {
                        log.push(
                            format!("--- {} {kind} {index}\n{}", level.name, replay.log).as_bytes(),
                        );
                    }
                }
                for (index, sibling) in self
                    .siblings
                    .get(position)
                    .into_iter()
                    .flatten()
                    .enumerate()
                {
                    let lines = sibling.replays.iter().map(|pair| {
                        line(
                            &level.name,
                            side,
                            "sibling",
                            index,
                            sibling.seed,
                            &pair[side],
                        )
                    });
                    replays.extend(lines.map(|line| format!("{line}\n")));
                }
                for (index, wall) in pair[side].walls.iter().enumerate() {
                    folder.write(
                        &format!("{side}/wall/{}/requests.{index}.jsonl.gz", level.name),
                        &wall.records,
                    );
                }
            }
            let last_words = self.last_words.as_ref().filter(|(whose, _)| *whose == side);
            folder.write(
                &format!("{side}/program.log"),
                last_words.map_or_else(|| log.text(), |(_, words)| words.clone()),
            );
        }
        folder.write("replays.jsonl", replays);
        let siblings = inputs.levels.iter().zip(&self.siblings).flat_map(|(level, siblings)| siblings.iter().enumerate().map(move |(index, sibling)| {
            let line = json!({ "schema": "tailbench.sibling.v1", "level": level.name, "index": index, "scenario": sibling.level.scenario.to_json() });
            format!("{line}\n")
        }));
        if !self.siblings.is_empty() {
            folder.write("siblings.jsonl", siblings.collect::<String>());
        }
    }
}

fn each_replay(measured: &Measured) -> Vec<(&'static str, usize, Seed, &Replay)> {
    let mut all: Vec<_> = measured
        .virtuals
        .iter()
        .enumerate()
        .map(|(index, (seed, replay))| ("virtual", index, *seed, replay))
        .collect();
    for (index, wall) in measured.walls.iter().enumerate() {
        all.extend(
            wall.disturbed
                .iter()
                .map(|replay| ("discarded", index, wall.seed, replay)),
        );
        all.push(("wall", index, wall.seed, &wall.replay));
        all.extend(
            wall.twin
                .iter()
                .map(|replay| ("twin", index, wall.seed, replay)),
        );
    }
    all
}

fn line(level: &str, side: Side, kind: &str, index: usize, seed: Seed, replay: &Replay) -> Value {
    json!({
        "schema": "tailbench.replay.v1",
        "level": level,
        "side": side,
        "kind": kind,
        "index": index,
        "seed": seed,
        "report": replay.report,
        "processes": replay.processes,
        "harness_late_ms": replay.harness_late_ms,
        "cpu_share": replay.cpu_share,
    })
}
