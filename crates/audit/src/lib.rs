//! The audit: who was owed each message and each bump of a counter, and who got it.
//!
//! It has no sockets and no clock. Its callers say what happened and when, in microseconds since
//! the run began, so a test can play a whole run against it at once. `docs/audit.md` has the rules.
//!
//! | Type | There is one for each | It |
//! |---|---|---|
//! | [`Audit`] | machine, shared by its threads | numbers stamps and bumps |
//! | [`Member`], [`Watcher`] | user, and counter that it watches | judges each arrival |
//! | [`Auditor`] | thread | collects those judgements in a [`Journal`] |
//! | [`MachineAudit`] | machine | adds journals up, finds what is lost, and trades [`News`] |
//! | [`RunAudit`] | run | adds the machines' [`Report`]s up to the [`Findings`] |
//!
//! The machine that sends a stamp is its *origin*, and each origin numbers its own stamps. When a
//! listener joins, it learns at once which of its own machine's stamps it is owed. For other
//! machines' stamps, it learns that from the news. A run on one machine has one origin, so nothing
//! in it ever waits for news.
//!
//! A stamp's *audience* is the number of devices that are owed it.

mod absences;
mod auditor;
mod batch;
mod bumping;
mod channels;
mod clues;
mod confirmation;
mod counter;
mod counter_replica;
mod cursor;
mod followed;
mod frame_count;
mod integrity;
mod journal;
mod leaks;
mod machine;
mod member;
mod news;
mod news_queue;
mod outage;
mod outbox;
mod outstanding;
mod receipts;
mod remote;
mod run;
mod shared;
mod stamp;
mod subscription;
mod total_order;
mod user_state;
mod watcher;

pub use auditor::Auditor;
pub use batch::Batch;
pub use clues::{Circumstance, Clues, Example};
pub use counter::{CounterId, CounterOutcome, Miscount};
pub use followed::FollowedStamp;
pub use integrity::digest;
pub use journal::Journal;
pub use leaks::Asking;
pub use machine::{MachineAudit, Report};
pub use member::{Member, Outgoing, Scope, Standing};
pub use news::{Drift, News};
pub use receipts::{Arrival, Interruption, Order, Rules, Source};
pub use run::{Findings, RunAudit};
pub use shared::{Audit, Settings};
pub use stamp::{STAMP_LENGTH, Stamp, Stamper, Stream};
pub use watcher::{Counting, Watcher};

pub const MAX_KINDS: usize = 16;

/// One of a user's connections.
pub type Device = u8;

/// Bounds memory. Once a table holds this many stamps, it no longer keeps an entry for each stamp
/// that is older than [`WINDOW_US`].
const MAX_OPEN: usize = 1 << 16;
const WINDOW_US: u64 = 120_000_000;

#[cfg(test)]
mod simulation;
