//! Records the commit that is being built and where others can fetch it, for `tailbench init` to pin.

use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // `include_dir!` does not tell Cargo what it read.
    for folder in ["kit", "scenarios", "starter"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    // A packaged copy may lie inside somebody else's repository.
    let is_checkout =
        git(&["ls-files", "--full-name", "build.rs"]).as_deref() == Some("agent/build.rs");
    let Some(commit) = git(&["rev-parse", "HEAD"]).filter(|_| is_checkout) else {
        return;
    };
    for name in ["logs/HEAD", "logs/refs/remotes"] {
        let path = git(&["rev-parse", "--path-format=absolute", "--git-path", name]);
        if let Some(path) = path.filter(|path| Path::new(path).exists()) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    println!("cargo::rustc-env=TAILBENCH_BUILT_COMMIT={commit}");
    if let Some(url) = installed_from().or_else(pushed_to) {
        println!("cargo::rustc-env=TAILBENCH_BUILT_URL={}", public(&url));
    }
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    Some(text.trim().to_owned()).filter(|text| output.status.success() && !text.is_empty())
}

/// `cargo install --git` builds in a clone of Cargo's own copy, whose last fetch names the real origin.
fn installed_from() -> Option<String> {
    if !Path::new("../.cargo-ok").exists() {
        return None;
    }
    let checkouts = std::fs::canonicalize("../..").ok()?;
    let copy: PathBuf = checkouts.join("../../db").join(checkouts.file_name()?);
    let fetched = std::fs::read_to_string(copy.join("FETCH_HEAD")).ok()?;
    Some(fetched.lines().next()?.split_whitespace().last()?.into())
}

/// The origin of a clone, if it has the commit.
fn pushed_to() -> Option<String> {
    git(&[
        "branch",
        "--remotes",
        "--contains",
        "HEAD",
        "--list",
        "origin/*",
    ])?;
    git(&["config", "remote.origin.url"])
}

/// `url` in a form that Cargo takes, and without the password or token that it may hold.
fn public(url: &str) -> String {
    match url.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => {
            let host_end = rest.find('/').unwrap_or(rest.len());
            let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
            format!("{scheme}://{}", &rest[host_start..])
        }
        Some(_) => url.into(),
        None if url.starts_with('/') => format!("file://{url}"),
        None => format!("ssh://{}", url.replacen(':', "/", 1)),
    }
}
