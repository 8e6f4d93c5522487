//! What a rule means, and how a bad one is refused.

use chatstorm_core::result::{ErrorKind, Point, Run, Series, Unit};
use chatstorm_verdict::{Catalog, Figure, Gate};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::made::{MS, catalog, error, judged, latency, sound};

fn measured(variant: &str) -> Run {
    let mut run = sound(variant);
    run.errors.add(&error(ErrorKind::Timeout, "no reply"));
    run.latency.insert("ログイン".into(), latency(&[(1100, 999), (9 * MS, 1)]));
    let points = vec![Point(0, 3e6)];
    let gauge = Series { unit: Unit::Bytes, max: 3e6, points, ..Series::default() };
    run.server.insert("memory".into(), gauge);
    run
}

#[test]
fn each_rule_holds_and_its_opposite_fails() {
    let opposites = [(" <= ", " > "), (" >= ", " < "), (" == ", " != ")];
    for (variant, rule) in [
        ("each", "delivery.p50 == 1ms"),
        ("each", "delivery.p95 == 2000us"),
        ("each", "delivery.p99 <= 2 ms"),
        ("each", "delivery.p99.5 == 0.05s"),
        ("each", "delivery.p100 == delivery.max"),
        ("each", "delivery.min + 580µs == delivery.mean"),
        ("each", "ログイン.p99.9 == 1.1ms"),
        ("each", "ログイン.p999 == 1.1ms"),
        ("each", "ログイン.p9999 == 9ms"),
        ("each", "votes.count == 0"),
        ("each", "duration * 30 == 1min"),
        ("each", "duration >= 1h / 1_800"),
        ("each", "delivery.count == 2 + 7 * 14"),
        ("each", "delivery.count == (2 + 8) * 10"),
        ("each", "delivery.count == 110-7 - 3"),
        ("each", "delivery.count == 1000 / 5 / 2"),
        ("each", "delivery.max / delivery.min == 50"),
        ("each", "errors.total / delivery.expected == 3%"),
        ("each", "errors.timeout == 3% * delivery.expected"),
        ("each", "errors.dns == 0"),
        ("each", "traffic.bytes_in == 2KiB"),
        ("each", "traffic.bytes_in == 2048"),
        ("each", "traffic.frames_in / (duration / 1s) == 100"),
        ("each", "server.memory.max == 3MB"),
        ("each", "kinds.typing.expected + typing.published == 110"),
        ("each", "counters.votes.from >= -1"),
        ("each", "probes.indexed.polls == 9"),
        ("each", "latency.delivery.p99_us == 2000"),
        ("each", "latency.delivery.p99 == 2ms"),
        ("each", "latency.delivery.count == 100"),
        ("each", "2000 == delivery.p95_us"),
        ("each", "delivery.max_us == 50ms"),
        ("each", "each.latency.delivery.min_us == 1000"),
        ("each", "duration_us == 2_000_000"),
        ("each", "generator.peak_rss_bytes == 0"),
        ("ids-once", "ids-once.traffic.bytes_in == 2.048KB"),
        ("3-nodes", "3-nodes.users == 10"),
        ("集約", "集約.counters.votes.sent == 5"),
    ] {
        let (sign, flipped) = opposites.iter().find(|(sign, _)| rule.contains(sign)).unwrap();
        let run = judged(measured(variant), &[rule, &rule.replace(sign, flipped)]);
        assert_eq!(run.gates[0].rule, rule);
        assert_eq!([run.gates[0].holds, run.gates[1].holds], [Some(true), Some(false)], "{rule}");
    }
}

#[test]
fn a_gate_with_no_value_fails_and_says_why() {
    for (rule, why) in [
        ("votes.p99 < 1s", "votes has no samples"),
        ("1s != votes.p99", "votes has no samples"),
        ("server.cpu.max < 1s", "the server never reported cpu"),
        ("server.memory.total < 1GB", "memory is a gauge, which has no total"),
        ("users / delivery.lost > 0", "it divides by zero"),
    ] {
        let gate = &judged(measured("each"), &[rule]).gates[0];
        assert_eq!((gate.holds, gate.note.as_deref()), (Some(false), Some(why)), "{rule}");
    }
}

#[test]
fn both_sides_are_stored_in_microseconds_as_integers() {
    let gate = &judged(sound("each"), &["delivery.p99 < 250ms"]).gates[0];
    let stored = serde_json::to_string(gate).unwrap();
    let start = r#"{"rule":"delivery.p99 < 250ms","value":2000,"holds":true,"limit":250000,"#;
    assert!(stored.starts_with(start), "{stored}");
}

