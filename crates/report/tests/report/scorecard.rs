//! The scorecard of a checkup.

use unicode_width::UnicodeWidthStr;

use crate::made::*;
use chatstorm_core::result::*;
use chatstorm_report::{Scorecard, StormOutcome};
use chatstorm_verdict::{judge, judge_run};

/// A storm whose budgets are these rules, all with the same words.
fn ran(mut run: Run, rules: &[&str], words: &str) -> StormOutcome {
    let budget = |name: &str| format!("{name} {words}");
    let budget = Budget { label: budget("label"), means: budget("means"), cure: budget("cure") };
    let gates = Vec::from_iter(gates(rules).into_iter().map(|it| it.as_budget(budget.clone())));
    judge_run(&mut run, &gates, &catalog());
    let mut results = Results { runs: vec![run], ..Results::default() };
    judge(&mut results, &gates);
    StormOutcome::Ran(Box::new(results))
}

fn scorecard(outcomes: Vec<StormOutcome>) -> Scorecard {
    let storms = (1..).map(|nth| format!("storm-{nth}")).zip(outcomes).collect();
    Scorecard { api: "api.yaml".into(), storms, ..Scorecard::default() }
}

fn with_error(example: &str) -> Run {
    let mut run = sound("default");
    run.errors.add(&error(ErrorKind::Check, example));
    run
}

#[test]
fn every_format_has_the_figures_the_advice_and_the_example() {
    let badge = "user 412's badge for room 7 said 7; it should be 5 or 6";
    let card = scorecard(vec![
        ran(sound("default"), &["delivery.max <= 2s"], "a"),
        ran(with_error(badge), &["delivery.max <= 10ms"], "b"),
        StormOutcome::Skipped(vec!["like".into(), "watch_likes".into()]),
        ran(Run { setup_failure: Some("The login got 403.".into()), ..Run::default() }, &[], "c"),
    ]);
    assert_eq!(card.verdict(), Verdict::Fail);
    for report in [card.terminal(false), card.markdown(), card.html()] {
        for text in [
            "50 ms",
            "≤ 2 s",
            "≤ 10 ms",
            "Means b.",
            "Cure b.",
            "errors.total",
            "badge for room 7 said 7; it should be 5 or 6",
            "watch_likes",
            "The login got 403.",
            "1 storm failed, 1 could not judge the server, 1 passed, 1 skipped.",
        ] {
            assert!(report.contains(text), "{text} is not in\n{report}");
        }
        assert!(!report.contains("Cure a."), "{report}");
    }
    assert!(card.markdown().contains("[storm-2](storm-2/report.html)"));
}

#[test]
fn only_storms_that_ran_and_passed_make_a_pass() {
    let passed = || ran(sound("default"), &[], "");
    let skipped = || StormOutcome::Skipped(vec!["vote".into()]);
    assert_eq!(scorecard(vec![passed(), skipped()]).verdict(), Verdict::Pass);
    assert_eq!(scorecard(vec![skipped()]).verdict(), Verdict::Invalid);
    let broken = StormOutcome::Broken("a worker was lost".into());
    assert_eq!(scorecard(vec![passed(), broken]).verdict(), Verdict::Invalid);
    let stopped = Scorecard { was_interrupted: true, ..scorecard(vec![passed()]) };
    assert_eq!(stopped.verdict(), Verdict::Interrupted);
}

#[test]
fn the_worst_checkup_fits_on_a_screen_and_its_text_stays_text() {
    let text = "<img src=x> [a](b) \x1b[2J\n| 集約 ".repeat(20) + &"集".repeat(200);
    let rules = ["users < 1", "users < 2", "users < 3", "traffic.bytes_in < 1", "votes.p99 < 1s"];
    let card = scorecard((0..6).map(|_| ran(with_error(&text), &rules, &text)).collect());
    let screen = card.terminal(false);
    assert!(screen.lines().count() <= 38 && !screen.contains('\x1b'), "{screen}");
    assert!(screen.lines().all(|line| line.width() <= 100), "{screen}");
    for title in ["means  ", "cure  ", "example  "] {
        assert_eq!(screen.matches(title).count(), 6, "{screen}");
    }
    assert!(!card.html().contains("<img"));
    assert!(!card.markdown().contains("<img") && !card.markdown().contains("[a](b)"));
}
