//! Writing files that a user has, or will have: whole, or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use tailbench_frontend::{Code, Problem};
use tempfile::TempPath;

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

/// So much of a file is read to tell who wrote it.
const START_BYTES: u64 = 4096;

/// Refuses to replace what is at `path`, unless that holds nothing, or `is_own` knows its start for tailbench's.
pub fn check_replaceable(path: &Path, is_own: impl Fn(&str) -> bool) -> Result<(), Problem> {
    let read = || {
        let path = follow_links(path)?;
        let mut start = Vec::new();
        if fs::symlink_metadata(&path).is_ok_and(|found| found.is_file()) {
            File::open(path)?
                .take(START_BYTES)
                .read_to_end(&mut start)?;
        }
        Ok(start)
    };
    let start = read().map_err(|error| unwritable(path, &error))?;
    if start.is_empty() || is_own(&String::from_utf8_lossy(&start)) {
        return Ok(());
    }
    Err(Code::InvalidInput.problem(
        format!(
            "{} is in the way, and this command did not write it",
            path.display()
        ),
        "Move that file, or name another place to write to.",
    ))
}

/// Fails on a path such as `typo/../mine`. It leads nowhere until `typo` is made, and then to what a user has.
pub fn check_way_up(path: &Path) -> io::Result<()> {
    path.ancestors()
        .filter(|up| up.ends_with(".."))
        .try_for_each(|up| fs::metadata(up).map(drop))
}

/// Makes or replaces the file at `path` in one step, so that a full disk or a kill leaves the old one whole.
/// A file that is replaced keeps its permissions, and a symbolic link is written through.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Problem> {
    write_together([(path, bytes)])
}

/// As [`write_file`], for files that belong together: none is replaced until all are on the disk.
pub fn write_together(
    files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>,
) -> Result<(), Problem> {
    let mut drafts = Drafts::default();
    for (path, bytes) in files {
        drafts.add(path.as_ref(), bytes.as_ref())?;
    }
    drafts.publish()
}

/// Files that wait under hidden names, each beside its place. Dropping them leaves things as they were.
#[derive(Default)]
pub struct Drafts {
    waiting: Vec<(Draft, PathBuf)>,
    /// The folders that were made for them, outermost first.
    made: Vec<PathBuf>,
}

enum Draft {
    File(TempPath),
    /// For a pipe, a device or an open descriptor, none of which may be renamed over.
    Stream(Vec<u8>),
}

impl Drafts {
    /// Writes what will be the file at `path`.
    pub fn add(&mut self, path: &Path, bytes: &[u8]) -> Result<(), Problem> {
        self.stage(path, bytes)
            .map_err(|error| unwritable(path, &error))
    }

    /// Puts each in its place, in the order in which they were added.
    pub fn publish(mut self) -> Result<(), Problem> {
        for (draft, path) in self.waiting.drain(..) {
            let published = match draft {
                Draft::File(draft) => draft.persist(&path).map_err(|failed| failed.error),
                Draft::Stream(bytes) => File::options()
                    .append(true)
                    .open(&path)
                    .and_then(|mut stream| stream.write_all(&bytes)),
            };
            published.map_err(|error| unwritable(&path, &error))?;
        }
        self.made.clear();
        Ok(())
    }

    fn stage(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let path = follow_links(path)?;
        let permissions = match fs::symlink_metadata(&path) {
            Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) if found.is_file() => {
                // A rename would replace even a file that its owner has made read-only.
                rustix::fs::access(&path, Access::WRITE_OK)?;
                Some(found.permissions())
            }
            Ok(_) => {
                self.waiting.push((Draft::Stream(bytes.into()), path));
                return Ok(());
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let folder = path.parent().unwrap_or(&path);
        let missing: Vec<_> = folder.ancestors().take_while(|up| !up.exists()).collect();
        self.made.extend(missing.into_iter().rev().map(Into::into));
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new()
            .prefix(".tailbench-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        if let Some(permissions) = permissions {
            draft.as_file().set_permissions(permissions)?;
        }
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_all()?;
        self.waiting
            .push((Draft::File(draft.into_temp_path()), path));
        Ok(())
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        self.waiting.clear();
        for folder in self.made.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Where `path` leads, even if nothing is there yet. It stops at an open descriptor, such as `/dev/stdout`.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        check_way_up(&path)?;
        let (Ok(target), Some(folder)) = (fs::read_link(&path), path.parent()) else {
            return Ok(path);
        };
        let folder = folder.canonicalize()?;
        if folder.starts_with("/proc") {
            return Ok(path);
        }
        path = folder.join(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space, or name another file."
        }
        io::ErrorKind::IsADirectory => "Name a file, not a folder.",
        _ => "Name another file, or see that you may write this one.",
    };
    Code::PublishFail.problem(format!("cannot write {}: {error}", path.display()), hint)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_is_written_through_and_permissions_are_kept() {
        let top = tempfile::tempdir().unwrap();
        let [link, file] = ["link", "file"].map(|name| top.path().join(name));
        symlink("file", &link).unwrap();
        write_file(&link, b"first").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o772)).unwrap();
        write_file(&link, b"second").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file).unwrap(), b"second");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o772);
    }

    #[test]
    fn if_one_file_cannot_be_written_nothing_changes() {
        let top = tempfile::tempdir().unwrap();
        let paths = ["old", "a/b/new", "old/inside"].map(|name| top.path().join(name));
        fs::write(&paths[0], "old").unwrap();
        let problem = write_together(paths.iter().map(|path| (path, "new"))).unwrap_err();
        assert_eq!(problem.code, Code::PublishFail);
        assert_eq!(fs::read(&paths[0]).unwrap(), b"old");
        assert_eq!(fs::read_dir(top.path()).unwrap().count(), 1);
    }

    #[test]
    fn an_open_descriptor_is_added_to_and_not_replaced() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        log.write_all(b"before ").unwrap();
        let descriptor = format!("/dev/fd/{}", log.as_raw_fd());
        write_file(Path::new(&descriptor), b"after").unwrap();
        assert_eq!(fs::read(log.path()).unwrap(), b"before after");
    }
}
