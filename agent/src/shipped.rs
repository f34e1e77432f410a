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
pub const AGENTS: &str = include_str!("../starter/agents.md");

/// The rules and every scenario, by path.
pub fn files() -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let scenarios = SCENARIOS.files().map(|file| {
        (
            Path::new("scenarios").join(file.path()),
            file.contents().into(),
        )
    });
    scenarios.chain([(
        tailbench_runner::project::LADDER.into(),
        tailbench_ladder::DEFAULT_RULES.into(),
    )])
}
