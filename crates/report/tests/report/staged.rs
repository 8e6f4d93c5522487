//! Whole results of the shapes that a report must cope with.

use chatstorm_core::result::*;

use crate::made::{MS, error, latency, results, sound, swept};

pub(crate) const HOSTILE: &str = "<script>alert(1)</script>\"'&amp; [x](http://e.test) | **b** `c ]]>\x1b[2J\r\n# h\0\u{202e}\u{9b}\u{ffff}";

/// Ten seconds of deliveries at around `typical_us`, four times as slow in the fifth second.
pub(crate) fn busy(variant: &str, typical_us: u64, frames_per_interval: u64) -> Run {
    let mut run = Run { duration_us: 10_000 * MS, users: 1000, ..sound(variant) };
    let mut all = Distribution::default();
    let mut cpu = Series { unit: Unit::Microseconds, total: Some(4e6), ..Series::default() };
    cpu.metric = "process_cpu_seconds_total".into();
    for tick in (0..100).step_by(2) {
        let stall = if tick / 10 == 4 { 4 } else { 1 };
        let typical_us = typical_us * stall * (90 + tick * 37 % 20) / 100;
        let spread =
            (1..40u64).map(|n| (typical_us * (4 + n) / 12, n * n * 2000 / (64 + n.pow(4))));
        let samples = latency(&spread.collect::<Vec<_>>());
        all.merge(&samples);
        let interval = Interval {
            latency: [("delivery".into(), samples)].into(),
            traffic: Traffic { frames_in: frames_per_interval / stall, ..Traffic::default() },
            users: (tick * 50).min(1000),
            ..Interval::default()
        };
        run.timeline.interval_us = 200 * MS;
        run.timeline.add(tick * 100 * MS, &interval);
        let point = Point(tick * 100 * MS, (typical_us * 20).min(1_000_000) as f64);
        cpu.points.push(point);
        for part in 1..4 {
            let share = Point(point.0, point.1 * f64::from(part) / 6.0);
            cpu.parts.entry(format!("node-{part}")).or_default().push(share);
        }
    }
    run.timeline.marks.push(Mark { at_us: 4000 * MS, text: "kill a node".into() });
    run.delivery =
        Delivery { published: 50, expected: all.count, delivered: all.count, ..run.delivery };
    run.latency =
        [("delivery".into(), all), ("connect".into(), latency(&[(300, 900), (4 * MS, 100)]))]
            .into();
    run.traffic.frames_in = frames_per_interval * 50;
    run.server.insert("cpu".into(), cpu);
    run.params.insert("voters".into(), 1000.into());
    (run.target, run.protocol, run.local_target) =
        ("reference chat".into(), "websocket".into(), true);
    run
}

pub(crate) fn headlined(mut results: Results, headlines: &[(&str, &str)]) -> Results {
    let headline = |&(label, figure): &(&str, &str)| Headline {
        label: label.into(),
        figure: figure.into(),
        variants: Vec::new(),
    };
    results.headlines = headlines.iter().map(headline).collect();
    results.machine.cores = 2;
    results.command = ["chatstorm", "run", "poll"].map(String::from).into();
    results
}

pub(crate) fn two_variants() -> Results {
    let runs = vec![busy("each", 20 * MS, 20_000), busy("batched", 1000 * MS, 80)];
    let gates = ["batched.traffic.frames_in * 100 < each.traffic.frames_in", "delivery.p50 < 4s"];
    let headlines =
        [("frames received", "traffic.frames_in"), ("vote-to-visible p99", "delivery.p99")];
    headlined(results(runs, &gates), &headlines)
}

pub(crate) fn six_variants() -> Results {
    let names = ["each", "batched", "ids-once", "3-nodes", "集約", "a-name-that-is-rather-long"];
    let runs = names.iter().zip(1..).map(|(name, n)| busy(name, MS * n * n, 9000 / n));
    headlined(results(runs.collect(), &["delivery.p99 < 100ms"]), &[])
}

pub(crate) fn sweep() -> Results {
    let at = |shards: u64| {
        [("each", 50), ("batched", shards.min(50))].map(|(variant, queries)| {
            let mut run = sound(variant);
            run.latency[0] = latency(&[(queries * MS, 100)]);
            (shards, run)
        })
    };
    let runs = [2, 8, 32, 128].into_iter().flat_map(at).collect();
    let gates = ["batched.delivery.p99 <= each.delivery.p99"];
    headlined(
        swept(runs, &gates),
        &[("fetch p99", "delivery.p99"), ("frames", "traffic.frames_in")],
    )
}

