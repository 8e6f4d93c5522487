//! `send`, `emit`, `publish`, `subscribe` and `unsubscribe`: a request, and the wait for what answers it.

use std::borrow::Cow;
use std::pin::pin;
use std::rc::Rc;

use futures_util::future::{Either, select};

use super::{Flow, Halt, Outcome, Role};
use crate::connection::{Connection, Ended};
use crate::trace::Event;
use crate::user::SlotState;
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Encode, json};
use chatstorm_protocol::{Payload, Request, Sent};
use chatstorm_scenario::step::{Message, Ready, Reply, Send, Slot, Step, Subscribe, Unsubscribe};
use chatstorm_scenario::template::Template;

/// How long to wait for a subscription to take effect, where the server does not confirm it.
const DEFAULT_READY_US: u64 = 1_000_000;

fn payload<'a>((text, is_json): &'a (Cow<str>, bool)) -> Payload<'a> {
    if *is_json { Payload::Json(text) } else { Payload::Text(text) }
}

/// Splits off an event's last argument. Returns the other arguments, and the last one as bytes.
fn detach(binary: Encode, arguments: &str) -> Outcome<(String, Vec<u8>)> {
    let mut items = json::items(arguments).unwrap_or_default();
    let last = items.pop().ok_or_else(|| Failure::scenario("`binary` needs `data` or `args`"))?;
    let attachment = binary.apply(json::text(last).as_deref().unwrap_or(last))?;
    Ok((format!("[{}]", items.join(",")), attachment))
}

impl Flow {
    async fn connection(&mut self, slot: Slot) -> Outcome<Rc<Connection>> {
        self.until_online(Some(slot)).await;
        self.recovered().await;
        match self.user.slot_state(slot) {
            SlotState::Connected(connection) => {
                if !connection.is_open() {
                    connection.ready().await?;
                }
                Ok(connection)
            }
            _ => Err(self.gone(Some(slot), "the connection is closed")),
        }
    }

