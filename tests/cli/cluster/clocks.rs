//! Workers whose clocks disagree.

use chatstorm::result::{Run, Verdict};

use super::lab::Lab;

/// Each of two users, and so each of two workers, sends its own kind to the other.
const BOTH_WAYS: &str = r#"
    groups:
      here:
        users: 1
        steps: [connect: /, listen: a, barrier: b, { every: 20ms, times: 75, steps: [send: "{{ stamp('a') }}"] }]
      there:
        users: 1
        steps: [connect: /, listen: a, barrier: b, { every: 20ms, times: 75, steps: [send: "{{ stamp('a', kind='back') }}"] }]
    "#;
/// It holds each message for at least 20 ms. A wrong offset would shorten one of the two ways.
const SLOW: &str = "on.message = async (from, text) => {
    const until = performance.now() + 20;
    await sleep(18);
    while (performance.now() < until);
    others(from).forEach((it) => it.send(text));
}";

fn run_under(lab: &Lab, wrapper: &[&str]) -> Run {
    let workers = [lab.worker(0, &[]).start(), lab.worker(1, wrapper).start()];
    let run = lab.coordinator(BOTH_WAYS).passes();
    workers.into_iter().for_each(|worker| _ = worker.finish().exited(0));
    run
}

#[test]
fn a_clock_that_is_five_seconds_off_is_corrected_for() {
    let lab = Lab::new(2);
    let _server = lab.server(SLOW);
    let skews: [(&[&str], i64); _] = [
        (&[], 0),
        (&["unshare", "--time", "--monotonic", "5", "--fork", "--kill-child"], 0),
        (&["faketime", "-m", "-f", "+5"], 5_000_000),
        (&["faketime", "-m", "-f", "-5"], -5_000_000),
    ];
    for (wrapper, offset_us) in skews {
        let run = run_under(&lab, wrapper);
        assert!(run.workers[1].clock_offset_us.abs_diff(offset_us) < 500_000, "{:?}", run.workers);
        let uncertainty_us = run.generator.clock_uncertainty_us;
        for latency in ["delivery", "back"].map(|name| &run.latency[name]) {
            println!("{wrapper:?}: median {} µs ± {uncertainty_us}", latency.p50_us);
            assert!(
                latency.count == 75 && latency.min_us + uncertainty_us >= 20_000,
                "{latency:?}"
            );
        }
    }
}

#[test]
fn a_gate_that_is_finer_than_the_clocks_makes_the_run_invalid() {
    let lab = Lab::new(2);
    let _server = lab.server("");
    let gated = |gate| lab.coordinator(&format!("{BOTH_WAYS}gates: [{gate}]"));
    let run = lab.run(gated("delivery.p50 > 2us"), 3).run();
    assert_eq!((run.verdict, run.gates[0].within_clocks), (Verdict::Invalid, true));
    assert!(run.invalid[0].contains("clocks"), "{:?}", run.invalid);
    let stopping = format!("{BOTH_WAYS}stop_unless: [delivery.p50 < 2us]");
    assert!(lab.run(lab.coordinator(&stopping), 3).run().stopped_by.is_some());
    // One clock times a connection from start to end.
    lab.run(gated("connect.p50 > 2us, delivery.p50 < 20s"), 0);
}
