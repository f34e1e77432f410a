//! The commands that set a user up: `init`, `schema`, `completions` and `man`.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tailbench_formats::suggest;
use tailbench_frontend::project::TEAM_FOLDER;
use tailbench_frontend::{Code, Problem, Reply, shell_word};

use super::help;
use crate::commands::init;
use crate::commands::init::Change;
use crate::frontends::schema::SCHEMAS;
use crate::project::pin::Pin;
use crate::project::{Context, check_replaceable, pin, write_together};
use crate::store::Warning;

#[derive(clap::Args)]
pub struct InitArguments {
    /// A new or empty folder; with --upgrade, one that an earlier tailbench made; with --service, the service's [default: this one]
    #[arg(required_unless_present = "service")]
    dir: Option<PathBuf>,
    /// Bring the tool's own files up to date. Your program, scenarios, rules and results are left alone
    #[arg(long, conflicts_with_all = ["max_extra_load", "no_load_limit", "scenarios", "ladder"])]
    upgrade: bool,
    /// Write a task for Harbor, with a separate verifier, in place of a repository
    #[arg(long, conflicts_with = "upgrade")]
    harbor: bool,
    /// With --harbor: what both images are built on. It needs Rust, a C compiler and git [default: rust:1.95-trixie]
    #[arg(long, value_name = "IMAGE", requires = "harbor", value_parser = image_name)]
    base_image: Option<String>,
    /// The tailbench that the gate installs [default: the git URL and commit that this one was built from]
    #[arg(long, value_name = "URL#COMMIT")]
    pin: Option<Pin>,
    #[command(flatten)]
    contents: init::Contents,
    #[command(flatten)]
    own: init::Own,
}

pub fn init(
    InitArguments {
        dir,
        upgrade,
        harbor,
        base_image,
        pin,
        contents,
        own,
    }: InitArguments,
    context: &Context<'_>,
) -> Result<Reply, Problem> {
    let dir = dir.unwrap_or(".".into());
    let teams = dir.join(TEAM_FOLDER);
    let top = if own.service.is_some() || teams.is_dir() {
        &teams
    } else {
        &dir
    };
    let line_before = pin::line(top);
    let before = Pin::of(top).filter(|_| upgrade);
    // A pin that others can fetch is not traded for one that they cannot.
    let built = Pin::built().filter(|built| !built.is_local() || before.is_none());
    let pin = pin.or(built).or(before);
    let limit = contents.default_limit().map_or(String::new(), |most| {
        format!(
            "\nExtra load is limited to {}%, by `max_extra_load` in ladder/ladder.toml. `init` takes --max-extra-load SHARE or --no-load-limit.",
            most * 100.0
        )
    });
    if harbor {
        init::create_task(
            &dir,
            base_image.as_deref(),
            pin.as_ref(),
            &contents,
            context,
        )?;
        return Ok(format!(
            "Made a Harbor task in {}. Its README.md says how to run it.{limit}",
            dir.display()
        )
        .into());
    }
    let reply = if upgrade {
        upgraded(&init::upgrade(&dir, pin.as_ref())?)
    } else if own.service.is_some() {
        let levels = init::set_up(&dir, &own, pin.as_ref(), &contents, &context.folder)?;
        format!(
            "Added {TEAM_FOLDER}/ and the gate's workflow. The levels are {}.{limit}\nCommit them on the base branch. Then change the service and run `tailbench eval`, or point an agent at {TEAM_FOLDER}/AGENTS.md.",
            levels.join(", ")
        )
        .into()
    } else {
        init::create(&dir, pin.as_ref(), &contents, &context.folder)?;
        let next = "Point an agent at its AGENTS.md, or try `tailbench loop --agent 'tailbench search' --rounds 3` there.";
        format!(
            "Made a tailbench repository in {}.{limit}\n{next}",
            dir.display()
        )
        .into()
    };
    let cure = format!(
        "Run `tailbench init --upgrade {} --pin URL#COMMIT`",
        shell_word(&dir)
    );
    let mut warnings = Vec::new();
    match &pin {
        None => warnings.push(format!("There is no git URL and commit to pin, so the pull-request gate will fail; all else works. {cure}.")),
        Some(pin) if pin.is_local() => warnings.push(format!("The gate is pinned to {pin}, which only this machine can fetch. {cure}.")),
        Some(_) => {}
    }
    if let Some(before) = line_before.filter(|before| Some(before) != pin::line(top).as_ref()) {
        warnings.push(format!("The pin was {before}, and has been replaced."));
    }
    warnings.extend(pin::check(&dir).map(|notice| Warning::from(notice).to_string()));
    Ok(reply.warn(warnings))
}

fn upgraded(changes: &[(PathBuf, Change)]) -> Reply {
    let mut lines = Vec::new();
    let mut warnings = Vec::new();
    for (path, change) in changes {
        let path = path.display();
        match change {
            Change::Added => lines.push(format!("added    {path}")),
            Change::Updated => lines.push(format!("updated  {path}")),
            Change::Removed => lines.push(format!("removed  {path}")),
            Change::KeptEdited(new) => warnings.push(format!("You edited {path}, so it is kept. The new version is {}: merge it, then delete it.", new.display())),
            Change::KeptAbsent => warnings.push(format!("You removed {path}, so its new version is left out.")),
        }
    }
    lines.push(if changes.is_empty() {
        "It is up to date.".into()
    } else {
        "Commit this on the base branch: until then, the guard takes it for a candidate's change."
            .into()
    });
    Reply::from(lines.join("\n")).warn(warnings)
}

pub fn schema(name: Option<&str>) -> Result<Reply, Problem> {
    let schemas = SCHEMAS
        .iter()
        .map(|(name, make)| (name.to_string(), make().to_value()));
    let all = Value::Object(schemas.collect::<Map<_, _>>());
    let unknown = |name| {
        let names: Vec<&str> = SCHEMAS.iter().map(|(name, _)| *name).collect();
        Code::InvalidCli.problem(
            format!("no schema is named `{name}`; {}", suggest(name, &names)),
            "Leave the name out to print them all.",
        )
    };
    let chosen = name.map_or(Ok(&all), |name| all.get(name).ok_or_else(|| unknown(name)))?;
    Ok(format!("{chosen:#}").into())
}

pub fn completions(shell: clap_complete::Shell) -> Reply {
    let mut script = Vec::new();
    // The generators also offer hidden commands, and take `__` in a name for a nested one.
    let shown: Vec<_> = help::command()
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .cloned()
        .collect();
    let mut command = clap::Command::new("tailbench")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(shown);
    clap_complete::generate(shell, &mut command, "tailbench", &mut script);
    String::from_utf8_lossy(&script).into_owned().into()
}

pub fn man(folder: &Path) -> Result<Reply, Problem> {
    let mut top = help::command().disable_help_subcommand(true);
    top.build();
    let mut commands = vec![&top];
    let mut pages = Vec::new();
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands().filter(|own| !own.is_hide_set()));
        let man = clap_mangen::Man::new(command.clone());
        let mut page = Vec::new();
        man.render(&mut page).expect("memory takes every write");
        let path = folder.join(man.get_filename());
        check_replaceable(&path, |start| {
            start.starts_with(".ie ") && start.contains("\n.TH tailbench")
        })?;
        pages.push((path, page));
    }
    write_together(pages).map(|()| Reply::default())
}

fn image_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    match !text.is_empty() && text.chars().all(is_allowed) {
        true => Ok(text.into()),
        false => Err("an image's name has only letters, digits and . _ - / : @"),
    }
}
