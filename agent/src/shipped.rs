//! The scenarios inside the binary, for use outside a repository.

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
