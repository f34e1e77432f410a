//! Brings the tool's own files in an older repository up to date.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use tailbench_ladder::Rules;
use tailbench_runner::project::LADDER;
use tailbench_runner::{Code, Problem};

use super::{pin_file, starter, unwritable};
use crate::project::git::write_files;
use crate::project::pin;
use crate::project::pin::Pin;

/// Nothing under these is ever removed, whatever the list says.
const USERS: [&str; 5] = ["program/src", "scenarios", "ladder", "results", ".git"];

/// What became of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Updated,
    /// The tool no longer has it.
    Removed,
    /// The user edited it, so it stays, and the tool's version is beside it under this name.
    KeptEdited(PathBuf),
    /// The user removed it, so it stays away.
    KeptAbsent,
}

/// What is at a path now.
#[derive(PartialEq)]
enum Found {
    Nothing,
    File {
        hash: String,
    },
    /// A link or a folder, which the tool did not make.
    Other,
}

impl Found {
    fn at(path: &Path) -> io::Result<Self> {
        match fs::symlink_metadata(path) {
            Ok(found) if found.is_file() => Ok(Self::File {
                hash: starter::hash(&fs::read(path)?),
            }),
            Ok(_) => Ok(Self::Other),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::Nothing),
            Err(error) => Err(error),
        }
    }

    fn has(&self, wanted: Option<&String>) -> bool {
        matches!(self, Self::File { hash } if Some(hash) == wanted)
    }
}

/// Upgrades `folder`, and says what became of each file that differed. Nothing is committed.
pub fn upgrade(folder: &Path, pin: Option<&Pin>) -> Result<Vec<(PathBuf, Change)>, Problem> {
    if !folder.join(pin::FILE).exists() && !folder.join(starter::LIST).exists() {
        return Err(Code::InvalidInput.problem(
            format!(
                "{} has no {}, so `tailbench init` did not make it",
                folder.display(),
                pin::FILE
            ),
            "Name the top of a repository that it made, or leave out --upgrade to make one.",
        ));
    }
    apply(folder, pin).map_err(|error| unwritable(folder, error))
}

fn apply(folder: &Path, pin: Option<&Pin>) -> io::Result<Vec<(PathBuf, Change)>> {
    let written = match fs::read_to_string(folder.join(starter::LIST)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            starter::read_list(starter::FIRST_LIST)
        }
        list => starter::read_list(&list?),
    };
    let write = |path: PathBuf, bytes: &[u8]| write_files(folder, [(path, bytes.to_vec())]);
    let rules = fs::read(folder.join(LADDER))
        .ok()
        .and_then(|bytes| Rules::parse(&bytes).ok());
    let files = starter::files(&rules.unwrap_or_else(Rules::shipped));
    let mut changes = Vec::new();
    // A new file is of no use in a folder of the tool's that the user has removed.
    let is_given_up = |path: &Path| {
        let top = path.iter().next().unwrap_or_default();
        !folder.join(top).exists() && written.keys().any(|old| old.starts_with(top))
    };

    for (path, bytes) in &files {
        let found = Found::at(&folder.join(path))?;
        let old = written.get(path);
        let new = starter::hash(bytes);
        // If the tool's version has not changed, whatever the user did to it stands.
        let is_unmerged = folder.join(path.with_added_extension("new")).exists();
        if found.has(Some(&new)) || (old == Some(&new) && !is_unmerged) {
            continue;
        }
        let change = match found {
            Found::Nothing if old.is_some() || is_given_up(path) => Change::KeptAbsent,
            Found::Nothing => Change::Added,
            _ if found.has(old) => Change::Updated,
            _ => Change::KeptEdited(place_beside(folder, path, &new)?),
        };
        match &change {
            Change::Added | Change::Updated => write(path.clone(), bytes)?,
            Change::KeptEdited(beside) => write(beside.clone(), bytes)?,
            _ => {}
        }
        changes.push((path.clone(), change));
    }

    for (path, old) in written
        .iter()
        .filter(|(path, _)| !files.contains_key(*path))
    {
        let is_inside = path
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let is_ours = is_inside && !USERS.iter().any(|users| path.starts_with(users));
        if is_ours && Found::at(&folder.join(path))?.has(Some(old)) {
            fs::remove_file(folder.join(path))?;
            changes.push((path.clone(), Change::Removed));
        }
    }

    let pinned = pin_file(pin);
    // With no pin to give, one that the user wrote stays, even if it names a tag.
    let is_users = pin.is_none() && pin::line(folder).is_some_and(|line| line.contains('#'));
    if !is_users && !Found::at(&folder.join(pin::FILE))?.has(Some(&starter::hash(&pinned))) {
        write(pin::FILE.into(), &pinned)?;
        changes.push((pin::FILE.into(), Change::Updated));
    }
    // Last, so that an upgrade that was cut short can be run again.
    write(starter::LIST.into(), starter::write_list(&files).as_bytes())?;
    Ok(changes)
}

/// `path` with `.new` added, as often as it takes to overwrite nothing but a file with this `hash`.
fn place_beside(folder: &Path, path: &Path, hash: &String) -> io::Result<PathBuf> {
    let beside = path.with_added_extension("new");
    match Found::at(&folder.join(&beside))? {
        found if found == Found::Nothing || found.has(Some(hash)) => Ok(beside),
        _ => place_beside(folder, &beside, hash),
    }
}
