//! From a user's frames to the audit: which stamps count, and what each one is.

use smallvec::SmallVec;

use super::{Filter, User};
use crate::engine::examples;
use crate::engine::slice::Recorder;
use crate::engine::worker::Worker;
use crate::failure::{Failure, excerpt};
use crate::frame::Frame;
use crate::measure::foreign::{Judged, Waiting};
use crate::measure::{Arrival, Member, Outage, Stamp, StreamId};
use crate::result::Fault;
use crate::scenario::Plan;
use crate::scenario::step::Slot;

/// The filter that lets every stamp through.
pub(super) const PLAIN: u16 = 0;
const MAX_STRAY_FRAMES: usize = 4;

/// One stamp's arrival.
struct Came<'a> {
    stamp: &'a Stamp,
    at_us: u64,
    frame: Option<&'a [u8]>,
    is_timed: bool,
}

pub struct Audit {
    pub member: Member,
    /// Filter `n` is at index `n - 1`.
    pub(super) filters: Vec<Filter>,
    /// Where a channel was listened to with several filters, those before the latest.
    pub(super) earlier_filters: Vec<(u32, u16)>,
    /// In a run where some users reconnect.
    pub outage: Option<Box<Outage>>,
    /// For examples, should these turn out to be leaks.
    pub(super) strays: Vec<(Stamp, String)>,
    /// Set where there are no stamps to listen for, so that `listen` still keeps the user.
    pub(super) listens_in_vain: bool,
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
    pub(super) fn is_bound(&self, id: u16, to: Option<Slot>) -> bool {
        to.is_none() || self.filter(id).is_some_and(|filter| filter.on == to)
    }

