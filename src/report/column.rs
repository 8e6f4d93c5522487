//! What a report sets side by side: each variant, at each value of the sweep, its rounds merged.

use indexmap::{IndexMap, IndexSet};

use crate::format;
use crate::result::{Delivery, Results, Run, Verdict};

pub struct Column<'a> {
    /// Which variant it is, counted from 0: its colour and dashes.
    pub style: usize,
    /// The value of the swept param.
    pub value: Option<String>,
    /// "shards=8".
    pub at: Option<String>,
    pub rounds: Vec<&'a Run>,
    pub run: Run,
}

pub fn columns(results: &Results) -> Vec<Column<'_>> {
    let mut variants = IndexSet::new();
    let columns = results.rounds().into_iter().map(|rounds| {
        let value = rounds.at.map(format::param);
        let at = results.sweep.as_ref().zip(value.as_ref());
        Column {
            style: variants.insert_full(rounds.merged.variant.clone()).0,
            at: at.map(|(param, value)| format!("{param}={value}")),
            value,
            rounds: rounds.runs,
            run: rounds.merged,
        }
    });
    columns.collect()
}

/// The columns at each value of the sweep; without a sweep, all of them once.
pub fn by_sweep_value<'a>(columns: &'a [Column<'a>]) -> Vec<Vec<&'a Column<'a>>> {
    grouped(columns, |column| column.value.clone())
}

pub fn grouped<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut groups = IndexMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_values().collect()
}

impl Column<'_> {
    pub fn label(&self) -> String {
        self.with_sweep_value(self.run.variant.clone())
    }

    /// For use in a sentence, where a variant called "each" must not read as the word.
    pub fn quoted(&self) -> String {
        self.with_sweep_value(format!("“{}”", self.run.variant))
    }

    /// The label of one of its rounds.
    pub fn label_of(&self, round: &Run) -> String {
        match self.rounds.len() {
            1 => self.label(),
            _ => format!("{}, round {}", self.label(), round.round),
        }
    }

    /// Whether it ran to its end and its figures speak of the server.
    pub fn is_trusted(&self) -> bool {
        self.run.verdict <= Verdict::Fail
    }

    fn with_sweep_value(&self, name: String) -> String {
        self.at.as_ref().map_or(name.clone(), |at| format!("{name} at {at}"))
    }
}

/// Every latency that has samples or should have: those of the audit first, set-up last.
pub fn latency_names(columns: &[Column]) -> Vec<String> {
    let runs = || columns.iter().map(|column| &column.run);
    let mut names: IndexSet<String> = IndexSet::new();
    for run in runs() {
        names.extend(
            audits(run).filter(|(_, audit)| audit.expected > 0).map(|(kind, _)| kind.into()),
        );
        names.extend(
            run.counters.iter().filter(|(_, it)| it.sent > 0).map(|(name, _)| name.clone()),
        );
        names.extend(
            run.probes.iter().filter(|(_, it)| it.written > 0).map(|(name, _)| name.clone()),
        );
    }
    let sampled = runs().flat_map(|run| &run.latency).filter(|(_, latency)| latency.count > 0);
    names.extend(sampled.map(|(name, _)| name.clone()));
    let mut names: Vec<String> = names.into_iter().collect();
    names.sort_by_key(|name| {
        ["http", "connect", "connect_dns", "connect_tcp", "connect_tls", "connect_upgrade"]
            .iter()
            .position(|last| last == name)
    });
    names
}

/// The audit of each kind of stamp that the run sent or received.
pub fn audits(run: &Run) -> impl Iterator<Item = (&str, &Delivery)> {
    let others = run.kinds.iter().map(|(kind, audit)| (kind.as_str(), audit));
    [("delivery", &run.delivery)]
        .into_iter()
        .chain(others)
        .filter(|(_, audit)| **audit != Default::default())
}
