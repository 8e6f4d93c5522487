//! The columns that a report sets side by side. A column is one variant at one value of the sweep,
//! with its rounds merged.

use indexmap::{IndexMap, IndexSet};

use chatstorm_core::format;
use chatstorm_core::result::{Results, Rounds, Run, Verdict};
use chatstorm_verdict::{Catalog, Figure, SET_UP};

pub(crate) struct Column<'a> {
    /// The index of the variant or side, from 0, which selects its colour and dashes in charts.
    pub style: usize,
    /// The value of the swept param.
    pub value: Option<String>,
    /// The swept param with its value, such as "shards=8".
    pub at: Option<String>,
    /// Whether this is the old side of a comparison.
    pub is_old: bool,
    pub rounds: Vec<&'a Run>,
    pub run: Run,
}

/// In a comparison, each side has its own columns. In a capacity search, only the two trials at the
/// boundary have columns.
pub(crate) fn columns(results: &Results) -> Vec<Column<'_>> {
    let sides = match (&results.comparison, &results.capacity) {
        (Some(it), _) => {
            vec![(Some("old"), results.rounds_of(&it.old_runs)), (Some("new"), results.rounds())]
        }
        (_, Some(search)) => {
            let last = search.trials.last().filter(|_| search.boundary.is_empty());
            let runs = search.at_boundary().chain(last).flat_map(|it| results.runs_of(it));
            vec![(None, results.rounds_of(runs))]
        }
        _ => vec![(None, results.rounds())],
    };
    let mut all: Vec<(Option<&str>, Rounds)> = sides
        .into_iter()
        .flat_map(|(side, all)| all.into_iter().map(move |it| (side, it)))
        .collect();
    if results.comparison.is_some() {
        all =
            grouped(all, |(_, it)| (it.at.map(format::param), it.merged.variant.clone())).concat();
    }
    let has_variants = results.runs.iter().any(|run| run.variant != results.runs[0].variant);
    let mut variants = IndexSet::new();
    let columns = all.into_iter().map(|(side, Rounds { at, runs, merged: mut run })| {
        if let Some(side) = side {
            run.variant =
                if has_variants { format!("{}, {side}", run.variant) } else { side.into() };
        }
        let value = at.map(format::param);
        Column {
            style: variants.insert_full(side.map_or(run.variant.clone(), str::to_owned)).0,
            at: format::swept(results.sweep.as_deref(), &run.params),
            value,
            is_old: side == Some("old"),
            rounds: runs,
            run,
        }
    });
    columns.collect()
}

/// Each run, with its side if there is a comparison.
pub(crate) fn every_run(results: &Results) -> impl Iterator<Item = (Option<&'static str>, &Run)> {
    let old = results.comparison.iter().flat_map(|it| &it.old_runs).map(|run| (Some("old"), run));
    old.chain(results.runs.iter().map(|run| (results.comparison.as_ref().map(|_| "new"), run)))
}

/// Groups the columns by value of the sweep. Without a sweep there is one group.
pub(crate) fn by_sweep_value<'a>(columns: &'a [Column<'a>]) -> Vec<Vec<&'a Column<'a>>> {
    grouped(columns, |column| column.value.clone())
}

pub(crate) fn grouped<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut groups = IndexMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_values().collect()
}

impl Column<'_> {
    pub(crate) fn label(&self) -> String {
        self.with_sweep_value(self.run.variant.clone())
    }

    /// The label with the variant in quotes, so that in a sentence a variant called "each" is not
    /// read as that word.
    pub(crate) fn quoted(&self) -> String {
        self.with_sweep_value(format!("“{}”", self.run.variant))
    }

    /// The label of one of its rounds.
    pub(crate) fn label_of(&self, round: &Run) -> String {
        match self.rounds.len() {
            1 => self.label(),
            _ => format!("{}, round {}", self.label(), round.round),
        }
    }

    /// Whether every round finished and is valid.
    pub(crate) fn is_trusted(&self) -> bool {
        self.run.verdict <= Verdict::Fail
    }

    fn with_sweep_value(&self, name: String) -> String {
        match &self.at {
            Some(at) if self.run.variant == "default" => at.clone(),
            Some(at) => format!("{name} at {at}"),
            None => name,
        }
    }
}

/// Every latency that has samples or should have had some. Audited ones come first, and set-up
/// latencies such as `connect` last.
pub(crate) fn latency_names(columns: &[Column]) -> Vec<String> {
    names_in(&columns.iter().map(|column| &column.run).collect::<Vec<_>>())
}

fn names_in(runs: &[&Run]) -> Vec<String> {
    let runs = || runs.iter();
    let mut names: IndexSet<String> = IndexSet::new();
    for run in runs() {
        names.extend(
            run.audits().filter(|(_, audit)| audit.expected > 0).map(|(kind, _)| kind.into()),
        );
        names.extend(
            run.counter_totals().filter(|(_, it)| it.sent > 0).map(|(name, _)| name.to_owned()),
        );
        names.extend(
            run.probes.iter().filter(|(_, it)| it.written > 0).map(|(name, _)| name.clone()),
        );
    }
    let sampled = runs().flat_map(|run| &run.latency).filter(|(_, latency)| latency.count > 0);
    names.extend(sampled.map(|(name, _)| name.clone()));
    let mut names: Vec<String> = names.into_iter().collect();
    names.sort_by_key(|name| SET_UP.iter().position(|last| last == name));
    names
}

/// The first latency that a headline reads, or else the first of all.
pub(crate) fn main_latency(results: &Results) -> Option<String> {
    let names = names_in(&results.runs.iter().collect::<Vec<_>>());
    let catalog = Catalog::of(results);
    let figures =
        results.headlines.iter().filter_map(|it| Figure::parse(&it.figure, &catalog).ok());
    let figures: Vec<Figure> = figures.collect();
    let is_read = |name: &&String| figures.iter().flat_map(Figure::latencies).any(|it| it == *name);
    names.iter().find(is_read).or(names.first()).cloned()
}
