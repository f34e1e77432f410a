//! The programs of a sweep.

use tailbench_ladder::engine::best_on;
use tailbench_ladder::{ADVANCED_POLICIES, Level, POLICIES, REFERENCE, Rules};
use tailbench_runner::{Code, Problem};

use super::SweepRequest;
use crate::project::{Choice, Context, Project, Source};
use crate::results::Warning;

pub struct Entrant {
    pub name: String,
    pub source: Source,
}

impl Entrant {
    /// Whether it is one of the reference programs.
    pub fn is_shipped(&self) -> bool {
        let mut shipped = POLICIES.iter().chain(&ADVANCED_POLICIES);
        self.source.path.starts_with("ladder/policies/")
            && shipped.any(|(_, text)| text.as_bytes() == self.source.bytes)
    }
}

/// The baseline first, and the index of the capacity-aware program. With none named, the working
/// tree's program takes part.
pub fn gather(
    request: &SweepRequest,
    context: &Context<'_>,
    project: &Project,
    levels: &[Level],
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<Entrant>, usize), Problem> {
    let repo = project.repository().ok().map(|(repo, _)| repo);
    let mut choices = Vec::new();
    for pattern in &request.branches {
        let names = repo
            .filter(|_| pattern.contains(['*', '?', '[']))
            .map_or(vec![pattern.clone()], |repo| {
                repo.branches_matching(pattern)
            });
        if names.is_empty() {
            return Err(Code::InvalidInput.problem(
                format!("no branch matches `{pattern}`"),
                "See `git branch --all`.",
            ));
        }
        choices.extend(names.into_iter().map(Choice::Ref));
    }
    choices.extend(request.files.iter().cloned().map(Choice::File));
    if choices.is_empty() && !request.policies && repo.is_some() {
        choices.push(Choice::Default);
    }

    let mut entrants = vec![Entrant {
        name: "baseline".into(),
        source: project.base().program()?,
    }];
    let mut add = |name: String, source: Source| {
        if let Some(same) = entrants
            .iter()
            .position(|known| known.name == name && known.source.bytes == source.bytes)
        {
            return same;
        }
        let mut names = [name.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{name} ({number})")));
        let name = names
            .find(|name| entrants.iter().all(|known| known.name != *name))
            .unwrap_or_default();
        entrants.push(Entrant { name, source });
        entrants.len() - 1
    };
    let policy = |(name, text): (&str, &str)| {
        let mut source = Source::new(text, format!("ladder/policies/{name}.rs"));
        source.path.clone_from(&source.provenance.program_variant);
        source
    };
    let reference = add(REFERENCE.0.into(), policy(REFERENCE));
    let is_advanced = |name: &String| levels.iter().any(|level| level.name == *name);
    let advanced = Rules::shipped()
        .every_ladder()
        .skip(1)
        .flatten()
        .any(is_advanced)
        .then_some(ADVANCED_POLICIES);
    for (name, text) in POLICIES
        .into_iter()
        .chain(advanced.into_iter().flatten())
        .filter(|_| request.policies)
    {
        add(name.into(), policy((name, text)));
    }
    for best in levels.iter().filter_map(|level| best_on(&level.name)) {
        add(best.0.into(), policy(best));
    }
    for choice in choices {
        let (source, warning) = choice.unguarded(&context.folder)?;
        warnings.extend(warning.map(Warning::from));
        add(
            if choice == Choice::Default {
                "working tree".into()
            } else {
                source.provenance.program_variant.clone()
            },
            source,
        );
    }
    Ok((entrants, reference))
}
