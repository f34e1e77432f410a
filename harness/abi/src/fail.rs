use std::io;
use std::process::ExitCode;

/// Says why the program cannot go on, and gives its exit status.
pub fn fail(error: io::Error) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
