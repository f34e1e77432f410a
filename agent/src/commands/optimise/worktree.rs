//! The agent's own copy of the repository, and running the agent there.
//!
//! It shares no refs with the user's, as a linked worktree would, so `git` in it cannot move the base.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

use tailbench_runner::child::Child;
use tailbench_runner::{BoundedLog, Code, Problem, Stop};

use super::record::unwritable;
use crate::project::git;
use crate::project::git::{Named, Repo};
use crate::results::history::history;

const PREFIX: &str = "tailbench-loop-";

/// Removed when dropped.
pub struct Worktree {
    folder: tempfile::TempDir,
    /// What the round started from.
    start: Option<Named>,
}

/// What an agent is started with.
pub struct Turn<'a> {
    pub command: &'a str,
    pub variables: Vec<(&'static str, OsString)>,
    pub limit: Duration,
    pub stop: &'a Stop,
}

/// How an agent ended.
pub struct Ended {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Worktree {
    /// `abandoned` is the folder of a sitting that was killed.
    pub fn new(abandoned: Option<&Path>) -> Result<Self, Problem> {
        let is_ours = |path: &&Path| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        };
        abandoned
            .filter(is_ours)
            .into_iter()
            .for_each(|path| _ = fs::remove_dir_all(path));
        Ok(Self {
            folder: tempfile::Builder::new()
                .prefix(PREFIX)
                .tempdir()
                .map_err(unwritable)?,
            start: None,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Makes it a new repository with `commit`'s files on `main`. Only the builds in `target/` stay.
    pub fn reset(&mut self, repo: &Repo, commit: &Named) -> Result<(), Problem> {
        for entry in fs::read_dir(self.path())
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name() != "target")
        {
            fs::remove_dir_all(entry.path())
                .or_else(|_| fs::remove_file(entry.path()))
                .map_err(unwritable)?;
        }
        repo.export(commit, self.path())?;
        self.start = Some(git::commit_all(self.path(), "The best so far")?);
        Ok(())
    }

    /// Runs the agent, with its brief on stdin. None of its process group is left afterwards.
    pub fn run(&self, turn: Turn<'_>) -> Result<Ended, Problem> {
        let cannot = |error: io::Error| {
            Code::RunFail.problem(
                format!("cannot run the agent: {error}"),
                "Check that /bin/sh works.",
            )
        };
        let ((stdout, to_stdout), (stderr, to_stderr)) =
            (io::pipe().map_err(cannot)?, io::pipe().map_err(cannot)?);
        let script = format!("exec <\"$TAILBENCH_BRIEF\"\n{}", turn.command);
        let child = Child::supervised("/bin/sh", None, |command| {
            command
                .args(["-c", &script])
                .current_dir(self.path())
                .envs(turn.variables)
                .env("PATH", path_with_this_tool());
            ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"]
                .iter()
                .for_each(|name| _ = command.env_remove(name));
            command
                .stdin(Stdio::null())
                .stdout(to_stdout)
                .stderr(to_stderr);
        });
        let (mut child, start) = (child.map_err(cannot)?, Instant::now());
        let readers = [stdout, stderr].map(|stream| {
            let (sender, receiver) = std::sync::mpsc::channel();
            std::thread::spawn(move || sender.send(BoundedLog::drain(stream).text()));
            receiver
        });
        while !child.ends_within(Stop::SLICE) && start.elapsed() < turn.limit {
            turn.stop.check()?;
        }
        let status = Some(child.has_ended())
            .zip(child.kill().ok())
            .and_then(|(ended, status)| ended.then_some(status));
        // A daemon that left the group may hold the pipes open.
        let [stdout, stderr] = readers.map(|reader| {
            reader
                .recv_timeout(Duration::from_secs(5))
                .unwrap_or_default()
        });
        Ok(Ended {
            status,
            stdout,
            stderr,
        })
    }

    /// How many evals the agent ran for itself.
    pub fn evals(&self) -> u32 {
        history(&self.path().join("results")).evals.len() as u32
    }

    /// The program as the agent left it, committed or not, unless it changed anything else.
    pub fn program(&self) -> Result<Vec<u8>, Problem> {
        let repo = Repo::required(self.path())?;
        if let Some(start) = &self.start {
            repo.guard(start, &repo.resolve("HEAD")?, true)?;
        }
        Ok(repo.working_program()?.bytes)
    }
}

/// So that `tailbench` in an agent's command is this one, even if it was never installed.
fn path_with_this_tool() -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let own: Option<PathBuf> = std::env::current_exe()
        .ok()
        .and_then(|exe| Some(exe.parent()?.into()));
    std::env::join_paths(own.into_iter().chain(std::env::split_paths(&path))).unwrap_or(path)
}
