//! The figures that a report compares first.

use super::column::{Column, main_latency};
use chatstorm_core::format::quantity;
use chatstorm_core::result::{Results, Run, Unit};
use chatstorm_verdict::{Catalog, Figure};

pub(crate) struct Headline {
    pub label: String,
    pub name: String,
    /// None if no run produced the figure.
    figure: Option<Figure>,
    /// The variants to compare. Empty means all.
    pub variants: Vec<String>,
}

/// The scenario's own headlines or, if it has none, the main latency and the traffic.
pub(crate) fn usual(results: &Results) -> Vec<Headline> {
    let catalog = Catalog::of(results);
    let headline = |label: &str, name: &str| Headline::new(label, name, &catalog);
    if !results.headlines.is_empty() {
        let own = results.headlines.iter().map(|own| Headline {
            variants: own.variants.clone(),
            ..headline(&own.label, &own.figure)
        });
        return own.collect();
    }
    let mut chosen = Vec::new();
    if let Some(main) = main_latency(results) {
        chosen.extend(
            ["p50", "p99"].map(|p| headline(&format!("{main} {p}"), &format!("{main}.{p}"))),
        );
    }
    let traffic = [("frames received", "traffic.frames_in"), ("requests", "traffic.requests")];
    let any = |it: &Headline| results.runs.iter().any(|run| it.of(run) > Some(0.0));
    chosen.extend(traffic.map(|(label, name)| headline(label, name)).into_iter().find(any));
    chosen
}

/// The headlines to show. A comparison or a capacity search has none, because a bare ratio might
/// seem to contradict its answer.
pub(crate) fn headlines(results: &Results) -> Vec<Headline> {
    if results.comparison.is_some() || results.capacity.is_some() {
        Vec::new()
    } else {
        usual(results)
    }
}

impl Headline {
    /// The columns of the variants that this headline compares.
    pub(crate) fn among<'a>(&self, columns: &[&'a Column<'a>]) -> Vec<&'a Column<'a>> {
        columns.iter().copied().filter(|column| self.compares(column)).collect()
    }

    pub(crate) fn compares(&self, column: &Column) -> bool {
        self.covers(&column.run)
    }

    fn covers(&self, run: &Run) -> bool {
        self.variants.is_empty() || self.variants.contains(&run.variant)
    }

    pub(crate) fn new(label: &str, name: &str, catalog: &Catalog) -> Self {
        let figure = Figure::parse(name, catalog).ok();
        Self { label: label.into(), name: name.into(), figure, variants: Vec::new() }
    }

    pub(crate) fn of(&self, run: &Run) -> Option<f64> {
        self.figure.as_ref().filter(|_| self.covers(run))?.value(run)
    }

    pub(crate) fn value(&self, column: &Column) -> Option<f64> {
        self.of(&column.run)
    }

    pub(crate) fn unit(&self) -> Unit {
        self.figure.as_ref().map_or(Unit::Count, Figure::unit)
    }

    pub(crate) fn shown(&self, column: &Column) -> String {
        self.value(column).map_or("no value".to_owned(), |value| quantity(value, self.unit()))
    }

    /// The names of the latencies that this headline reads.
    pub(crate) fn latencies(&self) -> Vec<&str> {
        self.figure.iter().flat_map(Figure::latencies).collect()
    }
}
