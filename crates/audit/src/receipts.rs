//! Judges the arrivals at one device on one stream. It knows which stamps must come, which may, and
//! which have come, and so whether an arrival is a delivery or a fault.
//!
//! Events reach this module in order, with every origin's numbers known. Waiting for those numbers
//! is the job of the [`Subscription`](super::subscription::Subscription).

use rustc_hash::FxHashMap;

use super::Device;
use super::auditor::Auditor;
use super::clues::{Circumstance, Example};
use super::cursor::Cursor;
use super::integrity::ReceivedText;
use super::stamp::{Stamp, StampId};
use super::user_state::UserState;
use chatstorm_core::result::Fault;

/// How many different texts in each journal keep their frame, in case they prove to be altered.
const TEXT_FRAMES_PER_JOURNAL: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    None,
    /// Each sender's messages come in the order in which it sent them.
    #[default]
    Sender,
    /// All listeners also see all senders' messages in one order.
    Total,
}

/// What a `listen` asks of the server.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rules {
    pub order: Order,
    /// The device is owed what it sends itself.
    pub own: bool,
    /// Set by `history: on_join`: any stamp that was sent before the device came back counts as
    /// history, even if it arrives as an ordinary frame.
    pub replays_history: bool,
    /// History is the only way by which messages reach the device.
    pub has_only_history: bool,
}

impl Rules {
    /// Combines the rules of a second `listen` on the same channel with those already in force.
    pub(super) fn and(self, later: Self) -> Self {
        Self {
            order: if later.order == Order::default() { self.order } else { later.order },
            own: self.own || later.own,
            replays_history: self.replays_history || later.replays_history,
            ..later
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Live,
    History,
    /// The stamp was in a place where the listener's `match` or `at` does not look.
    Unmatched,
}

/// Why a member cannot receive for now. None of them ends its membership.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    Dropped = 1,
    Offline = 2,
    Paused = 4,
}

const DISCONNECTED: u8 = Interruption::Dropped as u8 | Interruption::Offline as u8;

/// One copy of a stamp that has reached a user.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub stamp: Stamp,
    /// None for a reply that names no device.
    pub from: Option<Device>,
    pub source: Source,
    pub at_us: u64,
    pub is_in_batch: bool,
    /// The [`digest`](super::digest) of the text around it, where that must be intact.
    pub text: Option<u32>,
    /// Gives the frame to show if this arrival becomes the example of a fault.
    pub frame: &'a dyn Fn() -> Option<Box<str>>,
}

impl Arrival<'_> {
    pub(super) fn example(
        &self,
        fault: Fault,
        receiver: u32,
        circumstance: Circumstance,
    ) -> Example {
        Example { fault, stamp: self.stamp, receiver: Some(receiver), frame: None, circumstance }
    }
}

/// A moment at which the device joins, leaves or comes back. It divides each origin's stamps into
/// those sent before it and those sent after.
#[derive(Clone, Copy)]
pub(crate) enum Boundary {
    /// `after_disconnect` says that the last membership ended with no `unlisten`.
    Join {
        after_disconnect: bool,
    },
    Leave,
    Resume(Interruption, u64),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    Member,
    /// The device is owed no newer stamps, and waits for those that it is owed.
    Leaving,
    /// What has not come by now is lost.
    #[default]
    Left,
}

/// State that is needed only across machines, or when stamps come other than live. It is allocated
/// on first use.
#[derive(Default)]
struct Rare {
    /// The cursors for other machines' stamps, sorted by origin.
    remote: Vec<(u32, Cursor)>,
    /// Stamps that history delivered although they should have come live. They count as
    /// `backfilled` unless their live copy still arrives.
    backfills: FxHashMap<StampId, Stamp>,
    /// The last stamp that came live, where the order must be total.
    previous: Option<StampId>,
    /// When the device last went offline.
    offline_since_us: Option<u64>,
    /// One drain before the device's latest absence began. Stamps due before this had enough time
    /// to arrive live.
    away_from_us: u64,
    /// Whether the device has ever come back from a drop or from being offline.
    has_returned: bool,
    /// How many stamps the device has sent since it left.
    sent_meanwhile: u64,
}

#[derive(Default)]
pub(crate) struct Receipts {
    /// The cursor for this machine's stamps.
    local: Cursor,
    rare: Option<Box<Rare>>,
    state: State,
    /// A set of [`Interruption`]s.
    interruptions: u8,
    pub has_had_any: bool,
    pub rules: Rules,
}

