//! Whether everything arrived. Percentiles cover only what did, so this is said beside them.

use super::column::Column;
use super::finding::Finding;
use super::text::{counted, listed, percentage};
use crate::format::count;
use crate::result::{Run, Verdict};

/// What a latency's samples leave out, in words, and whether that is anything at all.
pub fn missing(run: &Run, latency: &str) -> Option<(String, bool)> {
    let (n, whole, word) = shortfall(run, latency)?;
    let share = if n > 0 { format!(" ({})", percentage(n, whole)) } else { String::new() };
    Some((format!("{} {word}{share}", count(n)), n > 0))
}

/// How many are missing, of how many, and the word for them.
pub fn shortfall(run: &Run, latency: &str) -> Option<(u64, u64, &'static str)> {
    Some(if let Some(audit) = run.audit_behind(latency) {
        (audit.lost, audit.expected, "lost")
    } else if let Some(counter) = run.counter(latency) {
        (counter.behind, counter.watchers, "behind")
    } else {
        let probe = run.probes.get(latency)?;
        (probe.never_shown, probe.written, "never shown")
    })
}

/// A finding for each column that has faults, or else one that says what was checked.
pub fn findings(columns: &[Column]) -> Vec<Finding> {
    let faulty = |column: &Column| {
        let faults = faults(&column.run);
        let label = if columns.len() > 1 {
            format!("faults in {}", column.quoted())
        } else {
            "faults".into()
        };
        (!faults.is_empty()).then(|| Finding { label, text: faults.join("; ") + ".", bad: true })
    };
    let faulty: Vec<Finding> = columns.iter().filter_map(faulty).collect();
    let valid = columns.iter().all(|column| column.run.verdict != Verdict::Invalid);
    if !faulty.is_empty() || !valid || columns.is_empty() {
        return faulty;
    }
    vec![Finding { label: "audit".to_owned(), text: all_is_well(columns), bad: false }]
}

fn faults(run: &Run) -> Vec<String> {
    let mut faults = Vec::new();
    for (kind, audit) in run.audits() {
        let of = if kind == "delivery" { String::new() } else { format!(" of {kind}") };
        if audit.lost > 0 {
            faults.push(format!(
                "{} of {}{of} lost ({}), which the percentiles leave out",
                count(audit.lost),
                counted(audit.expected, "delivery"),
                percentage(audit.lost, audit.expected),
            ));
        }
        let others = [
            (audit.unconfirmed, "message", "unconfirmed"),
            (audit.duplicated, "delivery", "duplicated"),
            (audit.reordered, "delivery", "out of order"),
            (audit.misdelivered, "delivery", "leaked"),
            (audit.altered, "delivery", "altered"),
            (audit.diverged, "delivery", "in another order than others saw"),
            (audit.backfilled, "delivery", "only in history, and never live"),
        ];
        for (n, noun, fault) in others.into_iter().filter(|(n, ..)| *n > 0) {
            faults.push(format!("{}{of} {fault}", counted(n, noun)));
        }
    }
    for (name, counter) in run.counter_totals() {
        for (n, side) in [(counter.behind, "behind"), (counter.ahead, "ahead")] {
            let watchers = counted(counter.watchers, "watcher");
            faults.extend(
                (n > 0).then(|| format!("{} of {watchers} of {name} ended {side}", count(n))),
            );
        }
    }
    for (name, probe) in run.probes.iter().filter(|(_, probe)| probe.never_shown > 0) {
        let writes = counted(probe.written, "write");
        faults.push(format!("{} of {writes} never showed in {name}", count(probe.never_shown)));
    }
    if let Some(most) = run.errors.groups.iter().max_by_key(|group| group.count) {
        let share = if most.count == run.errors.total { "" } else { "most often " };
        let errors = counted(run.errors.total, "error");
        faults.push(format!("{errors}, {share}of kind {} at {}", most.kind, most.step));
    }
    faults
}

fn all_is_well(columns: &[Column]) -> String {
    let total = |of: fn(&Run) -> u64| columns.iter().map(|column| of(&column.run)).sum::<u64>();
    let delivered = total(|run| run.audits().map(|(_, audit)| audit.delivered).sum());
    let watchers = total(|run| run.counters.values().map(|counter| counter.watchers).sum());
    let shown = total(|run| run.probes.values().map(|probe| probe.shown).sum());
    let written = total(|run| run.probes.values().map(|probe| probe.written).sum());
    let checks = [
        (
            delivered,
            format!(
                "nothing was lost, repeated or out of order in {}",
                counted(delivered, "delivery")
            ),
        ),
        (watchers, "every watcher ended on the exact count".to_owned()),
        (written, format!("{} of {} showed", count(shown), counted(written, "write"))),
        (1, "there were no errors".to_owned()),
    ];
    let made: Vec<String> =
        checks.into_iter().filter(|(n, _)| *n > 0).map(|(_, words)| words).collect();
    match total(|run| run.audits().map(|(_, audit)| audit.unaudited).sum()) {
        0 => listed(&made) + ".",
        unaudited => format!(
            "{}. Not checked: {} between a `disconnect` and the next `listen`, which `offline` would check.",
            listed(&made),
            counted(unaudited, "delivery"),
        ),
    }
}
