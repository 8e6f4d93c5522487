//! One user's part in the audit: what it sends, what it listens to, and what each arrival is.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::subscription::Subscription;
use super::{Ledger, Stamp, StreamId};
use crate::result::{Delivery, Traces};

/// How far out of order an echo may come and still be told from a repeated one.
const RECENT_ECHOES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    Delivered {
        reordered: bool,
    },
    Duplicate,
    /// The first return of the user's own stamp.
    Echo,
    /// Sent well after the user stopped listening.
    Leak,
    /// On a stream that the user has not listened to: a leak, unless it does later.
    Stray {
        first: bool,
    },
    Ignored,
}

impl Arrival {
    /// None unless it is a delivery.
    #[inline]
    pub fn latency_us(self, stamp: &Stamp, at_us: u64) -> Option<u64> {
        matches!(self, Self::Delivered { .. }).then(|| at_us.saturating_sub(stamp.due_us))
    }

    #[inline]
    pub fn count(self, counts: &mut Delivery) {
        match self {
            Self::Delivered { reordered } => {
                counts.delivered += 1;
                counts.reordered += u64::from(reordered);
            }
            Self::Duplicate => counts.duplicated += 1,
            Self::Leak => counts.misdelivered += 1,
            Self::Echo | Self::Stray { .. } | Self::Ignored => {}
        }
    }
}

#[derive(Default)]
struct Sending {
    latest: u32,
    /// The highest numbers that came back, in order.
    echoed: VecDeque<u32>,
}

/// What a user that only listens does without.
#[derive(Default)]
struct Rare {
    sending: FxHashMap<StreamId, Sending>,
    strays: FxHashMap<StreamId, u64>,
    /// Its own stamps on streams that it listens to, but for those that failed.
    own_accepted: i64,
}

pub struct Member {
    pub id: u32,
    /// In order of stream. One fits inline, which saves a cache miss for each frame.
    subscriptions: SmallVec<[Subscription; 1]>,
    rare: Option<Box<Rare>>,
}

impl Member {
    pub fn new(id: u32) -> Self {
        Self { id, subscriptions: SmallVec::new(), rare: None }
    }

    #[inline]
    fn find(&self, stream: StreamId) -> Result<usize, usize> {
        self.subscriptions.binary_search_by_key(&stream, |subscription| subscription.stream)
    }

    fn listening(&mut self, stream: StreamId) -> Option<&mut Subscription> {
        let index = self.find(stream).ok()?;
        Some(&mut self.subscriptions[index]).filter(|subscription| subscription.open)
    }

    pub fn reserve(&mut self, streams: usize) {
        if self.subscriptions.is_empty() {
            self.subscriptions.reserve_exact(streams);
        }
    }

    /// Returns whether it was not listening already.
    pub fn listen(&mut self, ledger: &Ledger, stream: StreamId, filter: u16) -> bool {
        let index = self.find(stream).unwrap_or_else(|index| {
            self.subscriptions.insert(index, Subscription::new(stream));
            index
        });
        if let Some(rare) = &mut self.rare {
            rare.strays.remove(&stream);
        }
        let subscription = &mut self.subscriptions[index];
        subscription.filter = filter;
        let is_new = !subscription.open;
        if is_new {
            subscription.open(ledger.join(stream));
        }
        is_new
    }

    pub fn unlisten(&mut self, ledger: &Ledger, stream: StreamId, now_us: u64) {
        match self.find(stream).map(|index| &mut self.subscriptions[index]) {
            Ok(subscription) if subscription.open => {
                subscription.close(ledger.leave(stream), now_us)
            }
            Ok(subscription) => subscription.left_by(now_us),
            Err(_) => {}
        }
    }

    /// The streams that it listens to, or once did, each with its filter.
    pub fn known_streams(&self) -> impl Iterator<Item = (StreamId, u16)> {
        self.subscriptions.iter().map(|subscription| (subscription.stream, subscription.filter))
    }

    /// The streams that it listens to now, each with its filter.
    pub fn streams(&self) -> impl Iterator<Item = (StreamId, u16)> {
        let open = self.subscriptions.iter().filter(|subscription| subscription.open);
        open.map(|subscription| (subscription.stream, subscription.filter))
    }

    /// The filter of a stream that it listens to, or once did.
    pub fn filter(&self, stream: StreamId) -> Option<u16> {
        self.find(stream).ok().map(|index| self.subscriptions[index].filter)
    }

