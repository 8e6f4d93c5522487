//! Which channels a user listens to, and whether it is still owed anything there.

use super::audit::PLAIN;
use super::{Filter, User};
use crate::measure::foreign::Listeners;
use crate::measure::{Name, StreamId};
use crate::scenario::step::Slot;

impl User {
    /// While the server has not been told that a user has left, what it sends is no leak.
    pub const UNTOLD: u64 = u64::MAX;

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
        let (shared, now_us) = (&self.worker.shared, self.worker.clock.now_us());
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
                self.with_foreign(stream, |listeners, name| {
                    listeners.listen(name, self.id, now_us)
                });
                audit.strays.retain(|(stamp, _)| stamp.stream != stream);
                audit.outage.iter_mut().for_each(|outage| outage.start_over());
            }
        }
    }

    /// `told_us` is when the server was told. It may be given again, with an earlier time.
    pub fn unlisten(&self, channels: &[String], told_us: u64) {
        let streams = channels.iter().flat_map(|channel| self.worker.streams(channel));
        self.unlisten_streams(streams.collect(), told_us);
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
        self.unlisten_streams(streams, Self::UNTOLD);
    }

    fn unlisten_streams(&self, streams: Vec<u32>, left_us: u64) {
        let audit = &mut *self.audit.borrow_mut();
        let now_us = self.worker.clock.now_us();
        for stream in streams {
            audit.member.unlisten(&self.worker.shared.ledger, stream, left_us);
            self.with_foreign(stream, |listeners, name| listeners.unlisten(name, self.id, now_us));
        }
        audit.outage.iter_mut().for_each(|outage| outage.start_over());
    }

    pub fn is_owed_on(&self, channels: &[String]) -> bool {
        let (member, ledger) = (&self.audit.borrow().member, &self.worker.shared.ledger);
        channels
            .iter()
            .flat_map(|channel| self.worker.streams(channel))
            .any(|stream| member.is_owed_on(ledger, stream) || self.is_owed_foreign(stream))
    }

    pub fn is_owed_stamps(&self, on: Option<Slot>) -> bool {
        let audit = self.audit.borrow();
        let is_bound = |id| audit.is_bound(id, on);
        audit.member.is_owed(&self.worker.shared.ledger, is_bound)
            || audit.member.known_streams().any(|(it, id)| is_bound(id) && self.is_owed_foreign(it))
    }

    fn is_owed_foreign(&self, stream: StreamId) -> bool {
        self.with_foreign(stream, |listeners, name| listeners.is_owed(name, self.id)) == Some(true)
    }

    /// None in a run on one machine.
    pub(super) fn with_foreign<T>(
        &self,
        stream: StreamId,
        act: impl FnOnce(&mut Listeners, Name) -> T,
    ) -> Option<T> {
        let mut listeners = self.worker.hearing.as_ref()?.listeners();
        Some(act(&mut listeners, self.worker.shared.ledger.name(stream)))
    }
}
