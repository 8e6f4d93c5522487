//! `junit.xml`: a suite for each run, and a case for each gate.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::column::{columns, grouped};
use super::tables::gates::{self, Judged};
use super::terminal::terminal;
use super::text::visible;
use crate::result::{Results, Verdict};

pub fn junit(results: &Results) -> String {
    let columns = columns(results);
    let gates = gates::all(results, &columns);
    let mut report = Report::new(visible(&results.scenario));
    report.set_time(Duration::from_micros(results.runs.iter().map(|run| run.duration_us).sum()));

    let suite_name = |place: &str| visible(&format!("{}: {place}", results.scenario));
    for gates in grouped(&gates, |gate| gate.place.clone()) {
        let name = suite_name(&gates[0].place);
        let mut suite = TestSuite::new(&name);
        suite.add_test_cases(gates.iter().map(|gate| case(gate, &name)));
        report.add_test_suite(suite);
    }

    // Gates alone would leave an invalid or interrupted run looking green.
    let name = suite_name("the run");
    let mut whole = TestCase::new("the run is whole and valid", soundness(results));
    whole.set_classname(&name).set_system_out(terminal(results, false));
    let mut suite = TestSuite::new(name);
    suite.add_test_case(whole);
    report.add_test_suite(suite);
    report.to_string().expect("writing to memory cannot fail")
}

fn case(gate: &Judged, suite: &str) -> TestCase {
    let (mut status, message) = match gate.outcome.holds {
        Some(true) if gate.trusted => (TestCaseStatus::success(), String::new()),
        Some(false) if gate.trusted => {
            (TestCaseStatus::non_success(NonSuccessKind::Failure), gate.story())
        }
        Some(_) => (
            TestCaseStatus::skipped(),
            format!("on invalid or partial figures, it {}", gate.story()),
        ),
        None => (TestCaseStatus::skipped(), gate.story()),
    };
    status.set_message(visible(&message));
    // The values of a sweep must not share one name.
    let rule = &gate.outcome.rule;
    let name = gate.outcome.note.as_ref().map_or(rule.clone(), |note| format!("{rule} ({note})"));
    let mut case = TestCase::new(visible(&name), status);
    case.set_classname(suite);
    case
}

fn soundness(results: &Results) -> TestCaseStatus {
    let message = match results.verdict {
        Verdict::Pass | Verdict::Fail => return TestCaseStatus::success(),
        Verdict::Invalid => "invalid: these figures cannot judge the server",
        Verdict::Interrupted => "interrupted: these figures are partial",
    };
    let reasons: Vec<String> =
        results.runs.iter().flat_map(|run| &run.invalid).map(|why| visible(why)).collect();
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(message).set_description(reasons.join("\n"));
    status
}
