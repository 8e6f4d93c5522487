//! Default gates, invalid runs and gates across variants: each check is shown failing.

use chatstorm_core::result::*;
use chatstorm_verdict::{Catalog, judge, judge_run};

use crate::made::{MS, error, gates, judged, latency, results, sound, swept};

fn failed(gates: &[GateOutcome]) -> Vec<&str> {
    gates.iter().filter(|gate| gate.holds == Some(false)).map(|gate| &*gate.rule).collect()
}

fn lossy(variant: &str) -> Run {
    let mut run = sound(variant);
    run.delivery.lost = 2;
    run
}

fn receiving(variant: &str, frames: u64) -> Run {
    let mut run = sound(variant);
    run.traffic.frames_in = frames;
    run
}

/// A run whose second thread's ticks were late by `us`. Everything else was on time.
fn lagging(variant: &str, us: u64) -> Run {
    let mut run = sound(variant);
    let late = Lag { steps: latency(&[(1, 100_000)]), ticks: latency(&[(1, 60), (us, 40)]) };
    run.generator.lag = vec![Lag::default(), late];
    run.generator.lag_p99_us = run.generator.lag_at(0.99);
    run
}

#[test]
fn each_default_gate_fails_alone() {
    assert_eq!(judged(sound("each"), &[]).verdict, Verdict::Pass);
    type Damage = fn(&mut Run);
    let cases: [(&str, Damage); 13] = [
        ("errors.total == 0", |run| run.errors.add(&error(ErrorKind::Closed, "1011"))),
        ("delivery.lost == 0", |run| run.delivery.lost = 1),
        ("delivery.duplicated == 0", |run| run.delivery.duplicated = 1),
        ("delivery.reordered == 0", |run| run.delivery.reordered = 1),
        ("delivery.misdelivered == 0", |run| run.delivery.misdelivered = 1),
        ("delivery.unconfirmed == 0", |run| run.delivery.unconfirmed = 1),
        ("delivery.expected > 0", |run| run.delivery.expected = 0),
        ("kinds.typing.lost == 0", |run| run.kinds[0].lost = 1),
        ("kinds.typing.expected > 0", |run| run.kinds.clear()),
        ("counters.votes.behind == 0", |run| run.counters[0].behind = 1),
        ("counters.votes.ahead == 0", |run| run.counters[0].ahead = 1),
        ("counters.votes.watchers > 0", |run| run.counters[0].watchers = 0),
        ("probes.indexed.never_shown == 0", |run| run.probes[0].never_shown = 1),
    ];
    for (rule, damage) in cases {
        let mut run = sound("each");
        damage(&mut run);
        let run = judged(run, &[]);
        assert_eq!((run.verdict, failed(&run.gates)), (Verdict::Fail, vec![rule]));
        assert!(run.gates.iter().all(|gate| gate.default));
    }
}

#[test]
fn a_gate_on_a_figure_replaces_its_default_and_no_other() {
    let verdict = |run, rule| judged(run, &[rule]).verdict;
    assert_eq!(verdict(lossy("each"), "delivery.lost <= 2"), Verdict::Pass);
    assert_eq!(verdict(lossy("each"), "delivery.lost <= 1"), Verdict::Fail);
    assert_eq!(verdict(lossy("each"), "delivery.duplicated <= 2"), Verdict::Fail);
    assert_eq!(verdict(lossy("each"), "each.delivery.lost <= 2"), Verdict::Pass);
    assert_eq!(verdict(lossy("batched"), "each.delivery.lost <= 2"), Verdict::Fail);

    let mut typing = sound("each");
    typing.kinds[0].lost = 1;
    assert_eq!(verdict(typing, "typing.lost < 5"), Verdict::Pass);

    let unheard = Run { delivery: Delivery::default(), ..sound("each") };
    assert_eq!(verdict(unheard.clone(), "delivery.lost <= delivery.expected * 1%"), Verdict::Fail);
    assert_eq!(verdict(unheard, "delivery.expected == 0"), Verdict::Pass);
}

#[test]
fn a_run_that_says_nothing_about_the_server_is_invalid() {
    let mut refused = sound("each");
    refused.traffic.sockets = 0;
    refused.errors.add(&error(ErrorKind::Connect, "connection refused"));
    let mut no_ports = refused.clone();
    no_ports.errors.add(&error(ErrorKind::Generator, "no free ports"));
    for (run, words) in [
        (refused, "Nothing ever connected. The first error, at voters: connect (line 12): conn"),
        (no_ports, "no free ports"),
        (lagging("each", 251 * MS), "was 251 ms, over the max_lag of 250 ms"),
        (Run::default(), "Nothing was measured"),
    ] {
        let run = judged(run, &[]);
        assert_eq!((run.verdict, run.invalid.len()), (Verdict::Invalid, 1), "{words}");
        assert!(run.invalid[0].contains(words), "{}", run.invalid[0]);
    }
    assert_eq!(judged(lagging("each", 250 * MS), &[]).verdict, Verdict::Pass);
}