/// A fifth is lost, and the rest is fast.
pub(crate) fn lossy() -> Results {
    let mut run = sound("default");
    run.delivery = Delivery { expected: 125, lost: 25, ..run.delivery };
    run.errors.add(&ErrorGroup { code: Some(1011), ..error(ErrorKind::Closed, "overloaded") });
    run.reconnects = Reconnects { total: 3, drops: 3, recovered: 3, ..Reconnects::default() };
    run.add_fault(FaultExample {
        channel: None,
        fault: Fault::Lost,
        of: "delivery".into(),
        story: "user 7 never had it".into(),
        frame: Some(r#"{"text":"hello"}"#.into()),
        mend: Some("unwrap the frame with `decode`".into()),
    });
    results(vec![run], &[])
}

pub(crate) fn invalid() -> Results {
    let mut run = Run { variant: "default".into(), users: 3, ..Run::default() };
    run.errors.add(&error(ErrorKind::Connect, "connection refused"));
    results(vec![run], &["delivery.p99 < 1s"])
}

pub(crate) fn interrupted() -> Results {
    let partial = Run { verdict: Verdict::Interrupted, ..busy("batched", 5 * MS, 10) };
    results(vec![busy("each", MS, 1000), partial], &[])
}

pub(crate) fn one_sample(us: u64) -> Results {
    let mut run = sound("default");
    run.latency[0] = latency(&[(us, 1)]);
    run.timeline
        .add(0, &Interval { latency: run.latency.clone(), users: 1, ..Interval::default() });
    results(vec![run], &[])
}

/// A run, a comparison and a capacity search, with `text` wherever a stored result has words.
pub(crate) fn each_kind_with_text_everywhere(text: &str) -> [Results; 3] {
    let (own, plain) = (|| text.to_owned(), with_text_everywhere(text));
    let change = Change {
        figure: own(),
        place: own(),
        old: vec![1.0, 2.0],
        new: vec![3.0, 4.0],
        ratio: Some(2.0),
        ..Change::default()
    };
    let comparison = Comparison {
        figures: vec![change],
        invalid: vec![own()],
        notes: vec![own()],
        old_runs: plain.runs.clone(),
        ..Comparison::default()
    };
    let (outcome, broke) = (TrialOutcome::Failed, plain.runs[0].gates.clone());
    let capacity = Capacity {
        param: own(),
        fails: Some(1),
        trials: vec![Trial { value: 1, outcome, broke, invalid: Some(own()), runs: 0..2 }],
        boundary: vec![0],
        ..Capacity::default()
    };
    let compared = Results { comparison: Some(comparison), ..plain.clone() };
    [compared, Results { capacity: Some(capacity), ..plain.clone() }, plain]
}

fn with_text_everywhere(text: &str) -> Results {
    let own = || text.to_owned();
    let run = |value: &str| {
        let mut run = busy(text, MS, 10);
        run.latency.insert(own(), latency(&[(MS, 1)]));
        run.kinds.insert(own(), Delivery { lost: 1, expected: 1, ..Delivery::default() });
        run.counters.insert(own(), Counter { behind: 1, ..Counter::default() });
        run.probes.insert(own(), Probe { shown: 1, never_shown: 1, ..Probe::default() });
        run.errors.add(&ErrorGroup { step: own(), ..error(ErrorKind::Closed, text) });
        let (frame, mend) = (Some(own()), Some(own()));
        run.add_fault(FaultExample {
            fault: Fault::Lost,
            of: own(),
            story: own(),
            frame,
            mend,
            channel: None,
        });
        let parts = [(own(), vec![Point(0, 1.0)])].into();
        run.server.insert(own(), Series { metric: own(), parts, ..run.server[0].clone() });
        run.timeline.marks.push(Mark { at_us: 0, text: own() });
        run.timeline.intervals[0].latency.insert(own(), latency(&[(MS, 1)]));
        let (sender, receivers) = (Who { group: own(), ..Who::default() }, vec![Who::default()]);
        let (kind, channel, stamp, sent_at) = (own(), own(), own(), own());
        let trace = Trace { kind, channel, stamp, sent_at, sender, receivers, ..Trace::default() };
        run.traces = Traces { slowest: vec![trace.clone()], lost: vec![trace] };
        run.params = [(own(), value.into())].into();
        run.gates = vec![GateOutcome {
            rule: own(),
            holds: Some(false),
            note: Some(own()),
            ..GateOutcome::default()
        }];
        Run { invalid: vec![own()], notes: vec![own()], target: own(), protocol: own(), ..run }
    };
    Results {
        scenario: own(),
        verdict: Verdict::Invalid,
        about: own(),
        runs: vec![run(text), run("other")],
        headlines: [own(), "users".into()]
            .map(|figure| Headline { label: own(), figure, variants: Vec::new() })
            .into(),
        sweep: Some(own()),
        started_at: own(),
        command: vec![own()],
        version: own(),
        machine: Machine { os: own(), arch: own(), cpu: own(), ..Machine::default() },
        ..Results::default()
    }
}
