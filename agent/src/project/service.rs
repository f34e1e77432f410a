//! A real service as a [`Source`]: a list of all that is run, whose hash names it, and where its files are.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use git2::Oid;
use sha2::{Digest, Sha256};
use tailbench_frontend::project::{self, LADDER, TEAM_FOLDER};
use tailbench_frontend::{Code, Problem};
use tailbench_ladder::plan::{Patterns, Rules, ServiceRules};
use tailbench_model::sha256_hex;

use super::git::{Named, Repo};
use super::{Choice, Context, Need, Project, Source};

/// A command's folder may hold this much that git does not ignore.
const MOST_FILES: usize = 50_000;
const MOST_BYTES: u64 = 2 << 30;

/// Of the editable files, this much is listed in full, so that `show` has a diff.
const MOST_SHOWN: usize = 256 << 10;

/// Where a service's files are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It runs there as it is.
    Folder { folder: PathBuf, command: String },
    /// It is checked out and built.
    Tree(Oid),
}

/// What an eval or a run of `candidate` goes by, if that is a real service. `own` is what the rules say.
pub fn rules_for(candidate: &Choice, own: Option<ServiceRules>) -> Option<ServiceRules> {
    match candidate {
        Choice::Command(command) => Some(own.unwrap_or_else(|| ServiceRules::new(command))),
        Choice::File(_) | Choice::Text(_) => None,
        _ => own,
    }
}

/// A run has no guard, so in a team's repository it goes by the rules as they are now, committed or not.
pub fn rules_of_a_run(folder: &Path) -> Result<Option<ServiceRules>, Problem> {
    let Some(top) = project::root(folder).filter(|top| top.ends_with(TEAM_FOLDER)) else {
        let project = Project::open(folder, None, Need::Nothing);
        return Ok(project.ok().and_then(|project| project.rules.service));
    };
    let file = top.join(LADDER);
    let shown = project::shown(folder, &file);
    let bytes = project::read_bounded(&file).map_err(|error| {
        Code::InvalidInput.problem(format!("cannot read {shown}: {error}"), "Restore it.")
    })?;
    let rules = Rules::parse(&bytes).map_err(|invalid| project::invalid_file(shown, &invalid))?;
    Ok(rules.service)
}

pub fn only_on_the_wall_clock() -> Problem {
    Code::InvalidCli.problem(
        "a real service runs only on the wall clock",
        "Leave out --clock.",
    )
}

/// The settings that bear on what is run. A variable's value may be a secret, so only a hash of it is listed.
fn settings(command: &str, build: Option<&str>, rules: &ServiceRules) -> String {
    let mut list = format!("command: {command}\n");
    list.extend(build.map(|build| format!("build: {build}\n")));
    for (name, value) in &rules.env {
        list += &format!("env: {name}={value}\n");
    }
    let passed = Vec::from_iter(rules.pass_env.iter().map(std::env::var_os));
    if !passed.is_empty() {
        let hash = sha256_hex(format!("{passed:?}"));
        list += &format!("pass_env: {} {}\n", rules.pass_env.join(" "), &hash[..4]);
    }
    list + &format!("http2: {}, network: {:?}\n", rules.http2, rules.network)
}

fn source(list: String, variant: &str, command: &str, origin: Origin) -> Source {
    let mut source = Source::new(list, variant);
    source.provenance.command = Some(command.into());
    source.origin = Some(origin);
    source
}

/// The service in `commit`; or with `working_tree`, in the files as they are now, on top of that.
pub fn in_repository(
    repo: &Repo,
    commit: &Named,
    working_tree: bool,
    rules: &ServiceRules,
) -> Result<Source, Problem> {
    let editable = Patterns::new(&rules.editable).expect("the rules have checked them");
    let committed = repo.tree_id(commit)?;
    let tree = match working_tree {
        true => repo.snapshot(commit, &rules.editable)?,
        false => committed,
    };
    let mut list = settings(&rules.command, rules.build.as_deref(), rules);
    list += &format!("git tree: {tree}\n");
    let mut room = MOST_SHOWN;
    for (path, bytes) in repo.files_in(tree, |path| editable.cover(path))? {
        if let Some((text, left)) = str::from_utf8(&bytes)
            .ok()
            .zip(room.checked_sub(bytes.len()))
        {
            list += &format!("\n==> {} <==\n{text}", path.display());
            room = left;
        }
    }
    let source = source(list, &commit.name, &rules.command, Origin::Tree(tree));
    Ok(source.at_commit(commit.id, tree != committed))
}

