//! Attending to a connection: read, decode, answer heartbeats, and notice the end.

use std::cell::RefMut;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use mio::event::Event;
use tokio::io::{AsyncRead, ReadBuf};

use super::framing::Framing;
use super::wire::{Line, Phase};
use super::{Connection, Io};
use crate::engine::prefetch::{prefetch, prefetch_bytes};
use crate::failure::Failure;
use crate::protocol::Packet;
use crate::result::ErrorKind;
use crate::transport::events::BodyDecoder;
use crate::transport::websocket::Message;
use crate::transport::{events, io_failure};

/// A server that pings but does not read gets no more pongs queued than this.
const MAX_PONG_BACKLOG_BYTES: usize = 1 << 20;
/// After this much from one connection, the others have their turn.
const MAX_TURN_BYTES: usize = 256 << 10;
/// But not before a message is whole, or a heartbeat behind it would seem to be overdue.
const MAX_TURN_BYTES_IN_ONE_MESSAGE: usize = 32 << 20;
/// How long a message that our own pause held up gets to come whole, before heartbeats are judged.
const AFTER_PAUSE_US: u64 = 5_000_000;
/// A protocol cannot skip its answers as we do pongs, so past this the connection ends.
const MAX_UNREAD_ANSWER_BYTES: u32 = 2 << 20;
const PROTOCOL_ERROR: u16 = 1002;
/// What servers answer a close with.
const USUAL_CLOSES: [Option<u16>; 3] = [None, Some(1000), Some(1001)];

#[cold]
fn hung_up(framing: &Framing) -> Failure {
    match framing {
        Framing::Unanswered(head) => head.cut_short(),
        Framing::WebSocket(_) | Framing::Guest(_) => {
            Failure::new(ErrorKind::Closed, "the server hung up without a close frame")
                .with_code(1006)
        }
        Framing::EventStream(_) => events::ended(),
    }
}

#[cold]
fn broke(error: std::io::Error) -> Failure {
    io_failure(ErrorKind::Closed, "the connection broke", &error)
}

impl Io {
    /// Whether it has paused, and a message is still on its way.
    fn is_held_up(&self) -> bool {
        self.wire.paused_until_us > 0
            && matches!(&self.framing, Framing::WebSocket(it) if it.is_in_mid_message())
    }

    #[inline]
    fn flush(&mut self, cx: &mut Context) -> Result<(), Failure> {
        if !self.wire.is_flushed()
            && let Some(stream) = &mut self.stream
        {
            let _ = self.wire.flush(stream, cx).map_err(broke)?;
        }
        Ok(())
    }
}

impl Connection {
    /// The connection's own task, for all that its socket does not announce: deadlines, and what a
    /// step or a turn has left undone.
    pub(super) fn attend(self: Rc<Self>, early_bytes: Vec<u8>) -> impl Future<Output = ()> {
        let (mut early_bytes, mut known_as) = (early_bytes, None);
        poll_fn(move |cx| {
            let poller = &self.user.worker.poller;
            let is_new = known_as.is_none();
            let token = *known_as.get_or_insert_with(|| poller.add(&self, cx.waker()));
            let has_ended = self.take_turn(|io| {
                if is_new && let Some(stream) = &mut io.stream {
                    io.wire.reader = Some(cx.waker().clone());
                    poller.watch(stream.socket(), token).map_err(|error| {
                        io_failure(ErrorKind::Generator, "cannot watch the socket", &error)
                    })?;
                    self.decode(io, &std::mem::take(&mut early_bytes))?;
                }
                let is_paused = self.read(io, cx)?;
                self.keep_time(io, cx, is_paused)?;
                io.flush(cx)
            });
            if !has_ended {
                return Poll::Pending;
            }
            poller.remove(token);
            Poll::Ready(())
        })
    }

    /// The hot path. `cx` is that of the connection's task.
    #[inline]
    pub(super) fn on_event(self: &Rc<Self>, event: &Event, cx: &mut Context) {
        let has_ended = self.take_turn(|io| {
            // These load while the kernel reads.
            prefetch(Rc::as_ptr(&self.user));
            prefetch_bytes((&raw const *io.protocol).cast(), size_of_val(&*io.protocol));
            io.stream.iter_mut().for_each(|stream| stream.socket().take_note(event));
            let is_paused = self.read(io, cx)?;
            // The task looks at the time whenever its alarm rings.
            let is_too_late = |deadline_us| io.wire.alarm.is_none_or(|(at, _)| at > deadline_us);
            if io.protocol.deadline_us().is_some_and(is_too_late) {
                self.keep_time(io, cx, is_paused)?;
            }
            io.flush(cx)
        });
        if has_ended {
            cx.waker().wake_by_ref();
        }
    }

    /// Returns whether the connection has ended, which a failure of `work` makes it.
    #[inline]
    fn take_turn(self: &Rc<Self>, work: impl FnOnce(&mut Io) -> Result<(), Failure>) -> bool {
        let mut io = self.io.borrow_mut();
        if io.stream.is_none() {
            return true;
        }
        // A panic would stop the poller, and what every other user then missed would count as lost.
        let failure = match catch_unwind(AssertUnwindSafe(|| work(&mut io))) {
            Ok(Ok(())) => return false,
            Ok(Err(failure)) => failure,
            Err(_) => Failure::new(ErrorKind::Generator, "chatstorm failed on a frame; report it"),
        };
        self.end(io, failure);
        true
    }