#[test]
fn a_bad_rule_gives_its_cause_and_its_mend() {
    let deep = format!("{}users{} > 0", "(".repeat(5000), ")".repeat(5000));
    for (rule, cause, mend) in [
        ("delivery.p99 < 250", "bare number 250", "`250ms`"),
        ("5 + delivery.p99 < 1s", "bare number 5", "`5ms`"),
        ("errors.total < 5s", "a count stands against a time", "times with times"),
        ("traffic.frames_in < 1MB", "a count stands against a size", "sizes with sizes"),
        ("users / duration > 5", "a count / a time", "duration / 1s"),
        ("delivery.lost < 1%", "percentage", "delivery.lost / delivery.expected"),
        ("delivery.lost * 2 < 1%", "percentage", "divide"),
        ("delivry.p95 < 1s", "`delivry.p95`", "`delivery.p95`"),
        ("delivery.p101 < 1s", "`delivery.p101`", "did you mean"),
        ("delivery < 1s", "`delivery`", "`delivery.p99`"),
        ("votes.sent == 5", "`votes.sent`", "`counters.votes.sent`"),
        ("bached.delivery.lost == 0", "`bached.delivery.lost`", "`batched.delivery.lost`"),
        ("p99_us < 1000", "`p99_us`", "`delivery.p99`"),
        ("latency.delivry.p95_us < 1", "no figure", "`delivery.p95`"),
        ("latency.delivery.lost == 0", "no figure", "`delivery.lost`"),
        ("users_us == 0", "no figure", "`users`"),
        ("latency.delivery.p99 < 250", "bare number 250", "`250ms`"),
        ("delivery.p99_us / 1000 < 250", "bare number 250", "`250ms`"),
        ("delivery.avg < 1s", "no figure", "`delivery.mean`"),
        ("delivery.p(95) < 1s", "`(95) < 1s`", "`p95`"),
        ("zzz.qqq == 0", "`zzz.qqq`", "counters.votes"),
        ("delivery.max-delivery.min < 1s", "no figure", "spaces"),
        ("delivery.p99 < 2sec", "`2sec`", "the units are"),
        ("delivery.p99 < 2 sec", "`sec`", "the units are"),
        ("users = 10", "`= 10`", "=="),
        ("users > 1,000", "`,000`", "1_000"),
        ("users > 1 and users < 5", "`and users < 5`", "of its own"),
        ("1 < users < 5", "`< 5`", "one comparison"),
        ("users <", "`<`", "one comparison"),
        ("(users > 1", "`(users > 1`", "one comparison"),
        ("users", "compares nothing", "add a limit"),
        (" ", "empty", "one comparison"),
        ("1 < 2", "nothing that a run measures", "use a figure"),
        ("each.users < users", "names no variant", "`each.users`"),
        (&deep, "operators", "split"),
    ] {
        let error = Gate::parse(rule, &catalog()).expect_err(rule);
        assert!(error.cause.contains(cause) && error.mend.contains(mend), "{rule}: {error}");
    }
}

#[test]
fn a_scenario_that_never_stamps_has_no_delivery_to_gate() {
    let error = Gate::parse("delivery.lost == 0", &Catalog::default()).unwrap_err();
    assert!(error.mend.contains("stamp("), "{error}");
}

#[test]
fn a_figure_is_arithmetic_on_one_run() {
    let parse = |name| Figure::parse(name, &catalog());
    let per_user = parse("traffic.bytes_in / users").unwrap();
    assert_eq!((per_user.value(&sound("each")), per_user.unit()), (Some(204.8), Unit::Bytes));
    assert_eq!(parse("votes.p99").unwrap().value(&sound("each")), None);
    assert_eq!(parse("each.votes.p99").unwrap_err().mend, "write `votes.p99`");
    assert!(parse("users > 1").is_err() && parse("5").is_err() && parse("").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_judged_or_refused_with_a_mend(
        rule in r"(users|delivery\.p9|each\.|[-+*/()<>=%. ]|[0-9]|ms|é|集){0,12}",
    ) {
        match Gate::parse(&rule, &catalog()) {
            Ok(_) => prop_assert!(judged(sound("each"), &[&rule]).gates[0].holds.is_some()),
            Err(error) => prop_assert!(!error.cause.is_empty() && !error.mend.is_empty()),
        }
    }
}
