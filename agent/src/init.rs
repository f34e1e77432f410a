//! A new repository for an agent to work in. It holds no solution and none of the harness, since agents mine both.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use tailbench_runner::{Code, Problem};

use crate::build::kit;
use crate::{git, shipped};

macro_rules! starter {
    ($dot:literal, $path:literal) => {
        (
            concat!($dot, $path),
            include_str!(concat!("../starter/", $path)),
        )
    };
}

const MCP_SETTINGS: &str = r#"{
  "mcpServers": {
    "tailbench": { "command": "tailbench", "args": ["mcp"] }
  }
}
"#;

const TEXTS: &[(&str, &str)] = &[
    ("README.md", include_str!("../starter/readme.md")),
    ("AGENTS.md", shipped::AGENTS),
    ("CLAUDE.md", "@AGENTS.md\n"),
    ("docs/programs.md", include_str!("../starter/programs.md")),
    (".gitignore", "/results/\n/target/\n__pycache__/\n"),
    (".mcp.json", MCP_SETTINGS),
    (
        ".tailbench-version",
        concat!(env!("CARGO_PKG_VERSION"), "\n"),
    ),
    starter!(".", "gitattributes"),
    starter!(".", "github/actions/gate/action.yml"),
    starter!(".", "github/actions/setup/action.yml"),
    starter!(".", "github/workflows/tailbench.yml"),
    starter!(".", "github/workflows/tailbench-shards.yml"),
    starter!("", "optimisers/evaluate.py"),
    starter!("", "optimisers/openevolve_evaluator.py"),
    starter!("", "optimisers/tailbench_verdict.py"),
];

/// Makes `folder`, which must be new or empty, a git repository with the baseline on `main`.
pub fn init(folder: &Path) -> Result<(), Problem> {
    let refuse = |why: &dyn std::fmt::Display| {
        Code::InvalidInput.problem(
            format!("cannot use {}: {why}", folder.display()),
            "Name a new or empty folder.",
        )
    };
    let existed = match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(None) => true,
        Ok(Some(_)) => return Err(refuse(&"it is not empty")),
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(refuse(&error)),
    };
    let texts = TEXTS.iter().map(|&(path, text)| (path.into(), text.into()));
    let written = git::write_files(
        folder,
        kit::files()
            .into_iter()
            .chain(shipped::files())
            .chain(texts),
    );
    let unwritable = |error| {
        Code::PublishFail.problem(
            format!("cannot write to {}: {error}", folder.display()),
            "Check the free space and your permissions.",
        )
    };
    let made = written
        .map_err(unwritable)
        .and_then(|()| git::commit_all(folder, "Start from the baseline"));
    if made.is_err() {
        // It was empty, so all of this is ours.
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let _ = fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()));
        }
        if !existed {
            let _ = fs::remove_dir(folder);
        }
    }
    made.map(drop)
}
