//! The channels that a machine knows, with each stream's next number and how many listen to it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use aws_lc_rs::digest::{SHA256, digest};
use indexmap::IndexMap;

use super::stamp::{STREAM_BITS, Stream};

const ONE_STAMP: u64 = 1 << 32;

/// A stream, with the index of its [`Numbering`] on this machine.
#[derive(Clone, Copy)]
pub(crate) struct LocalStream {
    pub stream: Stream,
    pub index: u32,
}

impl LocalStream {
    /// Given a channel's first stream, returns the same channel's stream for this kind of stamp.
    pub(crate) fn of_kind(self, kind: usize) -> Self {
        Self { stream: self.stream + kind as u64, index: self.index + kind as u32 }
    }
}

#[derive(Default)]
struct Numbering {
    /// The upper 32 bits are the next stamp's number, and the lower 32 are the count of listeners.
    /// They share one atomic word so that a send and a join always agree on which came first.
    state: AtomicU64,
    failed: AtomicU32,
}

pub(crate) struct Channels {
    kinds: usize,
    /// A stream has its kind in this many low bits, and its channel in the rest.
    kind_bits: u32,
    /// In a run across machines, a channel's id is a hash of its name, so that all agree without
    /// asking. A single machine numbers its channels instead, which can never collide.
    is_known_by_hash: bool,
    /// The channels' names, keyed by the hash of each.
    names: Mutex<IndexMap<u64, Box<str>>>,
    numberings: boxcar::Vec<Numbering>,
}

impl Channels {
    pub(crate) fn new(kinds: usize, machines: u32) -> Self {
        Self {
            kinds,
            kind_bits: kinds.next_power_of_two().ilog2(),
            is_known_by_hash: machines > 1,
            names: Mutex::default(),
            numberings: boxcar::Vec::new(),
        }
    }

    fn names(&self) -> MutexGuard<'_, IndexMap<u64, Box<str>>> {
        self.names.lock().expect("never poisoned")
    }

    /// Returns the channel's first stream, and creates the channel if it is new. This takes a lock,
    /// so callers cache the result.
    pub(crate) fn open(&self, name: &str) -> LocalStream {
        let hash = digest(&SHA256, name.as_bytes());
        let mut hash = u64::from_le_bytes(*hash.as_ref().first_chunk().expect("32 bytes"));
        if self.is_known_by_hash {
            hash %= 1 << (STREAM_BITS - self.kind_bits);
        }
        let mut names = self.names();
        let entry = names.entry(hash);
        let place = entry.index();
        entry.or_insert_with(|| {
            (0..self.kinds).for_each(|_| _ = self.numberings.push(Numbering::default()));
            name.into()
        });
        let channel = if self.is_known_by_hash { hash } else { place as u64 };
        LocalStream { stream: channel << self.kind_bits, index: (place * self.kinds) as u32 }
    }

    pub(crate) fn name(&self, stream: Stream) -> Option<String> {
        let (names, channel) = (self.names(), stream >> self.kind_bits);
        let name = match self.is_known_by_hash {
            true => names.get(&channel),
            false => names.get_index(channel as usize).map(|(_, name)| name),
        };
        name.map(|name| name.to_string())
    }

    /// The names of all but the first `known` channels.
    pub(crate) fn names_after(&self, known: usize) -> Vec<Box<str>> {
        self.names()[known..].values().cloned().collect()
    }

    #[inline]
    pub(crate) fn kind(&self, stream: Stream) -> usize {
        stream as usize & ((1 << self.kind_bits) - 1)
    }

    fn numbering(&self, index: u32) -> &Numbering {
        &self.numberings[index as usize]
    }

    /// Returns the first number that the new listener is owed.
    pub(crate) fn join(&self, index: u32) -> u32 {
        (self.numbering(index).state.fetch_add(1, SeqCst) >> 32) as u32
    }

    /// Returns the first number that the listener is not owed.
    pub(crate) fn leave(&self, index: u32) -> u32 {
        (self.numbering(index).state.fetch_sub(1, SeqCst) >> 32) as u32
    }

    /// Returns a new stamp's number, and how many devices are listening.
    pub(crate) fn publish(&self, index: u32) -> (u32, u32) {
        let state = self.numbering(index).state.fetch_add(ONE_STAMP, SeqCst);
        ((state >> 32) as u32, state as u32)
    }

    pub(crate) fn next_number(&self, index: u32) -> u32 {
        (self.numbering(index).state.load(SeqCst) >> 32) as u32
    }

    pub(crate) fn fail(&self, index: u32) {
        self.numbering(index).failed.fetch_add(1, Relaxed);
    }

    /// How many stamps' steps have failed.
    pub(crate) fn failed(&self, index: u32) -> u32 {
        self.numbering(index).failed.load(Relaxed)
    }
}
