//! A Yjs document over `y-websocket`. An update holds typed text unencoded, so stamps can be found
//! in it directly.

mod update;

use self::update::{Clocks, MAX_CLIENTS, Reader, Writer};
use super::heartbeat::Heartbeat;
use super::{
    Link, Memory, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, invalid,
    login_refused, refused,
};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::Frame;

pub(crate) const SPEC: ProtocolSpec =
    ProtocolSpec { name: "yjs", abilities: &["publish", "auth", "heartbeat"], open };

/// How often the client renews its awareness state, which the server sends on to everyone.
const HEARTBEAT_US: u64 = 15_000_000;

const SYNC: u64 = 0;
const AWARENESS: u64 = 1;
const AUTH: u64 = 2;
const STEP_1: u64 = 0;
const STEP_2: u64 = 1;
const UPDATE: u64 = 2;
const DENIED: u64 = 0;
const EMPTY_UPDATE: &[u8] = &[0, 0];

struct Yjs {
    /// The Yjs client id. Each connection gets a new one, as after a page reload, so that no edit
    /// depends on one that was lost in a drop.
    client: u64,
    clock: u64,
    /// The name of each `Y.Text` that this user types in, and the clock of its last character
    /// there.
    cursors: Vec<(Box<str>, u64)>,
    /// The state vector. It is kept only for a user who reconnects.
    clocks: Option<Clocks>,
    is_synced: bool,
    renewals: u64,
    heartbeat: Heartbeat,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.auth_in_query()?;
    let clocks: Clocks = opening.recall().unwrap_or_default();
    // With an incomplete state vector, the server would resend edits that we have, and the audit
    // would blame it for duplicates.
    if clocks.is_partial {
        let most = chatstorm_core::format::count(MAX_CLIENTS as u64);
        let why = format!(
            "a user cannot resume a document that over {most} clients have written in; use a new document"
        );
        return Err(Failure::new(ErrorKind::Generator, why));
    }
    Ok(Box::new(Yjs {
        // This is wider than Yjs's usual 32 bits, with which two of 10,000 users would too often
        // get the same id.
        client: rand::random::<u64>() >> 16,
        clock: 0,
        cursors: Vec::new(),
        clocks: opening.may_resume.then_some(clocks),
        is_synced: false,
        renewals: 0,
        heartbeat: Heartbeat::two_way(opening.options.heartbeat_us.or(Some(HEARTBEAT_US)), None),
    }))
}

fn sync(step: u64, bytes: &[u8], link: &mut dyn Link) {
    link.write(Packet::Binary(&Writer::default().numbers([SYNC, step]).block(bytes).0));
}

impl Yjs {
    fn announce(&mut self, link: &mut dyn Link) {
        self.renewals += 1;
        let state = Writer::default().numbers([1, self.client, self.renewals]).block(b"{}");
        link.write(Packet::Binary(&Writer::default().numbers([AWARENESS]).block(&state.0).0));
    }

    /// None for a message that is malformed.
    #[inline]
    fn message(&mut self, mut message: Reader, link: &mut dyn Link) -> Option<Result<(), Failure>> {
        match (message.number()?, message.number()) {
            (SYNC, Some(STEP_1)) => sync(STEP_2, EMPTY_UPDATE, link),
            // Ignore an update that comes before the sync. Step 2 is on its way, and holds this
            // edit too, in the right order.
            (SYNC, Some(UPDATE)) if !self.is_synced => {}
            (SYNC, Some(step @ (STEP_2 | UPDATE))) => {
                let update = message.block()?;
                if let Some(clocks) = &mut self.clocks {
                    Reader(update).advance(clocks)?;
                }
                link.frame(&Frame::bare(update));
                if step == STEP_2 && !std::mem::replace(&mut self.is_synced, true) {
                    link.ready();
                }
            }
            (SYNC, _) => return None,
            (AUTH, Some(DENIED)) => {
                let reason = message.block()?;
                return Some(Err(if self.is_synced {
                    refused(reason)
                } else {
                    login_refused(reason)
                }));
            }
            _ => {}
        }
        Some(Ok(()))
    }
}

impl Protocol for Yjs {
    fn start(&mut self, link: &mut dyn Link) {
        sync(
            STEP_1,
            &update::state_vector(self.clocks.as_ref().unwrap_or(&Clocks::default())),
            link,
        );
        self.announce(link);
        self.heartbeat.start(link.now_us());
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        let outcome = match packet {
            Packet::Binary(bytes) => self.message(Reader(bytes), link),
            Packet::Text(_) => None,
        };
        outcome.unwrap_or_else(|| Err(invalid("a y-websocket message", packet.bytes())))
    }

    fn send(&mut self, request: Request, _: Ticket, link: &mut dyn Link) -> Result<Sent, Failure> {
        let Request::Publish { topic: name, data, .. } = request else {
            unreachable!("not among its abilities")
        };
        let text = String::from_utf8_lossy(data.map_or(&[], Payload::bytes));
        if text.is_empty() {
            return Err(Failure::scenario("there is nothing to type; give `data`"));
        }
        let known = self.cursors.iter().position(|(known, _)| **known == *name);
        let after = known.map(|index| self.cursors.swap_remove(index).1);
        sync(UPDATE, &update::insertion(self.client, self.clock, name, after, &text), link);
        self.clock += update::length_of(&text);
        self.cursors.push((name.into(), self.clock - 1));
        Ok(Sent::AsAsked)
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())?;
        self.announce(link);
        Ok(())
    }

    fn remember(&mut self) -> Option<Memory> {
        Some(std::rc::Rc::new(self.clocks.take()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn a_state_vector_is_capped_and_is_not_used_once_it_has_overflowed() {
        for (clients, resumes) in [(MAX_CLIENTS, true), (MAX_CLIENTS + 1, false)] {
            let mut session = Session::open(&SPEC, |opening| opening.may_resume = true);
            for client in 0..clients as u64 {
                let edit = update::insertion(client, 0, "text", None, "a");
                session.hear_bytes(&Writer::default().numbers([SYNC, STEP_2]).block(&edit).0);
            }
            let mut next = Opening::new(session.opening.url);
            next.memory = session.protocol.remember();
            let kept = next.memory.as_ref().unwrap().downcast_ref().unwrap();
            assert_eq!(Reader(&update::state_vector(kept)).number(), Some(MAX_CLIENTS as u64));
            assert_eq!(open(&mut next).is_ok(), resumes);
        }
    }

    #[test]
    fn an_edit_that_overtakes_the_first_sync_is_not_counted_twice() {
        let mut session = Session::open(&SPEC, |_| {});
        session.forget();
        for message in [&b"\0\x02\x01b"[..], b"\0\x01\x02ab", b"\0\x02\x01c"] {
            session.hear_bytes(message);
        }
        session.shows(&["frame ab", "ready", "frame c"]);
    }
}
