//! The choice of tables for the terminal and for `summary.md`.

use super::column::Column;
use super::tables::{Table, figures, gates};
use super::{capacity, comparison};
use chatstorm_core::result::Results;

/// Tables with no rows are left out.
pub(crate) fn tables(results: &Results, columns: &[Column]) -> Vec<Table> {
    let tables = [
        figures::latency(columns),
        figures::audit(columns),
        figures::counters(columns),
        figures::probes(columns),
        figures::recorded(columns),
        figures::reconnects(columns),
        figures::traffic(columns),
        figures::server(columns),
        figures::errors(columns),
        gates::table(results, columns),
    ];
    let trials = results.capacity.as_ref().map(|it| capacity::table(results, it));
    let tables =
        tables.into_iter().chain(trials).chain(results.comparison.as_ref().map(comparison::table));
    tables.filter(|table| !table.rows.is_empty()).collect()
}
