//! From the page's controls to a simulation.

use serde::Deserialize;
use tailbench_model::{Cancellation, Scenario};
use tailbench_pages::lab::About;
use tailbench_runner::Stop;
use tailbench_studies::lab::{Config, System};
use tailbench_studies::worlds::ADVISED_EXTRA_LOAD;

use super::Lab;
use super::files::{Picks, Read};
use crate::commands::lab::choose_cancellation;

#[derive(Deserialize)]
pub struct Controls {
    #[serde(flatten)]
    system: System,
    /// The text of a scenario file, in place of `system`. Empty for the one that the lab was started with.
    scenario: Option<String>,
    /// The id of a file that was sent before, in place of both.
    file: Option<String>,
    #[serde(flatten)]
    picks: Picks,
    /// Whether the timeout is to come from a file of samples.
    #[serde(default)]
    timeout_follows: bool,
    hedge_ms: f64,
    /// `None` for the scenario's own.
    cancellation: Option<Cancellation>,
    /// `None` for the scenario's own.
    retry_correlation: Option<f64>,
    /// The limit on extra load.
    limit_percent: Option<f64>,
    /// Whether to take the time for long runs.
    #[serde(default)]
    pub refine: bool,
}

impl Controls {
    /// The scenario of a file or of the sliders.
    fn scenario(&self, lab: &Lab, stop: &Stop, about: &mut About) -> Result<Scenario, String> {
        if let Some(id) = &self.file {
            let file = lab.files.get(id)?;
            let (read, notes) = &*file.read(&self.picks, stop)?;
            about.notes.clone_from(notes);
            return match read {
                Read::Scenario(scenario) => {
                    about.file = Some(self.picks.name.clone());
                    Ok(scenario.clone())
                }
                Read::Traces(scenario) => Ok(scenario.clone()),
                Read::Samples(samples) => {
                    about.describe_samples(&self.picks.name, samples);
                    System::measured(
                        samples,
                        self.system.rate_rps,
                        self.system.workers,
                        (!self.timeout_follows).then_some(self.system.timeout_ms),
                    )
                }
            };
        }
        match (self.scenario.as_deref(), &lab.scenario) {
            (Some(""), Some((given, path))) => {
                about.file = Some(path.clone());
                Ok(given.clone())
            }
            (Some(text), _) => tailbench_formats::scenario::parse(text.as_bytes())
                .map_err(|invalid| invalid.to_string()),
            (None, _) => self.system.scenario(),
        }
    }

    /// `described`, with the retry correlation that the page chose.
    pub fn correlated(&self, described: &Config) -> Result<Config, String> {
        match self.retry_correlation {
            Some(chance) => described.correlated(chance),
            None => Ok(described.clone()),
        }
    }

    /// The system as it was described.
    pub fn config(&self, lab: &Lab, stop: &Stop) -> Result<(Config, About), String> {
        let mut about = About::default();
        about.max_extra_load = match self.limit_percent {
            None => ADVISED_EXTRA_LOAD,
            Some(percent @ 0.0..=1e6) => percent / 100.0,
            _ => return Err("the limit on extra load must be from 0 to 1000000 percent".into()),
        };
        let scenario = self.scenario(lab, stop, &mut about)?;
        if self.file.is_some() || self.scenario.is_some() {
            about.describe(&scenario);
        }
        let mut config = Config::new(scenario);
        config.stop = stop.clone();
        config.withhold_writes();
        config.hedge_ms = Some(self.hedge_ms);
        let is_declared = about.file.is_some() || self.cancellation.is_none();
        if let Some(note) = choose_cancellation(&mut config, self.cancellation, is_declared) {
            about.notes.push(note);
            // A tune of the file itself would be of another system.
            about.file = None;
        }
        let mut own = config
            .scenario
            .downstreams
            .iter()
            .map(|one| one.retry_correlation);
        if self
            .retry_correlation
            .is_some_and(|chosen| own.any(|own| own != chosen))
        {
            about.file = None;
        }
        about.notes.extend(config.caveat());
        about.notes.extend(config.scenario.rests_on());
        Ok((config, about))
    }
}
