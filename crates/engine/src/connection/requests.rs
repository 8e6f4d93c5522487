//! A connection's requests that the server may yet answer.

use std::collections::VecDeque;

use chatstorm_core::failure::Failure;
use chatstorm_frame::KeptFrame;

/// The acknowledgement, and when it came.
pub(crate) type Reply = Result<(KeptFrame, u64), Failure>;
/// Called when the server refuses a request after its step has ended, to withdraw what was sent.
pub(crate) type OnRefusal = Box<dyn FnOnce(&Failure)>;

struct Unawaited {
    id: u64,
    until_us: u64,
    /// Until this time, closing the connection could hide a refusal.
    due_us: u64,
    on_refusal: OnRefusal,
}

#[derive(Default)]
struct Open {
    awaited: Vec<(u64, Option<Reply>)>,
    /// Oldest first.
    unawaited: VecDeque<Unawaited>,
}

/// Holds no heap memory while no request is open.
#[derive(Default)]
pub(crate) struct Requests {
    issued: u64,
    open: Option<Box<Open>>,
}

impl Requests {
    pub(crate) fn next_id(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    pub(crate) fn await_reply(&mut self, id: u64) {
        self.open.get_or_insert_default().awaited.push((id, None));
    }

    pub(crate) fn has_reply(&self, id: u64) -> bool {
        self.open
            .iter()
            .flat_map(|open| &open.awaited)
            .any(|(its, reply)| *its == id && reply.is_some())
    }

    pub(crate) fn take_reply(&mut self, id: u64) -> Option<Reply> {
        self.open.as_mut()?.awaited.iter_mut().find(|(its, _)| *its == id)?.1.take()
    }

    pub(crate) fn forget_reply(&mut self, id: u64) {
        self.open.take_if(|open| {
            open.awaited.retain(|(its, _)| *its != id);
            open.awaited.is_empty() && open.unawaited.is_empty()
        });
    }

    /// Keeps `on_refusal` for `patience_us`, and forgets older requests whose time is up. A refusal
    /// is expected to come within `usual_us`.
    pub(crate) fn allow_refusal(
        &mut self,
        id: u64,
        now_us: u64,
        (usual_us, patience_us): (u64, u64),
        on_refusal: OnRefusal,
    ) {
        let unawaited = &mut self.open.get_or_insert_default().unawaited;
        while unawaited.pop_front_if(|oldest| oldest.until_us < now_us).is_some() {}
        unawaited.push_back(Unawaited {
            id,
            until_us: now_us + patience_us,
            due_us: now_us + usual_us,
            on_refusal,
        });
    }

    pub(crate) fn is_answer_due(&self, now_us: u64) -> bool {
        self.open.iter().filter_map(|open| open.unawaited.back()).any(|last| now_us < last.due_us)
    }

    /// The connection has ended, so no refusal can come any more.
    pub(crate) fn abandon(&mut self) {
        self.open.iter_mut().for_each(|open| open.unawaited = VecDeque::new());
    }

    /// Matches an answer to its request, and returns a refusal that belongs to none. `reply` copies
    /// the frame, so it is called only if a step waits for it.
    pub(crate) fn answer(
        &mut self,
        id: u64,
        reply: Result<impl FnOnce() -> (KeptFrame, u64), Failure>,
    ) -> Option<Failure> {
        let Some(open) = &mut self.open else { return reply.err() };
        if let Some((_, awaited)) = open.awaited.iter_mut().find(|(its, _)| *its == id) {
            awaited.get_or_insert_with(|| reply.map(|keep| keep()));
            return None;
        }
        // Where requests share an id, as those to one NATS subject do, refusals are of the newest:
        // the older ones may be from before the permission was taken away.
        let index = open.unawaited.iter().rposition(|request| request.id == id);
        match (index.and_then(|index| open.unawaited.remove(index)), reply) {
            (Some(request), Err(failure)) => {
                (request.on_refusal)(&failure);
                None
            }
            (_, reply) => reply.err(),
        }
    }
}
