//! What the benchmarks share.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use tailbench::Context;
use tailbench_runner::Stop;

pub const TAILBENCH: &str = env!("CARGO_BIN_EXE_tailbench");

pub const GOOD: &str = include_str!("../../../ladder/policies/capacity_aware.rs");

/// `source`, racing this many copies of each call.
pub fn with_copies(source: &str, copies: usize) -> String {
    let name = "const COPIES: usize = ";
    let (before, after) = source
        .split_once(name)
        .expect("a program that races copies");
    let (_, after) = after.split_once(';').unwrap();
    format!("{before}{name}{copies};{after}")
}

/// The arguments after `--`. As the [`Burner`], this never returns.
pub fn arguments() -> Vec<String> {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if arguments == ["burn"] {
        let parent = rustix::process::getppid();
        while rustix::process::getppid() == parent {
            (0..10_000_000).for_each(|i| _ = std::hint::black_box(i));
        }
        std::process::exit(0);
    }
    arguments
}

/// A process that keeps one core busy until it is dropped.
pub struct Burner(Child);

impl Burner {
    pub fn start() -> Self {
        Self(
            Command::new(std::env::current_exe().unwrap())
                .arg("burn")
                .stdin(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Burner {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Outside any repository, so that evals use the embedded ladder.
pub fn context(folder: &Path) -> Context<'static> {
    Context::new(folder.into(), TAILBENCH.into(), Stop::default(), &|_| {})
}

/// A Markdown table.
pub fn print_table(header: &[&str], rows: &[Vec<String>]) {
    println!(
        "\n| {} |\n|{}",
        header.join(" | "),
        "---|".repeat(header.len())
    );
    rows.iter()
        .for_each(|row| println!("| {} |", row.join(" | ")));
}

/// What the command `words` prints as JSON, when it is run in `folder`.
#[allow(dead_code, reason = "not every benchmark runs commands")]
pub fn json_of(folder: &Path, words: &str) -> serde_json::Value {
    let json = (!words.starts_with("eval")).then_some("--json");
    let arguments = ["tailbench"]
        .into_iter()
        .chain(words.split_whitespace())
        .chain(json);
    let reply =
        tailbench::testing::reply(&Vec::from_iter(arguments.map(Into::into)), &context(folder));
    assert_eq!(reply.code, 0, "{words}: {}", reply.output);
    serde_json::from_str(&reply.output).unwrap()
}
