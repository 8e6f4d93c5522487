//! From a user's frames to the audit: which stamps count, and what each one is.

use std::sync::Arc;

use smallvec::SmallVec;

use super::User;
use crate::engine::examples;
use crate::engine::slice::Recorder;
use crate::failure::excerpt;
use crate::frame::{Decode, Frame, JsonPath, Pattern, json};
use crate::measure::{Arrival, Member, Outage, Stamp, Stamper};
use crate::result::Fault;
use crate::scenario::Plan;
use crate::scenario::step::Slot;

/// The filter that lets every stamp through.
const PLAIN: u16 = 0;
const MAX_STRAY_FRAMES: usize = 4;

/// Where a stamp counts, for the channels of one `listen`.
#[derive(Default)]
pub struct Filter {
    pub pattern: Option<Arc<Pattern>>,
    pub at: Option<Arc<JsonPath>>,
    pub decode: Option<Decode>,
    pub on: Option<Slot>,
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        let at = |filter: &Self| filter.at.as_ref().map(Arc::as_ptr);
        (&self.pattern, at(self), self.decode, self.on)
            == (&other.pattern, at(other), other.decode, other.on)
    }
}

impl Filter {
    /// Calls `each` with the stamps that count in this frame.
    fn find(&self, stamper: &Stamper, frame: &Frame, each: &mut dyn FnMut(Stamp)) {
        match self.decode.and_then(|decode| decode.whole(frame.bytes)) {
            Some(unwrapped) => self.find_in(stamper, &Frame::bare(&unwrapped), None, each),
            None => self.find_in(stamper, frame, self.decode, each),
        }
    }

    fn find_in(
        &self,
        stamper: &Stamper,
        frame: &Frame,
        decode: Option<Decode>,
        each: &mut dyn FnMut(Stamp),
    ) {
        if self.pattern.as_ref().is_some_and(|pattern| !pattern.matches(frame)) {
            return;
        }
        let mut search = |bytes: &[u8]| {
            stamper.find(bytes, &mut *each);
            decode
                .iter()
                .flat_map(|decode| decode.parts(bytes))
                .for_each(|part| stamper.find(&part, &mut *each));
        };
        match (&self.at, frame.json()) {
            (Some(path), Some(json)) => path.select(json).iter().for_each(|value| {
                search(json::text(value).as_deref().unwrap_or(value).as_bytes());
            }),
            (Some(_), None) => {}
            (None, _) => search(frame.bytes),
        }
    }
}

pub struct Audit {
    pub member: Member,
    /// Filter `n` is at index `n - 1`.
    filters: Vec<Filter>,
    /// Where a channel was listened to with several filters, those before the latest.
    earlier_filters: Vec<(u32, u16)>,
    /// In a run where some users reconnect.
    pub outage: Option<Box<Outage>>,
    /// For examples, should these turn out to be leaks.
    strays: Vec<(Stamp, String)>,
    /// Set where there are no stamps to listen for, so that `listen` still keeps the user.
    listens_in_vain: bool,
    pub last_delivery_us: u64,
}

impl Audit {
    pub fn new(user: u32, times_outages: bool) -> Self {
        Self {
            member: Member::new(user),
            filters: Vec::new(),
            earlier_filters: Vec::new(),
            outage: times_outages.then(Box::default),
            strays: Vec::new(),
            listens_in_vain: false,
            last_delivery_us: 0,
        }
    }

    pub fn is_listening(&self) -> bool {
        self.listens_in_vain || self.member.streams().next().is_some()
    }

    fn filter(&self, id: u16) -> Option<&Filter> {
        self.filters.get(usize::from(id.checked_sub(1)?))
    }

    /// Whether a filter's stamps come only by that connection, where None stands for all.
    fn is_bound(&self, id: u16, to: Option<Slot>) -> bool {
        to.is_none() || self.filter(id).is_some_and(|filter| filter.on == to)
    }

