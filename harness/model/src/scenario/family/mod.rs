//! A family: a kind of system, of which every seed draws a new one.
//!
//! A result names a seed in place of its system, so no draw may change between releases. A change is a new kind.

mod dice;
mod fleet;
mod fleet_kinds;
mod kinds;
mod service;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::dice::Dice;
use super::Scenario;
use super::file::Head;
use crate::draws::Seed;
use crate::shape::{Fault, Shape, check_range};

/// A file that stands for a family of systems.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FamilyFile {
    family: Family,
}

// Within these limits every draw is a valid scenario.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Family {
    kind: Kind,
    /// For `run`, `capacity` and `lab`. An eval draws its own.
    #[schemars(range(max = Seed::MAX))]
    seed: Seed,
    /// Warm-up included.
    #[schemars(range(min = 1, max = 600))]
    duration_s: f64,
    /// Requests due before this are served, but left out of the figures.
    warmup_s: f64,
    /// Each draw's rate is near this, and its capacities follow its rate.
    #[schemars(range(min = 10, max = 2000))]
    rate_rps: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Chain,
    Fanout,
    Replicas,
    Drift,
    Overload,
    Balance,
    Admission,
    Mixed,
}

serde_plain::derive_display_from_serialize!(Kind);

/// The scenario of a file that has `[family]`.
pub(super) fn read(table: Value) -> Result<Scenario, Fault> {
    let FamilyFile { family } = Shape::of::<FamilyFile>().read(table)?;
    check_range("warmup_s", family.warmup_s, 0.0..=family.duration_s / 2.0)
        .map_err(|fault| fault.under("family"))?;
    Ok(Scenario {
        id: family.kind.to_string(),
        family: Some(FamilyFile { family }),
        ..family.draw(family.seed)
    })
}

impl Family {
    fn draw(self, seed: Seed) -> Scenario {
        let kind = self.kind;
        let mut dice = Dice::new(seed, kind as u64);
        let setting = kinds::Setting::draw(&mut dice, self.rate_rps, self.duration_s);
        let head = Head {
            id: format!("{kind}-{seed}"),
            seed,
            duration_s: self.duration_s,
            warmup_s: self.warmup_s,
            guessed: Vec::new(),
        };
        let dice = &mut dice;
        let file = match kind {
            Kind::Chain => setting.chain(dice).file(head, dice),
            Kind::Fanout => setting.fanout(dice).file(head, dice),
            Kind::Replicas => setting.replicas(dice).file(head, dice),
            Kind::Drift => setting.drift(dice).file(head, dice),
            Kind::Overload => setting.overload(dice).file(head, dice),
            Kind::Balance => setting.balance(dice).file(head, dice),
            Kind::Admission => setting.admission(dice).file(head, dice),
            Kind::Mixed => setting.mixed(dice).file(head, dice),
        };
        let mut scenario = Scenario::try_from(&file).expect("every draw is valid");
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
