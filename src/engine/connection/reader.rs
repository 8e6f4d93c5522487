//! A connection's task: read, decode, answer heartbeats, and notice the end.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};

use super::framing::Framing;
use super::wire::{Line, Phase};
use super::{Connection, Io};
use crate::failure::Failure;
use crate::protocol::Packet;
use crate::result::ErrorKind;
use crate::transport::websocket::Message;
use crate::transport::{events, io_failure};

/// A server that pings but does not read gets no more pongs queued than this.
const MAX_PONG_BACKLOG_BYTES: usize = 1 << 20;
const PROTOCOL_ERROR: u16 = 1002;
/// What servers answer a close with.
const USUAL_CLOSES: [Option<u16>; 3] = [None, Some(1000), Some(1001)];

#[cold]
fn hung_up(framing: &Framing) -> Failure {
    match framing {
        Framing::WebSocket(_) => {
            Failure::new(ErrorKind::Closed, "the server hung up without a close frame")
                .with_code(1006)
        }
        Framing::EventStream(_) => events::ended(),
    }
}

impl Connection {
    pub(super) fn poll_io(
        self: &Rc<Self>,
        cx: &mut Context,
        early_bytes: Option<Vec<u8>>,
    ) -> Poll<()> {
        let mut io = self.io.borrow_mut();
        if let Some(bytes) = early_bytes {
            io.wire.reader = Some(cx.waker().clone());
            if let Err(failure) = self.decode(&mut io, &bytes) {
                return self.end(io, failure);
            }
        }
        match self.pump(&mut io, cx) {
            Ok(()) => Poll::Pending,
            Err(failure) => self.end(io, failure),
        }
    }

    #[inline]
    fn pump(&self, io: &mut Io, cx: &mut Context) -> Result<(), Failure> {
        let worker = &*self.user.worker;
        let broke = |error| io_failure(ErrorKind::Closed, "the connection broke", &error);
        let is_paused = io.wire.paused_until_us > io.wire.arrived_us
            && io.wire.paused_until_us > worker.clock.now_us();
        while !is_paused && let Some(stream) = &mut io.stream {
            let mut space = worker.read_buffer.borrow_mut();
            let mut buffer = ReadBuf::new(&mut space);
            if Pin::new(&mut *stream).poll_read(cx, &mut buffer).map_err(broke)?.is_pending() {
                break;
            }
            if buffer.filled().is_empty() {
                return Err(hung_up(&io.framing));
            }
            // The age is read first, so that a pause between the two can only make the time later.
            let age_us = stream.age_of_last_read().as_micros() as u64;
            let arrived_us = worker.clock.now_us().saturating_sub(age_us);
            io.wire.arrived_us = arrived_us.max(io.wire.arrived_us).max(io.wire.paused_until_us);
            self.decode(io, buffer.filled())?;
        }
        self.keep_time(io, cx, is_paused)?;
        if !io.wire.is_flushed()
            && let Some(stream) = &mut io.stream
        {
            let _ = io.wire.flush(stream, cx).map_err(broke)?;
        }
        Ok(())
    }

    #[inline]
    fn decode(&self, io: &mut Io, bytes: &[u8]) -> Result<(), Failure> {
        let Io { framing, protocol, wire, .. } = io;
        let mut line = Line { wire, connection: self };
        let decoder = match framing {
            Framing::WebSocket(decoder) => decoder,
            Framing::EventStream(body) => {
                return body.feed(bytes, |part| protocol.receive(Packet::Binary(part), &mut line));
            }
        };
        decoder.feed(bytes, |message| match message {
            Message::Text(text) => protocol.receive(Packet::Text(text), &mut line),
            Message::Binary(bytes) => protocol.receive(Packet::Binary(bytes), &mut line),
            Message::Ping(bytes) if line.wire.backlog_bytes() < MAX_PONG_BACKLOG_BYTES => {
                line.wire.queue(Message::Pong(bytes));
                Ok(())
            }
            Message::Ping(_) | Message::Pong(_) => Ok(()),
            Message::Close(None) => {
                Err(Failure::new(ErrorKind::Closed, "the server closed the connection"))
            }
            Message::Close(Some((code, reason))) => {
                let words = format!("the server closed the connection with {code} {reason}");
                Err(Failure::new(ErrorKind::Closed, words.trim_end()).with_code(code))
            }
        })
    }

    /// Acts on a deadline that has passed, and has the task woken for the next.
    #[inline]
    fn keep_time(&self, io: &mut Io, cx: &mut Context, is_paused: bool) -> Result<(), Failure> {
        let worker = &*self.user.worker;
        loop {
            let deadline_us = match io.wire.phase {
                Phase::Closing { deadline_us } => deadline_us,
                // A slow client misses heartbeats both ways; the server's patience is what is tested.
                _ if is_paused => io.wire.paused_until_us,
                _ => match io.protocol.deadline_us() {
                    Some(deadline_us) => deadline_us,
                    None => return Ok(()),
                },
            };
            let now_us = worker.clock.now_us();
            if now_us < deadline_us {
                // A deadline that only moves later, as a heartbeat's does, costs no timer work.
                if io.wire.alarm.is_none_or(|(at_us, _)| at_us <= now_us || at_us > deadline_us) {
                    let earlier =
                        io.wire.alarm.replace(worker.timer.wake_at(deadline_us, cx.waker()));
                    earlier.into_iter().for_each(|key| worker.timer.cancel(key));
                }
                return Ok(());
            }
            if is_paused {
                cx.waker().wake_by_ref();
                return Ok(());
            }
            if let Phase::Closing { .. } = io.wire.phase {
                return Err(Failure::new(ErrorKind::Closed, "the server did not answer our close"));
            }
            let arrived_us = std::mem::replace(&mut io.wire.arrived_us, now_us);
            let outcome = io.protocol.wake(&mut Line { wire: &mut io.wire, connection: self });
            io.wire.arrived_us = arrived_us;
            outcome?;
        }
    }

    #[cold]
    fn end(self: &Rc<Self>, mut io: std::cell::RefMut<Io>, failure: Failure) -> Poll<()> {
        let worker = &self.user.worker;
        let code = if failure.kind == ErrorKind::Protocol { PROTOCOL_ERROR } else { 1000 };
        io.say_goodbye(code);
        io.write_now();
        io.stream = None;
        io.wire.alarm.take().into_iter().for_each(|key| worker.timer.cancel(key));
        io.wire.discard_outbox();
        io.wire.requests.abandon();
        if let Some(memory) = io.protocol.remember() {
            self.user.extras().memories.borrow_mut().insert(self.slot, memory);
        }
        worker.open_connections.update(|open| open - 1);

        let was_unasked = match std::mem::replace(&mut io.wire.phase, Phase::Ended) {
            Phase::Starting => {
                io.wire.phase = Phase::Refused(Box::new(failure));
                return Poll::Ready(());
            }
            // The server's own close, with its complaint, may cross ours.
            Phase::Closing { .. } => {
                failure.kind == ErrorKind::Refused
                    || failure.code != Some(1006) && !USUAL_CLOSES.contains(&failure.code)
            }
            _ => true,
        };
        drop(io);
        self.user.connection_ended(self, was_unasked.then_some(failure));
        Poll::Ready(())
    }
}
