//! A family: a kind of system, of which every seed draws a new one.
//!
//! A result names a seed in place of its system, so no draw may change between releases. A change is a new kind.

mod dice;
mod kinds;
mod service;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use self::dice::Dice;
use super::Scenario;
use super::toml_file::{Invalid, Table};
use crate::draws::Seed;

/// A file that stands for a family of systems.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FamilyFile {
    family: Family,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Family {
    kind: Kind,
    /// For `run`, `capacity` and `lab`. An eval draws its own.
    seed: Seed,
    /// Warm-up included.
    duration_s: f64,
    /// Requests due before this are served, but left out of the figures.
    warmup_s: f64,
    /// Each draw's rate is near this, and its capacities follow its rate.
    rate_rps: f64,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Chain,
    Fanout,
    Replicas,
    Drift,
    Overload,
}

serde_plain::derive_display_from_serialize!(Kind);

/// The scenario of a file that has `[family]`.
pub(super) fn read(file: Table<'_>) -> Result<Scenario, Invalid> {
    let table = file.only(&["family"])?.get("family")?.table()?;
    let table = table.only(&["kind", "seed", "duration_s", "warmup_s", "rate_rps"])?;
    let kind = match table
        .get("kind")?
        .choice(&["chain", "fanout", "replicas", "drift", "overload"])?
    {
        "chain" => Kind::Chain,
        "fanout" => Kind::Fanout,
        "replicas" => Kind::Replicas,
        "drift" => Kind::Drift,
        _ => Kind::Overload,
    };
    // Within these limits every draw is a valid scenario.
    let duration_s = table.get("duration_s")?.number(1.0..=600.0)?;
    let family = Family {
        kind,
        seed: Seed::from_bits(table.get("seed")?.whole(0..=Seed::MAX)?),
        duration_s,
        warmup_s: table.get("warmup_s")?.number(0.0..=duration_s / 2.0)?,
        rate_rps: table.get("rate_rps")?.number(10.0..=2000.0)?,
    };
    Ok(Scenario {
        id: kind.to_string(),
        family: Some(FamilyFile { family }),
        ..family.draw(family.seed)
    })
}

impl Family {
    fn draw(self, seed: Seed) -> Scenario {
        let kind = self.kind;
        let mut dice = Dice::new(seed, kind as u64);
        let setting = kinds::Setting::draw(&mut dice, self.rate_rps, self.duration_s);
        let system = match kind {
            Kind::Chain => setting.chain(&mut dice),
            Kind::Fanout => setting.fanout(&mut dice),
            Kind::Replicas => setting.replicas(&mut dice),
            Kind::Drift => setting.drift(&mut dice),
            Kind::Overload => setting.overload(&mut dice),
        };
        let head = json!({
            "id": format!("{kind}-{seed}"), "seed": seed, "duration_s": self.duration_s, "warmup_s": self.warmup_s
        });
        let mut scenario =
            Scenario::from_json(&system.file(head, &mut dice)).expect("every draw is valid");
        scenario.text.insert_str(
            0,
            &format!("# The draw of the family `{kind}` for the seed {seed}.\n\n"),
        );
        scenario
    }
}

impl Scenario {
    /// Whether every seed draws a system of its own.
    pub fn is_family(&self) -> bool {
        self.family.is_some()
    }

    /// The system that a replay on `seed` meets. That is this one, unless it is a family.
    pub fn drawn(&self, seed: Seed) -> Cow<'_, Self> {
        match &self.family {
            Some(FamilyFile { family }) => Cow::Owned(Self {
                window: self.window,
                ..family.draw(seed)
            }),
            None => Cow::Borrowed(self),
        }
    }
}
