//! Keeps the warmup's samples of a latency that was never measured afterwards, as often happens
//! with `connect`. Otherwise a gate on it would have nothing to judge.

use indexmap::IndexMap;

use chatstorm_core::result::{Precision, Run, Samples};

/// Copies the samples of such latencies from the timeline into `run.latency`, so that a gate on one
/// has something to judge. A run that ended within its warmup is left unchanged, and will be
/// invalid.
pub(crate) fn keep_what_only_it_measured(run: &mut Run) {
    if run.warmup_us == 0 || run.latency.is_empty() {
        return;
    }
    let mut early = IndexMap::new();
    for (name, latency) in run.timeline.intervals.iter().flat_map(|it| &it.latency) {
        if latency.count > 0 && !run.latency.contains_key(name) {
            let all = early.entry(name).or_insert_with(|| Samples::new(Precision::Run));
            all.add(&latency.samples().sparse());
        }
    }
    if !early.is_empty() {
        let names = Vec::from_iter(early.keys().map(|name| format!("`{name}`"))).join(", ");
        run.notes.push(format!(
            "These were measured only during the warmup, so its samples count: {names}."
        ));
        run.latency.extend(early.into_iter().map(|(name, all)| (name.clone(), all.finish())));
    }
}
