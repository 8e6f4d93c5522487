//! Budgets, excused gates and a failed set-up.

use crate::made::*;
use chatstorm_core::result::*;
use chatstorm_report::{html, junit, markdown, terminal};
use chatstorm_verdict::{Flaw, Gate, Method, compare, flaw, judge, judge_run};

fn budget(rule: &str) -> Gate {
    gates(&[rule]).remove(0).as_budget(Budget {
        label: "slowest delivery".into(),
        means: "each like resends every id".into(),
        cure: "send a count".into(),
    })
}

fn under(mut run: Run, gate: Gate) -> Results {
    let gates = [gate];
    judge_run(&mut run, &gates, &catalog());
    let mut results = Results { scenario: "likes".into(), runs: vec![run], ..Results::default() };
    judge(&mut results, &gates);
    results
}

fn reports(results: &Results) -> [String; 4] {
    [terminal(results, false), markdown(results), html(results), junit(results)]
}

#[test]
fn a_failed_budget_says_what_it_means_and_the_cure() {
    let results = under(sound("each"), budget("delivery.max < 10ms"));
    assert_eq!(results.verdict, Verdict::Fail);
    let words = "Slowest delivery, failed: 50 ms against 10 ms. Each like resends every id. \
                 Cure: send a count.";
    reports(&results).iter().for_each(|report| assert!(report.contains(words), "{report}"));
}

#[test]
fn an_excused_gate_is_over_budget_and_replaces_its_default() {
    let mut run = sound("each");
    run.delivery.lost = 3;
    let results = under(run, budget("delivery.lost == 0").excused());
    assert_eq!(results.verdict, Verdict::Pass);
    for report in reports(&results) {
        assert!(report.contains("over budget: 3 against 0"), "{report}");
        assert!(!report.contains("failed:") && !report.contains("<failure"), "{report}");
    }
}

#[test]
fn lag_and_clocks_do_not_make_an_excused_gate_invalid() {
    let mut lagging = sound("each");
    lagging.generator.lag = vec![Lag { steps: latency(&[(45 * MS, 1)]), ..Lag::default() }];
    let mut unsure = sound("each");
    unsure.generator.clock_uncertainty_us = 45 * MS;
    for run in [lagging, unsure] {
        let gate = budget("delivery.max < 10ms");
        assert_eq!(under(run.clone(), gate.clone()).verdict, Verdict::Invalid);
        assert_eq!(under(run, gate.excused()).verdict, Verdict::Pass);
    }
}

#[test]
fn a_comparison_does_not_count_an_excused_gate() {
    let method = Method { tolerance: 0.1, figures: Vec::new(), most_pairs: None, together: false };
    let broken_gates = |gate: Gate| {
        let old = under(Run { users: 5, ..sound("each") }, gate.clone());
        let comparison = compare(&old.runs, &under(sound("each"), gate), &method);
        comparison.figures.iter().filter(|it| it.is_gate).count()
    };
    assert_eq!(broken_gates(budget("users < 8")), 1);
    assert_eq!(broken_gates(budget("users < 8").excused()), 0);
}

#[test]
fn a_failed_set_up_is_the_only_reason_given() {
    let why = "The set-up failed: the server said 403.".to_owned();
    let run = judged(Run { setup_failure: Some(why.clone()), users: 1, ..Run::default() }, &[]);
    assert_eq!((run.verdict, flaw(&run)), (Verdict::Invalid, Some(Flaw::Incomplete)));
    assert_eq!(run.invalid, [why]);
}
