//! Single messages, with all that it takes to find them in the server's logs.

use super::{Cell, Table, Tone, row};
use crate::column::Column;
use crate::text::shortened;
use chatstorm_core::format::{count, duration};
use chatstorm_core::result::{Trace, Traces, Who};

/// With several variants, each gets only its first few rows.
const SHARED_ROWS: usize = 3;

pub(crate) fn slowest(columns: &[Column]) -> Table {
    let head = ["variant", "took", "sent at", "channel", "sender", "last receiver", "stamp"];
    of(
        "Slowest deliveries",
        &head,
        columns,
        |it| &it.slowest,
        |it| it.latency_us.map(duration).unwrap_or_default().into(),
    )
}

pub(crate) fn lost(columns: &[Column]) -> Table {
    let head = ["variant", "missed", "sent at", "channel", "sender", "never reached", "stamp"];
    of(
        "Lost deliveries",
        &head,
        columns,
        |it| &it.lost,
        |it| Cell::toned(format!("{} of {}", count(it.missing), count(it.audience)), Tone::Bad),
    )
}

fn of(
    title: &'static str,
    head: &[&'static str],
    columns: &[Column],
    list: fn(&Traces) -> &Vec<Trace>,
    size: fn(&Trace) -> Cell,
) -> Table {
    let mut table = Table::new(title, head, &[]);
    let most = if columns.len() > 2 { SHARED_ROWS } else { Traces::MOST };
    let who = |it: &Who| format!("{}[{}]", it.group, it.index);
    for column in columns {
        for it in list(&column.run.traces).iter().take(most) {
            let channel = shortened(&it.channel, 60);
            let channel =
                if it.kind == "delivery" { channel } else { format!("{channel} ({})", it.kind) };
            let receivers = it.receivers.iter().map(who).collect::<Vec<_>>().join(", ");
            table.rows.push(row![
                column,
                size(it),
                it.sent_at.as_str(),
                channel,
                who(&it.sender),
                receivers,
                it.stamp.as_str()
            ]);
        }
    }
    table.without_lone_variant(columns)
}
