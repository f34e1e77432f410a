//! A task for Harbor: a repository for the agent's image, a verifier with its own copy, and a solution in neither.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::endian::NativeEndian;
use include_dir::{Dir, include_dir};
use tailbench_frontend::{Code, Problem};
use tailbench_ladder::plan::Rules;
use tailbench_ladder::plan::policies::{self, ANSWERS_SECTION, Set};
use tailbench_studies::tune::Params;

use super::{Contents, fill, repository, unwritable};
use crate::compile::params::Declared;
use crate::project::git::write_files;
use crate::project::pin::Pin;
use crate::project::{Context, Source, shipped};

static TEMPLATE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/starter/harbor");

const BASE_IMAGE: &str = "rust:1.95-trixie";

/// Makes `folder`, which must be new or empty, a task.
pub fn create_task(
    folder: &Path,
    base_image: Option<&str>,
    pin: Option<&Pin>,
    contents: &Contents,
    context: &Context<'_>,
) -> Result<(), Problem> {
    shipped::require_answers("--harbor")?;
    let (repository, rules) = repository(pin, contents, &context.folder)?;
    let tool = fs::read(&context.launcher).map_err(|error| {
        Code::Internal.problem(
            format!("cannot read tailbench's own binary: {error}"),
            "Check its permissions.",
        )
    })?;
    let without_answers = without_section(&tool, ANSWERS_SECTION).ok_or_else(|| {
        Code::Internal.problem(
            format!("tailbench's own binary has no section {ANSWERS_SECTION}, so its answers cannot be withheld"),
            "Use a binary that has not been packed or stripped of its section headers.",
        )
    })?;

    let mut files = texts(folder, base_image.unwrap_or(BASE_IMAGE), &rules);
    files.insert("solution/main.rs".into(), solution(&rules)?.into());
    for image in ["environment", "tests"] {
        let image = Path::new(image);
        files.insert(image.join("tailbench"), without_answers.clone());
        let place = |(path, bytes): (&PathBuf, &Vec<u8>)| {
            (image.join("repository").join(path), bytes.clone())
        };
        files.extend(repository.iter().map(place));
    }
    let is_command = |path: &&PathBuf| {
        path.ends_with("tailbench") || path.extension().is_some_and(|ending| ending == "sh")
    };
    let commands = Vec::from_iter(
        files
            .keys()
            .filter(is_command)
            .map(|path| folder.join(path)),
    );
    let write = || {
        write_files(folder, files)?;
        commands
            .iter()
            .try_for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o755)))
    };
    fill(folder, || {
        write().map_err(|error| unwritable(folder, error))
    })
}

/// A copy of `executable` in which the section `name` holds only zeros.
fn without_section(executable: &[u8], name: &str) -> Option<Vec<u8>> {
    let parsed = ElfBytes::<NativeEndian>::minimal_parse(executable).ok()?;
    let section = parsed.section_header_by_name(name).ok()??;
    let mut copy = executable.to_vec();
    let from_its_start = copy.get_mut(section.sh_offset as usize..)?;
    from_its_start.get_mut(..section.sh_size as usize)?.fill(0);
    Some(copy)
}

/// The template's files, filled in.
fn texts(folder: &Path, base_image: &str, rules: &Rules) -> BTreeMap<PathBuf, Vec<u8>> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let name = Some(name.trim_matches(['-', '_']))
        .filter(|name| !name.is_empty())
        .unwrap_or("task");
    let levels = Vec::from_iter(rules.levels.iter().map(|level| format!("`{level}`"))).join(", ");
    let limit = match rules.strictest_extra_load(&rules.levels) {
        Some(most) => format!("A program whose `extra_load` is over {most} on any level gets 0."),
        None => "There is no limit on extra load, beyond any quota that a downstream has.".into(),
    };
    let filled = |(path, bytes): (PathBuf, Vec<u8>)| {
        let text = String::from_utf8_lossy(&bytes).replace("{{NAME}}", name);
        (
            path,
            text.replace("{{LEVELS}}", &levels)
                .replace("{{LIMIT}}", &limit)
                .replace("{{BASE_IMAGE}}", base_image)
                .into(),
        )
    };
    shipped::tree("", &TEMPLATE)
        .into_iter()
        .map(filled)
        .collect()
}

/// The generalist, held to a little under the limit, since it starts with some tokens saved. The fleet ladder has its own.
fn solution(rules: &Rules) -> Result<String, Problem> {
    let of_fleets = policies::best_on(&rules.levels[0]).filter(|one| one.set == Set::Fleet);
    if let Some(reference) = of_fleets {
        return Ok(reference.source().into());
    }
    let generalist = policies::named("generalist");
    let declared = Declared::of(&Source::new(generalist.source(), generalist.name))?;
    let share = |most: f64| {
        (
            "extra_load".into(),
            ((most * 800.0).floor() / 1e3).min(0.3).into(),
        )
    };
    Ok(declared.with_defaults(&Params::from_iter(
        rules.strictest_extra_load(&rules.levels).map(share),
    )))
}
