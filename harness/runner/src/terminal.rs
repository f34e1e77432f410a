//! Output that cannot panic. `println!` would, on a closed pipe or a full disk, and lose the exit code.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use crate::{Code, Problem};

/// Writes a line for people on stderr.
pub fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Writes a line of the result on stdout. A reader that has gone, as `head` does, is no failure.
pub fn print(line: impl Display) -> Result<(), Problem> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Code::PublishFail.problem(
            format!("cannot write to stdout: {error}"),
            "Free some space, or redirect it elsewhere.",
        )),
        _ => Ok(()),
    }
}

/// How a command ends. It can have both a result and a problem.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Printed {
    /// For stdout.
    pub output: String,
    pub warnings: Vec<String>,
    pub error: Option<Problem>,
}

impl From<String> for Printed {
    fn from(output: String) -> Self {
        Self {
            output,
            ..Self::default()
        }
    }
}

impl Printed {
    /// Prints it all, and returns the exit status.
    pub fn finish(&self) -> ExitCode {
        self.warnings
            .iter()
            .for_each(|warning| say(format_args!("warning: {warning}")));
        let printed = if self.output.is_empty() {
            Ok(())
        } else {
            print(&self.output)
        };
        printed
            .err()
            .as_ref()
            .or(self.error.as_ref())
            .map_or(ExitCode::SUCCESS, Problem::print)
    }
}
