//! The commands that set a user up: `init`, `schema`, `completions` and `man`.

use std::path::Path;

use clap::CommandFactory;
use serde_json::{Map, Value};
use tailbench_model::toml_file::suggest;
use tailbench_runner::{Code, Printed, Problem};

use super::Command;
use crate::schema::SCHEMAS;

pub fn init(folder: &Path) -> Result<Printed, Problem> {
    crate::init(folder)?;
    let next = "Point an agent at its AGENTS.md, or try `tailbench loop --agent 'tailbench search' --rounds 3` there.";
    Ok(format!(
        "Made a tailbench repository in {}.\n{next}",
        folder.display()
    )
    .into())
}

pub fn schema(name: Option<&str>) -> Result<Printed, Problem> {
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

pub fn completions(shell: clap_complete::Shell) -> Printed {
    let mut script = Vec::new();
    // The generators also offer hidden commands, and take `__` in a name for a nested one.
    let shown: Vec<_> = Command::command()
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

pub fn man(folder: &Path) -> Result<Printed, Problem> {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Command::command(), folder));
    written.map_err(|error| {
        Code::PublishFail.problem(
            format!("cannot write to {}: {error}", folder.display()),
            "Choose another folder.",
        )
    })?;
    Ok(Printed::default())
}
