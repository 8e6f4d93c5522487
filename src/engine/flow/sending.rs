//! Booking what an outgoing step sends: its stamps and its bump, and then how it ended.

use super::Flow;
use crate::engine::connection::OnRefusal;
use crate::engine::user::User;
use crate::failure::excerpt;
use crate::measure::{Published, Stamp};
use crate::scenario::step::Step;

/// How many stamps of each slice carry their frame, for an example.
const FRAMES_PER_SLICE: usize = 16;

#[derive(Clone, Default)]
pub struct Sending {
    /// With how many users each is owed to.
    pub stamps: Vec<(Stamp, u32)>,
    announced: usize,
    /// The counter, and the bump's place in it.
    bump: Option<(usize, usize)>,
    /// When the step was due.
    due_us: u64,
}

impl Flow {
    /// Call it between rendering and sending, with no wait on either side: the book must hear of a
    /// stamp no later than of its first arrival.
    pub(super) fn announce(&mut self, step: &Step, unacknowledged_on: Option<u64>, payload: &[u8]) {
        let now_us = self.now_us();
        self.outgoing_us = (self.due_us, now_us);
        let bump =
            step.bump.map(|counter| (counter, self.worker().shared.bump(counter, self.due_us)));
        self.sending.get_mut().bump = bump;
        self.publish(unacknowledged_on, Some(payload));
    }

    fn publish(&self, unacknowledged_on: Option<u64>, payload: Option<&[u8]>) {
        let sending = &mut *self.sending.borrow_mut();
        for &(stamp, audience) in &sending.stamps[sending.announced..] {
            let published = &mut self.worker().recorder.borrow_mut().journal.published;
            let example = payload.filter(|_| published.len() < FRAMES_PER_SLICE);
            let frame = example.map(|payload| self.user.mask(&excerpt(payload)).into());
            published.push(Published { stamp, audience, unacknowledged_on, stands_for: 1, frame });
            sending.due_us = stamp.due_us;
        }
        sending.announced = sending.stamps.len();
    }

    pub(super) fn settle_sending(&mut self, succeeded: bool) {
        let sending = self.sending.get_mut();
        if sending.stamps.is_empty() && sending.bump.is_none() {
            return;
        }
        // A template may fail after it has made a stamp.
        self.publish(None, None);
        let sending = self.sending.take();
        if let Some(outage) = &mut self.user.audit.borrow_mut().outage
            && !sending.stamps.is_empty()
        {
            if succeeded { outage.accepted(self.now_us()) } else { outage.refused(sending.due_us) }
        }
        if !succeeded {
            sending.withdraw(&self.user);
        }
    }

    /// Fails the step under way in hindsight, should the server refuse what it sent.
    pub(super) fn on_refusal(&self, step: &Step) -> OnRefusal {
        let (user, place, sending) =
            (self.user.clone(), step.place.clone(), self.sending.borrow().clone());
        Box::new(move |failure| {
            user.error(&place, failure);
            sending.withdraw(&user);
        })
    }
}

impl Sending {
    fn withdraw(&self, user: &User) {
        let shared = &user.worker.shared;
        self.stamps.iter().for_each(|(stamp, audience)| user.withdraw(stamp, *audience));
        self.bump.into_iter().for_each(|(counter, index)| shared.withdraw(counter, index));
    }
}
