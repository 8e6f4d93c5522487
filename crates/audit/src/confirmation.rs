//! Finds the stamps that the server may never have accepted. Those are owed to nobody, so they are
//! not counted as lost.
//!
//! A stamp is unconfirmed if no machine saw it, and one of two things happened. Either its step
//! failed. Or it was sent with no acknowledgement on a connection that then dropped, and nobody saw
//! any later stamp from that connection.

use std::collections::VecDeque;
use std::ops::Range;

use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::stamp::{Stamp, StampId};
use super::{MAX_OPEN, WINDOW_US};

/// What a user sent this shortly before it cut its connection may never have reached the server.
const LAST_MOMENT_US: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Unseen {
    pub id: StampId,
    pub stamp: Stamp,
    /// The send was cut off because its user went offline, which is no fault of the server.
    pub is_excused: bool,
}

#[derive(Default)]
pub(crate) struct Confirmation {
    /// The stamps seen by this machine, or by another machine that has said so.
    seen: RangeSet<StampId>,
    /// For each open connection, the stamps sent on it with no acknowledgement, and when each was
    /// sent.
    unacknowledged: FxHashMap<u64, VecDeque<(StampId, Stamp, u64)>>,
    held: usize,
    tidy_at: usize,
    /// Lists of stamps that may be unconfirmed. Each holds the last stamps sent on a connection
    /// that has ended, or the one stamp of a failed step. If any stamp of a list is seen, the
    /// server must also have had those before it.
    tails: Vec<VecDeque<Unseen>>,
    /// Other machines' stamps that those machines have reported as unconfirmed.
    remote: RangeSet<StampId>,
}

impl Confirmation {
    pub(crate) fn see(&mut self, ids: Range<StampId>) {
        self.seen.insert(ids);
    }

    pub(crate) fn seen_among(&self, ids: &Range<StampId>) -> impl Iterator<Item = Range<StampId>> {
        self.seen.overlapping(ids).map(|seen| seen.start.max(ids.start)..seen.end.min(ids.end))
    }

    pub(crate) fn sent_unacknowledged(
        &mut self,
        connection: u64,
        id: StampId,
        stamp: Stamp,
        at_us: u64,
    ) {
        self.unacknowledged.entry(connection).or_default().push_back((id, stamp, at_us));
        self.held += 1;
    }

    pub(crate) fn step_failed(&mut self, unseen: Unseen) {
        self.tails.push([unseen].into());
    }

    /// Records that a connection has ended. `cut_us` is when the user cut it, or None if it
    /// dropped.
    pub(crate) fn connection_ended(&mut self, connection: u64, cut_us: Option<u64>) {
        let Some(stamps) = self.unacknowledged.remove(&connection) else { return };
        self.held -= stamps.len();
        let from_us = cut_us.map_or(0, |cut_us| cut_us.saturating_sub(LAST_MOMENT_US));
        let tail = stamps.into_iter().filter(|(.., sent_us)| *sent_us >= from_us);
        let is_excused = cut_us.is_some();
        self.tails.push(tail.map(|(id, stamp, _)| Unseen { id, stamp, is_excused }).collect());
    }

    /// Adds stamps that another machine reports as unconfirmed. If `is_final`, they replace all
    /// that it has reported before.
    pub(crate) fn add_remote(&mut self, origin: u32, ids: Vec<Range<StampId>>, is_final: bool) {
        if is_final {
            let first_of = |origin| StampId { origin, stream: 0, number: 0 };
            self.remote.remove(first_of(origin)..first_of(origin + 1));
        }
        self.remote.extend(ids);
    }

    /// Returns this machine's stamps that are still unconfirmed, sorted by id and without repeats.
    pub(crate) fn review(&mut self) -> Vec<Unseen> {
        self.tails.retain_mut(|tail| {
            let last_seen = tail.iter().rposition(|it| self.seen.contains(&it.id));
            tail.drain(..last_seen.map_or(0, |place| place + 1));
            !tail.is_empty()
        });
        let mut own: Vec<Unseen> = self.tails.iter().flatten().copied().collect();
        own.sort_by_key(|it| (it.id, it.is_excused));
        own.dedup_by_key(|it| it.id);
        own
    }

    /// Whether a stamp of any machine is unconfirmed. `own` is the result of [`Self::review`].
    pub(crate) fn is_unconfirmed(&self, own: &[Unseen], id: &StampId) -> bool {
        own.binary_search_by_key(id, |it| it.id).is_ok()
            || self.remote.contains(id) && !self.seen.contains(id)
    }

    /// Bounds memory by forgetting the open connections' stamps that have been confirmed. If there
    /// are too many, it forgets old unconfirmed ones too.
    pub(crate) fn tidy(&mut self, now_us: u64) {
        if self.held < self.tidy_at {
            return;
        }
        let oldest_us = if self.held < MAX_OPEN { 0 } else { now_us.saturating_sub(WINDOW_US) };
        self.unacknowledged.retain(|_, stamps| {
            let is_past =
                |(id, _, sent_us): &(_, _, u64)| *sent_us < oldest_us || self.seen.contains(id);
            let past = stamps.iter().rposition(is_past).map_or(0, |place| place + 1);
            self.held -= stamps.drain(..past).len();
            !stamps.is_empty()
        });
        self.tidy_at = 2 * self.held;
    }
}
