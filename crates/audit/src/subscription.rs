//! One device's membership of one stream. A subscription learns at once when its user joins, leaves
//! or receives. It passes those events to its [`Receipts`] in order, each as soon as the news has
//! shown which numbers the other machines had reached by then.

use std::collections::VecDeque;

use super::Device;
use super::auditor::Auditor;
use super::channels::LocalStream;
use super::receipts::{Arrival, Boundary, Interruption, Receipts, Source};
use super::remote::Ticket;
use super::stamp::{Stamp, StampId, Stream};
use super::user_state::UserState;
use chatstorm_core::result::Traces;

/// A server has this long to notice that a user has left.
const LEAVE_GRACE_US: u64 = 1_000_000;
const MOST_MISSED_IN_A_JOURNAL: usize = 1 << 16;

enum Event {
    /// Holds this machine's next number, and the ticket for fetching those of the other machines.
    Boundary(Boundary, u32, Option<Ticket>),
    Interrupt(Interruption, u64),
    Close,
    PassOver(u32),
    Arrival(KeptArrival),
}

struct KeptArrival {
    stamp: Stamp,
    source: Source,
    at_us: u64,
    is_in_batch: bool,
    may_repeat: bool,
    text: Option<u32>,
    frame: Option<Box<str>>,
}

/// How the latest membership ended.
#[derive(Clone, Copy)]
pub(crate) struct Departure {
    /// When the server had been told. None while the user is still telling it.
    pub told_us: Option<u64>,
    pub is_by_disconnect: bool,
}

#[derive(Default)]
struct Rare {
    /// Events not yet passed on, because the first of them waits for news.
    queue: VecDeque<Event>,
    departure: Option<Departure>,
}

pub(crate) struct Subscription {
    pub stream: Stream,
    index: u32,
    /// None stands for any connection that no other subscription names, and for replies.
    pub device: Option<Device>,
    /// Distinguishes this subscription from the user's others on the same stream.
    pub tag: u8,
    pub is_listening: bool,
    /// The id of the user's filter that says where in a frame a stamp counts.
    pub filter: u16,
    /// A set of [`Interruption`]s.
    interruptions: u8,
    pub receipts: Receipts,
    rare: Option<Box<Rare>>,
}

impl Subscription {
    pub(crate) fn new(
        LocalStream { stream, index }: LocalStream,
        device: Option<Device>,
        tag: u8,
    ) -> Self {
        let receipts = Receipts::default();
        Self {
            stream,
            index,
            device,
            tag,
            is_listening: false,
            filter: 0,
            interruptions: 0,
            receipts,
            rare: None,
        }
    }

    pub(crate) fn departure(&self) -> Option<Departure> {
        self.rare.as_ref().and_then(|rare| rare.departure)
    }

