//! The figures that a report compares first.

use super::column::{Column, latency_names};
use crate::format::quantity;
use crate::result::{Results, Unit};
use crate::verdict::{Catalog, Figure};

pub struct Headline {
    pub label: String,
    pub name: String,
    /// None when no run produced what it names.
    figure: Option<Figure>,
    /// Those that it compares. Empty means all.
    pub variants: Vec<String>,
}

/// The scenario's own, or else the main latency and the traffic.
pub fn headlines(results: &Results, columns: &[Column]) -> Vec<Headline> {
    let catalog = Catalog::of(results);
    let headline = |label: &str, name: &str| Headline {
        label: label.to_owned(),
        name: name.to_owned(),
        figure: Figure::parse(name, &catalog).ok(),
        variants: Vec::new(),
    };
    if !results.headlines.is_empty() {
        let own = results.headlines.iter().map(|own| Headline {
            variants: own.variants.clone(),
            ..headline(&own.label, &own.figure)
        });
        return own.collect();
    }
    let mut chosen = Vec::new();
    if let Some(main) = latency_names(columns).first() {
        chosen.extend(
            ["p50", "p99"].map(|p| headline(&format!("{main} {p}"), &format!("{main}.{p}"))),
        );
    }
    let traffic = [("frames received", "traffic.frames_in"), ("requests", "traffic.requests")];
    let any = |it: &Headline| columns.iter().any(|column| it.value(column) > Some(0.0));
    chosen.extend(traffic.map(|(label, name)| headline(label, name)).into_iter().find(any));
    chosen
}

impl Headline {
    /// The columns of the variants that it compares.
    pub fn among<'a>(&self, columns: &[&'a Column<'a>]) -> Vec<&'a Column<'a>> {
        columns.iter().copied().filter(|column| self.compares(column)).collect()
    }

    pub fn compares(&self, column: &Column) -> bool {
        self.variants.is_empty() || self.variants.contains(&column.run.variant)
    }

    pub fn value(&self, column: &Column) -> Option<f64> {
        self.figure.as_ref().filter(|_| self.compares(column))?.value(&column.run)
    }

    pub fn unit(&self) -> Unit {
        self.figure.as_ref().map_or(Unit::Count, Figure::unit)
    }

    pub fn shown(&self, column: &Column) -> String {
        self.value(column).map_or("no value".to_owned(), |value| quantity(value, self.unit()))
    }

    /// The names of the latencies that it reads.
    pub fn latencies(&self) -> Vec<&str> {
        self.figure.iter().flat_map(Figure::latencies).collect()
    }
}
