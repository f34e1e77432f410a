//! Docker's own command, and removing what a replay left with it.

use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use tailbench_runner::Error;

use crate::variables::Variables;

/// Every container and volume of a replay has this label, with the replay's name.
pub const LABEL: &str = "tailbench.replay";

/// The engine may still make a container that a command asked for before it was killed.
const SETTLING: Duration = Duration::from_millis(300);

/// After so many rounds of removing, the engine is taken not to answer.
const MOST_ROUNDS: usize = 20;

/// The variables by which Docker's command finds the engine and its own settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Engine(pub Variables);

impl Engine {
    pub fn of_this_process() -> Self {
        let is_dockers = |name: &str| {
            name.starts_with("DOCKER_") || ["PATH", "HOME", "XDG_RUNTIME_DIR"].contains(&name)
        };
        let all = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self(all.filter(|(name, _)| is_dockers(name)).collect())
    }

    /// With no other variable of this process.
    pub fn command(&self) -> Command {
        let mut docker = Command::new("docker");
        docker.env_clear().envs(&self.0).stdin(Stdio::null());
        docker
    }

    /// What a short command prints.
    pub fn ask(&self, arguments: &[&str]) -> Result<String, Error> {
        output(self.command().args(arguments))
            .map_err(|why| Error::Harness(format!("`docker {}` failed: {why}", arguments[0])))
    }

    /// The first process of each running container of the replay `name`, but for its anchor.
    pub fn processes(&self, name: &str) -> Result<Vec<Pid>, Error> {
        let ids = self.ask(&[
            "ps",
            "--quiet",
            &format!("--filter=label=com.docker.compose.project={name}"),
        ])?;
        let arguments = ["inspect", "--format={{.State.Pid}}"]
            .into_iter()
            .chain(ids.lines());
        let pids = self.ask(&Vec::from_iter(arguments))?;
        Ok(pids
            .lines()
            .filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
            .collect())
    }

    /// Removes every container and volume of the replay `name`.
    pub fn clear(&self, name: &str) {
        let filter = format!("--filter=label={LABEL}={name}");
        let remove = |list: &[&str], remove: &[&str]| {
            let found = self
                .ask(&[list, &["--quiet", &filter]].concat())
                .unwrap_or_default();
            let ids = Vec::from_iter(found.lines());
            if !ids.is_empty() {
                let _ = self.ask(&[remove, &ids].concat());
            }
            !ids.is_empty()
        };
        let mut was_clear = false;
        for _ in 0..MOST_ROUNDS {
            let containers = remove(&["ps", "--all"], &["rm", "--force", "--volumes"]);
            let is_clear = !(remove(&["volume", "ls"], &["volume", "rm"]) || containers);
            if is_clear && was_clear {
                return;
            } else if is_clear {
                std::thread::sleep(SETTLING);
            }
            was_clear = is_clear;
        }
    }

    /// Clears each replay whose anchor has ended, as it has if its keeper was killed too or the host went down.
    pub fn clear_abandoned(&self) -> Result<(), Error> {
        let format = format!("--format={{{{.Label \"{LABEL}\"}}}} {{{{.Names}}}}");
        let listed = self.ask(&["ps", "--all", &format!("--filter=label={LABEL}"), &format])?;
        let all = Vec::from_iter(listed.lines().filter_map(|line| line.split_once(' ')));
        // An anchor has its replay's name, starts first, and removes itself.
        let abandoned = all
            .iter()
            .map(|&(name, _)| name)
            .filter(|&name| !all.contains(&(name, name)));
        std::collections::BTreeSet::from_iter(abandoned)
            .into_iter()
            .for_each(|name| self.clear(name));
        Ok(())
    }
}

/// What `command` prints, or else its complaint.
pub fn output(command: &mut Command) -> Result<String, String> {
    let done = command
        .output()
        .map_err(|error| format!("cannot run docker: {error}"))?;
    let [printed, complaint] =
        [&done.stdout, &done.stderr].map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
    if done.status.success() {
        Ok(printed)
    } else {
        Err(complaint)
    }
}
