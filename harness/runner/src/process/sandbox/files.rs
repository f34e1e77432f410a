//! Landlock: a program may read itself, the loader and the C libraries, and no other file.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};

/// What a Rust binary may link. Older versions of glibc keep the last four apart from libc.
const LIBRARIES: [&str; 7] = [
    "libc.so.6",
    "libm.so.6",
    "libgcc_s.so.1",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "libutil.so.1",
];

/// Found from where this process got its own.
static RUNTIME: LazyLock<BTreeSet<PathBuf>> = LazyLock::new(|| {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mut files = BTreeSet::from(["/etc/ld.so.cache".into()]);
    for mapped in maps
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
    {
        let name = mapped.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("ld-") {
            files.insert(mapped.into());
        }
        if name.contains(".so") {
            files.extend(LIBRARIES.map(|library| mapped.with_file_name(library)));
        }
    }
    files
});

/// Every Landlock version can deny reads and writes. What later ones add, seccomp denies as well.
pub fn rules(binary: &Path, libraries: &[PathBuf]) -> io::Result<OwnedFd> {
    let build = || -> Result<_, RulesetError> {
        let files = RUNTIME
            .iter()
            .chain(libraries)
            .map(PathBuf::as_path)
            .chain([binary]);
        Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V6))?
            .handle_access(AccessNet::from_all(ABI::V6))?
            .scope(Scope::from_all(ABI::V6))?
            .create()?
            .add_rules(path_beneath_rules(
                files,
                AccessFs::ReadFile | AccessFs::Execute,
            ))
    };
    Option::from(build().map_err(io::Error::other)?)
        .ok_or_else(|| io::Error::other("Landlock made no ruleset"))
}

pub fn enforce(rules: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes a descriptor and flags, and touches no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
