//! Every count that a run stores, with how gates, reports and the exporter treat it.
//!
//! To add a count, add a field here with `#[serde(default)]`. The methods that may stand in the
//! braces after a field are explained in `fields.rs`.

use super::Unit;
use super::fields::{Merge, Metric, Shown, figures};

const FAULTS: Metric = Metric::counter(
    "faults",
    "Deliveries that were repeated, out of order, leaked, altered or only in history",
);
const FRAMES: Metric = Metric::counter("frames", "Frames, as the users saw them");
const BYTES: Metric = Metric::counter("bytes", "Bytes of frames and HTTP bodies");

figures! {
    /// The audit of one kind of stamp. `expected`, `delivered`, `lost` and `reordered` count pairs
    /// of a stamp and a listener.
    pub struct Delivery {
        pub published: u64 {},
        pub unconfirmed: u64 {
            fault("message", "{of} unconfirmed"),
            known_at_end(),
            column_after("lost"),
            gate_after("misdelivered"),
        },
        pub expected: u64 { positive() },
        pub delivered: u64 {
            exported(Metric::counter("delivered", "Stamps that reached a listener")),
        },
        pub lost: u64 {
            fault("delivery", "{of} lost ({share}), which the percentiles leave out"),
            out_of(|it| it.expected),
            missing_samples(),
            exported(Metric::gauge("lost", "Deliveries owed for longer than the drain")),
        },
        pub duplicated: u64 { fault("delivery", "{of} duplicated"), exported(FAULTS) },
        pub reordered: u64 { fault("delivery", "{of} out of order"), exported(FAULTS) },
        pub misdelivered: u64 { fault("delivery", "{of} leaked"), exported(FAULTS) },
        #[serde(default)]
        pub altered: u64 {
            fault("delivery", "{of} altered"),
            shown(Shown::IfAny),
            exported(FAULTS),
        },
        #[serde(default)]
        pub diverged: u64 {
            fault("delivery", "{of} in another order than others saw"),
            shown(Shown::IfAny),
            exported(FAULTS),
        },
        #[serde(default)]
        pub backfilled: u64 {
            fault("delivery", "{of} only in history, and never live"),
            shown(Shown::IfAny),
            exported(FAULTS),
        },
        /// Pairs that fell between a user's `disconnect` and its next `listen`, and so were not
        /// checked.
        #[serde(default)]
        pub unaudited: u64 { shown(Shown::IfAny) },
    }
}

figures! {
    /// The audit of a number on the server that some users increase (`bump`) and others `watch`.
    pub struct Counter {
        /// Bumps whose step succeeded.
        pub sent: u64 {},
        /// Bumps whose step failed: the server may or may not have counted them.
        pub unconfirmed: u64 { highlighted() },
        /// Watchers whose last value was below `from + sent`.
        pub behind: u64 {
            fault("watcher", " of {name} ended behind"),
            out_of(|it| it.watchers),
            missing_samples(),
        },
        /// Watchers whose last value was above `from + sent + unconfirmed`.
        pub ahead: u64 { fault("watcher", " of {name} ended ahead"), out_of(|it| it.watchers) },
        pub watchers: u64 { positive(), column_after("sent") },
        /// The counter's value before the first bump.
        pub from: i64 { merged_by(Merge::First), shown(Shown::Never) },
    }
}

figures! {
    /// Writes that were polled for until they became visible. The time that this took is stored as
    /// the latency with the probe's name.
    pub struct Probe {
        pub written: u64 {},
        pub shown: u64 {},
        pub never_shown: u64 {
            fault("write", " never showed in {name}"),
            out_of(|it| it.written),
            missing_samples(),
        },
        pub polls: u64 {},
        /// The time between polls. A latency sample may be too long by this much.
        pub interval_us: u64 {
            unit(Unit::Microseconds),
            merged_by(Merge::Largest),
            headed("polled every"),
            not_in_gates(),
        },
    }
}

figures! {
    /// What the users sent and received. `frames_in` and `frames_out` count the protocol's
    /// messages, not its heartbeats. The bytes are those of these frames and of HTTP bodies.
    pub struct Traffic {
        /// Chat connections opened.
        pub connections: u64 {
            not_in_csv(),
            exported(Metric::counter("connections", "Chat connections opened")),
        },
        pub frames_in: u64 { exported(FRAMES.labelled("direction", "in")) },
        pub frames_out: u64 { exported(FRAMES.labelled("direction", "out")) },
        pub bytes_in: u64 { unit(Unit::Bytes), exported(BYTES.labelled("direction", "in")) },
        pub bytes_out: u64 { unit(Unit::Bytes), exported(BYTES.labelled("direction", "out")) },
        /// HTTP requests sent.
        pub requests: u64 { exported(Metric::counter("requests", "HTTP requests sent")) },
        /// TCP connections that the target accepted, for chat or for HTTP.
        pub sockets: u64 { shown(Shown::Never), not_in_csv() },
    }
}

figures! {
    /// Dropped connections in groups that have `reconnect`, and how the attempts to return went.
    pub struct Reconnects {
        /// `drops + failed_attempts`.
        pub total: u64 { shown(Shown::Never) },
        pub drops: u64 {
            exported(Metric::counter("drops", "Connections that dropped and were tried again")),
        },
        pub failed_attempts: u64 {},
        pub recovered: u64 {},
        pub gave_up: u64 { highlighted() },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::{Field, Figures};

    fn names<Of: Figures>(fields: impl Iterator<Item = &'static Field<Of>>) -> String {
        Vec::from_iter(fields.map(|field| field.name)).join(" ")
    }

    #[test]
    fn gates_and_columns_each_keep_their_own_order() {
        let gates = "lost duplicated reordered misdelivered unconfirmed altered";
        assert!(names(Delivery::faults()).starts_with(gates));
        let columns = "published expected delivered lost unconfirmed duplicated";
        assert!(names(Delivery::in_report_order()).starts_with(columns));
        assert!(names(Counter::in_report_order()).starts_with("sent watchers unconfirmed behind"));
    }

    #[test]
    fn merging_sums_counts_but_not_settings() {
        let mut counter = Counter { sent: 2, from: -5, ..Counter::default() };
        counter.merge(&Counter { sent: 3, ahead: 1, from: 9, ..Counter::default() });
        assert_eq!(counter, Counter { sent: 5, ahead: 1, from: -5, ..Counter::default() });

        let mut probe = Probe { polls: 1, interval_us: 100, ..Probe::default() };
        probe.merge(&Probe { polls: 2, interval_us: 300, ..Probe::default() });
        assert_eq!((probe.polls, probe.interval_us), (3, 300));
    }
}
