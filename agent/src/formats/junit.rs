//! JUnit XML: a test for the eval itself, one for each level and one for each gate.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use tailbench_ladder::{Class, Outcome};

use super::table;
use crate::{Gate, Ruling, Verdict};

fn case(group: &str, name: &str, mut status: TestCaseStatus, message: &str) -> TestCase {
    status.set_message(message);
    let mut case = TestCase::new(name, status);
    case.set_classname(format!("tailbench.{group}"))
        .set_system_out(message);
    case
}

fn failure() -> TestCaseStatus {
    TestCaseStatus::non_success(NonSuccessKind::Failure)
}

fn document(cases: Vec<TestCase>, seconds: f64) -> String {
    let (mut report, mut suite) = (Report::new("tailbench"), TestSuite::new("tailbench"));
    suite
        .add_test_cases(cases)
        .set_time(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    report
        .add_test_suite(suite)
        .to_string()
        .expect("writing to memory does not fail")
        .trim_end()
        // XML has no way to write these two, and the library removes only control characters.
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub fn nothing_to_judge(why: &str) -> String {
    document(
        vec![case("eval", "verdict", TestCaseStatus::skipped(), why)],
        0.0,
    )
}

pub fn render(verdict: &Verdict) -> String {
    let status = match (verdict.verdict, &verdict.error) {
        (Ruling::Error, _) => TestCaseStatus::non_success(NonSuccessKind::Error),
        (_, Some(_)) => failure(),
        (_, None) => TestCaseStatus::success(),
    };
    let problem = verdict
        .error
        .as_ref()
        .filter(|_| !verdict.levels.is_empty());
    let mut cases = vec![case(
        "eval",
        "verdict",
        status,
        problem.map_or(&verdict.summary, |problem| &problem.message),
    )];
    for level in &verdict.levels {
        let status = match level.verdict {
            Outcome::Regressed => failure(),
            Outcome::Inconclusive => TestCaseStatus::skipped(),
            Outcome::Improved | Outcome::Unchanged => TestCaseStatus::success(),
        };
        let cells = table::LEVEL_HEADER
            .iter()
            .zip(table::level_row(level))
            .skip(1);
        let words: Vec<String> = cells
            .map(|(name, cell)| format!("{name}: {cell}"))
            .collect();
        cases.push(case("level", &level.level, status, &words.join("; ")));
    }
    for (name, gate) in verdict.gates.named() {
        let only_informs =
            ["headroom", "holdout"].contains(&name) && verdict.class != Class::Publish;
        let (status, message) = match gate {
            Gate::Pass => (TestCaseStatus::success(), "passed"),
            Gate::Skip => (TestCaseStatus::skipped(), "not checked"),
            Gate::Fail if only_informs => (
                TestCaseStatus::skipped(),
                "failed, which only the publish class enforces",
            ),
            Gate::Fail => (failure(), "failed"),
        };
        cases.push(case("gate", name, status, message));
    }
    document(cases, verdict.elapsed_s)
}