impl Receipts {
    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// Returns the cursor for an origin. A new one starts at 0, because an origin with no cursor
    /// had sent nothing when the membership began.
    fn cursor(&mut self, auditor: &Auditor, origin: u32) -> &mut Cursor {
        if origin == auditor.audit.settings.origin {
            return &mut self.local;
        }
        let remote = &mut self.rare().remote;
        let place = remote.binary_search_by_key(&origin, |it| it.0).unwrap_or_else(|place| {
            remote.reserve_exact(1);
            remote.insert(place, (origin, Cursor::default()));
            place
        });
        &mut remote[place].1
    }

    /// Every cursor with its origin, where None is this machine.
    pub(crate) fn cursors(&self) -> impl Iterator<Item = (Option<u32>, &Cursor)> {
        let remote = self.rare.iter().flat_map(|rare| &rare.remote);
        std::iter::once((None, &self.local)).chain(remote.map(|(origin, it)| (Some(*origin), it)))
    }

    pub(crate) fn has_left(&self) -> bool {
        self.state == State::Left
    }

    /// How many stamps the device is known to be waiting for.
    pub(crate) fn missing(&self) -> u64 {
        let gaps = self.cursors().flat_map(|(_, cursor)| cursor.gaps());
        let missing = gaps.map(|gap| gap.len() as u64).sum::<u64>() + self.backfills();
        if self.has_left() { 0 } else { missing }
    }

    /// How many stamps history has delivered that have yet to come live.
    pub(crate) fn backfills(&self) -> u64 {
        self.rare.as_ref().map_or(0, |rare| rare.backfills.len() as u64)
    }

    /// Whether a stamp may still come that was sent during that offline period.
    pub(crate) fn is_catching_up_on(&self, offline_since_us: u64) -> bool {
        let is_missing = |(_, it): (_, &Cursor)| it.is_missing_any_below(it.marks().returned);
        self.rare.as_ref().is_some_and(|rare| rare.offline_since_us == Some(offline_since_us))
            && !self.has_left()
            && (self.is(Interruption::Offline) || self.cursors().any(is_missing))
    }

    fn is(&self, interruption: Interruption) -> bool {
        self.interruptions & interruption as u8 != 0
    }

    /// Applies a join, a leave or a return. `next` gives each origin's next number at that moment,
    /// for this machine and for every other that had sent a stamp.
    pub(crate) fn cross(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        (stream, boundary): (super::Stream, Boundary),
        next: impl Iterator<Item = (u32, u32)>,
    ) {
        let (state, mut unaudited) = (self.state, 0);
        for (origin, number) in next {
            let cursor = self.cursor(auditor, origin);
            match boundary {
                Boundary::Join { .. } => {
                    unaudited += u64::from(number.saturating_sub(cursor.next()));
                    match state {
                        State::Left => *cursor = Cursor::starting_at(number),
                        _ => cursor.continue_at(number),
                    }
                }
                Boundary::Leave => cursor.owe_until(number),
                Boundary::Resume(from, _) => {
                    if state == State::Member {
                        cursor.owe_until(number);
                    }
                    let marks = cursor.marks_mut();
                    match from {
                        Interruption::Dropped => marks.reconnected = number,
                        Interruption::Offline => {
                            (marks.reconnected, marks.returned) = (number, number)
                        }
                        Interruption::Paused => marks.unpaused = number,
                    }
                }
            }
        }
        match boundary {
            Boundary::Join { after_disconnect } => {
                (self.state, self.interruptions) = (State::Member, 0);
                if let Some(rare) = &mut self.rare {
                    rare.previous = None;
                    unaudited = unaudited.saturating_sub(std::mem::take(&mut rare.sent_meanwhile));
                }
                auditor.counts(stream).unaudited += if after_disconnect { unaudited } else { 0 };
            }
            Boundary::Leave => self.state = State::Leaving,
            Boundary::Resume(from, at_us) => {
                self.interruptions &= !(from as u8);
                self.rare().has_returned |= from != Interruption::Paused;
                if let Some(outage) = user.outage.as_mut().filter(|_| from != Interruption::Dropped)
                {
                    outage.excuse_until(at_us);
                }
            }
        }
    }

