//! JSON Schemas, generated from the types that are written.

use schemars::{JsonSchema, Schema, schema_for};
use tailbench_ladder::RulesFile;
use tailbench_model::{FamilyFile, Record, Report, ScenarioFile};
use tailbench_runner::{RunFile, Stored};

use crate::commands::gate::Gated;
use crate::commands::{capacity, compare, doctor, optimise, sweep};
use crate::eval::Planned;
use crate::project::Event;
use crate::results::eval_folder::{EvalFile, ReplayLine, SiblingLine};
use crate::results::{Verdict, history};

fn of<T: JsonSchema>() -> Schema {
    schema_for!(T)
}

/// A schema's name, and how to make it.
pub type Named = (&'static str, fn() -> Schema);

/// Every schema. That of `tailbench.NAME.v1` is under `NAME`.
pub const SCHEMAS: &[Named] = &[
    ("verdict", of::<Verdict>),
    ("scenario", of::<ScenarioFile>),
    ("family", of::<FamilyFile>),
    ("ladder", of::<RulesFile>),
    ("event", of::<Event>),
    ("eval", of::<EvalFile>),
    ("replay", of::<ReplayLine>),
    ("sibling", of::<SiblingLine<'_>>),
    ("request", of::<Record<'_>>),
    ("report", of::<Report>),
    ("run", of::<RunFile>),
    ("run-result", of::<Stored>),
    ("sweep", of::<sweep::Sweep>),
    ("tune", of::<crate::commands::tune::Tuned>),
    ("sweep-shard", of::<sweep::ShardFile>),
    ("capacity", of::<capacity::Capacity>),
    ("compare", of::<compare::Comparison>),
    ("doctor", of::<doctor::Diagnosis>),
    ("history", of::<history::History>),
    ("show", of::<history::Shown>),
    ("explain", of::<crate::commands::explain::Explained>),
    ("lab", of::<crate::commands::lab::Comparison>),
    ("loop", of::<optimise::Loop>),
    ("loops", of::<optimise::Ranking>),
    ("import", of::<crate::commands::import::Imported>),
    ("plan", of::<Planned>),
    ("gate", of::<Gated>),
];
