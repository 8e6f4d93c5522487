//! `connect`, `send`, `emit` and `expect`.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use super::{Flow, Halt, Outcome, Role};
use crate::engine::connection::{Connection, Ended};
use crate::engine::user::{Seat, Wish};
use crate::failure::Failure;
use crate::frame::KeptFrame;
use crate::protocol::{Opening, Request};
use crate::result::ErrorKind;
use crate::scenario::step::{Connect, Expect, Message, Send, Slot, Step};
use crate::scenario::template::to_json;
use crate::transport::{Address, websocket};

impl Flow {
    pub(super) async fn connect(&mut self, step: &Step, connect: &Connect) -> Outcome {
        self.recovered().await;
        if let Seat::Taken(_) = self.user.seat(connect.slot) {
            return match self.role {
                // Another of the user's connections dropped.
                Role::Recovery => Ok(()),
                _ => Err(Failure::scenario("this connection is already open; `disconnect` first, or name another with `as`").into()),
            };
        }
        let mut opening = Opening {
            url: self.address(&connect.url)?.url.clone(),
            subprotocols: connect.subprotocols.get(self)?,
            auth: connect
                .auth
                .as_ref()
                .map(|auth| auth.value(self))
                .transpose()?
                .map(|auth| to_json(&auth)),
            namespace: connect
                .namespace
                .as_ref()
                .map(|name| name.text(self))
                .transpose()?
                .map(String::from),
        };
        let protocol = (self.worker().shared.plan.protocol.open)(&mut opening)?;
        let address = Address { url: opening.url };
        let headers = self.headers(&connect.headers, &address)?;
        self.announce(step, None, address.path_and_query().as_bytes());

        let (user, mut opened) = (&self.user, None);
        let establish = async {
            let mut stream = user.worker.dialer.dial(&address).await?;
            let upgraded =
                websocket::upgrade(&mut stream, &address, headers, opening.subprotocols).await?;
            self.store_cookies(upgraded.set_cookies.iter().map(String::as_str), &address);
            let connection = opened.insert(Connection::open(
                user,
                connect,
                &step.place,
                stream,
                protocol,
                upgraded.early_bytes,
            ));
            // Seated at once, so that a drop right after the handshake is the user's drop.
            user.take_seat(connection.clone());
            connection.ready().await
        };
        let outcome = user.worker.timer.within(self.now_us() + connect.timeout_us, establish).await;
        self.place = None;
        let Some(Ok(ready_us)) = outcome else {
            self.user.close_connections(Some(connect.slot));
            let waiting_for = if opened.is_some() {
                "the protocol's handshake did not finish"
            } else {
                "no connection"
            };
            return Err(match outcome {
                Some(Err(failure)) => failure.into(),
                _ => self.time_out(
                    Some((connect.latency, self.due_us)),
                    waiting_for,
                    connect.timeout_us,
                ),
            });
        };
        self.worker().recorder.borrow_mut().part.traffic.connections += 1;
        self.record(connect.latency, self.due_us, ready_us);
        self.resume(ready_us);
        Ok(())
    }

    /// What it means for a step that its connection has gone. A drop is one error, not one more for
    /// each step after it.
    fn gone(&self, on: Option<Slot>, what: &str) -> Halt {
        match self.user.has_lost(on) {
            true => Halt::Flow,
            false => Failure::new(ErrorKind::Closed, what).into(),
        }
    }

    async fn connection(&mut self, slot: Slot) -> Outcome<Rc<Connection>> {
        self.recovered().await;
        match self.user.seat(slot) {
            Seat::Taken(connection) => {
                if !connection.is_open() {
                    connection.ready().await?;
                }
                Ok(connection)
            }
            // A flow beside the main one ends with its connection.
            _ if matches!(self.role, Role::Background | Role::Beside) => Err(Halt::Flow),
            _ => Err(self.gone(Some(slot), "the connection is closed")),
        }
    }