    pub fn is_owed_on(&self, ledger: &Ledger, stream: StreamId) -> bool {
        self.find(stream)
            .is_ok_and(|index| self.subscriptions[index].is_owed(ledger.published(stream)))
    }

    /// Whether anything is still to come through the filters that `through` accepts.
    pub fn is_owed(&self, ledger: &Ledger, through: impl Fn(u16) -> bool) -> bool {
        self.subscriptions
            .iter()
            .any(|it| through(it.filter) && it.is_owed(ledger.published(it.stream)))
    }

    /// The keys of the first few stamps of each stream that it is owed and has not had.
    pub fn first_missing(&self, ledger: &Ledger) -> impl Iterator<Item = u64> {
        self.subscriptions.iter().flat_map(|it| {
            let numbers = it.missing(ledger.published(it.stream)).take(Traces::MOST);
            numbers.map(|number| Stamp::key_of(it.stream, number))
        })
    }

    /// Grows by one for each stamp that another user gets accepted where this one listens.
    pub fn sent_by_others(&self, ledger: &Ledger) -> i64 {
        let all: i64 = self.streams().map(|(stream, _)| i64::from(ledger.accepted(stream))).sum();
        all - self.rare.as_ref().map_or(0, |rare| rare.own_accepted)
    }

    /// Returns a new stamp, and how many other users it is owed to.
    pub fn publish(&mut self, ledger: &Ledger, stream: StreamId, due_us: u64) -> (Stamp, u32) {
        let (number, listeners) = ledger.publish(stream);
        let listens =
            self.listening(stream).map(|subscription| subscription.pass_over(number)).is_some();
        let rare = self.rare.get_or_insert_default();
        rare.own_accepted += i64::from(listens);
        let sending =
            rare.sending.entry(stream).or_insert(Sending { latest: number, ..Sending::default() });
        let back = (number - std::mem::replace(&mut sending.latest, number)).min(Stamp::FAR_BACK);
        (Stamp { stream, number, sender: self.id, back, due_us }, listeners - u32::from(listens))
    }

    /// The step that sent this stamp failed.
    pub fn fail(&mut self, ledger: &Ledger, stamp: &Stamp) {
        ledger.fail(stamp.stream);
        let listens = self.listening(stamp.stream).is_some();
        self.rare.get_or_insert_default().own_accepted -= i64::from(listens);
    }

    /// The stamps of one frame must be given in order.
    #[inline]
    pub fn receive(&mut self, stamp: &Stamp) -> Arrival {
        match self.find(stamp.stream) {
            _ if stamp.sender == self.id => self.echo(stamp),
            Ok(index) => self.subscriptions[index].receive(stamp),
            Err(_) => self.stray(stamp),
        }
    }

    /// What another machine's stamp is, if it cannot be one that this user is owed.
    pub fn rule_out(&mut self, stamp: &Stamp) -> Option<Arrival> {
        match self.find(stamp.stream) {
            Ok(index) => self.subscriptions[index].is_leak(stamp).then_some(Arrival::Leak),
            Err(_) => Some(self.stray(stamp)),
        }
    }

    fn stray(&mut self, stamp: &Stamp) -> Arrival {
        let count = self.rare.get_or_insert_default().strays.entry(stamp.stream).or_default();
        *count += 1;
        Arrival::Stray { first: *count == 1 }
    }

    fn echo(&mut self, stamp: &Stamp) -> Arrival {
        let echoed =
            &mut self.rare.get_or_insert_default().sending.entry(stamp.stream).or_default().echoed;
        match echoed.binary_search(&stamp.number) {
            Ok(_) => Arrival::Ignored,
            Err(0) if echoed.len() == RECENT_ECHOES - 1 => Arrival::Ignored,
            Err(index) => {
                echoed.insert(index, stamp.number);
                if echoed.len() == RECENT_ECHOES {
                    echoed.pop_front();
                }
                Arrival::Echo
            }
        }
    }

    /// How many stamps came on each stream that it never listened to. Final once the user is done.
    pub fn take_strays(&mut self) -> impl Iterator<Item = (StreamId, u64)> + use<> {
        self.rare.as_mut().map(|rare| std::mem::take(&mut rare.strays)).into_iter().flatten()
    }
}
