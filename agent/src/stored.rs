//! Finding result folders, and reading their files.

use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tailbench_runner::{Code, Problem, project};

/// A stored result that is damaged, or is not of the kind that was asked for.
#[derive(Debug)]
pub struct Unreadable(String);

impl Unreadable {
    pub fn new(folder: &Path, why: impl std::fmt::Display) -> Self {
        Self(format!("cannot read {}: {why}", folder.display()))
    }
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Unreadable> for Problem {
    fn from(unreadable: Unreadable) -> Self {
        Code::AggregateFail.problem(
            unreadable,
            "Give a whole result folder, of the kind that this command reads.",
        )
    }
}

/// Whether `folder` is still being written, or was abandoned.
pub fn is_partial(folder: &Path) -> bool {
    folder
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The folder with the id `given` under `results`, or at that path from `here`.
pub fn find(here: &Path, results: &Path, given: &Path) -> Result<PathBuf, Problem> {
    let found = [results.join(given), project::locate(here, given)]
        .into_iter()
        .find(|folder| folder.is_dir());
    let message = format!(
        "there is no result {} under {}",
        given.display(),
        results.display()
    );
    found.ok_or_else(|| {
        Code::InvalidInput.problem(message, "Give a result's id, or the path of its folder.")
    })
}

/// The file `name` of a finished folder.
pub fn json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T, Unreadable> {
    if is_partial(folder) {
        return Err(Unreadable::new(folder, "it was never finished"));
    }
    let unreadable =
        |why: &dyn std::fmt::Display| Unreadable::new(folder, format_args!("{name}: {why}"));
    let bytes = fs::read(folder.join(name)).map_err(|error| unreadable(&error))?;
    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes))
        .map_err(|error| unreadable(&error))
}