    pub(super) async fn send(&mut self, step: &Step, send: &Send) -> Outcome {
        let connection = self.connection(send.on).await?;
        let (name, (payload, is_json)) = match &send.message {
            Message::Frame(template) => (None, template.payload(self)?),
            Message::Event { name, arguments } => {
                (Some(name.text(self)?), (arguments.json(self)?, true))
            }
        };
        let request = match &name {
            Some(_) if !payload.starts_with('[') => {
                return Err(Failure::scenario("`args` is not a list").into());
            }
            Some(name) => Request::Event { name, arguments: &payload },
            None => Request::Frame { payload: &payload, is_json },
        };
        self.announce(step, send.ack.is_none().then_some(connection.id), payload.as_bytes());
        let ack = connection.send(request, send.ack.is_some())?;
        {
            let traffic = &mut self.worker().recorder.borrow_mut().part.traffic;
            traffic.frames_out += 1;
            traffic.bytes_out += payload.len() as u64;
        }

        let (timer, deadline_us) = (&self.user.worker.timer, self.outgoing_us.1 + send.timeout_us);
        if let Some((ack, reply)) = ack.zip(send.ack.as_ref()) {
            let answer = timer.within(deadline_us, connection.reply(ack)).await;
            connection.forget_reply(ack);
            return match answer {
                Some(Ok(answer)) => {
                    let (kept, at_us) = answer?;
                    self.accept(reply, &kept.frame(), None, self.due_us, at_us)
                }
                Some(Err(Ended)) => Err(self
                    .gone(Some(send.on), "the connection closed before the acknowledgement came")),
                None => Err(self.time_out(
                    reply.latency.map(|latency| (latency, self.due_us)),
                    "no acknowledgement",
                    send.timeout_us,
                )),
            };
        }
        if !connection.is_flushed() {
            // Where the connection ends meanwhile, its drop is what counts.
            if timer.within(deadline_us, connection.flushed()).await.is_none() {
                return Err(self.time_out(
                    None,
                    "the server did not take the frame",
                    send.timeout_us,
                ));
            }
            self.free_us = self.now_us();
        }
        self.due_us = self.now_us();
        Ok(())
    }

    pub(super) async fn expect(&mut self, expect: &Expect) -> Outcome {
        let pattern = expect.pattern.get(self)?;
        let (asked_due_us, asked_us) = self.outgoing_us;
        let since_us = if expect.reply.latency.is_some() { asked_us } else { 0 };
        let wish = Wish { pattern: pattern.clone(), on: expect.on, since_us };
        let earlier = self.user.inbox.borrow_mut().take(
            &wish,
            &self.user.group.wants,
            self.user.wanting_from(),
        );
        let found = match earlier {
            Some(found) => Some(Ok(found)),
            None => self.wait_for(wish, expect.timeout_us).await,
        };
        match found {
            Some(Ok((kept, at_us))) => {
                self.accept(&expect.reply, &kept.frame(), None, asked_due_us, at_us)
            }
            _ if expect.optional => {
                (self.due_us, self.free_us) = (self.now_us(), self.now_us());
                Ok(())
            }
            Some(Err(Ended)) => Err(self.gone(
                expect.on,
                &format!("the connection closed before a frame matched {pattern}"),
            )),
            None => {
                let dropped =
                    if self.user.inbox.borrow().overflowed { ", of those still kept," } else { "" };
                let latency = expect.reply.latency.map(|latency| (latency, asked_due_us));
                Err(self.time_out(
                    latency,
                    format!("no frame{dropped} matched {pattern}"),
                    expect.timeout_us,
                ))
            }
        }
    }

    /// None after the timeout.
    async fn wait_for(
        &self,
        wish: Wish,
        timeout_us: u64,
    ) -> Option<Result<(KeptFrame, u64), Ended>> {
        let (user, id, on) = (&self.user, self.worker().new_id(), wish.on);
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let was_connected = !user.connections(on).is_empty() || user.has_lost(on);
        user.inbox.borrow_mut().start_waiting(id, wish, waker);
        let found = poll_fn(|_| match user.inbox.borrow_mut().found(id) {
            Some(found) => Poll::Ready(Ok(found)),
            None if user.is_recovering.get() && self.role != Role::Recovery => Poll::Pending,
            None if was_connected && user.connections(on).is_empty() => Poll::Ready(Err(Ended)),
            None => Poll::Pending,
        });
        let found = user.worker.timer.within(self.now_us() + timeout_us, found).await;
        user.inbox.borrow_mut().stop_waiting(id);
        found
    }
}
