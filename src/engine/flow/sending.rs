//! Telling the audit what an outgoing step sends: its stamps and its bump, and then how it ended.

use std::borrow::Cow;

use super::{Flow, Outcome};
use crate::audit::{Auditor, CounterId, Outgoing, Stamp, digest};
use crate::engine::connection::OnRefusal;
use crate::engine::user::User;
use crate::failure::excerpt;
use crate::frame::json;
use crate::frame::parts::{self, Shape};
use crate::scenario::step::{Action, Body, Slot, Step};
use crate::scenario::template::Setting;

#[derive(Clone, Default)]
pub struct Sending {
    pub stamps: Vec<Outgoing>,
    /// The connection that the step sends on, or the device that makes its request.
    pub via: Option<Slot>,
    announced: u32,
    counter: Option<CounterId>,
    /// The bump's place in that counter, once it has left.
    bump: Option<usize>,
}

/// The texts that a step sent, each as a listener's `at` would find it.
fn texts<'a>(step: &Step, payload: &'a [u8]) -> Vec<Cow<'a, str>> {
    let text = String::from_utf8_lossy(payload);
    let fields = |query: &'a [u8]| url::form_urlencoded::parse(query).map(|(_, value)| value);
    match &step.action {
        Action::Http(http) if matches!(http.body, Body::Form(_)) => fields(payload).collect(),
        Action::Http(http) if matches!(http.body, Body::None) => {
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

impl Flow {
    pub(super) fn counter(&self, name: &Setting<String>) -> Outcome<CounterId> {
        let name = match name.fixed() {
            Some(name) => Cow::Borrowed(name),
            None => Cow::Owned(name.get(self)?),
        };
        let counter = self.worker().recorder.borrow_mut().audit.counter(&name);
        let too_many =
            || format!("a run has at most {} counters; name fewer", Auditor::MAX_COUNTERS);
        Ok(counter.ok_or_else(too_many)?)
    }

    /// Call it before the step renders anything.
    pub(super) fn prepare_sending(&mut self, step: &Step) -> Outcome {
        let counter = step.bump.as_ref().map(|name| self.counter(name)).transpose()?;
        let via = match &step.action {
            Action::Send(send) => Some(send.on),
            Action::Connect(connect) => Some(connect.slot),
            Action::Http(http) => http.on,
            _ => None,
        };
        *self.sending.get_mut() = Sending { via, counter, ..Sending::default() };
        Ok(())
    }

    /// Call it between rendering and sending, with no wait on either side: the audit must hear of a
    /// stamp no later than of its first arrival.
    pub(super) fn announce(&mut self, step: &Step, unacknowledged_on: Option<u64>, payload: &[u8]) {
        let (due_us, now_us) = (self.timed_from_us(), self.now_us());
        (self.outgoing_us, self.pace.behind_us) = ((due_us, now_us), 0);
        let sending = self.sending.get_mut();
        if let Some(counter) = sending.counter {
            let auditor = &mut self.user.worker.recorder.borrow_mut().audit;
            sending.bump = Some(auditor.bump(counter, self.user.id, due_us, now_us));
        }
        if !sending.stamps.is_empty() {
            self.announce_stamps(unacknowledged_on, Some((step, payload)));
        }
    }

    fn announce_stamps(&self, unacknowledged_on: Option<u64>, sent: Option<(&Step, &[u8])>) {
        let (sending, user) = (&mut *self.sending.borrow_mut(), &self.user);
        let checked = sent.filter(|_| user.worker.shared.plan.checks_texts);
        let digests =
            checked.map(|(step, payload)| self.digests(step, payload)).unwrap_or_default();
        let (listening, recorder) =
            (&mut *user.listening.borrow_mut(), &mut *user.worker.recorder.borrow_mut());
        for outgoing in &sending.stamps[sending.announced as usize..] {
            let text =
                digests.iter().find(|(stamp, _)| *stamp == outgoing.stamp).map(|(_, text)| *text);
            let frame = || sent.map(|(_, payload)| user.mask(&excerpt(payload)).into());
            listening.member.sent(&mut recorder.audit, *outgoing, unacknowledged_on, text, frame);
        }
        sending.announced = sending.stamps.len() as u32;
    }

    /// Each stamp of the payload, with the digest of the text around it.
    fn digests(&self, step: &Step, payload: &[u8]) -> Vec<(Stamp, u32)> {
        let (stamper, mut digests) = (&self.worker().shared.audit.stamper, Vec::new());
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

    pub(super) fn settle_sending(&mut self, succeeded: bool) {
        let sending = self.sending.get_mut();
        if sending.stamps.is_empty() && sending.counter.is_none() {
            return;
        }
        // A template may fail after it has made a stamp.
        self.announce_stamps(None, None);
        let sending = self.sending.take();
        let went_offline = !succeeded && self.user.is_offline(sending.via);
        if let Some(first) = sending
            .stamps
            .first()
            .filter(|_| !went_offline && self.worker().shared.plan.reconnects())
        {
            self.user
                .audit(|member, _, now_us| member.note_send(succeeded, first.stamp.due_us, now_us));
        }
        if !succeeded {
            sending.withdraw(&self.user, went_offline);
        }
    }

    /// Fails the step under way in hindsight, should the server refuse what it sent.
    pub(super) fn on_refusal(&self, step: &Step) -> OnRefusal {
        let (user, place, sending) =
            (self.user.clone(), step.place.clone(), self.sending.borrow().clone());
        Box::new(move |failure| {
            user.error(&place, failure);
            sending.withdraw(&user, false);
        })
    }
}

impl Sending {
    fn withdraw(&self, user: &User, went_offline: bool) {
        user.audit(|member, auditor, now_us| {
            self.stamps.iter().for_each(|outgoing| member.fail(auditor, outgoing, went_offline));
            if let Some((counter, bump)) = self.counter.zip(self.bump) {
                auditor.withdraw(counter, bump, now_us);
            }
        });
    }
}