    pub(crate) fn interrupt(
        &mut self,
        auditor: &mut Auditor,
        user: u32,
        by: Interruption,
        at_us: u64,
    ) {
        // The live copies of the latest stamps may still be on their way.
        let in_flight_from_us = at_us.saturating_sub(auditor.audit.settings.drain_us);
        let is_catching_up = |(_, it): (_, &Cursor)| {
            it.is_missing_any_below(it.marks().reconnected.max(it.marks().unpaused))
        };
        if self.interruptions == 0 && !self.cursors().any(is_catching_up) {
            self.local.begin_absence();
            let rare = self.rare();
            rare.away_from_us = in_flight_from_us;
            rare.remote.iter_mut().for_each(|(_, cursor)| cursor.begin_absence());
        }
        self.interruptions |= by as u8;
        if by == Interruption::Offline {
            self.rare().offline_since_us = Some(at_us);
        }
        if by != Interruption::Paused {
            self.count_backfills(auditor, user, in_flight_from_us);
        }
    }

    /// The device stops waiting. Stamps due from `in_flight_from_us` on had no time to arrive.
    pub(crate) fn close(&mut self, auditor: &mut Auditor, user: u32, in_flight_from_us: u64) {
        self.count_backfills(auditor, user, in_flight_from_us);
        let is_missing = |(_, it): (_, &Cursor)| it.is_missing_any_below(it.marks().reconnected);
        auditor.clues().was_missed_while_away |= self.cursors().any(is_missing);
        auditor.clues().was_silent_after_return |=
            self.rare.as_ref().is_some_and(|it| it.has_returned)
                && self.cursors().any(|(_, it)| it.has_had_none_since_return());
        self.state = State::Left;
    }

    fn count_backfills(&mut self, auditor: &mut Auditor, user: u32, in_flight_from_us: u64) {
        let all = self.rare.iter_mut().flat_map(|rare| std::mem::take(&mut rare.backfills));
        for (id, stamp) in all {
            if auditor.audit.our_time(id.origin, stamp.due_us) < in_flight_from_us {
                count_backfill(auditor, stamp, user);
            }
        }
    }

    /// The device has sent the stamp of this number, and is not owed it.
    pub(crate) fn pass_over(&mut self, number: u32) {
        match self.state {
            State::Member => self.local.pass_over(number),
            State::Leaving | State::Left => self.rare().sent_meanwhile += 1,
        }
    }

    /// The fast path. If the stamp is the next one from this machine and needs no other check, this
    /// records its delivery and returns true.
    #[inline]
    pub(crate) fn deliver_if_next(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        id: StampId,
        arrival: &Arrival,
    ) -> bool {
        let is_next = self.state == State::Member
            && self.interruptions == 0
            && self.rules.order != Order::Total
            && arrival.source == Source::Live
            && arrival.text.is_none()
            && id.origin == auditor.audit.settings.origin
            && self.local.take_if_next(id.number);
        if is_next {
            self.deliver(auditor, user, id, Some(arrival.stamp.due_us), arrival.at_us);
        }
        is_next
    }

    #[inline]
    fn deliver(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        id: StampId,
        due_us: Option<u64>,
        at_us: u64,
    ) {
        (self.has_had_any, user.last_delivery_us) = (true, at_us);
        auditor.deliver(id, user.id, due_us, at_us);
        if let Some((outage, due_us)) = user.outage.as_mut().zip(due_us) {
            outage.delivered(due_us, at_us);
        }
    }

    /// Judges an arrival that the fast path did not take. `may_repeat` is set for the device's own
    /// stamps when it is not owed them, so that they are not counted as duplicates.
    pub(crate) fn judge(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        arrival: &Arrival,
        may_repeat: bool,
    ) {
        let (id, state) = (auditor.audit.id(&arrival.stamp), self.state);
        let cursor = self.cursor(auditor, id.origin);
        let is_missing = cursor.is_missing(id.number, state == State::Member);
        let is_replay =
            id.number < cursor.marks().reconnected || self.interruptions & DISCONNECTED != 0;
        let source =
            if is_replay && self.rules.replays_history { Source::History } else { arrival.source };
        match source {
            Source::Unmatched => auditor.clues().was_unmatched |= is_missing,
            _ if is_missing && state != State::Left => {
                self.deliver_owed(auditor, user, arrival, source, is_replay)
            }
            Source::Live if is_missing => {
                auditor.sight(id);
                auditor.clues().came_late = true;
            }
            Source::Live if !may_repeat => {
                auditor.sight(id);
                self.judge_repeat(auditor, user, arrival, is_replay);
            }
            Source::Live | Source::History => auditor.sight(id),
        }
    }

