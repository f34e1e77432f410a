//! The levels and the rules that a new repository starts with.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use tailbench_frontend::project::{self, LADDER};
use tailbench_frontend::{Code, Problem};
use tailbench_ladder::plan::{DEFAULT_RULES, Rules};
use tailbench_studies::worlds::ADVISED_EXTRA_LOAD;

use crate::project::base::{check_comparable, level_from_file};
use crate::project::{LoadLimit, shipped};

/// What a new repository is to judge programs on. The default is the shipped ladders.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Contents {
    /// Make this scenario a level, in place of the shipped ladders; may be repeated. Extra load is then limited to 10% by default
    #[arg(long = "scenario", value_name = "FILE")]
    pub scenarios: Vec<PathBuf>,
    /// Make this shipped ladder the main one: advanced, open or fleet
    #[arg(long, value_name = "NAME", conflicts_with = "scenarios")]
    pub ladder: Option<String>,
    #[command(flatten)]
    pub load: LoadLimit,
    /// Set no limit on extra load, even with --scenario
    #[arg(long, conflicts_with = "max_extra_load")]
    pub no_load_limit: bool,
}

type Files = BTreeMap<PathBuf, Vec<u8>>;

impl Contents {
    /// The limit on extra load that holds because no flag chose one. The shipped ladders have none.
    pub fn default_limit(&self) -> Option<f64> {
        let is_chosen = self.no_load_limit || self.load.max_extra_load.is_some();
        (!self.scenarios.is_empty() && !is_chosen).then_some(ADVISED_EXTRA_LOAD)
    }

    /// The scenarios and the rules, by path, and those rules. Scenarios are looked for from `here`.
    pub fn files(&self, here: &Path) -> Result<(Files, Rules), Problem> {
        let mut files = Files::from_iter(shipped::files());
        let shipped = Rules::shipped();
        let mut levels = shipped
            .ladder(self.ladder.as_deref())
            .map_err(|why| Code::InvalidCli.problem(why, "Correct --ladder."))?
            .to_vec();
        let mut others = shipped.ladders.clone();
        if !self.scenarios.is_empty() {
            files.retain(|path, _| path.ends_with("smoke.toml"));
            others.clear();
            levels.clear();
            for given in &self.scenarios {
                levels.push(add_scenario(here, given, &levels, &mut files)?);
            }
        } else if levels != shipped.levels {
            others.insert(0, ("first".into(), shipped.levels.clone()));
        }
        let mut text = with_ladders(&levels, &others);
        text.extend(
            self.load
                .max_extra_load
                .or(self.default_limit())
                .map(|most| format!("\n[limits]\nmax_extra_load = {most:?}\n")),
        );
        let rules = Rules::parse(text.as_bytes()).map_err(|invalid| {
            Code::InvalidCli.problem(invalid.message, "Give fewer scenarios.")
        })?;
        files.insert(LADDER.into(), text.into());
        Ok((files, rules))
    }
}

/// The shipped rules, with these levels and these other ladders.
fn with_ladders(levels: &[String], others: &[(String, Vec<String>)]) -> String {
    let line = |name: &str, levels: &[String]| {
        format!("{name} = {}\n", toml::Value::from(levels.to_vec()))
    };
    let mut text = String::new();
    for shipped in DEFAULT_RULES.split_inclusive('\n') {
        if shipped.starts_with("levels = ") {
            text += &line("levels", levels);
        } else if !shipped.contains(" = [") {
            text += shipped;
        }
        if shipped.starts_with("[ladders]") {
            text.extend(others.iter().map(|(name, levels)| line(name, levels)));
        }
    }
    text
}

/// Adds the scenario `given` with the files that it names, and returns the name of its level.
pub fn add_scenario(
    here: &Path,
    given: &Path,
    taken: &[String],
    files: &mut Files,
) -> Result<String, Problem> {
    let level = level_from_file(here, given)?;
    check_comparable(&level)?;
    let name = level
        .name
        .replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    if taken.contains(&name) {
        return Err(Code::InvalidCli.problem(
            format!("two scenarios would be the level `{name}`"),
            "Rename one of the files.",
        ));
    }
    let own = Path::new("scenarios")
        .join(&name)
        .with_added_extension("toml");
    let path = project::locate_scenario(here, given);
    let named = RefCell::new(Files::new());
    let beside = |name: &str| {
        let inside = Path::new("scenarios").join(name);
        let bytes = project::read_samples(&path.with_file_name("").join(name))
            .map_err(|error| error.to_string())?;
        let is_plain = inside
            .components()
            .all(|part| matches!(part, Component::Normal(_)) && part.as_os_str() != ".git");
        if !is_plain || inside == own || files.get(&inside).is_some_and(|other| *other != bytes) {
            return Err("it has no place in the repository".into());
        }
        named.borrow_mut().insert(inside, bytes.clone());
        Ok(bytes)
    };
    // If the files that it names cannot come along, their times go inside it.
    match project::read_bounded(&path)
        .ok()
        .filter(|bytes| tailbench_formats::scenario::parse_with(bytes, &beside).is_ok())
    {
        Some(bytes) => files.extend(named.into_inner().into_iter().chain([(own, bytes)])),
        None => files.extend([(own, level.scenario.text.into())]),
    }
    Ok(name)
}
