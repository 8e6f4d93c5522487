//! Small literal results.

use chatstorm_core::result::*;
use chatstorm_verdict::{Catalog, Gate, judge, judge_run};

pub(crate) const MS: u64 = 1000;

/// A distribution made from pairs of a value and how often it occurred.
pub(crate) fn latency(values: &[(u64, u64)]) -> Distribution {
    let mut samples = Samples::new(Precision::Run);
    values.iter().for_each(|&(us, times)| samples.record(us, times));
    samples.finish()
}

pub(crate) fn catalog() -> Catalog {
    let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    Catalog {
        counter_prefixes: Vec::new(),
        variants: names(&["each", "batched", "ids-once", "3-nodes", "集約"]),
        latencies: names(&["delivery", "typing", "votes", "indexed", "connect", "ログイン"]),
        kinds: names(&["delivery", "typing"]),
        counters: names(&["votes"]),
        probes: names(&["indexed"]),
        recorded: names(&["size"]),
        server: vec![("cpu".into(), Unit::Microseconds), ("memory".into(), Unit::Bytes)],
    }
}

/// A run with no fault: 100 deliveries, of which 90 took 1 ms, 9 took 2 ms and one took 50 ms.
pub(crate) fn sound(variant: &str) -> Run {
    let audit = Delivery { published: 10, expected: 100, delivered: 100, ..Delivery::default() };
    let probe = Probe { written: 4, shown: 4, never_shown: 0, polls: 9, interval_us: 100 * MS };
    Run {
        variant: variant.into(),
        duration_us: 2000 * MS,
        users: 10,
        latency: [("delivery".into(), latency(&[(MS, 90), (2 * MS, 9), (50 * MS, 1)]))].into(),
        delivery: audit,
        kinds: [("typing".into(), audit)].into(),
        counters: [("votes".into(), Counter { sent: 5, watchers: 10, ..Counter::default() })]
            .into(),
        probes: [("indexed".into(), probe)].into(),
        traffic: Traffic { sockets: 10, frames_in: 200, bytes_in: 2048, ..Traffic::default() },
        generator: Generator {
            max_lag_us: Generator::DEFAULT_MAX_LAG_US,
            threads: 1,
            ..Generator::default()
        },
        ..Run::default()
    }
}

pub(crate) fn error(kind: ErrorKind, example: &str) -> ErrorGroup {
    let step = "voters: connect (line 12)".into();
    ErrorGroup { kind, step, code: None, count: 3, example: example.into() }
}

pub(crate) fn gates(rules: &[&str]) -> Vec<Gate> {
    rules.iter().map(|rule| Gate::parse(rule, &catalog()).expect(rule)).collect()
}

pub(crate) fn judged(mut run: Run, rules: &[&str]) -> Run {
    judge_run(&mut run, &gates(rules), &catalog());
    run
}

pub(crate) fn results(runs: Vec<Run>, rules: &[&str]) -> Results {
    let runs = runs.into_iter().map(|run| judged(run, rules)).collect();
    let mut results =
        Results { format: FORMAT, scenario: "poll".into(), runs, ..Results::default() };
    judge(&mut results, &gates(rules));
    results
}

/// Each run comes with its value of the swept param, `shards`.
pub(crate) fn swept(runs: Vec<(u64, Run)>, rules: &[&str]) -> Results {
    let at = |(shards, run): (u64, Run)| Run {
        params: [("shards".into(), shards.into())].into(),
        ..run
    };
    let mut results = results(runs.into_iter().map(at).collect(), rules);
    results.sweep = Some("shards".into());
    judge(&mut results, &gates(rules));
    results
}