    /// The stamps of a frame that count, in order. Without `at`, each counts once.
    fn narrow(
        &self,
        stamper: &Stamper,
        frame: &Frame,
        from: Option<Slot>,
        stamps: &mut SmallVec<[Stamp; 2]>,
    ) {
        let has_readable = !stamps.is_empty();
        stamps.retain(|stamp| self.member.filter(stamp.stream).is_none_or(|id| id == PLAIN));
        for (id, filter) in (1..).zip(&self.filters) {
            if (has_readable || filter.decode.is_some())
                && filter.on.is_none_or(|slot| from == Some(slot))
            {
                filter.find(stamper, frame, &mut |stamp| {
                    // An unwrapped stamp of a channel with no filter may be an echo or a leak.
                    if self
                        .member
                        .filter(stamp.stream)
                        .map_or(filter.decode.is_some(), |its| its == id)
                        || self.earlier_filters.contains(&(stamp.stream, id))
                    {
                        stamps.push(stamp);
                    }
                });
            }
        }
        stamps.sort_unstable();
        let counts_repeats = |stamp: &Stamp| {
            self.member
                .filter(stamp.stream)
                .and_then(|id| self.filter(id))
                .is_some_and(|it| it.at.is_some())
        };
        stamps.dedup_by(|next, first| next == first && !counts_repeats(first));
    }
}

impl User {
    pub fn listen(&self, channels: &[String], filter: Filter) {
        let audit = &mut *self.audit.borrow_mut();
        let id = match audit.filters.iter().position(|known| *known == filter) {
            _ if filter == Filter::default() => PLAIN,
            Some(index) => index as u16 + 1,
            None => {
                audit.filters.reserve_exact(1);
                audit.filters.push(filter);
                audit.filters.len() as u16
            }
        };
        let shared = &self.worker.shared;
        audit.listens_in_vain = shared.plan.kinds.is_empty();
        audit.member.reserve(channels.len() * shared.plan.kinds.len());
        for stream in channels.iter().flat_map(|channel| self.worker.streams(channel)) {
            let earlier =
                audit.member.filter(stream).filter(|earlier| ![id, PLAIN].contains(earlier));
            let is_new = audit.member.listen(&shared.ledger, stream, id);
            audit
                .earlier_filters
                .retain(|it| it.0 != stream || !is_new && id != PLAIN && it.1 != id);
            if !is_new && id != PLAIN {
                audit.earlier_filters.extend(earlier.map(|earlier| (stream, earlier)));
            }
            if is_new {
                audit.strays.retain(|(stamp, _)| stamp.stream != stream);
                audit.outage.iter_mut().for_each(|outage| outage.start_over());
            }
        }
    }

    pub fn unlisten(&self, channels: &[String]) {
        self.unlisten_streams(
            channels.iter().flat_map(|channel| self.worker.streams(channel)).collect(),
            self.worker.clock.now_us(),
        );
    }

    /// From every channel that comes by one connection, or by any.
    pub fn unlisten_all(&self, on: Option<Slot>) {
        let mut audit = self.audit.borrow_mut();
        audit.listens_in_vain &= on.is_some();
        let streams = audit
            .member
            .streams()
            .filter(|(_, id)| audit.is_bound(*id, on))
            .map(|(stream, _)| stream)
            .collect();
        drop(audit);
        // It has told the server nothing, so what comes until it closes is no leak.
        self.unlisten_streams(streams, u64::MAX / 2);
    }

    fn unlisten_streams(&self, streams: Vec<u32>, left_us: u64) {
        let audit = &mut *self.audit.borrow_mut();
        streams
            .into_iter()
            .for_each(|stream| audit.member.unlisten(&self.worker.shared.ledger, stream, left_us));
        audit.outage.iter_mut().for_each(|outage| outage.start_over());
    }

    pub fn is_owed_on(&self, channels: &[String]) -> bool {
        let (member, ledger) = (&self.audit.borrow().member, &self.worker.shared.ledger);
        channels
            .iter()
            .flat_map(|channel| self.worker.streams(channel))
            .any(|stream| member.is_owed_on(ledger, stream))
    }

