//! Stamps, the delivery audit, counters and recorders. No sockets and no clock: times are given.
//!
//! A [`Member`] judges each arrival at one user. The [`Ledger`] numbers stamps and knows how many
//! users each is owed to. The [`Book`] follows each stamp until all of them have it. Stamps
//! from other machines are [`foreign`].

mod book;
mod counter;
pub mod foreign;
mod journal;
mod ledger;
mod member;
mod outage;
mod recorder;
mod stamp;
mod subscription;

pub use book::{Book, Followed, Unfinished};
pub use counter::{Standing, Tally, Watcher};
pub use journal::{Journal, Published};
pub use ledger::{Ledger, StreamId};
pub use member::{Arrival, Member};
pub use outage::Outage;
pub use recorder::Latencies;
pub use stamp::{Name, STAMP_LENGTH, Stamp, Stamper};

pub const MAX_KINDS: usize = 16;

#[cfg(test)]
mod tests;
