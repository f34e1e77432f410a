//! What an eval measures: the two programs, the rules and the levels, and the guard between them.

use tailbench_ladder::{Class, Effort, Level, MAX_REPEATS, MAX_SEEDS, MIN_REPEATS, Pair, Rules};
use tailbench_runner::project;
use tailbench_runner::{Clock, Code, Problem, Run};

use super::{Eval, Request};
use crate::project::base::{Base, check_comparable, level_from_file};
use crate::project::git::{Named, Repo};
use crate::project::{Choice, Source};
use crate::results::{Gate, Warning};

pub const MAX_NOTE: usize = 500;

#[derive(Clone)]
pub struct Inputs {
    pub sources: Pair<Source>,
    pub rules: Rules,
    pub levels: Vec<Level>,
    pub effort: Effort,
    pub holdout: bool,
    pub whole_ladder: bool,
}

impl Eval<'_> {
    /// Fills in the verdict as it goes, so that a refusal still says what it refused.
    pub(super) fn gather(&mut self) -> Result<Inputs, Problem> {
        let (request, folder) = (self.request, &*self.context.folder);
        check_counts(request)?;
        let needs_git = !matches!(request.candidate, Choice::File(_) | Choice::Text(_))
            || matches!(request.baseline, Choice::Ref(_));
        let repo = if needs_git {
            Some(Repo::required(folder)?)
        } else {
            Repo::optional(folder, |warning| self.warn(warning))
        };
        let base = match (&repo, &request.baseline) {
            (None, _) => Base::Shipped,
            (Some(repo), Choice::Ref(name)) => Base::of(repo, Some(name))?,
            (Some(repo), Choice::File(_) | Choice::Text(_)) if !needs_git => {
                Base::of(repo, None).unwrap_or(Base::Shipped)
            }
            (Some(repo), _) => Base::of(repo, None)?,
        };
        let baseline = match &request.baseline {
            Choice::File(_) | Choice::Text(_) => request.baseline.unguarded(folder)?.0,
            _ => base.program()?,
        };
        self.verdict.baseline = Some(baseline.provenance.clone());
        let candidate = self.guarded_candidate(&base)?;
        if candidate.bytes == baseline.bytes {
            self.warn(Warning::SameProgram);
        }

        let rules = base.rules()?;
        let levels = match &request.scenario {
            Some(path) => vec![level_from_file(folder, path)?],
            None => base.levels(&rules, request.ladder.as_deref(), &request.levels)?,
        };
        let effort = effort(request, &rules)?;
        for level in &levels {
            check_comparable(level)?;
            if effort.repeats > 0 {
                Run::fits(&level.shortened(effort.window), Clock::Wall)?;
            }
            for ignored in &level.scenario.warnings {
                self.warn(Warning::IgnoredKey(ignored.in_file(&level.name)));
            }
        }
        let has = |name: &String| levels.iter().any(|level| level.name == *name);
        let whole_ladder = request.scenario.is_none()
            && rules
                .every_ladder()
                .any(|ladder| ladder.len() == levels.len() && ladder.iter().all(has));
        Ok(Inputs {
            sources: Pair {
                baseline,
                candidate,
            },
            rules,
            levels,
            effort,
            holdout: request.holdout || matches!(request.class, Class::Full | Class::Publish),
            whole_ladder,
        })
    }

    fn guarded_candidate(&mut self, base: &Base<'_>) -> Result<Source, Problem> {
        let (source, guarded) = match (&self.request.candidate, base) {
            (Choice::Ref(name), Base::Commit(repo, base)) => {
                let commit = repo.resolve(name)?;
                if repo.has_uncommitted_edits(&commit) {
                    self.warn(Warning::UncommittedEdits {
                        branch: name.clone(),
                    });
                }
                let commit = Named {
                    name: name.clone(),
                    ..commit
                };
                (
                    repo.program(&commit, Code::InvalidInput),
                    Some(repo.guard(base, &commit, false)),
                )
            }
            (Choice::Default, Base::Commit(repo, base)) => (
                repo.working_program(),
                Some(repo.guard(base, &repo.resolve("HEAD")?, true)),
            ),
            (given @ (Choice::File(_) | Choice::Text(_)), _) => (
                given
                    .unguarded(&self.context.folder)
                    .map(|(source, _)| source),
                None,
            ),
            (_, Base::Shipped) => {
                unreachable!("only a file or a text is evaluated without a repository")
            }
        };
        self.candidate = source.as_ref().ok().cloned();
        self.verdict.candidate = self
            .candidate
            .as_ref()
            .map(|source| source.provenance.clone());
        match guarded {
            Some(Ok(moved)) => {
                self.verdict.gates.guard = Gate::Pass;
                self.context.tell(
                    "guard",
                    format!("nothing but {} differs from the base", project::PROGRAM),
                );
                moved.into_iter().for_each(|warning| self.warn(warning));
            }
            Some(Err(problem)) => {
                self.verdict.gates.guard = Gate::of(problem.code == Code::GuardFail, false);
                return Err(problem);
            }
            None => {}
        }
        source
    }
}

fn check_counts(request: &Request) -> Result<(), Problem> {
    // A longer one would be cut to keep the verdict small, so it is refused whole.
    if request
        .note
        .as_ref()
        .is_some_and(|note| note.len() > MAX_NOTE)
    {
        return Err(
            Code::InvalidCli.problem(format!("a note is at most {MAX_NOTE} bytes"), "Shorten it.")
        );
    }
    for (flag, count, range) in [
        ("--seeds", request.seeds, 2..=MAX_SEEDS),
        ("--repeat", request.repeats, MIN_REPEATS..=MAX_REPEATS),
    ] {
        if let Some(count) = count.filter(|count| !range.contains(count)) {
            let message = format!(
                "{flag} must be from {} to {}, not {count}",
                range.start(),
                range.end()
            );
            return Err(
                Code::InvalidCli.problem(message, "For no wall replays at all, use --class quick.")
            );
        }
    }
    Ok(())
}

fn effort(request: &Request, rules: &Rules) -> Result<Effort, Problem> {
    let class = rules.effort(request.class);
    let effort = Effort {
        seeds: request.seeds.unwrap_or(class.seeds),
        repeats: request.repeats.unwrap_or(class.repeats),
        ..class
    };
    if request.class == Class::Publish
        && (effort.seeds < class.seeds || effort.repeats < class.repeats)
    {
        let message = format!(
            "the publish class needs at least {} seeds and {} repeats",
            class.seeds, class.repeats
        );
        return Err(Code::InvalidCli.problem(message, "Leave out --seeds and --repeat."));
    }
    Ok(effort)
}
