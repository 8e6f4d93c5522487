//! The stamps that are followed across machines: what each tells of them, and joining that into
//! the journal that one machine would have written.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Key, Outbox};
use crate::measure::journal::Sighting;
use crate::measure::stamp::NAME_BITS;
use crate::measure::{Book, Journal, Ledger, Name, Published, Stamp};

#[derive(Serialize, Deserialize)]
pub struct Told(pub(super) Key, pub(super) Fact);

#[derive(Serialize, Deserialize)]
pub(super) enum Fact {
    Sent(Box<Sent>),
    /// So many more listeners are owed it.
    Audience(u32),
    Seen(Sighting),
    MissedBy(u32),
    Unconfirmed,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sent {
    channel: String,
    stamp: Stamp<Name>,
    stands_for: u32,
    frame: Option<Box<str>>,
}

impl Told {
    /// What a journal says of this machine's own stamps in the sample. At most `frames` of them
    /// take their frame along.
    pub fn of(
        journal: &Journal,
        (origin, outbox, ledger): (u32, &Outbox, &Ledger),
        frames: &mut usize,
    ) -> Vec<Self> {
        let told = |key, fact| Self(Key::of(origin, ledger, key), fact);
        let mut all = Vec::new();
        for Published { stamp, audience, frame, .. } in &journal.published {
            let Some(stands_for) = outbox.follows(stamp.key()) else { continue };
            let frame = frame.as_ref().filter(|_| *frames > 0).cloned();
            *frames -= usize::from(frame.is_some());
            let (channel, named) =
                (ledger.channel(stamp.stream), stamp.on(ledger.name(stamp.stream)));
            let sent = Sent { channel, stamp: named, stands_for, frame };
            all.push(told(stamp.key(), Fact::Sent(Box::new(sent))));
            all.push(told(stamp.key(), Fact::Audience(*audience)));
        }
        let seen = journal.sightings.iter().filter(|(_, sighting)| sighting.deliveries > 0);
        let facts = seen
            .map(|(key, sighting)| (*key, Fact::Seen(*sighting)))
            .chain(journal.missed.iter().map(|(key, user)| (*key, Fact::MissedBy(*user))));
        let followed = facts.filter(|(key, _)| outbox.follows(*key).is_some());
        all.extend(followed.map(|(key, fact)| told(key, fact)));
        all
    }

    pub fn unconfirmed(key: Key) -> Self {
        Self(key, Fact::Unconfirmed)
    }
}

/// A machine's report may carry a time this much before the stamps that it tells of.
const TOLD_EARLY_US: u64 = 200_000;

/// Holds each stamp back until every machine has said how many of its listeners are owed it.
#[derive(Default)]
pub struct Sample {
    /// With a time by which the stamp had been sent.
    facts: FxHashMap<Key, (u64, Vec<Fact>)>,
    /// How many stamps have been followed.
    pub size: u64,
}

impl Sample {
    pub fn add(&mut self, told: Vec<Told>, at_us: u64) {
        for Told(key, fact) in told {
            self.facts.entry(key).or_insert((at_us + TOLD_EARLY_US, Vec::new())).1.push(fact);
        }
    }

    /// What is complete, given that every machine has told all about what was sent before
    /// `heard_us`.
    pub fn take(&mut self, ledger: &Ledger, book: &Book, heard_us: u64) -> Journal {
        let mut journal = Journal::default();
        for (key, (_, facts)) in self.facts.extract_if(|_, (told_us, _)| *told_us < heard_us) {
            let sent = facts.iter().find_map(|fact| match fact {
                Fact::Sent(sent) => Some(sent),
                _ => None,
            });
            let channel = sent.map_or("", |sent| &sent.channel);
            let stream = ledger.named(apart(key, ledger), channel);
            let local = Stamp::key_of(stream, key.number);
            if sent.is_none() && !book.is_open(local) {
                continue;
            }
            let (mut sent, mut audience) = (None, 0);
            for fact in facts {
                match fact {
                    Fact::Sent(it) => sent = Some(it),
                    Fact::Audience(more) => audience += more,
                    Fact::Seen(sighting) => journal
                        .sightings
                        .entry(local)
                        .or_insert(Sighting::NO_DELIVERY)
                        .add(sighting),
                    Fact::MissedBy(user) => journal.missed.push((local, user)),
                    Fact::Unconfirmed => journal.failed.push(local),
                }
            }
            self.size += u64::from(sent.is_some());
            journal.published.extend(sent.map(|sent| Published {
                stamp: sent.stamp.on(stream),
                audience,
                unacknowledged_on: None,
                stands_for: sent.stands_for,
                frame: sent.frame,
            }));
        }
        journal
    }
}

/// Every machine numbers from 0, so each one's stamps need streams of their own. The name keeps
/// its kind, and the bits that a stamp's text holds.
fn apart(key: Key, ledger: &Ledger) -> Name {
    key.name + ((u64::from(key.origin) * ledger.kinds()) << NAME_BITS)
}
