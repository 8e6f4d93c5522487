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
}

/// The scenario's own, or else the main latency and the traffic.
pub fn headlines(results: &Results, columns: &[Column]) -> Vec<Headline> {
    let catalog = Catalog::of(results);
    let headline = |label: &str, name: &str| Headline {
        label: label.to_owned(),
        name: name.to_owned(),
        figure: Figure::parse(name, &catalog).ok(),
    };
    if !results.headlines.is_empty() {
        return results.headlines.iter().map(|own| headline(&own.label, &own.figure)).collect();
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
    pub fn value(&self, column: &Column) -> Option<f64> {
        self.figure.as_ref()?.value(&column.run)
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