    /// Handles the first arrival of a stamp that the device is owed.
    fn deliver_owed(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        arrival: &Arrival,
        source: Source,
        is_replay: bool,
    ) {
        let Arrival { stamp, at_us, .. } = *arrival;
        let id = auditor.audit.id(&stamp);
        let marks = self.cursor(auditor, id.origin).marks();
        let was_offline = self.is(Interruption::Offline) || id.number < marks.returned;
        let was_paused = self.is(Interruption::Paused) || id.number < marks.unpaused;
        let due_us = auditor.audit.our_time(id.origin, stamp.due_us);
        self.deliver(auditor, user, id, (!was_offline && !was_paused).then_some(due_us), at_us);
        if was_offline {
            let offline_since_us = self.rare().offline_since_us;
            let catch_up = user
                .rare()
                .catch_ups
                .iter_mut()
                .find(|it| Some(it.offline_since_us) == offline_since_us);
            catch_up.into_iter().for_each(|it| it.last_arrival_us = Some(at_us));
        }
        if source == Source::History {
            self.cursor(auditor, id.origin).take_from_history(id.number);
            if self.rules.has_only_history {
                return;
            }
            let was_overtaken = self.rules.order != Order::None
                && self.cursor(auditor, id.origin).was_overtaken_before_absence(&stamp);
            if !is_replay {
                self.rare().backfills.insert(id, stamp);
            } else if was_overtaken || due_us < self.rare().away_from_us {
                count_backfill(auditor, stamp, user.id);
            }
            return;
        }
        if self.cursor(auditor, id.origin).take_live(&stamp) && self.rules.order != Order::None {
            let example = || live_example(Fault::Reordered, user.id, arrival, is_replay, true);
            auditor.fault(Fault::Reordered, &stamp, 1, example);
        }
        if self.rules.order == Order::Total {
            let previous = self.rare().previous.replace(id);
            auditor.journal.successions.add(previous, id, &stamp, user.id);
        }
        auditor.note_text(id, user.id, arrival);
    }

    /// A live arrival of a stamp that is not missing.
    fn judge_repeat(
        &mut self,
        auditor: &mut Auditor,
        user: &mut UserState,
        arrival: &Arrival,
        is_replay: bool,
    ) {
        let (id, receiver) = (auditor.audit.id(&arrival.stamp), user.id);
        let cursor = self.cursor(auditor, id.origin);
        if cursor.take_live_copy(id.number) {
            if self.rare().backfills.remove(&id).is_some() {
                auditor.last_progress_us = auditor.last_progress_us.max(arrival.at_us);
            }
            auditor.note_text(id, receiver, arrival);
        } else if cursor.spans(id.number) {
            // If the device has left and is asking to join again, the server may be replaying
            // history. So the duplicate is held back until that is known.
            let during = user.asking_at(arrival.at_us).filter(|_| self.has_left());
            user.fault_unless_asking(
                auditor,
                (Fault::Duplicated, &arrival.stamp),
                during,
                |keeps_frame| {
                    live_example(Fault::Duplicated, receiver, arrival, is_replay, keeps_frame)
                },
            );
        }
    }
}

fn count_backfill(auditor: &mut Auditor, stamp: Stamp, user: u32) {
    let (fault, circumstance) = (Fault::Backfilled, Circumstance::Plain);
    let example = Example { fault, stamp, receiver: Some(user), frame: None, circumstance };
    auditor.fault(fault, &stamp, 1, || example);
}

fn live_example(
    fault: Fault,
    receiver: u32,
    arrival: &Arrival,
    is_replay: bool,
    keeps_frame: bool,
) -> Example {
    let circumstance = match () {
        () if is_replay => Circumstance::Replayed,
        () if arrival.is_in_batch => Circumstance::InBatch,
        () => Circumstance::Plain,
    };
    let frame = keeps_frame.then(arrival.frame).flatten();
    Example { frame, ..arrival.example(fault, receiver, circumstance) }
}

impl Auditor {
    /// Records the text that a stamp arrived in, to be compared with the text that was sent.
    pub(super) fn note_text(&mut self, id: StampId, receiver: u32, arrival: &Arrival) {
        let Some(digest) = arrival.text else { return };
        if let Some(known) = self.journal.received_texts.get_mut(&(id, digest)) {
            known.devices += 1;
            return;
        }
        let has_room = self.journal.received_texts.len() < TEXT_FRAMES_PER_JOURNAL;
        let frame = has_room.then(arrival.frame).flatten();
        let example =
            Example { frame, ..arrival.example(Fault::Altered, receiver, Circumstance::Plain) };
        self.journal.received_texts.insert((id, digest), ReceivedText { devices: 1, example });
    }
}
