//! Describes the slowest and the lost messages so that they can be found in a server's logs.

use std::time::Duration;

use super::shared::Shared;
use chatstorm_audit::{Findings, FollowedStamp};
use chatstorm_core::result::{Trace, Traces, Who};

pub(crate) fn traces(findings: &Findings, shared: &Shared) -> Traces {
    let who = |id: u32| {
        let group = shared.plan.group_of(id);
        Who { id: id.into(), group: group.name.clone(), index: u64::from(id) - group.first_id }
    };
    let trace = |it: &FollowedStamp| Trace {
        kind: shared.kind_name(&it.stamp).to_owned(),
        channel: shared.audit.channel(it.stamp.stream).unwrap_or_default(),
        stamp: shared.audit.stamper.write(&it.stamp),
        sent_at: wall_time(shared, it.stamp.due_us),
        sender: who(it.stamp.sender),
        receivers: it.receivers.iter().copied().map(who).collect(),
        audience: it.audience.into(),
        missing: it.missing,
        latency_us: it.latency_us,
    };
    Traces {
        slowest: findings.slowest.iter().map(trace).collect(),
        lost: findings.lost.iter().map(trace).collect(),
    }
}

/// A time of the run as RFC 3339, in UTC.
pub(crate) fn wall_time(shared: &Shared, at_us: u64) -> String {
    humantime::format_rfc3339_millis(shared.began + Duration::from_micros(at_us)).to_string()
}
