//! What all workers share about channels: each one's next number and how many listen to it.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use indexmap::IndexSet;

/// One kind of stamp on one channel.
pub type StreamId = u32;

const ONE_STAMP: u64 = 1 << 32;

#[derive(Default)]
struct Stream {
    /// The next number above, the listeners below. One word, so that a stamp and a listener always
    /// agree on which came first.
    state: AtomicU64,
    failed: AtomicU32,
}

pub struct Ledger {
    kinds: u32,
    channels: Mutex<IndexSet<Box<str>>>,
    streams: boxcar::Vec<Stream>,
}

impl Ledger {
    pub fn new(kinds: usize) -> Self {
        Self { kinds: kinds as u32, channels: Mutex::default(), streams: boxcar::Vec::new() }
    }

    /// A channel's streams, one for each kind. It takes a lock, so callers remember the answer.
    pub fn streams(&self, channel: &str) -> Range<StreamId> {
        let mut channels = self.channels.lock().expect("never poisoned");
        let (index, is_new) = channels.insert_full(channel.into());
        if is_new {
            (0..self.kinds).for_each(|_| _ = self.streams.push(Stream::default()));
        }
        index as u32 * self.kinds..(index as u32 + 1) * self.kinds
    }

    pub fn channel(&self, stream: StreamId) -> String {
        let channels = self.channels.lock().expect("never poisoned");
        channels
            .get_index((stream / self.kinds) as usize)
            .map(|name| name.to_string())
            .unwrap_or_default()
    }

    #[inline]
    pub fn kind(&self, stream: StreamId) -> usize {
        if self.kinds == 1 { 0 } else { (stream % self.kinds) as usize }
    }

    fn stream(&self, stream: StreamId) -> &Stream {
        &self.streams[stream as usize]
    }

    /// Returns the first number that the new listener is owed.
    pub(super) fn join(&self, stream: StreamId) -> u32 {
        (self.stream(stream).state.fetch_add(1, SeqCst) >> 32) as u32
    }

    /// Returns the first number that the listener is not owed.
    pub(super) fn leave(&self, stream: StreamId) -> u32 {
        (self.stream(stream).state.fetch_sub(1, SeqCst) >> 32) as u32
    }

    /// Returns the stamp's number, and how many users are listening.
    pub(super) fn publish(&self, stream: StreamId) -> (u32, u32) {
        let state = self.stream(stream).state.fetch_add(ONE_STAMP, SeqCst);
        ((state >> 32) as u32, state as u32)
    }

    pub(super) fn published(&self, stream: StreamId) -> u32 {
        (self.stream(stream).state.load(SeqCst) >> 32) as u32
    }

    pub(super) fn fail(&self, stream: StreamId) {
        self.stream(stream).failed.fetch_add(1, Relaxed);
    }

    /// Stamps whose step has not failed.
    pub(super) fn accepted(&self, stream: StreamId) -> u32 {
        self.published(stream).wrapping_sub(self.stream(stream).failed.load(Relaxed))
    }
}