    /// The stamps of a frame that count, in order. Without `at`, each counts once.
    fn narrow(
        &self,
        worker: &Worker,
        frame: &Frame,
        from: Option<Slot>,
        stamps: &mut SmallVec<[Stamp; 2]>,
    ) -> Result<(), Failure> {
        let (has_readable, mut outcome) = (!stamps.is_empty(), Ok(()));
        stamps.retain(|stamp| self.member.filter(stamp.stream).is_none_or(|id| id == PLAIN));
        for (id, filter) in (1..).zip(&self.filters) {
            if (has_readable || filter.decode.is_some())
                && filter.on.is_none_or(|slot| from == Some(slot))
            {
                let found = filter.find(worker, frame, &mut |stamp| {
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
                outcome = outcome.and(found);
            }
        }
        stamps.sort_unstable();
        let counts_repeats = |stamp: &Stamp| {
            self.member
                .filter(stamp.stream)
                .and_then(|id| self.filter(id))
                .is_some_and(|it| it.at.is_some())
        };
        // Two copies of a foreign stamp may differ in their due time, as clocks are corrected.
        let which = |stamp: &Stamp| (stamp.key(), stamp.sender);
        stamps.dedup_by(|next, first| which(next) == which(first) && !counts_repeats(first));
        outcome
    }
}

impl User {
    /// Returns a new stamp, and how many other users of this machine it is owed to.
    pub fn publish(&self, stream: StreamId, due_us: u64) -> (Stamp, u32) {
        let shared = &*self.worker.shared;
        let publish = || self.audit.borrow_mut().member.publish(&shared.ledger, stream, due_us);
        match &shared.spread {
            Some(spread) => spread.publish(shared.ledger.name(stream), shared.clock, publish),
            None => publish(),
        }
    }

    /// The step that sent this stamp failed.
    pub fn withdraw(&self, stamp: &Stamp, audience: u32) {
        let shared = &*self.worker.shared;
        self.audit.borrow_mut().member.fail(&shared.ledger, stamp);
        let journal = &mut self.worker.recorder.borrow_mut().journal;
        journal.failed.push(stamp.key());
        if let Some(spread) = &shared.spread {
            spread.fail(shared.ledger.name(stamp.stream));
            journal.failed_unowed.extend((audience == 0).then_some(*stamp));
        }
    }

    #[inline]
    pub(super) fn audit_frame(
        &self,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        let (worker, audit) = (&*self.worker, &mut *self.audit.borrow_mut());
        let mut stamps = SmallVec::new();
        worker.find_stamps(frame.bytes, |stamp| stamps.push(stamp));
        if (stamps.len() > 1 || !audit.filters.is_empty())
            && let Err(failure) = audit.narrow(worker, frame, from, &mut stamps)
        {
            recorder.error(&format!("{}: listen", self.group.name).into(), &failure, str::to_owned);
        }
        for stamp in &stamps {
            // A refusal may quote what it refuses.
            if frame.is_acknowledgement && stamp.sender == self.id {
                continue;
            }
            recorder.last_arrival_us = at_us;
            let arrival = match worker.hearing.as_ref().filter(|it| it.is_foreign(stamp)) {
                Some(hearing) => hearing.receive(&mut audit.member, stamp, at_us, frame.bytes),
                None => {
                    let arrival = audit.member.receive(stamp);
                    recorder.journal.sight(stamp, self.id, arrival.latency_us(stamp, at_us));
                    Some(arrival)
                }
            };
            if let Some(arrival) = arrival {
                let came = Came { stamp, at_us, frame: Some(frame.bytes), is_timed: true };
                self.record_arrival(audit, came, arrival, recorder);
            }
        }
    }

    pub fn record_judged(&self, Judged { waiting, arrival, .. }: Judged) {
        let Waiting { stamp, at_us, frame } = waiting;
        let came = Came {
            stamp: &stamp,
            at_us,
            frame: frame.as_deref().map(str::as_bytes),
            is_timed: !self.worker.is_left_from_warmup(at_us),
        };
        let recorder = &mut *self.worker.recorder.borrow_mut();
        self.record_arrival(&mut self.audit.borrow_mut(), came, arrival, recorder);
    }

    #[inline(always)]
    fn record_arrival(
        &self,
        audit: &mut Audit,
        Came { stamp, at_us, frame, is_timed }: Came,
        arrival: Arrival,
        recorder: &mut Recorder,
    ) {
        let shared = &*self.worker.shared;
        let kind = shared.ledger.kind(stamp.stream);
        arrival.count(&mut recorder.kinds[kind]);
        if let Some(latency_us) = arrival.latency_us(stamp, at_us) {
            if is_timed {
                recorder.latencies.record(shared.plan.kinds[kind].latency, latency_us);
            }
            recorder.last_progress_us = at_us.max(recorder.last_progress_us);
            audit.last_delivery_us = at_us.max(audit.last_delivery_us);
            if let Some(outage) = &mut audit.outage {
                outage.delivered(stamp.due_us, at_us);
            }
        }
        let fault = match arrival {
            Arrival::Delivered { reordered: true } => Fault::Reordered,
            Arrival::Duplicate => Fault::Duplicated,
            Arrival::Leak => Fault::Misdelivered,
            Arrival::Echo => {
                return recorder.latencies.record(Plan::ECHO, at_us.saturating_sub(stamp.due_us));
            }
            Arrival::Stray { first: true } if audit.strays.len() < MAX_STRAY_FRAMES => {
                return audit.strays.extend(frame.map(|frame| (*stamp, excerpt(frame))));
            }
            _ => return,
        };
        recorder.fault(fault, examples::kind_name(shared, stamp), || {
            let frame = frame.map(|frame| self.mask(&excerpt(frame)));
            examples::of_arrival(shared, fault, stamp, self.id, frame)
        });
    }

    pub fn look_for_outage(&self, now_us: u64) {
        if let Audit { member, outage: Some(outage), .. } = &mut *self.audit.borrow_mut() {
            let foreign = member.streams().map_while(|(stream, _)| {
                self.with_foreign(stream, |listeners, name| listeners.accepted(name, self.id))
            });
            let sent = member.sent_by_others(&self.worker.shared.ledger) + foreign.sum::<i64>();
            outage.look(sent, now_us);
        }
    }

    pub(super) fn settle_audit(&self, now_us: u64) {
        let (shared, audit) = (&*self.worker.shared, &mut *self.audit.borrow_mut());
        let recorder = &mut *self.worker.recorder.borrow_mut();
        recorder.journal.miss(self.id, audit.member.first_missing(&shared.ledger));
        for (stream, _) in audit.member.known_streams() {
            self.with_foreign(stream, |listeners, name| listeners.remove(name, self.id));
        }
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
