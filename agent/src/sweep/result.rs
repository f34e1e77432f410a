//! What a sweep found.

use serde::Serialize;
use serde_json::{Map, Value};
use tailbench_ladder::ranking::{Column, Overall, Standing, Yardsticks};
use tailbench_model::Seed;
use tailbench_runner::{Problem, Provenance};

use super::Variant;
use crate::Note;

/// The output of `tailbench sweep --json`.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Sweep {
    pub schema: &'static str,
    pub run_id: String,
    pub seed: Seed,
    pub seeds: u32,
    pub programs: Vec<Program>,
    /// One for each level, or for each level and value of `--vary`.
    pub levels: Vec<Table>,
    /// The programs that have figures on every level, best first.
    pub overall: Vec<OverallRow>,
    pub warnings: Vec<Note>,
    pub error: Option<Problem>,
    pub elapsed_s: f64,
    pub artifacts: Option<String>,
}

/// A program of the sweep.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Program {
    pub name: String,
    #[serde(flatten)]
    pub provenance: Provenance,
    /// Why it has no figures.
    pub error: Option<Problem>,
}

/// One level's ranking, best first.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Table {
    pub level: String,
    /// The level with its values, for people.
    pub title: String,
    pub vary: Map<String, Value>,
    pub ranking: Vec<Row>,
}

/// A program on one level.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Row {
    pub program: String,
    #[serde(flatten)]
    pub standing: Standing,
}

/// A program over all levels.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct OverallRow {
    pub program: String,
    #[serde(flatten)]
    pub overall: Overall,
    /// The titles of the levels on which it is worse than the baseline.
    pub regressed_on: Vec<String>,
}

impl Sweep {
    pub(super) fn rank(
        seed: Seed,
        seeds: u32,
        programs: Vec<Program>,
        variants: &[Variant],
        columns: &[Vec<Column>],
        yardsticks: Yardsticks,
    ) -> Self {
        let names = || programs.iter().map(|program| program.name.clone());
        let table = |(variant, columns): (&Variant, &Vec<Column>)| {
            let rows = names()
                .zip(yardsticks.level(columns))
                .filter_map(|(program, standing)| {
                    Some(Row {
                        program,
                        standing: standing?,
                    })
                });
            let mut ranking: Vec<_> = rows.collect();
            ranking.sort_by(|a, b| a.standing.figures.cost.total_cmp(&b.standing.figures.cost));
            Table {
                level: variant.of.name.clone(),
                title: variant.level.name.clone(),
                vary: variant.settings.clone(),
                ranking,
            }
        };
        let levels = variants.iter().zip(columns).map(table).collect();
        let row = |(program, overall): (String, Option<Overall>)| {
            let regressed_on = overall
                .as_ref()?
                .regressed
                .iter()
                .map(|&index| variants[index].level.name.clone())
                .collect();
            Some(OverallRow {
                program,
                overall: overall?,
                regressed_on,
            })
        };
        let mut overall: Vec<_> = names()
            .zip(yardsticks.overall(columns))
            .filter_map(row)
            .collect();
        overall.sort_by(|a, b| {
            a.overall
                .rank
                .cmp(&b.overall.rank)
                .then(b.overall.gain.total_cmp(&a.overall.gain))
        });
        Self {
            schema: "tailbench.sweep.v1",
            run_id: String::new(),
            seed,
            seeds,
            programs,
            levels,
            overall,
            warnings: Vec::new(),
            error: None,
            elapsed_s: 0.0,
            artifacts: None,
        }
    }

    /// With figures to seven digits.
    pub fn to_json(&self) -> Value {
        crate::verdict::rounded(self)
    }

    /// A row for each level and program, and a column for each varied value.
    pub fn to_csv(&self) -> String {
        const FIGURES: [(&str, &str); 14] = [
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
        ];
        let cell = |value: Option<&Value>| match value {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
        };
        let varied = self
            .levels
            .first()
            .into_iter()
            .flat_map(|table| table.vary.keys().cloned());
        let mut rows: Vec<Vec<String>> = vec![
            ["level".into()]
                .into_iter()
                .chain(varied)
                .chain(FIGURES.map(|(name, _)| name.into()))
                .collect(),
        ];
        for table in &self.levels {
            for row in table.ranking.iter().map(crate::verdict::rounded) {
                let values = table
                    .vary
                    .values()
                    .map(Some)
                    .chain(FIGURES.map(|(_, pointer)| row.pointer(pointer)));
                rows.push(
                    [table.level.clone()]
                        .into_iter()
                        .chain(values.map(cell))
                        .collect(),
                );
            }
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        rows.iter()
            .try_for_each(|row| writer.write_record(row))
            .expect("the rows are of one length");
        String::from_utf8_lossy(
            &writer
                .into_inner()
                .expect("writing to memory does not fail"),
        )
        .into()
    }
}
