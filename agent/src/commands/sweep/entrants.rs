//! The programs of a sweep.

use tailbench_formats::suggest;
use tailbench_frontend::{Code, Problem};
use tailbench_ladder::plan::policies::{self, Reference, Set, YARDSTICK, are_withheld, best_on};
use tailbench_ladder::plan::{Level, Rules};
use tailbench_studies::tune::{Params, spelled};

use super::SweepRequest;
use super::variants::crossed;
use crate::compile::params::Declared;
use crate::project::{Choice, Context, Project, Source, shipped};
use crate::store::Warning;

const MOST_SETTINGS: usize = 1000;

pub struct Entrant {
    pub name: String,
    pub source: Source,
    /// In place of its defaults.
    pub params: Params,
}

impl Entrant {
    /// Whether it is one of the reference programs.
    pub fn is_shipped(&self) -> bool {
        let mut shipped = policies::ALL
            .iter()
            .filter(|one| one.set != Set::Production);
        self.source.path.starts_with("ladder/policies/")
            && shipped.any(|one| one.source().as_bytes() == self.source.bytes)
    }
}

/// The programs so far, each under a name of its own.
#[derive(Default)]
struct Entrants(Vec<Entrant>);

impl Entrants {
    /// Adds a program unless it is there already. Returns its position.
    fn add(&mut self, name: &str, source: Source, params: Params) -> usize {
        let is_same = |known: &Entrant| known.name == name && known.source.bytes == source.bytes;
        if let Some(position) = self.0.iter().position(is_same) {
            return position;
        }
        let numbered = (2..).map(|number| format!("{name} ({number})"));
        let mut names = [name.to_owned()].into_iter().chain(numbered);
        let free = names.find(|name| self.0.iter().all(|known| known.name != *name));
        self.0.push(Entrant {
            name: free.unwrap_or_default(),
            source,
            params,
        });
        self.0.len() - 1
    }

    fn add_reference(&mut self, one: &Reference) -> usize {
        let mut source = Source::new(one.source(), format!("ladder/policies/{}.rs", one.name));
        source.path.clone_from(&source.provenance.program_variant);
        self.add(one.name, source, Params::new())
    }
}

/// The baseline first, and the position of the capacity-aware program, or 0 if it takes no part.
pub fn gather(
    request: &SweepRequest,
    context: &Context<'_>,
    project: &Project,
    levels: &[Level],
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<Entrant>, usize), Problem> {
    if request.policies {
        shipped::require_answers("--policies")?;
    }
    let choices = choices(request, project)?;
    let mut entrants = Entrants::default();
    entrants.add("baseline", project.base().program()?, Params::new());
    let mut reference = 0;
    if !are_withheld() && !request.no_references {
        reference = entrants.add_reference(policies::named(YARDSTICK));
        for one in references(request, levels) {
            entrants.add_reference(one);
        }
    }
    let mut named = Vec::new();
    for choice in choices {
        let (source, notice) = choice.unguarded(&context.folder)?;
        warnings.extend(notice.map(Warning::from));
        let name = match choice {
            Choice::Default => "working tree".into(),
            _ => source.provenance.program_variant.clone(),
        };
        named.push((name, source));
    }
    for ((name, source), own) in named.iter().zip(settings(&request.params, &named)?) {
        for params in own {
            let name = format!("{name} {}", spelled(&params, " "));
            entrants.add(name.trim_end(), source.clone(), params);
        }
    }
    for (source, params) in &request.tuned {
        entrants.add(
            &source.provenance.program_variant,
            source.clone(),
            params.clone(),
        );
    }
    Ok((entrants.0, reference))
}

/// The programs that `request` names. With none named, the working tree's takes part.
fn choices(request: &SweepRequest, project: &Project) -> Result<Vec<Choice>, Problem> {
    let repo = project.repository().ok().map(|(repo, _)| repo);
    let mut choices = Vec::new();
    for pattern in &request.branches {
        let names = match repo {
            Some(repo) if pattern.contains(['*', '?', '[']) => repo.branches_matching(pattern),
            _ => vec![pattern.clone()],
        };
        if names.is_empty() {
            let message = format!("no branch matches `{pattern}`");
            return Err(Code::InvalidInput.problem(message, "See `git branch --all`."));
        }
        choices.extend(names.into_iter().map(Choice::Ref));
    }
    choices.extend(request.files.iter().cloned().map(Choice::File));
    choices.extend(request.sources.iter().cloned().map(Choice::Text));
    if choices.is_empty() && (!request.policies || !request.params.is_empty()) && repo.is_some() {
        choices.push(Choice::Default);
    }
    Ok(choices)
}

/// The reference programs that `--policies` adds, and then the best on each level.
fn references(request: &SweepRequest, levels: &[Level]) -> Vec<&'static Reference> {
    let is_swept = |name: &String| levels.iter().any(|level| level.name == *name);
    let shipped = Rules::shipped();
    let advanced = shipped.every_ladder().skip(1).flatten().any(is_swept);
    let has_storms = |level: &Level| level.scenario.callers.is_some() || level.scenario.has_tiers();
    let storms = levels.iter().any(has_storms);
    let is_wanted = |set| match set {
        Set::Basic => true,
        Set::Advanced => advanced,
        Set::Storms => storms,
        Set::Open | Set::Fleet | Set::Production => false,
    };
    let all = policies::ALL.iter();
    let wanted = all.filter(|one| request.policies && is_wanted(one.set));
    let best = levels.iter().filter_map(|level| best_on(&level.name));
    wanted.chain(best).collect()
}

/// For each program, every combination of the values that `flags` give to parameters of its own.
fn settings(flags: &[String], programs: &[(String, Source)]) -> Result<Vec<Vec<Params>>, Problem> {
    let refuse = |why: String| Code::InvalidCli.problem(why, "Correct --param.");
    let mut settings = vec![vec![Params::new()]; programs.len()];
    if flags.is_empty() {
        return Ok(settings);
    }
    let declared: Vec<Declared> = programs
        .iter()
        .map(|(_, source)| Declared::of(source))
        .collect::<Result<_, _>>()?;
    let parameters = declared.iter().flat_map(|own| &own.parameters);
    let known = Vec::from_iter(parameters.map(|one| &*one.name));
    for flag in flags {
        let (name, list) = flag
            .split_once('=')
            .ok_or_else(|| refuse("write it as NAME=A,B,C, such as delay_ms=4,6,8".into()))?;
        let name = name.trim();
        if known.is_empty() {
            return Err(refuse(
                "no program that you named declares a parameter".into(),
            ));
        } else if !known.contains(&name) {
            return Err(refuse(format!(
                "no program has the parameter `{name}`; {}",
                suggest(name, &known)
            )));
        }
        for (own_settings, own) in settings.iter_mut().zip(&declared) {
            let Some(parameter) = own.parameters.iter().find(|one| one.name == name) else {
                continue;
            };
            let values = list
                .split(',')
                .map(|text| parameter.read(text.trim()))
                .collect::<Result<Vec<_>, _>>()
                .map_err(refuse)?;
            if own_settings[0].contains_key(name) {
                return Err(refuse(format!("`{name}` is given twice")));
            } else if own_settings.len() * values.len() > MOST_SETTINGS {
                return Err(refuse(format!(
                    "that is more than {MOST_SETTINGS} settings of one program; `tailbench tune` needs fewer"
                )));
            }
            *own_settings = crossed(own_settings, name, &values);
        }
    }
    Ok(settings)
}
