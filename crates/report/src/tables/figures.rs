//! The tables of measurements: latencies, audits, traffic, the server's metrics and errors.

use super::{Cell, Table, Tone, row};
use crate::column::{Column, latency_names};
use crate::soundness::missing;
use crate::text::shortened;
use chatstorm_core::format::{bytes, duration, number, quantity};
use chatstorm_core::result::{Field, Figures, Run, Shown, Unit};

pub(crate) fn latency(columns: &[Column]) -> Table {
    let numbers = ["missing", "samples", "p50", "p90", "p99", "p99.9", "max"];
    let mut table = Table::new("Latency", &["latency", "variant"], &numbers);
    for name in latency_names(columns) {
        for column in columns {
            let missing = missing(&column.run, &name).map_or(Cell::default(), |(text, any)| {
                Cell::toned(text, if any { Tone::Bad } else { Tone::Quiet })
            });
            let latency = column.run.latency.get(&name).filter(|latency| latency.count > 0);
            let mut row = row![name.as_str(), column, missing, latency.map_or(0, |it| it.count)];
            row.extend(match latency {
                Some(it) => [it.p50_us, it.p90_us, it.p99_us, it.p999_us, it.max_us]
                    .map(|us| duration(us).into()),
                None => [(); 5].map(|()| absent()),
            });
            table.rows.push(row);
        }
    }
    table.tidied(columns)
}

pub(crate) fn audit(columns: &[Column]) -> Table {
    by_name("Delivery audit", "kind", columns, |run| {
        run.audits().map(|(kind, audit)| (kind, *audit)).collect()
    })
}

pub(crate) fn counters(columns: &[Column]) -> Table {
    by_name("Counters", "counter", columns, |run| run.counter_totals().collect())
}

pub(crate) fn probes(columns: &[Column]) -> Table {
    by_name("Probes", "probe", columns, |run| {
        run.probes.iter().map(|(name, probe)| (name.as_str(), *probe)).collect()
    })
}

pub(crate) fn recorded(columns: &[Column]) -> Table {
    let numbers = ["count", "min", "p50", "p99", "max", "mean", "sum"];
    let mut table = Table::new("Recorded", &["figure", "variant"], &numbers);
    for column in columns {
        for (name, it) in &column.run.recorded {
            let mut row = row![name.as_str(), column, it.count];
            let values = [0.0, 0.5, 0.99, 1.0].map(|quantile| it.quantile(quantile));
            let values = values.into_iter().chain([it.mean(), Some(it.sum)]);
            row.extend(values.map(|value| value.map_or_else(absent, |it| number(it).into())));
            table.rows.push(row);
        }
    }
    table.tidied(columns)
}

pub(crate) fn reconnects(columns: &[Column]) -> Table {
    let fields = shown_fields(&Vec::from_iter(columns.iter().map(|it| it.run.reconnects)));
    let mut table = Table::new("Reconnects", &["variant"], &[]);
    table.head.extend(fields.iter().map(|field| field.heading()));
    if columns.iter().any(|column| column.run.reconnects.total > 0) {
        for column in columns {
            table.rows.push([row![column], cells(&fields, &column.run.reconnects)].concat());
        }
    }
    table.tidied(columns)
}

pub(crate) fn traffic(columns: &[Column]) -> Table {
    let fields = shown_fields(&Vec::from_iter(columns.iter().map(|it| it.run.traffic)));
    let mut table = Table::new("Traffic", &["variant"], &["time", "users"]);
    table.head.extend(fields.iter().map(|field| field.heading()).chain(["errors".to_owned()]));
    for column in columns {
        let run = &column.run;
        let mut row = row![column, duration(run.duration_us), run.users];
        row.extend(cells(&fields, &run.traffic));
        row.push(Cell::fault(run.errors.total));
        table.rows.push(row);
    }
    table.tidied(columns)
}

/// A table with a row for each variant and each named set of counts that `of_run` finds in it.
fn by_name<Of: Figures>(
    title: &'static str,
    noun: &str,
    columns: &[Column],
    of_run: fn(&Run) -> Vec<(&str, Of)>,
) -> Table {
    let all = columns.iter().flat_map(|column| of_run(&column.run)).map(|(_, counts)| counts);
    let fields = shown_fields(&Vec::from_iter(all));
    let mut table = Table::new(title, &[noun, "variant"], &[]);
    table.head.extend(fields.iter().map(|field| field.heading()));
    for column in columns {
        for (name, counts) in of_run(&column.run) {
            table.rows.push([row![name, column], cells(&fields, &counts)].concat());
        }
    }
    table.tidied(columns)
}

/// The fields that get a column in a table of these rows.
fn shown_fields<Of: Figures>(rows: &[Of]) -> Vec<&'static Field<Of>> {
    let is_shown = |field: &&Field<Of>| match field.column {
        Shown::Always => true,
        Shown::IfAny => rows.iter().any(|counts| field.count(counts) > 0),
        Shown::Never => false,
    };
    Of::in_report_order().filter(is_shown).collect()
}

fn cells<Of>(fields: &[&Field<Of>], counts: &Of) -> Vec<Cell> {
    let cell = |field: &&Field<Of>| match (field.unit, field.count(counts)) {
        (Unit::Count, n) if field.is_highlighted => Cell::fault(n),
        (Unit::Count, n) => n.into(),
        (Unit::Bytes, n) => bytes(n).into(),
        (Unit::Microseconds, us) => duration(us).into(),
    };
    fields.iter().map(cell).collect()
}

pub(crate) fn server(columns: &[Column]) -> Table {
    let mut table = Table::new("Server", &["series", "variant"], &["total", "mean", "max", "last"]);
    for column in columns {
        for (name, it) in &column.run.server {
            let mut row = row![name.as_str(), column];
            if it.points.is_empty() {
                row.extend([
                    Cell::toned("never reported", Tone::Warning),
                    absent(),
                    absent(),
                    absent(),
                ]);
            } else {
                let per = if it.total.is_some() { "/s" } else { "" };
                row.push(it.total.map_or(absent(), |total| quantity(total, it.unit).into()));
                row.extend(
                    [it.mean, it.max, it.last].map(|value| (quantity(value, it.unit) + per).into()),
                );
            }
            table.rows.push(row);
        }
    }
    table.tidied(columns)
}

pub(crate) fn errors(columns: &[Column]) -> Table {
    let mut table =
        Table::new("Errors", &["kind", "variant", "count", "step", "first example"], &[]);
    for column in columns {
        let mut groups: Vec<_> = column.run.errors.groups.iter().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        for it in groups {
            let kind = it.code.map_or(it.kind.to_string(), |code| format!("{} {code}", it.kind));
            let example = shortened(&it.example, 300);
            table.rows.push(row![kind, column, Cell::fault(it.count), it.step.as_str(), example]);
        }
    }
    table.tidied(columns)
}

fn absent() -> Cell {
    Cell::toned("–", Tone::Quiet)
}