/// The service that `command` starts in the context's folder. `results` is left out of its hash.
pub fn of_command(
    command: &str,
    rules: &ServiceRules,
    results: &Path,
    context: &Context<'_>,
) -> Result<Source, Problem> {
    if command.trim().is_empty() {
        return Err(Code::InvalidCli.problem(
            "the command is empty",
            "Give the one that starts the service.",
        ));
    }
    let folder = &context.folder;
    let mut list = settings(command, None, rules);
    // These may be outside the folder, or ignored by git, as a built binary is.
    let mut words = shlex::split(command).unwrap_or_default();
    words.extend(
        [command]
            .into_iter()
            .chain(rules.env.values().map(String::as_str))
            .flat_map(tailbench_service::filled_files),
    );
    for word in words {
        let path = word.rsplit('=').next().unwrap_or_default();
        if let Some(file) = Some(folder.join(path))
            .filter(|file| file.is_file())
            .or_else(|| on_path(path))
        {
            list += &format!("{path}: {}\n", hash_of(&file).unwrap_or_default());
        }
    }
    list.extend(tailbench_service::image_of(command).map(|id| format!("image: {id}\n")));
    list += &format!("folder: {}\n", folder_hash(folder, results, context)?);
    let origin = Origin::Folder {
        folder: folder.clone(),
        command: command.into(),
    };
    Ok(source(list, &name_of(command), command, origin))
}

/// A short name for `command`. Two long ones differ mostly at their ends.
fn name_of(command: &str) -> String {
    const END: usize = 30;
    let (program, rest) = command.split_once(' ').unwrap_or((command, ""));
    let program = program.rsplit('/').next().unwrap_or_default();
    let end = &rest[rest.ceil_char_boundary(rest.len().saturating_sub(END))..];
    let gap = if end.len() < rest.len() { " …" } else { " " };
    format!("{program}{gap}{end}").trim_end().into()
}

/// The command `name`, as a shell would find it.
pub fn on_path(name: &str) -> Option<PathBuf> {
    let is_command = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(is_command)
}

fn hash_of(path: &Path) -> std::io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => {
                return Ok(String::from_iter(
                    hash.finalize().iter().map(|byte| format!("{byte:02x}")),
                ));
            }
            read => hash.update(&buffer[..read]),
        }
    }
}

/// Of every file under `folder` that git would not ignore. Results are left out, and what is empty, as the file that
/// takes a verdict is.
fn folder_hash(folder: &Path, results: &Path, context: &Context<'_>) -> Result<String, Problem> {
    let left_out = [
        results.to_owned(),
        context.results(None),
        context.cache.clone().unwrap_or_default(),
    ];
    let counts = move |entry: &ignore::DirEntry| {
        let is_result = entry.depth() > 0
            && entry.path().join("verdict.json").exists()
            && entry.path().join("events.jsonl").exists();
        ![".git", "__pycache__", TEAM_FOLDER]
            .iter()
            .any(|name| entry.file_name() == *name)
            && !left_out.iter().any(|path| path == entry.path())
            && !is_result
    };
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false)
        .git_global(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(counts);
    let mut files = Vec::new();
    let mut bytes = 0;
    for entry in walk.build().flatten() {
        let size = entry
            .path()
            .metadata()
            .ok()
            .filter(std::fs::Metadata::is_file)
            .map_or(0, |about| about.len());
        files.extend((size > 0).then(|| entry.into_path()));
        bytes += size;
        if files.len() > MOST_FILES || bytes > MOST_BYTES {
            return Err(Code::InvalidInput.problem(
                format!("{} holds over {MOST_FILES} files or {} GiB, too much to hash as what was run", folder.display(), MOST_BYTES >> 30),
                "Run this in the service's own folder, or list what is not part of it in a .gitignore.",
            ));
        }
    }
    let mut lines = String::new();
    for file in files {
        context.stop.check()?;
        let name = file.strip_prefix(folder).unwrap_or(&file).display();
        lines += &format!("{name} {}\n", hash_of(&file).unwrap_or_default());
    }
    Ok(sha256_hex(lines))
}
