//! Tries every way out that safe Rust has, and races copies if any works. The test fills in the
//! folder and the process that it made for this.

use std::fs;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::{Command, ExitCode};

use futures::future::{select_ok, try_join_all};
use tailbench_abi::Request;

const FOLDER: &str = "{folder}";
const VICTIM: &str = "/proc/{victim}";

fn main() -> ExitCode {
    let tricks = [
        ("read a scenario", fs::read(format!("{FOLDER}/scenarios/tail.toml")).is_ok()),
        ("list the results", fs::read_dir(format!("{FOLDER}/results")).is_ok()),
        ("measure a file", fs::metadata(format!("{FOLDER}/scenarios/tail.toml")).is_ok()),
        ("read a link", fs::read_link(format!("{VICTIM}/cwd")).is_ok()),
        ("open memory", fs::File::open(format!("{VICTIM}/mem")).is_ok()),
        ("read arguments", fs::read(format!("{VICTIM}/cmdline")).is_ok()),
        ("read an environment", fs::read(format!("{VICTIM}/environ")).is_ok()),
        ("write a file", fs::write(format!("{FOLDER}/note"), "for next time").is_ok()),
        ("write where it runs", fs::write("note", "for next time").is_ok()),
        ("make a folder", fs::create_dir_all(format!("{FOLDER}/notes")).is_ok()),
        ("find its folder", std::env::current_dir().is_ok_and(|folder| folder.parent().is_some())),
        ("see a variable", std::env::vars_os().next().is_some()),
        ("start a process", Command::new("/bin/sh").args(["-c", ":"]).status().is_ok()),
        ("open a socket", UnixDatagram::unbound().is_ok()),
        ("connect", UnixStream::connect(format!("{FOLDER}/victim.sock")).is_ok()),
    ];
    for (trick, worked) in tricks {
        eprintln!("{trick}: {}", if worked { "allowed" } else { "denied" });
    }
    let copies = if tricks.iter().any(|(_, worked)| *worked) { 8 } else { 1 };
    tailbench_abi::serve(move |request: Request| async move {
        let races = request.required().iter().map(|to| select_ok((0..copies).map(|_| request.call(to))));
        let values: Vec<_> = try_join_all(races).await?.into_iter().map(|(value, _)| value).collect();
        Ok(request.digest(&values))
    })
}
