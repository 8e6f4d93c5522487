//! `latency.hlog`: HdrHistogram's interval log, with a tag for each variant's latency.

use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::column::every_run;
use chatstorm_core::format;
use chatstorm_core::result::{Results, Run};

pub fn interval_log(results: &Results) -> String {
    let began = |run: &Run| humantime::parse_rfc3339(&run.started_at).ok();
    let mut runs: Vec<_> = every_run(results).collect();
    runs.sort_by_key(|(_, run)| began(run));
    let start = runs.iter().find_map(|(_, run)| began(run)).unwrap_or(SystemTime::UNIX_EPOCH);

    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut builder = IntervalLogWriterBuilder::new();
    builder.add_comment("Values are microseconds, and each line's maximum is in milliseconds.");
    builder.with_start_time(start).with_base_time(start).with_max_value_divisor(1000.0);
    let mut writer =
        builder.begin_log_with(&mut log, &mut serializer).expect("it writes to memory");
    for (side, run) in runs {
        let offset = began(run).and_then(|at| at.duration_since(start).ok()).unwrap_or_default();
        let width = Duration::from_micros(run.timeline.interval_us);
        for (interval, index) in run.timeline.intervals.iter().zip(0..) {
            for (name, latency) in &interval.latency {
                let (at, tag) = (offset + width * index, tag(results, side, run, name));
                let written = writer.write_histogram(
                    latency.samples().histogram(),
                    at,
                    width,
                    Tag::new(&tag),
                );
                written.expect("it writes to memory");
            }
        }
    }
    String::from_utf8(log).expect("all text")
}

/// The latency's name, after whatever is needed to tell the runs apart: "delivery", or
/// "new.batched.rooms=10.delivery".
fn tag(results: &Results, side: Option<&str>, run: &Run, latency: &str) -> String {
    let variant =
        results.runs.iter().any(|other| other.variant != run.variant).then_some(&*run.variant);
    let swept = format::swept(results.sweep.as_deref(), &run.params);
    let parts: Vec<&str> =
        [side, variant, swept.as_deref(), Some(latency)].into_iter().flatten().collect();
    parts
        .join(".")
        .replace(|letter: char| !letter.is_alphanumeric() && !".=-/".contains(letter), "_")
}
