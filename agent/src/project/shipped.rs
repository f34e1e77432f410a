//! The rules and the scenarios inside the binary, for use outside a repository and for making one.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

static SCENARIOS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// The file at `path`, which counts from the top of a repository.
pub fn file(path: &str) -> Option<&'static [u8]> {
    match path {
        tailbench_runner::project::LADDER => Some(tailbench_ladder::DEFAULT_RULES.as_bytes()),
        _ => Some(
            SCENARIOS
                .get_file(path.strip_prefix("scenarios/")?)?
                .contents(),
        ),
    }
}

/// The page for the optimising agent.
pub const AGENTS: &str = include_str!("../../starter/agents.md");

/// The line of that page which says what limit holds.
const NO_LIMIT: &str = "**No limit on extra load is set here**";

/// That page, for a repository with this limit.
pub fn task(max_extra_load: Option<f64>) -> String {
    match max_extra_load {
        Some(most) => AGENTS.replace(
            NO_LIMIT,
            &format!("**The limit on extra load here is {most}**"),
        ),
        None => AGENTS.into(),
    }
}

/// The rules and every scenario, by path.
pub fn files() -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = tree("scenarios", &SCENARIOS);
    files.push((
        tailbench_runner::project::LADDER.into(),
        tailbench_ladder::DEFAULT_RULES.into(),
    ));
    files
}

/// Every file of an embedded folder, by its path under `root`.
pub fn tree(root: &str, folder: &Dir<'_>) -> Vec<(PathBuf, Vec<u8>)> {
    let own = folder
        .files()
        .map(|file| (Path::new(root).join(file.path()), file.contents().into()));
    own.chain(folder.dirs().flat_map(|inner| tree(root, inner)))
        .collect()
}