#[test]
fn refused_handshakes_fail_and_never_pass_even_when_errors_are_allowed() {
    let mut run = Run { users: 3, ..Run::default() };
    run.traffic.sockets = 3;
    run.errors.add(&error(ErrorKind::Handshake, "401"));
    judge_run(&mut run, &[], &Catalog::default());
    assert_eq!(run.verdict, Verdict::Fail);
    judge_run(&mut run, &gates(&["errors.total < 9"]), &Catalog::default());
    assert_eq!(run.verdict, Verdict::Invalid);
}

#[test]
fn lag_excuses_only_latency_gates_that_it_could_have_failed() {
    let verdict = |rules: &[&str]| judged(lagging("each", 600), rules).verdict;
    assert_eq!(verdict(&["delivery.p99 < 1.5ms"]), Verdict::Invalid);
    assert_eq!(verdict(&["delivery.p99 < 1.4ms"]), Verdict::Fail);
    assert_eq!(verdict(&["delivery.p50 < 0.9ms"]), Verdict::Fail, "the median lag is 1 µs");
    assert_eq!(verdict(&["delivery.p99 < 1.5ms", "users > 10"]), Verdict::Fail);
    assert_eq!(verdict(&["votes.p99 < 1s"]), Verdict::Fail);

    let across = ["each.delivery.p99 < batched.delivery.p99"];
    let verdict = |each| results(vec![each, sound("batched")], &across).verdict;
    assert_eq!(verdict(lagging("each", 600)), Verdict::Invalid);
    assert_eq!(verdict(sound("each")), Verdict::Fail);
}

#[test]
fn an_interruption_is_kept_and_the_gates_are_still_shown() {
    let partial = results(vec![Run { verdict: Verdict::Interrupted, ..lossy("each") }], &[]);
    assert_eq!([partial.verdict, partial.runs[0].verdict], [Verdict::Interrupted; 2]);
    assert_eq!(failed(&partial.runs[0].gates), ["delivery.lost == 0"]);

    let mut between_runs = results(vec![sound("each")], &[]);
    between_runs.verdict = Verdict::Interrupted;
    judge(&mut between_runs, &[]);
    assert_eq!(between_runs.verdict, Verdict::Interrupted);
}

#[test]
fn the_worst_run_decides_and_no_run_is_no_pass() {
    assert_eq!(results(vec![lossy("each"), sound("batched")], &[]).verdict, Verdict::Fail);
    assert_eq!(results(Vec::new(), &[]).verdict, Verdict::Invalid);
}

#[test]
fn a_server_that_fails_one_run_and_is_gone_at_the_next_has_failed() {
    let gone = || Run { users: 1, ..Run::default() };
    let verdict = |runs| results(runs, &[]).verdict;
    assert_eq!(verdict(vec![lossy("each"), gone(), gone()]), Verdict::Fail);
    assert_eq!(verdict(vec![sound("each"), gone()]), Verdict::Invalid);
    assert_eq!(verdict(vec![gone(), lossy("each")]), Verdict::Invalid);
    assert_eq!(verdict(vec![lossy("each"), lagging("each", 251 * MS)]), Verdict::Invalid);
}

const FEWER: &str = "batched.traffic.frames_in * 100 < each.traffic.frames_in";

#[test]
fn a_gate_across_variants_is_judged_on_all_rounds_together() {
    let with_second_round = |frames| {
        let first = [receiving("each", 1000), receiving("batched", 1)];
        results([first, [receiving("each", 1000), receiving("batched", frames)]].concat(), &[FEWER])
    };
    let passed = with_second_round(18);
    assert_eq!((passed.verdict, passed.gates.len()), (Verdict::Pass, 1));
    assert_eq!(passed.gates[0].value, Some(1900.into()));
    let failing = with_second_round(19);
    assert_eq!((failing.verdict, failed(&failing.gates)), (Verdict::Fail, vec![FEWER]));
    assert!(failing.runs.iter().all(|run| run.verdict == Verdict::Pass));
}

#[test]
fn a_gate_whose_variant_was_left_out_is_skipped() {
    let results = results(vec![sound("each")], &[FEWER, "batched.users == 0", "each.users > 0"]);
    assert_eq!((results.verdict, results.gates.len()), (Verdict::Pass, 2));
    for gate in &results.gates {
        assert_eq!(
            (gate.holds, gate.note.as_deref()),
            (None, Some("the variant batched did not run"))
        );
    }
}

#[test]
fn a_sweep_judges_each_value_apart() {
    let results = swept(
        vec![
            (2, receiving("each", 9000)),
            (2, receiving("batched", 1)),
            (8, receiving("each", 100)),
            (8, receiving("batched", 1)),
            (32, receiving("each", 100)),
        ],
        &[FEWER],
    );
    let seen: Vec<_> =
        results.gates.iter().map(|gate| (gate.holds, gate.note.as_deref())).collect();
    let unfinished = "at shards=32: the variant batched did not run";
    assert_eq!(
        seen,
        [
            (Some(true), Some("at shards=2")),
            (Some(false), Some("at shards=8")),
            (None, Some(unfinished))
        ]
    );
    assert_eq!(results.verdict, Verdict::Fail);
}
