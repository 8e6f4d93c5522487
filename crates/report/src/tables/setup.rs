//! The tables of the run's settings, and of the generator's own lag and resource use.

use indexmap::IndexSet;

use super::{Cell, Table, Tone, row};
use crate::column::{Column, grouped};
use crate::text::{percentage, shortened};
use chatstorm_core::format::{self, bytes, duration};
use chatstorm_core::result::{Generator, Results, Run};

pub(crate) fn generator(columns: &[Column]) -> Table {
    let numbers = ["lag p99", "worst lag", "max_lag", "threads", "busy", "peak memory"];
    let mut table = Table::new("Generator", &["variant"], &numbers);
    for column in columns {
        let it = &column.run.generator;
        let tone = if it.lag_p99_us > it.max_lag_us { Tone::Bad } else { Tone::Plain };
        let allowed = if it.max_lag_us > Generator::DEFAULT_MAX_LAG_US {
            Cell::toned(duration(it.max_lag_us) + " (raised)", Tone::Warning)
        } else {
            duration(it.max_lag_us).into()
        };
        let threads = it.threads as u64;
        table.rows.push(row![
            column,
            Cell::toned(duration(it.lag_p99_us), tone),
            duration(it.lags().map(|lag| lag.max_us).max().unwrap_or(0)),
            allowed,
            threads,
            percentage(it.cpu_us, column.run.duration_us.saturating_mul(threads)),
            bytes(it.peak_rss_bytes),
        ]);
    }
    table.tidied(columns)
}

pub(crate) fn workers(columns: &[Column]) -> Table {
    let numbers =
        ["users", "threads", "CPU", "peak memory", "clock offset", "drift", "uncertainty"];
    let mut table = Table::new("Workers", &["variant", "worker", "machine"], &numbers);
    let signed =
        |us: i64| format!("{}{}", if us < 0 { "−" } else { "" }, duration(us.unsigned_abs()));
    for (column, it) in
        columns.iter().flat_map(|column| column.run.workers.iter().map(move |it| (column, it)))
    {
        let name = format!("{} on {}", it.index, shortened(&it.host, 64));
        let at_the_end = |text: String| if it.lost.is_some() { String::new() } else { text };
        table.rows.push(row![
            column,
            if it.lost.is_some() { Cell::toned(name + " (lost)", Tone::Bad) } else { name.into() },
            format::machine(&it.machine),
            it.users,
            it.threads as u64,
            at_the_end(duration(it.cpu_us)),
            at_the_end(bytes(it.peak_rss_bytes)),
            signed(it.clock_offset_us),
            at_the_end(signed(it.clock_drift_us)),
            duration(it.clock_uncertainty_us),
        ]);
    }
    table.without_lone_variant(columns)
}

pub(crate) fn params(results: &Results, columns: &[Column]) -> Table {
    let mut table = Table::new("Params", &["param", "value"], &[]);
    let names: IndexSet<&String> = columns.iter().flat_map(|it| it.run.params.keys()).collect();
    for name in names {
        let value = |run: &Run| run.params.get(name).map_or("not set".to_owned(), format::param);
        let swept = results.sweep.as_ref() == Some(name);
        table.rows.push(row![name.as_str(), per_variant(columns, value, !swept)]);
    }
    table
}

pub(crate) fn circumstances(results: &Results, columns: &[Column]) -> Table {
    let mut table = Table::new("Circumstances", &["setting", "value"], &[]);
    table.rows = vec![
        row!["target", per_variant(columns, |run| run.target.clone(), true)],
        row!["protocol", per_variant(columns, |run| run.protocol.clone(), true)],
        row!["started", results.started_at.as_str()],
        row!["seed", results.seed.to_string()],
        row!["machine", format::machine(&results.machine)],
        row!["chatstorm", results.version.as_str()],
    ];
    table
}

/// The value, if all columns agree. Otherwise each distinct value, followed by the variants that
/// had it if `whose` is set.
fn per_variant(columns: &[Column], value: impl Fn(&Run) -> String, whose: bool) -> String {
    let alike = grouped(columns, |column| value(&column.run));
    let shown = |columns: &Vec<&Column>| {
        let value = shortened(&value(&columns[0].run), 200);
        let variants: IndexSet<&str> = columns.iter().map(|it| it.run.variant.as_str()).collect();
        if whose && alike.len() > 1 {
            format!("{value} ({})", Vec::from_iter(variants).join(", "))
        } else {
            value
        }
    };
    alike.iter().map(shown).collect::<Vec<_>>().join("; ")
}
