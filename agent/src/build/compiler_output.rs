//! Reading what `rustc` says.

use std::io::ErrorKind;

use serde::Deserialize;
use tailbench_runner::project::PROGRAM;
use tailbench_runner::{Code, Diagnostic};

use super::{NotBuilt, cache};
use crate::Source;

const MAX_DIAGNOSTICS: usize = 5;
const MAX_INPUTS: usize = 10;

/// The files and environment variables, other than the program, in a dependency listing.
pub fn foreign_inputs(listing: &str) -> Vec<String> {
    let input = |line: &str| match line.strip_prefix("# env-dep:") {
        Some(variable) => Some(format!("${}", variable.split('=').next()?)),
        None => line
            .strip_suffix(':')
            .filter(|&file| file != PROGRAM)
            .map(|file| file.replace("\\ ", " ")),
    };
    listing.lines().filter_map(input).take(MAX_INPUTS).collect()
}

#[derive(Deserialize)]
struct Message {
    level: String,
    message: String,
    spans: Vec<Span>,
    children: Vec<Message>,
}

#[derive(Deserialize)]
struct Span {
    file_name: String,
    line_start: u64,
    column_start: u64,
    is_primary: bool,
    label: Option<String>,
    suggested_replacement: Option<String>,
    expansion: Option<Box<Expansion>>,
}

#[derive(Deserialize)]
struct Expansion {
    span: Span,
}

impl Span {
    /// Its place in the program: its own, or that of the macro call that it came from.
    fn in_program(&self) -> Option<&Self> {
        if self.file_name == PROGRAM {
            Some(self)
        } else {
            self.expansion.as_ref()?.span.in_program()
        }
    }
}

impl Message {
    fn diagnostic(&self, file: &str) -> Diagnostic {
        let primary = self.spans.iter().find(|span| span.is_primary);
        let place = primary.and_then(Span::in_program);
        let mut message = self.message.clone();
        if primary.is_some() && place.is_none() {
            // Its words could quote that file.
            message = "an error in another file; keep the program in one".into();
        } else {
            message.extend(
                primary
                    .and_then(|span| span.label.as_ref())
                    .map(|label| format!(": {label}")),
            );
            if let Some(help) = self.children.iter().find(|child| child.level == "help") {
                message += &format!("; help: {}", help.message);
                let suggested = help
                    .spans
                    .iter()
                    .find_map(|span| span.suggested_replacement.as_deref());
                message.extend(
                    suggested
                        .map(str::trim)
                        .filter(|text| !text.is_empty())
                        .map(|text| format!(": `{text}`")),
                );
            }
        }
        Diagnostic {
            file: file.into(),
            line: place.map(|span| span.line_start),
            column: place.map(|span| span.column_start),
            message,
        }
    }
}

/// Why `what` did not compile, from the compiler's JSON.
pub fn failure(stderr: &str, source: &Source, what: &str) -> NotBuilt {
    let messages = stderr
        .lines()
        .filter_map(|line| serde_json::from_str::<Message>(line).ok());
    let errors: Vec<_> = messages
        .filter(|found| {
            found.level.starts_with("error") && !found.message.starts_with("aborting due to")
        })
        .collect();
    if errors.iter().all(|error| error.spans.is_empty()) && stderr.contains("No space left") {
        return NotBuilt::Other(cache::unwritable(ErrorKind::StorageFull.into()));
    }
    let diagnostics: Vec<_> = errors
        .iter()
        .take(MAX_DIAGNOSTICS)
        .map(|error| error.diagnostic(&source.path))
        .collect();
    let cause = match diagnostics.first() {
        Some(first) => first.to_string(),
        None => format!(
            "the compiler died: {}",
            stderr
                .lines()
                .find(|line| !line.starts_with('{'))
                .unwrap_or("it gave no reason")
        ),
    };
    let mut problem = Code::TargetFail.problem(
        format!("{what} did not build: {cause}"),
        "Fix the compiler's errors.",
    );
    problem.diagnostics = diagnostics;
    NotBuilt::Source(problem)
}