    /// Returns whether reading is paused.
    #[inline]
    fn read(&self, io: &mut Io, cx: &mut Context) -> Result<bool, Failure> {
        let worker = &*self.user.worker;
        let is_paused = io.wire.paused_until_us > io.wire.arrived_us
            && io.wire.paused_until_us > worker.clock.now_us();
        let (mut taken, mut most) = (0, MAX_TURN_BYTES_IN_ONE_MESSAGE);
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
            let age_us = stream.socket().age_of_last_read().as_micros() as u64;
            let arrived_us = worker.clock.now_us().saturating_sub(age_us);
            io.wire.arrived_us = arrived_us.max(io.wire.arrived_us).max(io.wire.paused_until_us);
            if self.decode(io, buffer.filled())? {
                most = MAX_TURN_BYTES;
            }
            taken += buffer.filled().len();
            if taken >= most {
                cx.waker().wake_by_ref();
                break;
            }
        }
        Ok(is_paused)
    }

    /// Returns whether the protocol was given anything.
    #[inline]
    fn decode(&self, io: &mut Io, bytes: &[u8]) -> Result<bool, Failure> {
        if io.wire.unread_answer_bytes > MAX_UNREAD_ANSWER_BYTES {
            return Err(Failure::protocol(
                "the server keeps asking, and does not read our answers",
            ));
        }
        let backlog = io.wire.backlog_bytes();
        let gave_any = self.dispatch(io, bytes)?;
        let answers = u32::try_from(io.wire.backlog_bytes() - backlog).unwrap_or(u32::MAX);
        io.wire.unread_answer_bytes = io.wire.unread_answer_bytes.saturating_add(answers);
        Ok(gave_any)
    }

    #[inline]
    fn dispatch(&self, io: &mut Io, bytes: &[u8]) -> Result<bool, Failure> {
        let Io { framing, protocol, wire, .. } = io;
        let mut line = Line { wire, connection: self };
        let decoder = match framing {
            Framing::WebSocket(decoder) => decoder,
            Framing::EventStream(body) => {
                body.feed(bytes, |part| protocol.receive(Packet::Binary(part), &mut line))?;
                return Ok(true);
            }
            Framing::Unanswered(head) => {
                let Some(answer) = head.feed(bytes)? else { return Ok(false) };
                *framing = Framing::EventStream(BodyDecoder::after(&answer));
                return self.dispatch(io, &answer.early_bytes);
            }
            Framing::Guest(_) => unreachable!("a guest has no stream to read"),
        };
        let mut has_message = false;
        let mut receive = |message: Message| match message {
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
        };
        decoder.feed(bytes, |message| {
            has_message = true;
            receive(message)
        })?;
        Ok(has_message)
    }

    /// Acts on a deadline that has passed, and has the task woken for the next.
    #[inline]
    fn keep_time(&self, io: &mut Io, cx: &mut Context, is_paused: bool) -> Result<(), Failure> {
        let worker = &*self.user.worker;
        loop {
            let deadline_us = match io.wire.phase {
                Phase::Closing { deadline_us } | Phase::Leaving { until_us: deadline_us } => {
                    deadline_us
                }
                // A slow client misses heartbeats both ways; the server's patience is what is tested.
                _ if is_paused => io.wire.paused_until_us,
                _ => match io.protocol.deadline_us() {
                    Some(deadline_us) if io.is_held_up() => {
                        deadline_us.max(io.wire.paused_until_us + AFTER_PAUSE_US)
                    }
                    Some(deadline_us) => deadline_us,
                    None => {
                        io.wire.alarm.take().into_iter().for_each(|key| worker.timer.cancel(key));
                        return Ok(());
                    }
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
            match io.wire.phase {
                Phase::Leaving { .. } => self.take_leave(io),
                _ => self.act(io, |protocol, line| protocol.wake(line))?,
            }
        }
    }

    #[cold]
    pub(super) fn end(self: &Rc<Self>, mut io: RefMut<Io>, failure: Failure) {
        let worker = &self.user.worker;
        let code = if failure.kind == ErrorKind::Protocol {
            failure.code.unwrap_or(PROTOCOL_ERROR)
        } else {
            1000
        };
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
        // The user hears of a shared socket's end from each of its guests.
        if let Some(guests) = io.wire.guests.take() {
            io.wire.phase = Phase::Ended;
            return guests.fail(&failure);
        }

        let was_unasked = match std::mem::replace(&mut io.wire.phase, Phase::Ended) {
            Phase::Starting => {
                io.wire.phase = Phase::Refused(Box::new(failure));
                return;
            }
            // The server's own close, with its complaint, may cross ours.
            Phase::Closing { .. } | Phase::Leaving { .. } => {
                failure.kind == ErrorKind::Refused
                    || failure.code != Some(1006) && !USUAL_CLOSES.contains(&failure.code)
            }
            _ => true,
        };
        drop(io);
        self.user.connection_ended(self, was_unasked.then_some(failure));
    }
}
