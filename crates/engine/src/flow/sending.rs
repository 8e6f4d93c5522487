//! Telling the audit what an outgoing step sends: its stamps and its bump, and then how it ended.

use std::borrow::Cow;
use std::rc::Rc;

use crate::connection::OnRefusal;
use crate::user::User;
use chatstorm_audit::{CounterId, Outgoing, Stamp, Stamper, digest};
use chatstorm_core::failure::excerpt;
use chatstorm_frame::json;
use chatstorm_frame::parts::{self, Shape};
use chatstorm_scenario::step::{Body, Operation, Place, Slot, Step};

#[derive(Clone, Default)]
pub(crate) struct Sending {
    pub stamps: Vec<Outgoing>,
    /// The connection that the step sends on, or the device that makes its request.
    pub via: Option<Slot>,
    announced: u32,
    counter: Option<CounterId>,
    /// The bump's index in that counter, once it has been sent.
    bump: Option<usize>,
}

/// The texts that a step sent, each as a listener's `at` would find it.
fn texts<'a>(step: &Step, payload: &'a [u8]) -> Vec<Cow<'a, str>> {
    let text = String::from_utf8_lossy(payload);
    let fields = |query: &'a [u8]| url::form_urlencoded::parse(query).map(|(_, value)| value);
    match &step.operation {
        Operation::Http(http) if matches!(http.body, Body::Form(_)) => fields(payload).collect(),
        Operation::Http(http) if matches!(http.body, Body::None) => {
            let mut halves = payload.splitn(2, |byte| *byte == b'?');
            let segments =
                halves.next().into_iter().flat_map(|path| path.split(|byte| *byte == b'/'));
            let segments =
                segments.map(|it| percent_encoding::percent_decode(it).decode_utf8_lossy());
            segments.chain(halves.flat_map(fields)).collect()
        }
        _ if text.starts_with('{') => json::lines(&text).map(|it| it.to_owned().into()).collect(),
        _ => vec![text],
    }
}

/// Each stamp of the payload, with the digest of the text around it.
fn digests(stamper: &Stamper, step: &Step, payload: &[u8]) -> Vec<(Stamp, u32)> {
    let mut digests = Vec::new();
    for text in texts(step, payload) {
        parts::values(
            &text,
            Shape::default(),
            &|it| stamper.is_in(it.as_bytes()),
            &mut |_, value| {
                stamper.find(value.as_bytes(), |stamp| {
                    digests.push((stamp, digest(value.as_bytes())))
                });
            },
        );
    }
    digests
}

impl Sending {
    /// Make it before the step renders anything. `counter` is the one that the step bumps.
    pub(crate) fn new(step: &Step, counter: Option<CounterId>) -> Self {
        Self { via: step.operation.via(), counter, ..Self::default() }
    }

    /// Tells the audit of the step's bump, if it has one.
    pub(crate) fn announce_bump(&mut self, user: &User, due_us: u64, now_us: u64) {
        if let Some(counter) = self.counter {
            let auditor = &mut user.thread.recorder.borrow_mut().audit;
            self.bump = Some(auditor.bump(counter, user.id, due_us, now_us));
        }
    }

    /// Tells the audit of the stamps that it has not heard of. `sent` has the payload they are in.
    pub(crate) fn announce_stamps(
        &mut self,
        user: &User,
        unacknowledged_on: Option<u64>,
        sent: Option<(&Step, &[u8])>,
    ) {
        if self.stamps.is_empty() {
            return;
        }
        let shared = &user.thread.shared;
        let checked = sent.filter(|_| shared.plan.checks_texts);
        let digests = checked.map(|(step, payload)| digests(&shared.audit.stamper, step, payload));
        let (listening, recorder) =
            (&mut *user.listening.borrow_mut(), &mut *user.thread.recorder.borrow_mut());
        for outgoing in &self.stamps[self.announced as usize..] {
            let text = digests.iter().flatten().find(|(stamp, _)| *stamp == outgoing.stamp);
            let frame = || sent.map(|(_, payload)| user.mask(&excerpt(payload)).into());
            let text = text.map(|(_, text)| *text);
            listening.member.sent(&mut recorder.audit, *outgoing, unacknowledged_on, text, frame);
        }
        self.announced = self.stamps.len() as u32;
    }

    /// Tells the audit how the step ended, and makes way for the next step.
    pub(crate) fn settle(&mut self, user: &User, succeeded: bool) {
        if self.stamps.is_empty() && self.counter.is_none() {
            return;
        }
        // A template may fail after it has made a stamp.
        self.announce_stamps(user, None, None);
        let sending = std::mem::take(self);
        let went_offline = !succeeded && user.is_offline(sending.via);
        if let Some(first) =
            sending.stamps.first().filter(|_| !went_offline && user.thread.shared.plan.reconnects())
        {
            user.audit(|member, _, now_us| member.note_send(succeeded, first.stamp.due_us, now_us));
        }
        if !succeeded {
            sending.withdraw(user, went_offline);
        }
    }

    /// Takes back stamps that no step has sent. They are owed to nobody, and are no fault.
    pub(crate) fn discard(stamps: Vec<Outgoing>, user: &User) {
        let mut sending = Self { stamps, ..Self::default() };
        sending.announce_stamps(user, None, None);
        sending.withdraw(user, true);
    }

    /// Returns a callback that fails the step afterwards, if the server refuses what it sent.
    pub(crate) fn on_refusal(&self, user: &Rc<User>, place: &Place) -> OnRefusal {
        let (user, place, sending) = (user.clone(), place.clone(), self.clone());
        Box::new(move |failure| {
            user.error(&place, failure);
            sending.withdraw(&user, false);
        })
    }

    fn withdraw(&self, user: &User, is_excused: bool) {
        user.audit(|member, auditor, now_us| {
            self.stamps.iter().for_each(|outgoing| member.fail(auditor, outgoing, is_excused));
            if let Some((counter, bump)) = self.counter.zip(self.bump) {
                auditor.withdraw(counter, bump, now_us);
            }
        });
    }
}
