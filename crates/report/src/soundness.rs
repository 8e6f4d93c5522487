//! Says whether everything arrived. Percentiles cover only what did arrive, so reports show this
//! beside them.

use super::column::Column;
use super::finding::Finding;
use super::text::{counted, listed, percentage};
use chatstorm_core::format::count;
use chatstorm_core::result::{Figures, Run, Verdict};

/// Describes the samples that are missing from a latency, such as "3 lost (1%)", and says whether
/// there are any.
pub(crate) fn missing(run: &Run, latency: &str) -> Option<(String, bool)> {
    let (n, whole, word) = shortfall(run, latency)?;
    let share = if n > 0 { format!(" ({})", percentage(n, whole)) } else { String::new() };
    Some((format!("{} {word}{share}", count(n)), n > 0))
}

/// The number of missing samples, the number expected, and the word for them, such as "lost".
pub(crate) fn shortfall(run: &Run, latency: &str) -> Option<(u64, u64, String)> {
    fn of<Of: Figures>(counts: &Of) -> Option<(u64, u64, String)> {
        let field = Of::FIELDS.iter().find(|field| field.is_missing_samples)?;
        Some((field.count(counts), field.whole?(counts), field.heading()))
    }
    if let Some(audit) = run.audit_behind(latency) {
        of(audit)
    } else if let Some(counter) = run.counter(latency) {
        of(&counter)
    } else {
        of(run.probes.get(latency)?)
    }
}

/// A finding for each column that has faults, or else one that says what was checked.
pub(crate) fn findings(columns: &[Column]) -> Vec<Finding> {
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

/// A phrase for each fault among `counts` that is above 0. `name` says what they were counted for.
fn phrases<Of: Figures>(name: &str, counts: &Of) -> Vec<String> {
    let phrases = Of::in_report_order().filter_map(|field| {
        let n = field.count(counts);
        let wording = field.fault.filter(|_| n > 0)?;
        let whole = field.whole.map(|whole| whole(counts));
        let amount = match whole {
            Some(whole) => format!("{} of {}", count(n), counted(whole, wording.noun)),
            None => counted(n, wording.noun),
        };
        // The name goes in last, so that braces in it stay text.
        let ending = wording
            .ending
            .replace("{share}", &percentage(n, whole.unwrap_or(n)))
            .replace("{of}", if name == "delivery" { "" } else { " of {name}" })
            .replace("{name}", name);
        Some(amount + &ending)
    });
    phrases.collect()
}

fn faults(run: &Run) -> Vec<String> {
    let mut faults = Vec::new();
    faults.extend(run.audits().flat_map(|(kind, audit)| phrases(kind, audit)));
    faults.extend(run.counter_totals().flat_map(|(name, counter)| phrases(name, &counter)));
    faults.extend(run.probes.iter().flat_map(|(name, probe)| phrases(name, probe)));
    faults.extend(phrases("traffic", &run.traffic));
    faults.extend(phrases("reconnects", &run.reconnects));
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
