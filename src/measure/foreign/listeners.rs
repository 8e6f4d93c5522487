//! One thread's listeners, as far as other machines' stamps go.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::listener::{Listener, Waiting};
use super::{Batch, Key, Notes, Owed};
use crate::measure::journal::{MAX_MISSED, Sighting};
use crate::measure::{Arrival, Name, Stamp};
use crate::result::Traces;

/// How many waiting arrivals keep their frame, between two rounds of batches.
const MAX_FRAMES: u32 = 16;

/// An arrival that had to wait, and what it turned out to be.
pub struct Judged {
    pub user: u32,
    pub waiting: Waiting,
    pub arrival: Arrival,
}

#[derive(Default)]
pub struct Listeners {
    by_stream: FxHashMap<Name, FxHashMap<u32, Listener>>,
    /// Those with arrivals that wait, or a spell that has just ended.
    unsettled: FxHashSet<(Name, u32)>,
    frames: u32,
    notes: Notes,
}

impl Notes {
    #[inline]
    fn sight(&mut self, key: Key, user: u32, latency_us: Option<u64>) {
        let sighting = self.sightings.entry(key).or_insert(Sighting::NO_DELIVERY);
        sighting.add(Sighting::by(user, latency_us));
    }
}

impl Listeners {
    fn get(&self, name: Name, user: u32) -> Option<&Listener> {
        self.by_stream.get(&name)?.get(&user)
    }

    fn get_mut(&mut self, name: Name, user: u32) -> Option<&mut Listener> {
        self.by_stream.get_mut(&name)?.get_mut(&user)
    }

    pub fn listen(&mut self, name: Name, user: u32, now_us: u64) {
        self.by_stream.entry(name).or_default().entry(user).or_default().listen(now_us);
    }

    pub fn unlisten(&mut self, name: Name, user: u32, now_us: u64) {
        if let Some(listener) = self.get_mut(name, user) {
            listener.unlisten(now_us);
            self.unsettled.insert((name, user));
        }
    }

    /// It came to a user that cannot be owed it.
    pub fn sight(&mut self, key: Key) {
        self.notes.sight(key, 0, None);
    }

    /// None if it must wait, and come back from [`Self::hear`].
    #[inline]
    pub fn receive(
        &mut self,
        (key, stamp): (Key, &Stamp),
        user: u32,
        at_us: u64,
        frame: impl FnOnce() -> Box<str>,
    ) -> Option<Arrival> {
        let Some(listener) = self.by_stream.get_mut(&key.name).and_then(|it| it.get_mut(&user))
        else {
            return Some(Arrival::Ignored);
        };
        let arrival = listener.receive(key.origin, stamp, at_us, || {
            self.frames += 1;
            (self.frames <= MAX_FRAMES).then(frame)
        });
        match arrival {
            Some(arrival) => self.notes.sight(key, user, arrival.latency_us(stamp, at_us)),
            None => _ = self.unsettled.insert((key.name, user)),
        }
        arrival
    }

    /// With these batches, all that was sent before `heard_us` has been heard of.
    pub fn hear(&mut self, batches: &[Batch], heard_us: u64, margin_us: u64) -> Vec<Judged> {
        let mut audiences = FxHashMap::<Range<u32>, u32>::default();
        for batch in batches {
            for listener in
                self.by_stream.get_mut(&batch.name).into_iter().flat_map(|it| it.values_mut())
            {
                listener.hear(batch, margin_us, |owed| *audiences.entry(owed).or_default() += 1);
            }
            for (numbers, audience) in audiences.drain() {
                self.notes.owed.extend(numbers.map(|number| Owed {
                    key: Key { origin: batch.origin, name: batch.name, number },
                    audience,
                    sent_us: batch.latest_us,
                    is_followed: batch.followed.binary_search(&number).is_ok(),
                }));
            }
        }

        let mut judged = Vec::new();
        self.frames = 0;
        self.unsettled.retain(|&(name, user)| {
            let listener = self.by_stream.get_mut(&name).and_then(|it| it.get_mut(&user));
            listener.is_some_and(|listener| {
                listener.settle(heard_us, |origin, waiting, arrival| {
                    let Waiting { stamp, at_us, .. } = waiting;
                    let key = Key { origin, name, number: stamp.number };
                    self.notes.sight(key, user, arrival.latency_us(&stamp, at_us));
                    judged.push(Judged { user, waiting, arrival });
                })
            })
        });
        judged
    }

    /// Also while that is not known yet.
    pub fn is_owed(&self, name: Name, user: u32) -> bool {
        self.get(name, user).is_some_and(Listener::is_owed)
    }

    /// Grows by one for each stamp that another machine gets accepted on the stream.
    pub fn accepted(&self, name: Name, user: u32) -> i64 {
        self.get(name, user).map_or(0, Listener::accepted)
    }

    /// The user's part is over.
    pub fn remove(&mut self, name: Name, user: u32) {
        let Some(others) = self.by_stream.get_mut(&name) else { return };
        let listener = others.remove(&user).unwrap_or_default();
        if others.is_empty() {
            self.by_stream.remove(&name);
        }
        for (origin, numbers) in listener.missing() {
            let room = MAX_MISSED.saturating_sub(self.notes.missed.len()).min(Traces::MOST);
            let missed = numbers.take(room).map(|number| (Key { origin, name, number }, user));
            self.notes.missed.extend(missed);
        }
    }

    pub fn take_notes(&mut self) -> Notes {
        std::mem::take(&mut self.notes)
    }
}
