//! The slowest and the lost messages, in the terms of a server's logs.

use std::time::Duration;

use super::examples::kind_name;
use super::shared::Shared;
use crate::measure::{Book, Followed};
use crate::result::{Trace, Traces, Who};

pub fn traces(book: &Book, shared: &Shared, lost_until_us: u64) -> Traces {
    let who = |id: u32| {
        let id = u64::from(id);
        let group = shared.plan.groups.iter().rfind(|group| group.first_id <= id);
        let group = group.expect("the first group starts at 0");
        Who { id, group: group.name.clone(), index: id - group.first_id }
    };
    let trace = |it: Followed| Trace {
        kind: kind_name(shared, &it.stamp).to_owned(),
        channel: shared.ledger.channel(it.stamp.stream).to_string(),
        stamp: shared.write(&it.stamp),
        sent_at: wall_time(shared, it.stamp.due_us),
        sender: who(it.stamp.sender),
        receivers: it.receivers.into_iter().map(who).collect(),
        audience: it.audience.into(),
        missing: it.missing,
        latency_us: it.latency_us,
    };
    let lost = book.first_lost(lost_until_us);
    Traces {
        slowest: book.slowest().into_iter().map(trace).collect(),
        lost: lost.into_iter().map(trace).collect(),
    }
}

/// A time of the run as RFC 3339, in UTC.
pub fn wall_time(shared: &Shared, at_us: u64) -> String {
    humantime::format_rfc3339_millis(shared.began + Duration::from_micros(at_us)).to_string()
}
