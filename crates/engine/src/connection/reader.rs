//! The reading side of a connection: it decodes what arrives, keeps the protocol's deadlines, and
//! notices the end.

use std::cell::RefMut;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use mio::event::Event;
use tokio::io::{AsyncRead, ReadBuf};

use super::carrier::Decoder;
use super::event_loop::EventLoop;
use super::link::{ProtocolLink, ProtocolSink};
use super::state::Phase;
use super::{Connection, Framing, Io};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_transport::io_failure;

/// After this many bytes from one connection, the other connections get their turn.
const MAX_TURN_BYTES: usize = 256 << 10;
/// A turn may be this long while no message is whole yet. Otherwise a heartbeat behind a large
/// message would seem to be overdue.
const MAX_TURN_BYTES_IN_ONE_MESSAGE: usize = 32 << 20;
/// After `pause_reading`, a half-read message gets this long to finish before heartbeats are
/// judged.
const AFTER_PAUSE_US: u64 = 5_000_000;
/// Pongs are skipped when the server stops reading, but a protocol's own answers cannot be. The
/// connection ends once this many bytes of them wait to be written.
const MAX_UNREAD_ANSWER_BYTES: u32 = 2 << 20;
const PROTOCOL_ERROR: u16 = 1002;
/// The codes with which servers normally answer our close.
const USUAL_CLOSES: [Option<u16>; 3] = [None, Some(1000), Some(1001)];

#[cold]
fn broke(error: std::io::Error) -> Failure {
    io_failure(ErrorKind::Closed, "the connection broke", &error)
}

impl Framing {
    #[inline]
    fn decoder(&mut self) -> &mut Decoder {
        let Self::Own(decoder) = self else { unreachable!("a namespace has no stream to read") };
        decoder
    }
}

impl Io {
    /// Whether reading was paused at some time, and a message is still only partly read.
    fn is_held_up(&self) -> bool {
        self.state.paused_until_us > 0
            && matches!(&self.framing, Framing::Own(it) if it.is_in_mid_message())
    }

    #[inline]
    fn flush(&mut self, cx: &mut Context) -> Result<(), Failure> {
        if !self.state.is_flushed()
            && let Some(stream) = &mut self.stream
        {
            let _ = self.state.flush(stream, cx).map_err(broke)?;
        }
        Ok(())
    }
}

