//! The kit: the ABI, the wire crate, the program's manifest and the lock file, inside this binary.
//!
//! `agent/kit/` links to the workspace's own files. Its manifests go by other names there, since
//! `cargo package` drops any folder that holds a `Cargo.toml`. `scripts/lock-kit.sh` writes its lock file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use include_dir::{Dir, include_dir};
use tailbench_model::sha256_hex;
use tailbench_runner::project::PROGRAM;
use tailbench_runner::{Code, Problem};

use super::NotBuilt;
use super::cache::unwritable;
use super::toolchain::{self, Toolchain};
use crate::Context;

static ABI: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kit/abi/src");
static WIRE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kit/wire/src");

const MANIFESTS: [(&str, &str); 3] = [
    (
        "abi/Cargo.toml",
        include_str!("../../kit/abi/manifest.toml"),
    ),
    (
        "abi/wire/Cargo.toml",
        include_str!("../../kit/wire/manifest.toml"),
    ),
    ("program/Cargo.toml", include_str!("../../kit/program.toml")),
];

/// The crates that a program may name.
const CRATES: [&str; 3] = ["futures", "tailbench_abi", "tokio"];

const LIMIT: Duration = Duration::from_secs(1800);

/// The workspace's manifest, cut down to the kit.
fn manifest() -> String {
    let mut manifest: toml::Table = include_str!("../../kit/workspace.toml")
        .parse()
        .expect("the workspace's manifest is TOML");
    let workspace = &mut manifest["workspace"];
    workspace["members"] = vec!["abi", "abi/wire", "program"].into();
    workspace["dependencies"]["tailbench-abi"]["path"] = "abi".into();
    workspace["dependencies"]["tailbench-wire"]["path"] = "abi/wire".into();
    let is_used = |name: &str| {
        MANIFESTS
            .iter()
            .flat_map(|(_, text)| text.lines())
            .any(|line| line.split(['.', ' ']).next() == Some(name))
    };
    workspace["dependencies"]
        .as_table_mut()
        .expect("dependencies are a table")
        .retain(|name, _| is_used(name));
    // Programs are linked by `rustc` alone, so the libraries are optimised here, without LTO.
    manifest["profile"] = toml::toml! { [release] codegen-units = 1 }.into();
    manifest.to_string()
}

/// A workspace that holds the baseline and all that it needs, by path.
pub fn files() -> Vec<(PathBuf, Vec<u8>)> {
    let manifest = manifest();
    let texts = [
        ("Cargo.toml", &*manifest),
        ("Cargo.lock", include_str!("../../kit/kit.lock")),
        (PROGRAM, tailbench_ladder::BASELINE),
    ];
    let mut files: Vec<_> = texts
        .into_iter()
        .chain(MANIFESTS)
        .map(|(path, text)| (PathBuf::from(path), text.into()))
        .collect();
    let mut folders = vec![("abi/src", &ABI), ("abi/wire/src", &WIRE)];
    while let Some((root, folder)) = folders.pop() {
        files.extend(
            folder
                .files()
                .map(|file| (Path::new(root).join(file.path()), file.contents().into())),
        );
        folders.extend(folder.dirs().map(|inner| (root, inner)));
    }
    files
}

pub fn hash() -> String {
    sha256_hex(
        files()
            .iter()
            .map(|(path, bytes)| format!("{} {}\n", path.display(), sha256_hex(bytes)))
            .collect::<String>(),
    )
}

/// What `rustc` needs to find the libraries of a built kit.
pub fn arguments(kit: &Path) -> Vec<OsString> {
    let joined =
        |start: String, path: &Path| OsString::from_iter([start.as_ref(), path.as_os_str()]);
    let named = CRATES.map(|name| {
        joined(
            format!("--extern={name}="),
            &kit.join(format!("lib{name}.rlib")),
        )
    });
    named
        .into_iter()
        .chain([joined("-Ldependency=".into(), kit)])
        .collect()
}

/// Builds the libraries, and leaves them in `work/out`.
pub fn build(toolchain: &Toolchain, work: &Path, context: &Context<'_>) -> Result<(), Problem> {
    context.tell(
        "build",
        "compiling the libraries that programs use; this happens once",
    );
    crate::git::write_files(work, files()).map_err(unwritable)?;
    let cargo = |arguments: &[&str]| {
        let output = toolchain::run(&toolchain.cargo, LIMIT, &context.stop, |cargo| {
            cargo.current_dir(work).args(arguments).args([
                "--quiet",
                "--color=never",
                "--target",
                toolchain.host(),
            ]);
            // The user's registries and proxies apply. Settings that would change the code do not.
            let changes_code = |name: &OsString| {
                ["CARGO_PROFILE_", "CARGO_BUILD_", "CARGO_MAKEFLAGS"]
                    .iter()
                    .any(|start| name.to_string_lossy().starts_with(start))
            };
            std::env::vars_os()
                .map(|(name, _)| name)
                .filter(changes_code)
                .for_each(|name| _ = cargo.env_remove(name));
            cargo.envs(
                [
                    "CARGO_ENCODED_RUSTFLAGS",
                    "RUSTC_WRAPPER",
                    "RUSTC_WORKSPACE_WRAPPER",
                ]
                .map(|name| (name, "")),
            );
            cargo
                .env("RUSTC", &toolchain.rustc)
                .env("CARGO_TARGET_DIR", "target")
                .env("CARGO_BUILD_BUILD_DIR", "target");
        });
        output.map_err(|unfinished| match unfinished.of("the kit") {
            NotBuilt::Source(stuck) => stuck.code.problem(stuck.message, "The first build takes a minute or so; raise --timeout-s, and check that cargo can fetch crates."),
            NotBuilt::Other(problem) => problem,
        })
    };
    // Whoever built this tool has these crates already, and need not be online.
    let offline = cargo(&["fetch", "--locked", "--offline"])?
        .succeeded
        .then_some("--offline");
    let output = cargo(
        &["build", "--locked", "--release", "--package=program"]
            .into_iter()
            .chain(offline)
            .collect::<Vec<_>>(),
    )?;
    if !output.succeeded {
        let cause = output.stderr.trim();
        return Err(match cause.contains("No space left") {
            true => unwritable(io::ErrorKind::StorageFull.into()),
            false => Code::TargetFail.problem(
                format!("the kit did not build: {cause}"),
                concat!(
                    "Check that cargo can fetch crates, and that Rust is ",
                    env!("CARGO_PKG_RUST_VERSION"),
                    " or later."
                ),
            ),
        });
    }
    collect(work, toolchain.host()).map_err(unwritable)
}

/// Keeps the libraries and the procedural macros. Those that a program may name get plain names.
fn collect(work: &Path, host: &str) -> io::Result<()> {
    for (folder, extension) in [
        (format!("target/{host}/release/deps"), "rlib"),
        ("target/release/deps".into(), "so"),
    ] {
        for entry in fs::read_dir(work.join(folder))? {
            let (path, name) = entry.map(|entry| {
                (
                    entry.path(),
                    entry.file_name().to_string_lossy().into_owned(),
                )
            })?;
            if path.extension().is_some_and(|found| found == extension) {
                let plain = CRATES
                    .iter()
                    .find(|known| name.starts_with(&format!("lib{known}-")));
                fs::rename(
                    path,
                    work.join("out")
                        .join(plain.map_or(name, |known| format!("lib{known}.rlib"))),
                )?;
            }
        }
    }
    Ok(())
}
