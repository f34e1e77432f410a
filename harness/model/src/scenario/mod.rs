//! A validated scenario.

mod file;
mod parse;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

pub use self::file::ScenarioFile;
use crate::toml_file::{self, Invalid};
use crate::{ArrivalProcess, Distribution, Nanos, Seed};

/// The most requests that a replay may be expected to have.
pub const MAX_REQUESTS: f64 = 50e6;

const MIN_DURATION_S: f64 = 0.001;
const MAX_DURATION_S: f64 = 604_800.0;

/// A system and the load on it. Only validation makes one.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Scenario {
    pub id: String,
    /// Used by `run`. An eval draws its own.
    pub seed: Seed,
    pub window: Window,
    pub arrival: ArrivalProcess,
    pub rate_rps: f64,
    pub budget: Nanos,
    pub penalty: Nanos,
    pub classes: Vec<Class>,
    pub downstreams: Vec<Downstream>,
    /// The file, decoded.
    pub text: String,
    /// The SHA-256 of what the file means. Comments, layout and a changed window do not move it.
    pub hash: String,
    /// Things in the file that have no effect.
    pub warnings: Vec<Invalid>,
}

/// How long a replay lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// Requests are due before this.
    pub duration: Nanos,
    /// Requests due before this are left out of the figures.
    pub warmup: Nanos,
}

/// A kind of request.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Class {
    pub name: String,
    pub weight: f64,
    /// Indices into the scenario's downstreams.
    pub requires: Vec<u16>,
}

/// A simulated service.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Downstream {
    pub id: String,
    pub distribution: Distribution,
    /// How many calls it serves at once.
    pub capacity: u32,
    /// Covers queueing and service.
    pub timeout: Nanos,
}

/// The SHA-256 of `bytes`, in lower-case hexadecimal.
pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl Scenario {
    /// Reads and validates a scenario file.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        let text = toml_file::decode(bytes)?;
        let mut scenario = toml_file::read(&text, parse::scenario)?;
        let mut meaning = scenario.to_json();
        meaning.sort_all_objects();
        scenario.hash = sha256_hex(meaning.to_string());
        scenario.text = text;
        Ok(scenario)
    }

    /// Validates a scenario in the shape of [`to_json`](Self::to_json).
    pub fn from_json(file: &serde_json::Value) -> Result<Self, Invalid> {
        Self::parse(
            toml::to_string(file)
                .map_err(|error| Invalid::new(error.to_string()))?
                .as_bytes(),
        )
    }

    /// The same scenario for another length of time. Where only the duration is given and the warm-up
    /// would not fit, the warm-up keeps its share.
    pub fn with_window(
        &self,
        duration_s: Option<f64>,
        warmup_s: Option<f64>,
    ) -> Result<Self, String> {
        let (old_duration, old_warmup) = (self.window.duration.secs(), self.window.warmup.secs());
        let duration_s = duration_s.unwrap_or(old_duration);
        let fitted = if old_warmup < duration_s {
            old_warmup
        } else {
            duration_s * old_warmup / old_duration
        };
        let window = Window::new(duration_s, warmup_s.unwrap_or(fitted), self.rate_rps)?;
        Ok(Self {
            window,
            ..self.clone()
        })
    }

    /// The mean number of requests in a replay.
    pub fn expected_requests(&self) -> f64 {
        self.rate_rps * self.window.duration.secs()
    }

    /// How many requests to make room for at once, since growing copies and faults in memory mid-replay.
    pub(crate) fn room(&self) -> usize {
        (self.expected_requests() * 1.05).min(65_536.0) as usize
    }

    /// How long after the last deadline a replay waits for late answers.
    pub fn grace(&self) -> Nanos {
        let timeouts = self.downstreams.iter().map(|downstream| downstream.timeout);
        timeouts
            .fold(self.penalty, Nanos::max)
            .min(Nanos::from_secs(10.0))
    }

    /// In the shape of its file, with defaults filled in.
    pub fn to_json(&self) -> serde_json::Value {
        json!(ScenarioFile::from(self))
    }
}

impl Window {
    fn new(duration_s: f64, warmup_s: f64, rate_rps: f64) -> Result<Self, String> {
        let window = Self {
            duration: Nanos::from_secs(duration_s),
            warmup: Nanos::from_secs(warmup_s),
        };
        let requests = duration_s * rate_rps;
        if !(MIN_DURATION_S..=MAX_DURATION_S).contains(&duration_s) {
            Err(format!(
                "the duration must be from {MIN_DURATION_S} to {MAX_DURATION_S} s, not {duration_s}"
            ))
        } else if !(0.0..).contains(&warmup_s) || window.warmup >= window.duration {
            Err(format!(
                "the warm-up must be at least 0 and less than the duration of {duration_s} s, not {warmup_s}"
            ))
        } else if requests > MAX_REQUESTS {
            Err(format!(
                "{duration_s} s at {rate_rps} requests a second is {requests:.0} requests, over the limit of {MAX_REQUESTS}"
            ))
        } else {
            Ok(window)
        }
    }
}
