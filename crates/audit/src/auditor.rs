//! One thread's part of the audit. The thread's members and watchers record their deliveries,
//! faults and latencies here, and the thread takes them out as a journal with each slice.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::channels::LocalStream;
use super::clues::{Clues, Example};
use super::counter::CounterId;
use super::journal::Journal;
use super::remote::RemoteStamps;
use super::shared::Audit;
use super::stamp::{Stamp, StampId, Stream};
use chatstorm_core::result::{Delivery, Fault, Latencies, Precision};

/// How many frames are kept for each journal, in case one is later needed as the example of a
/// fault.
const FRAMES_PER_JOURNAL: u32 = 16;

pub struct Auditor {
    pub(super) audit: Arc<Audit>,
    pub latencies: Latencies,
    /// When a stamp or a counter's value last arrived, whether or not it was owed.
    pub last_arrival_us: u64,
    /// When something that was owed last came.
    pub last_progress_us: u64,
    pub(super) journal: Journal,
    pub(super) remote: RemoteStamps,
    /// The users that have something to judge once more news has come.
    pub(super) waiting: FxHashSet<u32>,
    pub(super) counters: FxHashMap<Box<str>, CounterId>,
    /// This thread knows of every stamp that any machine sent before this time.
    pub(super) known_us: u64,
    /// Samples that ended before this time are dropped. Once the warmup is over, this is its end,
    /// so that warmup samples which waited for news are not counted as part of the run.
    timed_from_us: u64,
    channels: FxHashMap<Box<str>, LocalStream>,
    /// The faults, each with its kind of stamp, for which this thread has given an example.
    shown: Vec<(Fault, usize)>,
    frames_kept: u32,
}

impl Auditor {
    pub fn new(audit: Arc<Audit>, thread: usize) -> Self {
        let counts = vec![Delivery::default(); audit.settings.deliveries.len()];
        Self {
            latencies: Latencies::new(audit.settings.latencies, Precision::Run),
            last_arrival_us: 0,
            last_progress_us: 0,
            journal: Journal { thread, counts, ..Journal::default() },
            remote: RemoteStamps::default(),
            waiting: FxHashSet::default(),
            counters: FxHashMap::default(),
            known_us: if audit.is_alone() { u64::MAX } else { 0 },
            timed_from_us: 0,
            channels: FxHashMap::default(),
            shown: Vec::new(),
            frames_kept: 0,
            audit,
        }
    }

    /// Takes in other machines' news. Returns the users whose members and watchers must now
    /// `catch_up`.
    pub fn read_news(&mut self, now_us: u64) -> Vec<u32> {
        let mailbox = &self.audit.updates[self.journal.thread];
        let updates = std::mem::take(&mut *mailbox.lock().expect("never poisoned"));
        let Some(last) = updates.last() else { return Vec::new() };
        self.known_us = last.known_us;
        updates.iter().for_each(|update| self.remote.replay(update, &mut self.journal));
        let warmup_us = self.audit.warm_us();
        self.timed_from_us = if now_us >= warmup_us { warmup_us } else { 0 };
        self.waiting.drain().collect()
    }

    /// The time up to which this thread knows of every stamp that any machine sent.
    pub fn known_us(&self, now_us: u64) -> u64 {
        self.known_us.min(now_us)
    }

    pub fn take_journal(&mut self, now_us: u64) -> Journal {
        let next = Journal {
            thread: self.journal.thread,
            counts: vec![Delivery::default(); self.journal.counts.len()],
            clues: self.journal.clues.clone(),
            ..Journal::default()
        };
        self.frames_kept = 0;
        Journal { known_us: self.known_us(now_us), ..std::mem::replace(&mut self.journal, next) }
    }

    pub fn clues(&mut self) -> &mut Clues {
        &mut self.journal.clues
    }

    /// Records that the server or the network ended a connection. The last stamps sent on it may
    /// never have reached the server.
    pub fn connection_dropped(&mut self, connection: u64) {
        self.journal.ended_connections.push((connection, None));
    }

    /// Records that a user cut its own connection. The server is not blamed for the stamps that
    /// were sent just before the cut.
    pub fn connection_cut(&mut self, connection: u64, now_us: u64) {
        self.journal.ended_connections.push((connection, Some(now_us)));
    }

    /// The streams of a channel: one for each kind of stamp, in order.
    pub fn streams(&mut self, channel: &str) -> impl Iterator<Item = Stream> + use<> {
        self.local_streams(channel).map(|local| local.stream)
    }

    pub(super) fn local_streams(
        &mut self,
        channel: &str,
    ) -> impl Iterator<Item = LocalStream> + use<> {
        let first = match self.channels.get(channel) {
            Some(first) => *first,
            None => {
                *self.channels.entry(channel.into()).or_insert(self.audit.channels.open(channel))
            }
        };
        (0..self.journal.counts.len()).map(move |kind| first.of_kind(kind))
    }

    #[inline]
    pub(super) fn counts(&mut self, stream: Stream) -> &mut Delivery {
        &mut self.journal.counts[self.audit.kind(stream)]
    }

    #[inline]
    pub(super) fn is_timed(&self, ended_us: u64) -> bool {
        ended_us >= self.timed_from_us
    }

    #[inline]
    pub(super) fn sample(&mut self, latency: usize, since_us: u64, until_us: u64) {
        if self.is_timed(until_us) {
            self.latencies.record(latency, until_us.saturating_sub(since_us));
        }
    }

    /// Records that a user saw the stamp, which proves that the server accepted it.
    pub(super) fn sight(&mut self, id: StampId) {
        self.journal.sightings.entry(id).or_default();
    }

    /// Records a delivery, and its latency from `timed_from_us`. That is None, and no latency is
    /// recorded, if the message was late because the receiver was offline or had paused its
    /// reading.
    #[inline]
    pub(super) fn deliver(
        &mut self,
        id: StampId,
        user: u32,
        timed_from_us: Option<u64>,
        at_us: u64,
    ) {
        let kind = self.audit.kind(id.stream);
        self.journal.counts[kind].delivered += 1;
        self.last_progress_us = self.last_progress_us.max(at_us);
        let sighting = self.journal.sightings.entry(id).or_default();
        sighting.deliveries += 1;
        if let Some(due_us) = timed_from_us {
            sighting.time(user, at_us.saturating_sub(due_us));
            self.sample(self.audit.settings.deliveries[kind], due_us, at_us);
        }
    }

    pub(super) fn wants_example(&self, fault: Fault, stamp: &Stamp) -> bool {
        !self.shown.contains(&(fault, self.audit.kind(stamp.stream)))
    }

    /// Counts cases of a fault. `example` is called only for the first case of each fault and kind.
    #[cold]
    pub(super) fn fault(
        &mut self,
        fault: Fault,
        stamp: &Stamp,
        cases: u64,
        example: impl FnOnce() -> Example,
    ) {
        *self.counts(stamp.stream).count_of(fault).expect("a fault of stamps") += cases;
        if self.wants_example(fault, stamp) {
            self.shown.push((fault, self.audit.kind(stamp.stream)));
            self.journal.examples.push(example());
        }
    }

    /// Returns the frame to keep for an example, or None if this journal already has its share of
    /// frames.
    pub(super) fn keep_frame(
        &mut self,
        frame: impl FnOnce() -> Option<Box<str>>,
    ) -> Option<Box<str>> {
        self.frames_kept = self.frames_kept.saturating_add(1);
        (self.frames_kept <= FRAMES_PER_JOURNAL).then(frame).flatten()
    }
}
