//! Writing a file that a user has, or will have.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tailbench_runner::{Code, Problem};

/// Makes or replaces the file at `path` in one step, so that a full disk or a kill leaves the old one whole.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Problem> {
    replace(path, bytes).map_err(|error| {
        Code::PublishFail.problem(
            format!("cannot write {}: {error}", path.display()),
            "Free some space, or name another file.",
        )
    })
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or(path.into());
    let permissions = match fs::metadata(&path) {
        Ok(found) if found.is_file() => found.permissions(),
        // Such as /dev/stdout, which must not be renamed over.
        Ok(_) => return fs::write(&path, bytes),
        Err(_) => Permissions::from_mode(0o644),
    };
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(folder)?;
    draft.write_all(bytes)?;
    draft
        .persist(&path)
        .map(drop)
        .map_err(|failed| failed.error)
}
