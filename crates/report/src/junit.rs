//! `junit.xml`: a suite for each run, and a case for each gate and each figure of a comparison.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::column::{columns, grouped};
use super::comparison;
use super::summary::summary;
use super::tables::gates::{self, Judged};
use super::terminal::terminal;
use super::text::visible;
use chatstorm_core::result::{Answer, Change, Results, Verdict};

pub fn junit(results: &Results) -> String {
    let columns = columns(results);
    // A capacity search is meant to break gates, so they are not reported as test cases.
    let gates = if results.capacity.is_some() { Vec::new() } else { gates::all(results, &columns) };
    let summary = summary(results, &columns);
    let mut report = Report::new(visible(&results.scenario));
    report.set_time(Duration::from_micros(results.runs.iter().map(|run| run.duration_us).sum()));

    let suite_name = |place: &str| visible(&format!("{}: {place}", results.scenario));
    for gates in grouped(&gates, |gate| gate.place.clone()) {
        let name = suite_name(&gates[0].place);
        let mut suite = TestSuite::new(&name);
        suite.add_test_cases(gates.iter().map(|gate| case(gate, &name)));
        report.add_test_suite(suite);
    }

    if let Some(it) = &results.comparison {
        let name = suite_name("old against new");
        let mut suite = TestSuite::new(&name);
        suite.add_test_cases(it.figures.iter().map(|figure| figure_case(figure, &name)));
        report.add_test_suite(suite);
    }

    // With only the gates as test cases, an invalid or interrupted run would look green.
    let name = suite_name("the run");
    let title = if results.capacity.is_some() {
        "a capacity is found"
    } else {
        "the run is whole and valid"
    };
    let mut whole = TestCase::new(title, soundness(results, &summary.sentence, &summary.reasons));
    whole.set_classname(&name).set_system_out(terminal(results, false));
    let mut suite = TestSuite::new(name);
    suite.add_test_case(whole);
    report.add_test_suite(suite);
    report.to_string().expect("writing to memory cannot fail")
}

fn case(gate: &Judged, suite: &str) -> TestCase {
    let (mut status, message) = match gate.outcome.holds {
        Some(true) if gate.trusted => (TestCaseStatus::success(), String::new()),
        Some(false) if gate.trusted && gate.outcome.has_failed() => {
            (TestCaseStatus::non_success(NonSuccessKind::Failure), gate.story())
        }
        Some(false) if gate.trusted => (TestCaseStatus::skipped(), gate.story()),
        Some(_) => (
            TestCaseStatus::skipped(),
            format!("on invalid or partial figures, it {}", gate.story()),
        ),
        None => (TestCaseStatus::skipped(), gate.story()),
    };
    status.set_message(visible(&message));
    if gate.outcome.is_broken() && gate.outcome.budget.is_some() {
        status.set_description(visible(&gates::explained(gate.outcome)));
    }
    // Add the note to the name, so that each value of a sweep has a distinct test case.
    let rule = &gate.outcome.rule;
    let name = gate.outcome.note.as_ref().map_or(rule.clone(), |note| format!("{rule} ({note})"));
    let mut case = TestCase::new(visible(&name), status);
    case.set_classname(suite);
    case
}

fn figure_case(figure: &Change, suite: &str) -> TestCase {
    let mut status = match figure.answer {
        Answer::Worse => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Answer::CannotTell => TestCaseStatus::skipped(),
        Answer::Better | Answer::NoChange => TestCaseStatus::success(),
    };
    let word = comparison::word(figure.answer).0;
    status.set_message(visible(&format!("{word}. {}", comparison::story(figure))));
    let mut case =
        TestCase::new(visible(&format!("{} is no worse", comparison::name(figure))), status);
    case.set_classname(suite);
    case
}

fn soundness(results: &Results, sentence: &str, reasons: &[String]) -> TestCaseStatus {
    let (kind, message) = match results.verdict {
        Verdict::Fail if results.capacity.is_some() => (NonSuccessKind::Failure, sentence),
        Verdict::Pass | Verdict::Fail => return TestCaseStatus::success(),
        Verdict::Invalid => {
            (NonSuccessKind::Error, "invalid: these figures cannot judge the server")
        }
        Verdict::Interrupted => (NonSuccessKind::Error, "interrupted: these figures are partial"),
    };
    let reasons: Vec<String> = reasons.iter().map(|why| visible(why)).collect();
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(visible(message)).set_description(reasons.join("\n"));
    status
}