    pub fn is_owed_stamps(&self, on: Option<Slot>) -> bool {
        let audit = self.audit.borrow();
        audit.member.is_owed(&self.worker.shared.ledger, |id| audit.is_bound(id, on))
    }

    #[inline]
    pub(super) fn audit_frame(
        &self,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        let (shared, audit) = (&*self.worker.shared, &mut *self.audit.borrow_mut());
        let mut stamps = SmallVec::new();
        shared.stamper.find(frame.bytes, |stamp| stamps.push(stamp));
        if stamps.len() > 1 || !audit.filters.is_empty() {
            audit.narrow(&shared.stamper, frame, from, &mut stamps);
        }
        for stamp in &stamps {
            // A refusal may quote what it refuses.
            if frame.is_acknowledgement && stamp.sender == self.id {
                continue;
            }
            let (arrival, kind) = (audit.member.receive(stamp), shared.ledger.kind(stamp.stream));
            let latency_us = at_us.saturating_sub(stamp.due_us);
            let is_delivery = matches!(arrival, Arrival::Delivered { .. });
            arrival.count(&mut recorder.kinds[kind]);
            recorder.journal.sight(stamp, self.id, is_delivery.then_some(latency_us));
            recorder.last_arrival_us = at_us;
            if is_delivery {
                recorder.latencies.record(shared.plan.kinds[kind].latency, latency_us);
                (recorder.last_progress_us, audit.last_delivery_us) = (at_us, at_us);
                if let Some(outage) = &mut audit.outage {
                    outage.delivered(stamp.due_us, at_us);
                }
            }
            let fault = match arrival {
                Arrival::Delivered { reordered: true } => Fault::Reordered,
                Arrival::Duplicate => Fault::Duplicated,
                Arrival::Leak => Fault::Misdelivered,
                Arrival::Echo => {
                    recorder.latencies.record(Plan::ECHO, latency_us);
                    continue;
                }
                Arrival::Stray { first: true } if audit.strays.len() < MAX_STRAY_FRAMES => {
                    audit.strays.push((*stamp, excerpt(frame.bytes)));
                    continue;
                }
                _ => continue,
            };
            recorder.fault(fault, examples::kind_name(shared, stamp), || {
                examples::of_arrival(
                    shared,
                    fault,
                    stamp,
                    self.id,
                    Some(self.mask(&excerpt(frame.bytes))),
                )
            });
        }
    }

    pub fn look_for_outage(&self, now_us: u64) {
        if let Audit { member, outage: Some(outage), .. } = &mut *self.audit.borrow_mut() {
            outage.look(member.sent_by_others(&self.worker.shared.ledger), now_us);
        }
    }

    pub(super) fn settle_audit(&self, now_us: u64) {
        let (shared, audit) = (&*self.worker.shared, &mut *self.audit.borrow_mut());
        let recorder = &mut *self.worker.recorder.borrow_mut();
        recorder.journal.miss(self.id, audit.member.first_missing(&shared.ledger));
        // Had the run gone on, it might have come to listen.
        let might_listen = shared.in_flight_from_us() != u64::MAX
            && self.steps_started.get() <= self.group.steps.len() as u32;
        if !might_listen {
            for (stream, count) in audit.member.take_strays() {
                recorder.kinds[shared.ledger.kind(stream)].misdelivered += count;
            }
            for (stamp, frame) in std::mem::take(&mut audit.strays) {
                recorder.fault(Fault::Misdelivered, examples::kind_name(shared, &stamp), || {
                    examples::of_arrival(
                        shared,
                        Fault::Misdelivered,
                        &stamp,
                        self.id,
                        Some(self.mask(&frame)),
                    )
                });
            }
        }
        if let Some(longest_us) = audit.outage.take().and_then(|outage| outage.finish(now_us)) {
            recorder.latencies.record(Plan::OUTAGE, longest_us);
        }
    }
}
