//! Output that cannot panic. `println!` would, on a closed pipe or a full disk, and lose the exit code.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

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
