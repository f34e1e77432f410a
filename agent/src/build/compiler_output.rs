//! Reading what `rustc` says.

use serde::Deserialize;
use tailbench_runner::project::PROGRAM;
use tailbench_runner::{Code, Diagnostic, Problem};

use super::ONE_FILE;
use crate::Source;

const MAX_DIAGNOSTICS: usize = 5;
const MAX_INPUTS: usize = 10;

/// The files and environment variables, other than the program, in a dependency listing. A variable's
/// name could itself come from a file, so variables are named only if there is no file.
pub fn foreign_inputs(listing: &str) -> Vec<String> {
    let (variables, files): (Vec<&str>, _) =
        listing.lines().partition(|line| line.starts_with('#'));
    let files = files
        .iter()
        .filter_map(|line| line.strip_suffix(':'))
        .filter(|&file| file != PROGRAM);
    let mut inputs: Vec<String> = files.map(|file| file.replace("\\ ", " ")).collect();
    if inputs.is_empty() {
        inputs.extend(variables.iter().filter_map(|line| {
            Some(format!(
                "${}",
                line.strip_prefix("# env-dep:")?.split('=').next()?
            ))
        }));
    }
    inputs.truncate(MAX_INPUTS);
    inputs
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
        Diagnostic {
            file: file.into(),
            line: place.map(|span| span.line_start),
            column: place.map(|span| span.column_start),
            message,
        }
    }
}

fn messages(stderr: &str) -> impl Iterator<Item = Message> {
    let messages = stderr
        .lines()
        .filter_map(|line| serde_json::from_str::<Message>(line).ok());
    messages.filter(|found| {
        found.level.starts_with("error") && !found.message.starts_with("aborting due to")
    })
}

/// Whether the compiler or the linker ran out of space.
pub fn disk_is_full(stderr: &str) -> bool {
    stderr.contains("No space left") && messages(stderr).all(|error| error.spans.is_empty())
}

fn problem(diagnostics: Vec<Diagnostic>, what: &str, otherwise: &str) -> Problem {
    let mut problem = match diagnostics.first() {
        Some(first) => Code::TargetFail.problem(
            format!("{what} did not build: {first}"),
            "Fix the compiler's errors.",
        ),
        None => Code::TargetFail.problem(
            format!("{what} did not build: {otherwise}"),
            format!("Simplify its macros and constants. {ONE_FILE}"),
        ),
    };
    problem.diagnostics = diagnostics;
    problem
}

/// Why `what` did not compile.
pub fn errors(stderr: &str, source: &Source, what: &str) -> Problem {
    let diagnostics = messages(stderr)
        .take(MAX_DIAGNOSTICS)
        .map(|error| error.diagnostic(&source.path));
    problem(
        diagnostics.collect(),
        what,
        "the compiler died, perhaps out of memory",
    )
}

/// Why `what` did not parse, from a run with one line put before it.
pub fn syntax_errors(stderr: &str, source: &Source, what: &str) -> Problem {
    if let Err(error) = str::from_utf8(&source.bytes) {
        let line = source.bytes[..error.valid_up_to()]
            .split(|&byte| byte == b'\n')
            .count() as u64;
        let message = "this is not UTF-8; save the file as UTF-8".into();
        return problem(
            vec![Diagnostic {
                file: source.path.clone(),
                line: Some(line),
                column: None,
                message,
            }],
            what,
            "",
        );
    }
    // With everything configured out there is no `main`, which is no news.
    let diagnostics = messages(stderr)
        .filter(|error| !error.message.starts_with("`main` function not found"))
        .take(MAX_DIAGNOSTICS);
    let diagnostics = diagnostics
        .map(|error| error.diagnostic(&source.path))
        .map(|found| Diagnostic {
            line: found.line.map(|line| line.max(2) - 1),
            ..found
        });
    problem(
        diagnostics.collect(),
        what,
        "the compiler gave up while it expanded macros and modules",
    )
}
