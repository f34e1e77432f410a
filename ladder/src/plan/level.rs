use tailbench_model::{Scenario, Seed, Window};

/// A scenario under its name in the ladder.
#[derive(Clone, Debug)]
pub struct Level {
    /// As the ladder lists it.
    pub name: String,
    /// The system and its load.
    pub scenario: Scenario,
}

impl Level {
    /// The start of the scenario, unless the scenario is shorter than `window`.
    pub fn shortened(&self, window: Option<Window>) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.window = window
            .filter(|short| short.duration < scenario.window.duration)
            .unwrap_or(scenario.window);
        scenario
    }

    /// The level's `index`th seed for `purpose`. It does not depend on which other levels run.
    pub fn seed(&self, master: Seed, purpose: &str, index: u32) -> Seed {
        master.derive(&format!("{purpose} {}", self.name), index.into())
    }
}