    /// Whether the device listens, or has left and still waits for what it is owed.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.is_listening || self.departure().is_some_and(|it| it.told_us.is_none())
    }

    /// Whether the device may still get a stamp that was due at `due_us`. It must not if that was
    /// more than [`LEAVE_GRACE_US`] after the server was told that it had left.
    pub(crate) fn may_get(&self, due_us: u64) -> bool {
        let told_us = self.departure().and_then(|it| it.told_us);
        told_us.is_none_or(|told_us| due_us <= told_us + LEAVE_GRACE_US)
    }

    #[inline]
    pub(crate) fn is_waiting_for_news(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| !rare.queue.is_empty())
    }

    pub(crate) fn is(&self, interruption: Interruption) -> bool {
        self.interruptions & interruption as u8 != 0
    }

    pub(crate) fn join(&mut self, auditor: &mut Auditor, user: &mut UserState, now_us: u64) {
        let departure = self.rare.as_mut().and_then(|rare| rare.departure.take());
        let after_disconnect = departure.is_some_and(|it| it.is_by_disconnect);
        (self.is_listening, self.interruptions) = (true, 0);
        self.reach(auditor, user, Boundary::Join { after_disconnect }, now_us);
    }

    pub(crate) fn leave(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        is_by_disconnect: bool,
        now_us: u64,
    ) {
        self.is_listening = false;
        self.rare.get_or_insert_default().departure =
            Some(Departure { told_us: None, is_by_disconnect });
        self.reach(auditor, user, Boundary::Leave, now_us);
    }

    /// The device has left, and no longer waits for what it was owed.
    pub(crate) fn close(&mut self, auditor: &mut Auditor, user: &mut UserState) {
        self.push(auditor, user, Event::Close);
    }

    pub(crate) fn server_was_told(&mut self, now_us: u64) {
        let departure = self.rare.as_mut().and_then(|rare| rare.departure.as_mut());
        departure.into_iter().for_each(|it| _ = it.told_us.get_or_insert(now_us));
    }

    pub(crate) fn interrupt(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        by: Interruption,
        now_us: u64,
    ) {
        self.interruptions |= by as u8;
        self.push(auditor, user, Event::Interrupt(by, now_us));
    }

    pub(crate) fn resume(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        from: Interruption,
        now_us: u64,
    ) {
        self.interruptions &= !(from as u8);
        self.reach(auditor, user, Boundary::Resume(from, now_us), now_us);
    }

    pub(crate) fn pass_over(&mut self, auditor: &mut Auditor, user: &mut UserState, number: u32) {
        self.push(auditor, user, Event::PassOver(number));
    }

    fn reach(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        boundary: Boundary,
        now_us: u64,
    ) {
        let channels = &auditor.audit.channels;
        let (number, listeners) = match boundary {
            Boundary::Join { .. } => (channels.join(self.index), 1),
            Boundary::Leave => (channels.leave(self.index), -1),
            Boundary::Resume(..) => (channels.next_number(self.index), 0),
        };
        let has_peers = !auditor.audit.is_alone();
        let ticket = has_peers.then(|| auditor.remote.ask(self.stream, listeners, now_us));
        self.push(auditor, user, Event::Boundary(boundary, number, ticket));
    }

    #[inline]
    pub(crate) fn receive(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        arrival: &Arrival,
        may_repeat: bool,
    ) {
        if self.is_waiting_for_news() {
            let Arrival { stamp, source, at_us, is_in_batch, text, .. } = *arrival;
            let frame = auditor.keep_frame(arrival.frame);
            let kept = KeptArrival { stamp, source, at_us, is_in_batch, may_repeat, text, frame };
            self.push(auditor, user, Event::Arrival(kept));
        } else if !self.receipts.deliver_if_next(
            auditor,
            user,
            auditor.audit.id(&arrival.stamp),
            arrival,
        ) {
            self.receipts.judge(auditor, user, arrival, may_repeat);
        }
    }

    fn push(&mut self, auditor: &mut Auditor, user: &mut UserState, event: Event) {
        if self.is_waiting_for_news() || !self.apply(auditor, user, &event) {
            self.rare.get_or_insert_default().queue.push_back(event);
            auditor.waiting.insert(user.id);
        }
    }

    /// Passes on as much of its queue as the news allows.
    pub(crate) fn catch_up(&mut self, auditor: &mut Auditor, user: &mut UserState) {
        let Some(rare) = &mut self.rare else { return };
        let mut queue = std::mem::take(&mut rare.queue);
        while queue.pop_front_if(|event| self.apply(auditor, user, event)).is_some() {}
        if !queue.is_empty() {
            self.rare.get_or_insert_default().queue = queue;
            auditor.waiting.insert(user.id);
        } else if self.departure().is_none() {
            self.rare = None;
        }
    }

    /// Returns false if the event must wait for news.
    fn apply(&mut self, auditor: &mut Auditor, user: &mut UserState, event: &Event) -> bool {
        match *event {
            Event::Boundary(boundary, number, ticket) => {
                let answer = ticket.map_or(Some(Vec::new()), |it| auditor.remote.take_answer(it));
                let Some(remote) = answer else { return false };
                let next = remote.into_iter().chain([(auditor.audit.settings.origin, number)]);
                self.receipts.cross(auditor, user, (self.stream, boundary), next);
            }
            Event::Interrupt(by, at_us) => self.receipts.interrupt(auditor, user.id, by, at_us),
            Event::Close => self.note_end(auditor, user.id, u64::MAX),
            Event::PassOver(number) => self.receipts.pass_over(number),
            Event::Arrival(KeptArrival {
                stamp,
                source,
                at_us,
                is_in_batch,
                may_repeat,
                text,
                ref frame,
            }) => {
                let frame = &|| frame.clone();
                let arrival =
                    Arrival { stamp, from: None, source, at_us, is_in_batch, text, frame };
                self.receipts.judge(auditor, user, &arrival, may_repeat);
            }
        }
        true
    }

    /// Every origin's next number, as far as it is known now.
    fn next_numbers(&self, auditor: &Auditor) -> Vec<(u32, u32)> {
        let local = (auditor.audit.settings.origin, auditor.audit.channels.next_number(self.index));
        auditor.remote.so_far(self.stream).0.iter().copied().chain([local]).collect()
    }

    /// A running count of the stream's stamps whose step has not failed, for noticing outages.
    /// Another machine's stamp is counted when it arrives or when the news tells of it, whichever
    /// is first.
    pub(crate) fn accepted(&self, auditor: &Auditor) -> i64 {
        let (channels, (heard, failed)) =
            (&auditor.audit.channels, auditor.remote.so_far(self.stream));
        let heard_from = |origin| heard.iter().find(|it| it.0 == origin).map_or(0, |it| it.1);
        let come_unheard = self
            .receipts
            .cursors()
            .filter_map(|(origin, cursor)| Some(cursor.next().saturating_sub(heard_from(origin?))));
        let sent = heard
            .iter()
            .map(|it| it.1)
            .chain(come_unheard)
            .chain([channels.next_number(self.index)]);
        sent.map(i64::from).sum::<i64>()
            - i64::from(failed)
            - i64::from(channels.failed(self.index))
    }

    /// The user is done. Returns whether the device was owed anything that never came.
    pub(crate) fn finish(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        in_flight_from_us: u64,
    ) -> bool {
        if self.is_listening {
            let next = self.next_numbers(auditor).into_iter();
            self.receipts.cross(auditor, user, (self.stream, Boundary::Leave), next);
        }
        let is_missing = self.receipts.missing() > 0;
        self.note_end(auditor, user.id, in_flight_from_us);
        is_missing
    }

    /// Closes the receipts, and names the first few stamps that never came, for examples.
    fn note_end(&mut self, auditor: &mut Auditor, user: u32, in_flight_from_us: u64) {
        if self.receipts.has_left() {
            return;
        }
        for (origin, cursor) in self.receipts.cursors() {
            let (origin, stream) = (origin.unwrap_or(auditor.audit.settings.origin), self.stream);
            let missed = &mut auditor.journal.missed;
            let room = MOST_MISSED_IN_A_JOURNAL.saturating_sub(missed.len()).min(Traces::MOST);
            let numbers = cursor.gaps().flatten().take(room);
            missed.extend(numbers.map(|number| (StampId { origin, stream, number }, user)));
        }
        self.receipts.close(auditor, user, in_flight_from_us);
    }
}
