//! What all workers share about channels: each one's next number and how many listen to it.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use aws_lc_rs::digest::{SHA256, digest};
use indexmap::IndexMap;

use super::stamp::{NAME_BITS, Name};

/// One kind of stamp on one channel.
pub type StreamId = u32;

const ONE_STAMP: u64 = 1 << 32;

#[derive(Default)]
struct Stream {
    /// The next number above, the listeners below. One word, so that a stamp and a listener always
    /// agree on which came first.
    state: AtomicU64,
    failed: AtomicU32,
    name: Name,
}

pub struct Ledger {
    kinds: u32,
    /// Whether other machines must know its streams by name.
    is_spread: bool,
    /// By a digest of the text, which is empty while only another machine knows it.
    channels: Mutex<IndexMap<u64, Box<str>>>,
    streams: boxcar::Vec<Stream>,
}

impl Ledger {
    /// A stream's name is its id.
    pub fn new(kinds: usize) -> Self {
        let (channels, streams) = Default::default();
        Self { kinds: kinds as u32, is_spread: false, channels, streams }
    }

    /// A stream's name comes from its channel's text, so that machines agree without asking.
    pub fn spread(kinds: usize) -> Self {
        Self { is_spread: true, ..Self::new(kinds) }
    }

    /// A channel's streams, one for each kind. It takes a lock, so callers remember the answer.
    pub fn streams(&self, channel: &str) -> Range<StreamId> {
        let hash = digest(&SHA256, channel.as_bytes());
        let hash = u64::from_le_bytes(*hash.as_ref().first_chunk().expect("32 bytes"));
        let room = (1 << NAME_BITS) / u64::from(self.kinds.max(1));
        let first = self.enter(if self.is_spread { hash % room } else { hash }, channel);
        first..first + self.kinds
    }

    /// The stream of a name that another machine gave, with its channel's text where that is known.
    pub fn named(&self, name: Name, channel: &str) -> StreamId {
        let kinds = u64::from(self.kinds);
        self.enter(name / kinds, channel) + (name % kinds) as u32
    }

    fn enter(&self, digest: u64, channel: &str) -> StreamId {
        let mut channels = self.channels.lock().expect("never poisoned");
        let (known, entry) = (channels.len(), channels.entry(digest));
        let (is_new, first) = (entry.index() == known, entry.index() as u32 * self.kinds);
        let text = entry.or_default();
        if text.is_empty() {
            *text = channel.into();
        }
        for kind in (0..self.kinds).filter(|_| is_new) {
            let name = match self.is_spread {
                true => digest * u64::from(self.kinds) + u64::from(kind),
                false => Name::from(first + kind),
            };
            self.streams.push(Stream { name, ..Stream::default() });
        }
        first
    }

    pub fn kinds(&self) -> u64 {
        self.kinds.into()
    }

    pub fn name(&self, stream: StreamId) -> Name {
        self.stream(stream).name
    }

    pub fn channel(&self, stream: StreamId) -> String {
        let channels = self.channels.lock().expect("never poisoned");
        channels
            .get_index((stream / self.kinds) as usize)
            .map(|(_, text)| text.to_string())
            .unwrap_or_default()
    }

    #[inline]
    pub fn kind(&self, stream: StreamId) -> usize {
        if self.kinds == 1 { 0 } else { (stream % self.kinds) as usize }
    }

    pub fn kind_of_name(&self, name: Name) -> usize {
        (name % self.kinds()) as usize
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
