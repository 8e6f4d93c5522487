//! What the audit notes beside its counts, so that a report can show a fault and guess its cause.

use serde::{Deserialize, Serialize};

use super::Device;
use super::stamp::Stamp;
use chatstorm_core::result::Fault;

/// One case of a fault.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    pub fault: Fault,
    pub stamp: Stamp,
    /// None for a fault of the message as a whole.
    pub receiver: Option<u32>,
    /// The frame as it arrived or, where none did, as it was sent.
    pub frame: Option<Box<str>>,
    pub circumstance: Circumstance,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Circumstance {
    #[default]
    Plain,
    /// It came in one frame with other stamps.
    InBatch,
    /// It was sent before the device came back from a drop or from being offline.
    Replayed,
    /// The receiver had once listened on the channel.
    AfterLeaving,
    /// This many of the message's listeners never got it.
    Missed { missing: u64, audience: u32 },
    /// This many listeners of one machine never got the message. Only its stream and time are
    /// known.
    MissedOn { missing: u64, machine: u32 },
}

/// Signs of why messages may have been lost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clues {
    /// Some stamp was readable in some frame.
    pub was_readable: bool,
    /// The `decode` option that would have revealed a stamp. It is looked for only while no stamp
    /// has been readable.
    pub encoding: Option<String>,
    /// A frame held the start of a stamp, and not the whole.
    pub was_damaged: bool,
    /// A stamp that was owed came only where `match` or `at` did not look.
    pub was_unmatched: bool,
    /// A stamp reached a listening user, but on a connection that does not listen on that channel.
    pub came_by_another_connection: bool,
    /// A stamp came after its listener had given up waiting for it.
    pub came_late: bool,
    /// A device never got something that was sent while it was away.
    pub was_missed_while_away: bool,
    /// A device got none of the stamps that were sent after it had come back.
    pub was_silent_after_return: bool,
    /// A user, and a device of it that got nothing while another one did.
    pub silent_device: Option<(u32, Device)>,
}

impl Clues {
    pub(super) fn add(&mut self, other: Clues) {
        self.was_readable |= other.was_readable;
        self.encoding = self.encoding.take().or(other.encoding);
        self.was_damaged |= other.was_damaged;
        self.was_unmatched |= other.was_unmatched;
        self.came_by_another_connection |= other.came_by_another_connection;
        self.came_late |= other.came_late;
        self.was_missed_while_away |= other.was_missed_while_away;
        self.was_silent_after_return |= other.was_silent_after_return;
        self.silent_device = self.silent_device.or(other.silent_device);
    }
}
