//! `[service]`: how to build and run a real service, and how long to replay it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;
use tailbench_model::shape::Fault;
use tailbench_model::{Nanos, Recurrence, Scenario, Window};
use tailbench_service::Service;

use super::{Class, Workload};

/// By class: the pairs at the first look and at the last, and the size of a replay beside the default class's.
const SIZES: [(u32, u32, f64); 4] = [(4, 8, 0.6), (4, 12, 1.0), (8, 16, 5.0), (8, 16, 5.0)];

/// However high the rate, a replay measures for this many seconds, so that it meets a collector's pauses.
const LEAST_MEASURE_S: f64 = 2.0;

/// A real service, which evals judge in place of a program. Paths count from the folder that holds `.tailbench`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceRules {
    /// Starts it, through `sh`. `{{PATH}}` becomes a copy of that file, with each `${VARIABLE}` filled in.
    /// `docker run IMAGE` and `docker compose up SERVICE` start containers.
    pub command: String,
    /// Run once in each side's checkout, with your own network and variables.
    #[serde(default)]
    pub build: Option<String>,
    /// The files, folders or patterns that a candidate may change. By default any but tailbench's own.
    #[serde(default)]
    pub editable: Vec<String>,
    /// The gate judges a pull request that changes one of these. By default any file but Markdown, workflows and rules.
    #[serde(default)]
    pub paths: Vec<String>,
    /// A path that succeeds once it is ready. By default it is ready once its port takes a connection.
    #[serde(default)]
    pub ready: Option<String>,
    /// How long it may take to get ready.
    #[serde(default = "start_s")]
    #[schemars(range(min = 0.1, max = 3600))]
    pub start_s: f64,
    /// How long it is given load before any is measured.
    #[serde(default = "warmup_s")]
    #[schemars(range(min = 0, max = 3600))]
    pub warmup_s: f64,
    /// How many requests a replay measures in the default class.
    #[serde(default = "requests")]
    #[schemars(range(min = 100, max = 1_000_000))]
    pub requests: u32,
    /// Whether plain requests go to it as HTTP/2, in place of HTTP/1.1.
    #[serde(default)]
    pub http2: bool,
    /// More variables. A value may name others, as in `${STOCK_URL}/v1`, and files, as the command may.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Variables of your own that it gets as they are.
    #[serde(default)]
    pub pass_env: Vec<String>,
    /// Paths of downstreams that it may call with no `traceparent`, such as a health check's. They answer at once.
    #[serde(default)]
    pub untraced: Vec<String>,
    #[serde(default)]
    pub network: Network,
}

/// What a service can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// The simulated downstreams and its own processes.
    #[default]
    Isolated,
    /// All that you can.
    Host,
}

fn start_s() -> f64 {
    30.0
}

fn warmup_s() -> f64 {
    1.0
}

fn requests() -> u32 {
    1000
}

/// Files, folders and patterns, as `editable` and `paths` give them.
pub struct Patterns(GlobSet);

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut all = GlobSet::builder();
        for pattern in patterns {
            let plain = pattern.trim_start_matches("./").trim_end_matches('/');
            let plain = if matches!(plain, "" | ".") {
                "*"
            } else {
                plain
            };
            let glob = GlobBuilder::new(plain).literal_separator(true).build();
            all.add(glob.map_err(|error| error.to_string())?);
            // A file's own name may have brackets, as in `pages/[id].js`.
            all.add(
                GlobBuilder::new(&globset::escape(plain))
                    .build()
                    .map_err(|error| error.to_string())?,
            );
        }
        all.build().map(Self).map_err(|error| error.to_string())
    }

    /// Whether they name `path`, or a folder that holds it.
    pub fn cover(&self, path: &Path) -> bool {
        let mut parts = path.ancestors().filter(|part| part.file_name().is_some());
        parts.any(|part| self.0.is_match(part))
    }
}

impl ServiceRules {
    /// With every other key left out.
    pub fn new(command: &str) -> Self {
        serde_json::from_value(serde_json::json!({ "command": command }))
            .expect("every other key has a default")
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        if self.command.trim().is_empty() {
            return Err(Fault::must_be(
                "command",
                "the command that starts the service",
            ));
        }
        for (key, patterns) in [("editable", &self.editable), ("paths", &self.paths)] {
            Patterns::new(patterns).map_err(|why| Fault::at(key, why))?;
            if patterns
                .iter()
                .any(|pattern| pattern.starts_with('/') || pattern.contains('\\'))
            {
                return Err(Fault::must_be(
                    key,
                    "paths from the service's folder, such as \"app/client.py\"",
                ));
            }
        }
        let is_path = |path: &String| {
            path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let is_name = |name: &String| !name.is_empty() && !name.contains(['=', '\0', ' ', '$']);
        if !self.ready.iter().all(is_path) {
            Err(Fault::must_be("ready", "a path, such as \"/health\""))
        } else if !self.untraced.iter().all(is_path) {
            Err(Fault::must_be("untraced", "paths, such as \"/health\""))
        } else if !self.pass_env.iter().all(is_name) {
            Err(Fault::must_be(
                "pass_env",
                "names of variables, such as \"JAVA_HOME\"",
            ))
        } else if !self.env.keys().all(is_name) {
            Err(Fault::must_be("env", "a table of variables by name"))
        } else {
            Ok(())
        }
    }

    /// The service that is built in `folder`.
    pub fn service(&self, folder: PathBuf) -> Service {
        Service {
            command: self.command.clone(),
            folder,
            env: self.env.clone(),
            pass_env: self.pass_env.clone(),
            ready: self.ready.clone(),
            start_limit: Duration::from_secs_f64(self.start_s),
            http2: self.http2,
            untraced: self.untraced.clone(),
            host_network: self.network == Network::Host,
            containers: None,
        }
    }

    /// Each seed is a pair of wall replays.
    pub fn workload(class: Class) -> Workload {
        let (seeds, max_seeds, _) = SIZES[class as usize];
        Workload {
            seeds,
            max_seeds,
            ..Workload::default()
        }
    }

    /// How long a replay of `scenario` lasts: for its share of requests, and past the first of each of its episodes.
    /// It is never longer than the scenario.
    pub fn window(&self, class: Class, scenario: &Scenario) -> Window {
        let (.., size) = SIZES[class as usize];
        let measure_s = (f64::from(self.requests) / scenario.rate_rps).max(LEAST_MEASURE_S) * size;
        let of_downstreams = scenario.downstreams.iter().flat_map(|one| &one.episodes);
        let episodes = of_downstreams
            .map(|one| one.when)
            .chain(scenario.surges.iter().map(|one| one.when));
        let end_s = |when: Recurrence| {
            // One that began in the warm-up is not enough, if another comes.
            let skipped = when.every_s.map_or(0.0, |every_s| {
                ((self.warmup_s - when.start_s) / every_s).ceil().max(0.0) * every_s
            });
            // What it leaves behind takes about as long again to clear.
            when.start_s + skipped + when.jitter_s + 2.0 * when.duration_s
        };
        let duration_s = episodes
            .map(end_s)
            .fold(self.warmup_s + measure_s, f64::max);
        let (duration, warmup) = (
            Nanos::from_secs(duration_s),
            Nanos::from_secs(self.warmup_s),
        );
        let whole = scenario.window;
        if duration < whole.duration {
            Window { duration, warmup }
        } else {
            Window {
                warmup: whole.warmup.max(warmup.min(Nanos(whole.duration.0 / 5))),
                ..whole
            }
        }
    }
}
