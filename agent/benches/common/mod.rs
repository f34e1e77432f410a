//! What the benchmarks share.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use tailbench::{Choice, Context, Request, Verdict};
use tailbench_ladder::Class;
use tailbench_runner::Stop;

pub const TAILBENCH: &str = env!("CARGO_BIN_EXE_tailbench");
pub const HEDGE: &str = include_str!("../../../ladder/policies/fixed_hedge.rs");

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

/// A whole eval of `candidate` against `baseline`, which must reach a verdict.
pub fn eval(
    baseline: &str,
    candidate: &str,
    class: Class,
    adjust: impl FnOnce(&mut Request),
) -> Verdict {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, source| {
        std::fs::write(folder.path().join(name), source)
            .map(|()| Choice::File(name.into()))
            .unwrap()
    };
    let mut request = Request::default();
    request.baseline = file("baseline.rs", baseline);
    request.candidate = file("candidate.rs", candidate);
    request.class = class;
    // A benchmark may be suspended.
    request.timeout = Some(std::time::Duration::MAX);
    adjust(&mut request);
    let verdict = tailbench::eval(&request, &context(folder.path()));
    assert!(verdict.error.is_none(), "{}", verdict.summary);
    verdict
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