impl Connection {
    /// The connection's own task. It does the work that no socket event announces: keeping
    /// deadlines, and finishing reads and writes that were left undone.
    pub(super) fn run(self: Rc<Self>, early_bytes: Vec<u8>) -> impl Future<Output = ()> {
        let (mut early_bytes, mut known_as) = (early_bytes, None);
        poll_fn(move |cx| {
            let event_loop = self.event_loop();
            let poller = &event_loop.poller;
            let is_new = known_as.is_none();
            let token = *known_as.get_or_insert_with(|| poller.add(&self, cx.waker()));
            let has_ended = self.take_turn(|io| {
                if is_new && let Some(stream) = &mut io.stream {
                    io.state.reader = Some(cx.waker().clone());
                    poller.watch(stream.socket(), token).map_err(|error| {
                        io_failure(ErrorKind::Generator, "cannot watch the socket", &error)
                    })?;
                    self.decode(io, &std::mem::take(&mut early_bytes))?;
                }
                let is_paused = self.read(event_loop, io, cx)?;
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

    /// Handles an event of the socket. This is the hot path. `cx` belongs to the connection's task.
    #[inline]
    pub(super) fn on_event(
        self: &Rc<Self>,
        event_loop: &EventLoop,
        event: &Event,
        cx: &mut Context,
    ) {
        let has_ended = self.take_turn(|io| {
            io.stream.iter_mut().for_each(|stream| stream.socket().take_note(event));
            let is_paused = self.read(event_loop, io, cx)?;
            // The task checks deadlines when its alarm rings, so only an earlier one needs work
            // here.
            let is_too_late = |deadline_us| io.state.alarm.is_none_or(|(at, _)| at > deadline_us);
            if io.protocol.deadline_us().is_some_and(is_too_late) {
                self.keep_time(io, cx, is_paused)?;
            }
            io.flush(cx)
        });
        if has_ended {
            cx.waker().wake_by_ref();
        }
    }

    /// Runs `work`, and ends the connection if that fails. Returns whether the connection has
    /// ended.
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
    fn read(&self, event_loop: &EventLoop, io: &mut Io, cx: &mut Context) -> Result<bool, Failure> {
        let is_paused = io.state.paused_until_us > io.state.arrived_us
            && io.state.paused_until_us > event_loop.clock.now_us();
        let (mut taken, mut most) = (0, MAX_TURN_BYTES_IN_ONE_MESSAGE);
        while !is_paused && let Some(stream) = &mut io.stream {
            let mut space = event_loop.read_buffer.borrow_mut();
            let mut buffer = ReadBuf::new(&mut space);
            if Pin::new(&mut *stream).poll_read(cx, &mut buffer).map_err(broke)?.is_pending() {
                break;
            }
            if buffer.filled().is_empty() {
                return Err(io.framing.decoder().hung_up());
            }
            // The age is read first, so that a pause between the two can only make the time later.
            let age_us = stream.socket().age_of_last_read().as_micros() as u64;
            let arrived_us = event_loop.clock.now_us().saturating_sub(age_us);
            io.state.arrived_us = arrived_us.max(io.state.arrived_us).max(io.state.paused_until_us);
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
        if io.state.unread_answer_bytes > MAX_UNREAD_ANSWER_BYTES {
            return Err(Failure::protocol(
                "the server keeps asking, and does not read our answers",
            ));
        }
        let backlog = io.state.backlog_bytes();
        let link = ProtocolLink { state: &mut io.state, connection: self };
        let sink = &mut ProtocolSink { protocol: &mut *io.protocol, link };
        let gave_any = io.framing.decoder().decode(bytes, sink)?;
        let answers = u32::try_from(io.state.backlog_bytes() - backlog).unwrap_or(u32::MAX);
        io.state.unread_answer_bytes = io.state.unread_answer_bytes.saturating_add(answers);
        Ok(gave_any)
    }

    /// Acts on any deadline that has passed, and sets the task's alarm for the next one.
    #[inline]
    fn keep_time(&self, io: &mut Io, cx: &mut Context, is_paused: bool) -> Result<(), Failure> {
        let event_loop = self.event_loop();
        loop {
            let deadline_us = match io.state.phase {
                Phase::Closing { deadline_us } | Phase::Leaving { until_us: deadline_us } => {
                    deadline_us
                }
                // A paused client neither sends nor checks heartbeats: the test is whether the
                // server tolerates that.
                _ if is_paused => io.state.paused_until_us,
                _ => match io.protocol.deadline_us() {
                    Some(deadline_us) if io.is_held_up() => {
                        deadline_us.max(io.state.paused_until_us + AFTER_PAUSE_US)
                    }
                    Some(deadline_us) => deadline_us,
                    None => {
                        io.state
                            .alarm
                            .take()
                            .into_iter()
                            .for_each(|key| event_loop.timer.cancel(key));
                        return Ok(());
                    }
                },
            };
            let now_us = event_loop.clock.now_us();
            if now_us < deadline_us {
                // A deadline that only moves later, as a heartbeat's does, costs no timer work.
                if io.state.alarm.is_none_or(|(at_us, _)| at_us <= now_us || at_us > deadline_us) {
                    let earlier =
                        io.state.alarm.replace(event_loop.timer.wake_at(deadline_us, cx.waker()));
                    earlier.into_iter().for_each(|key| event_loop.timer.cancel(key));
                }
                return Ok(());
            }
            if is_paused {
                cx.waker().wake_by_ref();
                return Ok(());
            }
            if let Phase::Closing { .. } = io.state.phase {
                return Err(Failure::new(ErrorKind::Closed, "the server did not answer our close"));
            }
            match io.state.phase {
                Phase::Leaving { .. } => self.begin_closing(io),
                _ => self.act(io, |protocol, link| protocol.wake(link))?,
            }
        }
    }

    #[cold]
    pub(super) fn end(self: &Rc<Self>, mut io: RefMut<Io>, failure: Failure) {
        let event_loop = self.event_loop();
        let code = if failure.kind == ErrorKind::Protocol {
            failure.code.unwrap_or(PROTOCOL_ERROR)
        } else {
            1000
        };
        io.queue_close(code);
        io.write_now();
        io.stream = None;
        io.state.alarm.take().into_iter().for_each(|key| event_loop.timer.cancel(key));
        io.state.discard_writes();
        io.state.requests.abandon();
        if let Some(memory) = io.protocol.remember() {
            self.owner.keep_memory(self.slot, memory);
        }
        event_loop.open_connections.update(|open| open - 1);
        // The owner hears of a shared socket's end from each of its namespaces.
        if let Some(namespaces) = io.state.namespaces.take() {
            io.state.phase = Phase::Ended;
            return namespaces.fail(&failure);
        }

        let was_unasked = match std::mem::replace(&mut io.state.phase, Phase::Ended) {
            Phase::Starting => {
                io.state.phase = Phase::Refused(Box::new(failure));
                return;
            }
            // The server may have closed with an error of its own just as we closed.
            Phase::Closing { .. } | Phase::Leaving { .. } => {
                failure.kind == ErrorKind::Refused
                    || failure.code != Some(1006) && !USUAL_CLOSES.contains(&failure.code)
            }
            _ => true,
        };
        drop(io);
        if was_unasked {
            self.owner.clone().on_drop(self, failure);
        }
    }
}
