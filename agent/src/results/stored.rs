//! Finding result folders, and reading their files.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tailbench_model::sha256_hex;
use tailbench_runner::{Code, Problem, project};

/// A stored result that is damaged, or is not of the kind that was asked for.
#[derive(Debug)]
pub struct Unreadable {
    message: String,
    hint: &'static str,
}

impl Unreadable {
    pub fn new(folder: &Path, why: impl std::fmt::Display) -> Self {
        Self {
            message: format!("cannot read {}: {why}", folder.display()),
            hint: "Give a whole result folder, of the kind that this command reads.",
        }
    }
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.message.fmt(f)
    }
}

impl From<Unreadable> for Problem {
    fn from(Unreadable { message, hint }: Unreadable) -> Self {
        Code::AggregateFail.problem(message, hint)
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
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
    // Fields may have changed their meaning, so it is not read even if it would parse.
    if let Ok(Header { schema }) = serde_json::from_slice(bytes)
        && !schema.ends_with(".v1")
    {
        return Err(Unreadable {
            hint: "A newer tailbench wrote it. Use that one.",
            ..unreadable(&format_args!(
                "its schema is {schema}, which is newer than this tailbench reads"
            ))
        });
    }
    serde_json::from_slice(bytes).map_err(|error| unreadable(&error))
}

#[derive(Deserialize)]
struct Header {
    schema: String,
}

/// The file `name`, if it still has the hash that it was stored with.
pub fn checked(folder: &Path, name: &str, hash: Option<&str>) -> Result<Vec<u8>, Unreadable> {
    let unreadable =
        |why: &dyn std::fmt::Display| Unreadable::new(folder, format_args!("{name}: {why}"));
    let bytes = fs::read(folder.join(name)).map_err(|error| unreadable(&error))?;
    if hash == Some(&sha256_hex(&bytes)) {
        Ok(bytes)
    } else {
        Err(unreadable(&"it has changed since it was stored"))
    }
}
