//! From a user's frames to the audit: which stamps in a frame count, and as what.

use smallvec::SmallVec;

use super::User;
use super::filter::{Filters, PLAIN};
use crate::slice::Recorder;
use chatstorm_audit::{Arrival, Auditor, Batch, Member, Source, Stamp};
use chatstorm_core::failure::excerpt;
use chatstorm_frame::{Decode, Frame, Unwrapper};
use chatstorm_scenario::step::Slot;

/// Larger frames are not searched for an encoding that could hide stamps.
const MAX_CLUE_BYTES: usize = 1 << 20;

/// How a frame came.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    /// The connection, or for a reply, the device that the step names.
    pub from: Option<Slot>,
    pub is_reply: bool,
    pub source: Source,
    pub at_us: u64,
}

impl Route {
    /// A reply's bytes have been counted with its request.
    #[inline]
    pub(super) fn new_bytes(self, frame: &Frame) -> u64 {
        if self.is_reply { 0 } else { frame.bytes.len() as u64 }
    }
}

/// The frame decoded as a whole, or else each encoded payload in it.
fn payloads(decode: Decode, frame: &Frame) -> Vec<Vec<u8>> {
    let unwrapper = Unwrapper::new(decode);
    unwrapper.whole(frame.bytes).map_or_else(|| unwrapper.parts(frame.bytes), |whole| vec![whole])
}

pub(crate) struct Listening {
    pub member: Member,
    pub(super) filters: Filters,
    /// Set by `listen` in a plan that sends no stamps, so that the step still keeps the user in the
    /// run.
    pub(super) listens_without_stamps: bool,
}

impl User {
    #[inline]
    pub(super) fn audit_frame(&self, frame: &Frame, route: Route, recorder: &mut Recorder) {
        let listening = &mut *self.listening.borrow_mut();
        let mut stamps = SmallVec::<[Stamp; 2]>::new();
        if self.thread.shared.audit.stamper.find(frame.bytes, |stamp| stamps.push(stamp)) {
            recorder.audit.clues().was_damaged = true;
        }
        match &stamps[..] {
            [stamp] if listening.filters.is_empty() => {
                self.arrive(
                    &mut listening.member,
                    &mut recorder.audit,
                    frame,
                    route,
                    (*stamp, None),
                    false,
                );
            }
            [] if !listening.filters.decodes() => {
                self.look_for_encoded_leaks(&mut listening.member, frame, route, recorder);
                self.look_for_encoding(frame, recorder)
            }
            stamps => self.audit_in_full(listening, frame, route, stamps, recorder),
        }
    }

    #[inline(always)]
    fn arrive(
        &self,
        member: &mut Member,
        auditor: &mut Auditor,
        frame: &Frame,
        Route { from, source, at_us, .. }: Route,
        (stamp, text): (Stamp, Option<u32>),
        is_in_batch: bool,
    ) {
        auditor.clues().was_readable = true;
        // An acknowledgement may quote the user's own message, and that is not a delivery.
        if !frame.is_acknowledgement || stamp.sender != self.id {
            let frame = &|| Some(self.mask(&excerpt(frame.bytes)).into());
            member.receive(
                auditor,
                &Arrival { stamp, from, source, at_us, is_in_batch, text, frame },
            );
        }
    }

    /// The slow path, for frames with filters or several stamps. `plain` holds the stamps that were
    /// found without decoding.
    fn audit_in_full(
        &self,
        Listening { member, filters, .. }: &mut Listening,
        frame: &Frame,
        route: Route,
        plain: &[Stamp],
        recorder: &mut Recorder,
    ) {
        let of_plain = plain.iter().map(|it| member.filter(it.stream, route.from).unwrap_or(PLAIN));
        let mut ids: SmallVec<[u16; 4]> = of_plain.chain(filters.decoding()).collect();
        ids.sort_unstable();
        ids.dedup();
        for id in ids {
            let is_history = route.source == Source::History || filters.is_history(id, frame);
            let mut batch = Batch::new(&self.thread.shared.audit.stamper);
            if let Err(failure) = filters.search(id, frame, is_history, &mut batch) {
                recorder.error(
                    &format!("{}: listen", self.group.name).into(),
                    &failure,
                    str::to_owned,
                );
            }
            // A stamp of a channel that the user does not listen on may be an echo or a leak.
            let unlistened = |stamp: &Stamp| match filters.decoding().next() {
                Some(first) if !plain.contains(stamp) => first,
                _ => PLAIN,
            };
            batch.retain(|it| {
                member.filter(it.stream, route.from).unwrap_or_else(|| unlistened(it)) == id
            });
            let arrivals = batch.into_arrivals(frame, is_history);
            let (source, is_in_batch) =
                (if is_history { Source::History } else { Source::Live }, arrivals.len() > 1);
            for arrival in &arrivals {
                self.arrive(
                    member,
                    &mut recorder.audit,
                    frame,
                    Route { source, ..route },
                    *arrival,
                    is_in_batch,
                );
            }
            if id != PLAIN && arrivals.is_empty() {
                let unmatched = Route { source: Source::Unmatched, ..route };
                for stamp in plain {
                    if member.filter(stamp.stream, route.from) == Some(id) {
                        self.arrive(
                            member,
                            &mut recorder.audit,
                            frame,
                            unmatched,
                            (*stamp, None),
                            false,
                        );
                    }
                }
            }
        }
    }

    /// A user that decodes nothing itself may still be sent what others listen for with `decode`.
    fn look_for_encoded_leaks(
        &self,
        member: &mut Member,
        frame: &Frame,
        route: Route,
        recorder: &mut Recorder,
    ) {
        let shared = &self.thread.shared;
        let mut stamps = SmallVec::<[Stamp; 2]>::new();
        for payload in shared.decodings.iter().flat_map(|decode| payloads(*decode, frame)) {
            shared.audit.stamper.find(&payload, |stamp| stamps.push(stamp));
        }
        stamps.dedup();
        for stamp in stamps {
            if member.filter(stamp.stream, route.from).is_none() {
                self.arrive(member, &mut recorder.audit, frame, route, (stamp, None), false);
            }
        }
    }

    /// Until the first readable stamp, checks whether some `decode` would reveal one, so that the
    /// report can suggest it.
    fn look_for_encoding(&self, frame: &Frame, recorder: &mut Recorder) {
        let clues = recorder.audit.clues();
        if clues.was_readable || clues.encoding.is_some() || recorder.decodings_left == 0 {
            return;
        }
        if frame.bytes.len() <= MAX_CLUE_BYTES && Decode::may_be_in(frame.bytes) {
            recorder.decodings_left -= 1;
            let holds_stamp = |(_, decode): &(&str, Decode)| {
                payloads(*decode, frame).iter().any(|it| self.thread.shared.audit.stamper.is_in(it))
            };
            let found = Decode::named().find(holds_stamp);
            recorder.audit.clues().encoding = found.map(|(name, _)| name.to_string());
        }
    }
}