    fn render<'a>(&self, template: Option<&'a Template>) -> Outcome<Option<(Cow<'a, str>, bool)>> {
        Ok(template.map(|template| template.payload(self)).transpose()?)
    }

    fn count_frame_out(&self, bytes: usize) {
        let traffic = &mut self.thread().recorder.borrow_mut().counts.traffic;
        traffic.frames_out += 1;
        traffic.bytes_out += bytes as u64;
    }

    pub(super) async fn send(&mut self, step: &Step, send: &Send) -> Outcome {
        let connection = self.connection(send.on).await?;
        let (id, sent) = self.write(step, send, &connection)?;
        if let Some(reply) = &send.ack {
            return self.acknowledgement(&connection, id, reply, send.timeout_us).await;
        }
        connection.allow_refusal(id, sent, send.timeout_us, || {
            self.sending.borrow().on_refusal(&self.user, &step.place)
        });
        if !connection.is_flushed() {
            // If the connection ends meanwhile, the drop is reported and this step adds no error.
            let deadline_us = self.outgoing_us.1 + send.timeout_us;
            if self.thread().timer().within(deadline_us, connection.flushed()).await.is_none() {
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

    /// Renders the step's message, tells the audit and sends it, with no wait in between.
    fn write(&mut self, step: &Step, send: &Send, connection: &Connection) -> Outcome<(u64, Sent)> {
        let (name, event, data) = match &send.message {
            Message::Frame(frame) => (None, None, Some(frame.payload(self)?)),
            Message::Event { name, arguments } => {
                (Some(name), None, Some((arguments.json(self)?, true)))
            }
            Message::Publish { topic, event, data } => {
                (Some(topic), event.as_ref(), self.render(data.as_ref())?)
            }
        };
        let (name, event) = (self.render(name)?.unwrap_or_default().0, self.render(event)?);
        let text = data.as_ref().map_or("", |(text, _)| text);
        let (arguments, binary) = match (&send.message, send.binary) {
            (Message::Event { .. }, _) if !text.starts_with('[') => {
                return Err(Failure::scenario("`args` is not a list").into());
            }
            (Message::Event { .. }, Some(binary)) => {
                detach(binary, text).map(|(others, last)| (Cow::Owned(others), Some(last)))?
            }
            (_, binary) => (text.into(), binary.map(|binary| binary.apply(text)).transpose()?),
        };
        let data = binary.as_deref().map(Payload::Bytes).or(data.as_ref().map(payload));
        let request = match &send.message {
            Message::Frame(_) => Request::Frame(data.expect("a frame is its data")),
            Message::Event { .. } => {
                Request::Event { name: &name, arguments: &arguments, attachment: binary.as_deref() }
            }
            Message::Publish { .. } => Request::Publish {
                topic: &name,
                event: event.as_ref().map(|(event, _)| &**event),
                data,
            },
        };
        self.announce(step, send.ack.is_none().then_some(connection.id), text.as_bytes());
        self.user.trace(|| Event::Sent(request));
        let sent = connection.send(request, send.ack.is_some())?;
        self.count_frame_out(data.map_or(0, |data| data.bytes().len()));
        Ok(sent)
    }

    async fn acknowledgement(
        &mut self,
        connection: &Connection,
        id: u64,
        reply: &Reply,
        timeout_us: u64,
    ) -> Outcome {
        let answer = self
            .thread()
            .timer()
            .within(self.outgoing_us.1 + timeout_us, connection.reply(id))
            .await;
        connection.forget_reply(id);
        match answer {
            Some(Ok(answer)) => {
                let (kept, at_us) = answer?;
                self.accept(reply, &kept.frame(), None, self.outgoing_us.0, at_us)
            }
            // The user carries on once it has reconnected. What it sent counts as unconfirmed.
            Some(Err(Ended))
                if self.role != Role::Recovery
                    && (self.user.is_recovering.get()
                        || self.user.is_offline(Some(connection.slot))) =>
            {
                self.sending.get_mut().settle(&self.user, false);
                self.until_online(Some(connection.slot)).await;
                self.recovered().await;
                self.due_us = self.now_us();
                if self.user.has_lost(Some(connection.slot)) { Err(Halt::Flow) } else { Ok(()) }
            }
            Some(Err(Ended)) => Err(self.gone(
                Some(connection.slot),
                "the connection closed before the acknowledgement came",
            )),
            None => {
                let latency = reply.latency.map(|latency| (latency, self.outgoing_us.0));
                Err(self.time_out(latency, "no acknowledgement", timeout_us))
            }
        }
    }

    pub(super) async fn subscribe(&mut self, step: &Step, subscribe: &Subscribe) -> Outcome {
        let connection = self.connection(subscribe.on).await?;
        let (topic, data) = (subscribe.topic.text(self)?, self.render(subscribe.data.as_ref())?);
        let request = Request::Subscribe {
            topic: &topic,
            data: data.as_ref().map(payload),
            qos: subscribe.qos,
        };
        self.announce(step, None, topic.as_bytes());
        self.user.trace(|| Event::Sent(request));
        let (id, sent) = connection.send(request, subscribe.ready.is_none())?;
        self.count_frame_out(topic.len());

        match (&subscribe.ready, sent) {
            (None, Sent::AsAsked) => {
                self.acknowledgement(&connection, id, &subscribe.reply, subscribe.timeout_us)
                    .await?
            }
            // A step that uses the acknowledgement needs one. Others make do with the usual delay.
            (None, Sent::PerhapsAnswered) => {
                let Reply { latency, check, save } = &subscribe.reply;
                let is_needed = latency.is_some() || check.is_some() || !save.is_empty();
                let ready_us = self.now_us() + DEFAULT_READY_US;
                let (timer, answer) = (&self.thread().timer(), connection.answered(id));
                if is_needed || timer.within(ready_us, answer).await.is_some() {
                    self.acknowledgement(&connection, id, &subscribe.reply, subscribe.timeout_us)
                        .await?
                } else {
                    connection.forget_reply(id);
                    self.resume(ready_us);
                }
            }
            (ready, sent) => {
                connection.forget_reply(id);
                let id = if let Sent::Refusable(key) = sent { key } else { id };
                let ready = ready.as_ref().unwrap_or(&Ready::After(DEFAULT_READY_US));
                self.until_ready(&connection, id, ready).await?;
            }
        }
        self.listen(&subscribe.listen, Some(&topic))
    }

    pub(super) async fn unsubscribe(&mut self, step: &Step, from: &Unsubscribe) -> Outcome {
        let (topic, data) = (from.topic.text(self)?, self.render(from.data.as_ref())?);
        let channels = self.channels(&from.channels, Some(&topic))?;
        self.unlisten(&channels, Some(from.on)).await;
        let connection = self.connection(from.on).await?;
        self.announce(step, None, topic.as_bytes());
        connection.send(
            Request::Unsubscribe { topic: &topic, data: data.as_ref().map(payload) },
            false,
        )?;
        self.count_frame_out(topic.len());
        Ok(())
    }

    /// Waits for `ready`, unless the request is refused or the connection ends first.
    async fn until_ready(&mut self, connection: &Connection, id: u64, ready: &Ready) -> Outcome {
        connection.await_reply(id);
        let refusal = async {
            loop {
                match connection.reply(id).await {
                    Ok(Ok(_)) => {}
                    Ok(Err(failure)) => return Ok(failure),
                    Err(Ended) => return Err(Ended),
                }
            }
        };
        let wait = async {
            match ready {
                Ready::After(delay_us) => self.wait_until(self.now_us() + delay_us).await,
                Ready::Frame(expect) => Box::pin(self.expect(expect)).await?,
            }
            Ok(())
        };
        let outcome = match select(pin!(refusal), pin!(wait)).await {
            Either::Left((refusal, _)) => refusal.map(|failure| Err(failure.into())),
            Either::Right((outcome, _)) => Ok(outcome),
        };
        connection.forget_reply(id);
        let closed = "the connection closed before the subscription was ready";
        outcome.unwrap_or_else(|Ended| Err(self.gone(Some(connection.slot), closed)))
    }
}
