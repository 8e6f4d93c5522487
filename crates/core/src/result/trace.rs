//! Single messages to look up in the server's logs: the slowest, and the first that were lost.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traces {
    /// The slowest messages, slowest first, each with its last receiver.
    pub slowest: Vec<Trace>,
    /// The first lost messages, earliest first, each with some of the listeners that it never
    /// reached.
    pub lost: Vec<Trace>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub kind: String,
    pub channel: String,
    /// The text of the stamp, exactly as it appeared in the message.
    pub stamp: String,
    /// When the message was due to be sent: RFC 3339, in UTC.
    pub sent_at: String,
    pub sender: Who,
    pub receivers: Vec<Who>,
    /// How many listeners should have received the message. `missing` is how many of them did not.
    pub audience: u64,
    pub missing: u64,
    /// The time until the last receiver got the message. None if nobody did.
    pub latency_us: Option<u64>,
}

/// Identifies a user by the values that templates see as `user.id` and `user.index`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Who {
    pub id: u64,
    pub group: String,
    pub index: u64,
}

impl Traces {
    /// The maximum length of each list.
    pub const MOST: usize = 10;

    pub fn merge(&mut self, other: &Traces) {
        self.slowest.extend_from_slice(&other.slowest);
        self.slowest.sort_by_key(|trace| Reverse(trace.latency_us));
        self.slowest.truncate(Self::MOST);
        self.lost.extend_from_slice(&other.lost);
        self.lost.truncate(Self::MOST);
    }
}
