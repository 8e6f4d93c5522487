//! What was measured.

use super::{Cell, Table, Tone, row};
use crate::format::{bytes, duration, quantity};
use crate::report::column::{Column, latency_names};
use crate::report::soundness::missing;
use crate::report::text::shortened;
use crate::result::Delivery;

pub fn latency(columns: &[Column]) -> Table {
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

pub fn audit(columns: &[Column]) -> Table {
    type Count = (&'static str, fn(&Delivery) -> u64);
    // Few scenarios can have these, so each gets its column only where there are any.
    let mut rare: Vec<Count> = vec![
        ("altered", |it| it.altered),
        ("diverged", |it| it.diverged),
        ("backfilled", |it| it.backfilled),
        ("unaudited", |it| it.unaudited),
    ];
    rare.retain(|(_, count)| {
        columns.iter().flat_map(|it| it.run.audits()).any(|(_, it)| count(it) > 0)
    });
    let usual = [
        "published",
        "expected",
        "delivered",
        "lost",
        "unconfirmed",
        "duplicated",
        "reordered",
        "misdelivered",
    ];
    let numbers = Vec::from_iter(usual.into_iter().chain(rare.iter().map(|(name, _)| *name)));
    let mut table = Table::new("Delivery audit", &["kind", "variant"], &numbers);
    for column in columns {
        for (kind, it) in column.run.audits() {
            let mut row = row![kind, column, it.published, it.expected, it.delivered];
            row.extend(
                [it.lost, it.unconfirmed, it.duplicated, it.reordered, it.misdelivered]
                    .map(Cell::fault),
            );
            row.extend(rare.iter().map(|(name, count)| match *name {
                "unaudited" => count(it).into(),
                _ => Cell::fault(count(it)),
            }));
            table.rows.push(row);
        }
    }
    table.tidied(columns)
}

pub fn counters(columns: &[Column]) -> Table {
    let numbers = ["sent", "watchers", "unconfirmed", "behind", "ahead"];
    let mut table = Table::new("Counters", &["counter", "variant"], &numbers);
    for column in columns {
        for (name, it) in column.run.counter_totals() {
            let mut row = row![name, column, it.sent, it.watchers];
            row.extend([it.unconfirmed, it.behind, it.ahead].map(Cell::fault));
            table.rows.push(row);
        }
    }
    table.tidied(columns)
}

pub fn probes(columns: &[Column]) -> Table {
    let numbers = ["written", "shown", "never shown", "polls", "polled every"];
    let mut table = Table::new("Probes", &["probe", "variant"], &numbers);
    for column in columns {
        for (name, it) in &column.run.probes {
            let (never, interval) = (Cell::fault(it.never_shown), duration(it.interval_us));
            table.rows.push(row![
                name.as_str(),
                column,
                it.written,
                it.shown,
                never,
                it.polls,
                interval
            ]);
        }
    }
    table.tidied(columns)
}

pub fn reconnects(columns: &[Column]) -> Table {
    let numbers = ["drops", "failed attempts", "recovered", "gave up"];
    let mut table = Table::new("Reconnects", &["variant"], &numbers);
    if columns.iter().any(|column| column.run.reconnects.total > 0) {
        for column in columns {
            let it = column.run.reconnects;
            table.rows.push(row![
                column,
                it.drops,
                it.failed_attempts,
                it.recovered,
                Cell::fault(it.gave_up)
            ]);
        }
    }
    table.tidied(columns)
}

pub fn traffic(columns: &[Column]) -> Table {
    let numbers = [
        "time",
        "users",
        "connections",
        "frames in",
        "frames out",
        "bytes in",
        "bytes out",
        "requests",
        "errors",
    ];
    let mut table = Table::new("Traffic", &["variant"], &numbers);
    for column in columns {
        let (run, it) = (&column.run, column.run.traffic);
        let mut row = row![column, duration(run.duration_us), run.users, it.connections];
        row.extend(row![it.frames_in, it.frames_out, bytes(it.bytes_in), bytes(it.bytes_out)]);
        row.extend(row![it.requests, Cell::fault(run.errors.total)]);
        table.rows.push(row);
    }
    table.tidied(columns)
}

pub fn server(columns: &[Column]) -> Table {
    let mut table = Table::new("Server", &["series", "variant"], &["total", "mean", "max", "last"]);
    for column in columns {
        for (name, it) in &column.run.server {
            let mut row = row![name.as_str(), column];
            if it.points.is_empty() {
                row.extend([
                    Cell::toned("never reported", Tone::Doubtful),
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

pub fn errors(columns: &[Column]) -> Table {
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
