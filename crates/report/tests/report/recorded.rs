//! The figures that `record` steps give.

use crate::made::*;
use chatstorm_core::result::*;
use chatstorm_report::{html, markdown, terminal};
use chatstorm_verdict::Gate;

/// The sizes are -0.5, 1, 2 and so on up to 99.
fn with_sizes() -> Run {
    let mut size = Recorded::default();
    (1..100).map(f64::from).chain([-0.5]).for_each(|value| size.add(value));
    Run { recorded: [("size".into(), size)].into(), ..sound("each") }
}

#[test]
fn gates_read_every_statistic() {
    for (word, value) in [
        ("min", -0.5),
        ("max", 99.0),
        ("p50", 49.0),
        ("p99", 98.0),
        ("p12.5", 12.0),
        ("sum", 4949.5),
        ("mean", 49.495),
        ("count", 100.0),
    ] {
        let run = judged(with_sizes(), &[&format!("each.recorded.size.{word} == {value}")]);
        assert_eq!(run.gates[0].holds, Some(true), "{:?}", run.gates[0]);
    }
}

#[test]
fn with_no_values_only_the_count_and_the_sum_are_known() {
    let rules = ["recorded.size.count == 0", "recorded.size.sum == 0", "recorded.size.max < 1"];
    let run = judged(sound("each"), &rules);
    let holds = Vec::from_iter(run.gates[..3].iter().map(|gate| gate.holds));
    assert_eq!(holds, [Some(true), Some(true), Some(false)]);
    assert_eq!(run.gates[2].note.as_deref(), Some("size was never recorded"));
}

#[test]
fn a_misspelt_name_is_corrected() {
    let error = Gate::parse("recorded.sise.p95 < 1", &catalog()).unwrap_err();
    assert_eq!(error.mend, "did you mean `recorded.size.p95`?");
}

#[test]
fn rounds_are_merged_into_one_row_of_every_report() {
    let mut results = results(vec![with_sizes(), Run { round: 1, ..with_sizes() }], &[]);
    let figure = "recorded.size.count".into();
    results.headlines = vec![Headline { label: "sizes".into(), figure, variants: Vec::new() }];
    let row = "| size | 200 | \\-0.5 | 49 | 98 | 99 | 49.5 | 9,899 |";
    assert!(markdown(&results).contains(row), "{}", markdown(&results));
    for report in [terminal(&results, false), html(&results)] {
        assert!(report.contains("9,899") && report.contains("sizes came to 200"), "{report}");
    }
}
