//! Prints a stored result as if its runs had lasted longer: `lengthen RESULT.json SECONDS`.
//! The real histograms and timeline record it, on a simulated clock.

use anyhow::Context;
use chatstorm_core::result::{Interval, Precision, Results, Samples, Timeline};
use rand::RngExt;

const SAMPLES_PER_SECOND: usize = 200;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (path, seconds) =
        arguments.next().zip(arguments.next()).context("lengthen RESULT.json SECONDS")?;
    let (mut results, seconds, mut random) =
        (Results::load(path.as_ref())?, seconds.parse::<u64>()?, rand::rng());
    for run in &mut results.runs {
        let (mut whole, mut recent) =
            (Samples::new(Precision::Run), Samples::new(Precision::Interval));
        (run.timeline, run.duration_us) = (Timeline::default(), seconds * 1_000_000);
        for at_us in (0..run.duration_us).step_by(Timeline::FIRST_INTERVAL_US as usize) {
            for _ in 0..SAMPLES_PER_SECOND / 10 {
                let us = (1000.0 / random.random::<f64>().sqrt()) as u64;
                whole.record(us, 1);
                recent.record(us, 1);
            }
            if (at_us + Timeline::FIRST_INTERVAL_US).is_multiple_of(run.timeline.interval_us) {
                let latency = [("delivery".to_owned(), recent.finish())].into();
                run.timeline
                    .add(at_us, &Interval { latency, users: run.users, ..Interval::default() });
                recent.clear();
            }
        }
        run.latency.insert("delivery".to_owned(), whole.finish());
        run.notes.push("Simulated: no server gave these latencies.".to_owned());
    }
    print!("{}", results.to_json());
    Ok(())
}
