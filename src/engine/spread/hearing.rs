//! One thread's view of the stamps that other machines send.

use std::cell::{Cell, RefCell, RefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::{Round, Spread};
use crate::engine::shared::Shared;
use crate::failure::excerpt;
use crate::measure::foreign::{Judged, Key, Listeners};
use crate::measure::{Arrival, Member, Name, Stamp, StreamId};

pub struct Hearing {
    shared: Arc<Shared>,
    thread: usize,
    streams: RefCell<FxHashMap<Name, StreamId>>,
    listeners: RefCell<Listeners>,
    heard_us: Cell<u64>,
}

impl Hearing {
    pub fn new(shared: Arc<Shared>, thread: usize) -> Self {
        let (streams, listeners, heard_us) = Default::default();
        Self { shared, thread, streams, listeners, heard_us }
    }

    fn spread(&self) -> &Spread {
        self.shared.spread.as_ref().expect("only such a run hears")
    }

    #[inline]
    fn origin<Stream>(&self, stamp: &Stamp<Stream>) -> u32 {
        stamp.sender % self.spread().part.count
    }

    #[inline]
    pub fn is_foreign(&self, stamp: &Stamp) -> bool {
        self.origin(stamp) != self.spread().part.index
    }

    /// The stamp with this machine's stream, and its due time on this machine's clock.
    pub fn translate(&self, stamp: &Stamp<Name>) -> Stamp {
        let mut streams = self.streams.borrow_mut();
        let known = || self.shared.ledger.named(stamp.stream, "");
        let stream = *streams.entry(stamp.stream).or_insert_with(known);
        Stamp {
            due_us: self.spread().our_time(self.origin(stamp), stamp.due_us),
            ..stamp.on(stream)
        }
    }

    pub fn listeners(&self) -> RefMut<'_, Listeners> {
        self.listeners.borrow_mut()
    }

    /// All that was sent before this time is known.
    pub fn heard_us(&self) -> u64 {
        self.heard_us.get()
    }

    /// None if it must wait, and come back from [`Self::hear`].
    pub fn receive(
        &self,
        member: &mut Member,
        stamp: &Stamp,
        at_us: u64,
        frame: &[u8],
    ) -> Option<Arrival> {
        let name = self.shared.ledger.name(stamp.stream);
        let key = Key { origin: self.origin(stamp), name, number: stamp.number };
        let mut listeners = self.listeners();
        match member.rule_out(stamp) {
            None => listeners.receive((key, stamp), member.id, at_us, || excerpt(frame).into()),
            not_owed => not_owed.inspect(|_| listeners.sight(key)),
        }
    }

    /// Takes in the news since it last did. None if there is none.
    pub fn hear(&self) -> Option<Vec<Judged>> {
        let spread = self.spread();
        // Read first: the last news is passed on before the run is stopped.
        let is_over = self.shared.ending().is_some();
        let mut rounds =
            std::mem::take(&mut *spread.rounds[self.thread].lock().expect("never poisoned"));
        if is_over {
            // No more will come, so whatever still waits is judged by what is known.
            rounds.push(Arc::new(Round { batches: Vec::new(), heard_us: u64::MAX }));
        }
        self.heard_us.set(rounds.last()?.heard_us);
        let (mut listeners, margin_us) = (self.listeners(), spread.margin_us.load(Relaxed));
        let judged =
            rounds.iter().flat_map(|it| listeners.hear(&it.batches, it.heard_us, margin_us));
        Some(judged.collect())
    }
}
