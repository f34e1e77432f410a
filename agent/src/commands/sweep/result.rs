//! What a sweep found.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tailbench_frontend::{Problem, Provenance};
use tailbench_ladder::judge::ranking::{Overall, Standing, Yardsticks};
use tailbench_ladder::plan::{MAX_MEAN_RISE, Shard};
use tailbench_model::Seed;

use super::Measurements;
use crate::store::formats::csv::{self, cell};
use crate::store::storable::{Receipt, Storable};
use crate::store::verdict::rounded;
use crate::store::{Note, shard_set};

/// The output of `tailbench sweep --json`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sweep {
    /// The format and its version.
    pub schema: String,
    /// The name of its result folder.
    pub run_id: String,
    /// What its draws came from.
    pub seed: Seed,
    /// Virtual replays, for each level and program.
    pub seeds: u32,
    /// Set if this is only a part, which is not ranked.
    pub shard: Option<Shard>,
    /// The baseline first.
    pub programs: Vec<Program>,
    /// One for each level, or for each level and value of `--vary`.
    pub levels: Vec<Table>,
    /// The programs that have figures on every level, best first.
    pub overall: Vec<OverallRow>,
    /// What a reader should know.
    pub warnings: Vec<Note>,
    /// What went wrong, if anything did.
    pub error: Option<Problem>,
    /// How long it took, in seconds.
    pub elapsed_s: f64,
    /// Its result folder. `None` if nothing was stored.
    pub artifacts: Option<String>,
}

/// A program of the sweep.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    /// Unique within the sweep.
    pub name: String,
    /// Which program ran.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The values that `--param` set, in place of its defaults.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub params: Map<String, Value>,
    /// Why it has no figures.
    pub error: Option<Problem>,
}

/// One level's ranking, best first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    /// The level's name.
    pub level: String,
    /// The level with its values, for people.
    pub title: String,
    /// The values that `--vary` set, by path.
    pub vary: Map<String, Value>,
    /// The programs that have figures here.
    pub ranking: Vec<Row>,
}

/// A program on one level.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    /// The program's name.
    pub program: String,
    /// Its place and its figures.
    #[serde(flatten)]
    pub standing: Standing,
}

/// A program over all levels.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OverallRow {
    /// The program's name.
    pub program: String,
    /// Its place and its gain.
    #[serde(flatten)]
    pub overall: Overall,
    /// The titles of the levels on which it is worse than the baseline.
    pub regressed_on: Vec<String>,
}

impl Sweep {
    pub(crate) fn of(measured: &Measurements) -> Self {
        let mut sweep = Self {
            schema: "tailbench.sweep.v1".into(),
            run_id: String::new(),
            seed: measured.seed,
            seeds: measured.seeds,
            shard: measured.shard,
            programs: measured.programs.clone(),
            levels: Vec::new(),
            overall: Vec::new(),
            warnings: measured.warnings.clone(),
            error: None,
            elapsed_s: measured.elapsed_s,
            artifacts: None,
        };
        if measured.shard.is_none() {
            sweep.rank(measured);
        }
        sweep
    }

    fn rank(&mut self, measured: &Measurements) {
        let contests = measured.contests();
        self.warnings.extend(measured.unranked(&contests));
        for (position, program) in self.programs.iter_mut().enumerate() {
            if contests
                .iter()
                .all(|contest| contest.columns[position].is_none())
            {
                program.error = program.error.take().or(measured.failure(position).cloned());
            }
        }
        let mut shipped = measured.shipped.clone();
        shipped.extend(Some(measured.reference).filter(|&position| position > 0));
        let yardsticks = Yardsticks {
            shipped,
            min_effect: measured.min_effect,
            max_mean_rise: measured.max_mean_rise.unwrap_or(MAX_MEAN_RISE),
        };
        let name = |position: usize| measured.programs[position].name.clone();
        for (setting, contest) in measured.settings.iter().zip(&contests) {
            let row = |(position, standing)| Row {
                program: name(position),
                standing,
            };
            self.levels.push(Table {
                level: setting.level.clone(),
                title: setting.title.clone(),
                vary: setting.vary.clone(),
                ranking: yardsticks.level(contest).into_iter().map(row).collect(),
            });
        }
        for (position, overall) in yardsticks.overall(&contests) {
            let title = |&level: &usize| measured.settings[level].title.clone();
            self.overall.push(OverallRow {
                program: name(position),
                regressed_on: overall.regressed.iter().map(title).collect(),
                overall,
            });
        }
    }

    /// With figures to seven digits.
    pub fn to_json(&self) -> Value {
        rounded(self)
    }

    /// A row for each level and program, and a column for each varied value.
    pub fn to_csv(&self) -> String {
        const FIGURES: [(&str, &str); 16] = [
            ("program", "/program"),
            ("rank", "/rank"),
            ("tied", "/tied"),
            ("cvar_99", "/cvar_99"),
            ("cvar_99_low", "/cvar_99_interval/0"),
            ("cvar_99_high", "/cvar_99_interval/1"),
            ("cost", "/cost"),
            ("cost_low", "/cost_interval/0"),
            ("cost_high", "/cost_interval/1"),
            ("p99", "/p99"),
            ("p50", "/p50"),
            ("ok_rate", "/ok_rate"),
            ("calls_per_request", "/calls_per_request"),
            ("distance", "/distance"),
            ("extra_load", "/extra_load"),
            ("broken_limit", "/broken_limits/0"),
        ];
        // These come last, since a script may count columns.
        const OVER_LEADER: [(&str, &str); 3] = [
            ("over_leader", "/over_leader/ratio"),
            ("over_leader_low", "/over_leader/interval/0"),
            ("over_leader_high", "/over_leader/interval/1"),
        ];
        let tables = self.levels.iter();
        let varied = tables.take(1).flat_map(|table| table.vary.keys().cloned());
        let params = BTreeSet::from_iter(self.programs.iter().flat_map(|one| one.params.keys()));
        let mut header = vec!["level".to_owned()];
        header.extend(varied);
        header.extend(FIGURES.map(|(name, _)| name.into()));
        header.extend(params.iter().map(|name| format!("param.{name}")));
        header.extend(OVER_LEADER.map(|(name, _)| name.into()));
        let mut lines = vec![header];
        for table in &self.levels {
            for row in &table.ranking {
                let program = self.programs.iter().find(|one| one.name == row.program);
                let figures = rounded(row);
                let mut line = vec![cell(Some(&table.level.as_str().into()))];
                line.extend(table.vary.values().map(Some).map(cell));
                line.extend(FIGURES.map(|(_, pointer)| cell(figures.pointer(pointer))));
                for &name in &params {
                    line.push(cell(program.and_then(|one| one.params.get(name))));
                }
                line.extend(OVER_LEADER.map(|(_, pointer)| cell(figures.pointer(pointer))));
                lines.push(line);
            }
        }
        csv::write(lines)
    }
}

impl Storable for Sweep {
    fn label(&self) -> String {
        self.shard
            .map_or("sweep".into(), |shard| shard_set::label(shard, "sweep"))
    }

    fn receipt(&mut self) -> Receipt<'_> {
        Receipt {
            run_id: &mut self.run_id,
            artifacts: &mut self.artifacts,
            error: &mut self.error,
        }
    }
}
