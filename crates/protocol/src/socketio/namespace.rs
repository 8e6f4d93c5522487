//! Socket.IO's own packets, as one namespace sends and reads them.

use std::rc::Rc;

use serde_json::{Map, Value};

use super::recovery::Recovery;
use super::{too_old, unknown};
use crate::{
    LINGER_US, Link, Memory, Opening, Packet, Payload, Protocol, Request, Sent, Ticket, ended,
    login_refused, one_or_all, quoted, text_field,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Content, Frame, json};

#[derive(Default)]
pub(crate) struct Namespace {
    /// The prefix of this namespace's packets, such as "/admin,". It is empty for the main
    /// namespace.
    prefix: Box<str>,
    /// The packet that joins the namespace, until it is sent.
    pub greeting: Option<Box<str>>,
    max_bytes: u64,
    gathering: Option<Box<Gathering>>,
    recovery: Option<Box<Recovery>>,
    /// When the last event was sent, if nothing acknowledges it.
    pub unconfirmed_at_us: Option<u64>,
}

/// An event or an acknowledgement whose binary attachments are still coming.
struct Gathering {
    is_ack: bool,
    id: Option<u64>,
    missing: u64,
    bytes: Vec<u8>,
}

fn event_of<'a>(items: &[&'a str]) -> Option<Content<'a>> {
    let (name, arguments) = items.split_first()?;
    Some(Content { event: json::text(name), json: one_or_all(arguments) })
}

fn unwrap_event(text: &str) -> Option<Content<'_>> {
    event_of(&json::items(text)?)
}

fn unwrap_event_with_offset(text: &str) -> Option<Content<'_>> {
    event_of(json::items(text)?.split_last()?.1)
}

fn unwrap_ack(text: &str) -> Option<Content<'_>> {
    Some(Content { event: None, json: one_or_all(&json::items(text)?) })
}

impl Namespace {
    pub(crate) fn new(name: &str, opening: &mut Opening) -> Result<Self, Failure> {
        let prefix = if name.is_empty() { String::new() } else { format!("/{name},") };
        let (recovery, mut auth) = (opening.recall::<Recovery>(), Map::new());
        if let Some(Recovery { pid, offset, .. }) = &recovery {
            auth.insert("pid".into(), pid.as_str().into());
            auth.extend((!offset.is_empty()).then(|| ("offset".into(), offset.as_str().into())));
        }
        auth.extend(opening.auth_fields()?);
        let auth = if auth.is_empty() { String::new() } else { Value::Object(auth).to_string() };
        Ok(Self {
            greeting: Some(format!("40{prefix}{auth}").into()),
            prefix: prefix.into(),
            max_bytes: opening.options.max_frame_bytes,
            recovery: recovery.map(Box::new),
            ..Self::default()
        })
    }

    /// Handles a packet of the form `<type>[<attachments>-][<namespace>,][<id>][<JSON>]`.
    #[inline]
    fn message(&mut self, packet: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let (kind, mut rest) = packet.split_at_checked(1).ok_or_else(|| unknown(packet))?;
        let mut missing = 0;
        if let "5" | "6" = kind {
            let (count, after) = rest.split_once('-').ok_or_else(|| unknown(packet))?;
            (missing, rest) = (count.parse().map_err(|_| unknown(packet))?, after);
        }
        let Some(rest) = rest.strip_prefix(&*self.prefix).filter(|rest| !rest.starts_with('/'))
        else {
            // A bare "0" reveals a server older than version 3, which joins every client to the
            // main namespace unasked.
            return if packet == "0" { Err(too_old()) } else { Ok(()) };
        };
        let (id, payload) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let (is_ack, id) = (matches!(kind, "3" | "6"), id.parse().ok());
        match kind {
            _ if missing > 0 => {
                let bytes = payload.into();
                self.gathering = Some(Box::new(Gathering { is_ack, id, missing, bytes }));
            }
            "2" | "3" | "5" | "6" => self.deliver(is_ack, id, payload.as_bytes(), link),
            "0" => self.joined(payload, link)?,
            "1" => return Err(ended("it disconnected the socket")),
            "4" => return Err(login_refused(payload)),
            _ => return Err(unknown(packet)),
        }
        Ok(())
    }

    fn joined(&mut self, session: &str, link: &mut dyn Link) -> Result<(), Failure> {
        json::field(session, "sid").ok_or_else(too_old)?;
        // Keep the earlier state: replayed events come before this packet, and have already
        // advanced the offset.
        let earlier = self.recovery.take();
        self.recovery = text_field(session, "pid").map(|pid| {
            let mut recovery = earlier.unwrap_or_default();
            recovery.pid = pid.into();
            recovery
        });
        link.ready();
        Ok(())
    }

    fn attach(&mut self, attachment: &[u8], link: &mut dyn Link) -> Result<(), Failure> {
        let Some(gathering) = &mut self.gathering else { return Ok(()) };
        gathering.bytes.push(Frame::END_OF_TEXT);
        gathering.bytes.extend_from_slice(attachment);
        gathering.missing -= 1;
        if gathering.bytes.len() as u64 > self.max_bytes {
            return Err(Failure::too_long(self.max_bytes));
        }
        if let Some(whole) = self.gathering.take_if(|gathering| gathering.missing == 0) {
            self.deliver(whole.is_ack, whole.id, &whole.bytes, link);
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, is_ack: bool, id: Option<u64>, bytes: &[u8], link: &mut dyn Link) {
        let frame = if is_ack {
            Frame::acknowledgement(bytes, unwrap_ack)
        } else if id.is_none() && self.recovery.as_mut().is_some_and(|it| it.note(bytes)) {
            Frame::wrapped(bytes, unwrap_event_with_offset)
        } else {
            Frame::wrapped(bytes, unwrap_event)
        };
        link.frame(&frame);
        match id {
            Some(id) if is_ack => link.acknowledged(id, Ok(&frame)),
            Some(id) => link.write(Packet::Text(&format!("43{}{id}[]", self.prefix))),
            None => {}
        }
    }
}

/// A connection that shares its socket runs only the namespace layer. It then receives every
/// message that Engine.IO passes on, including those of other namespaces.
impl Protocol for Namespace {
    fn start(&mut self, link: &mut dyn Link) {
        self.greeting.take().inspect(|greeting| link.write(Packet::Text(greeting)));
    }

    #[inline]
    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        match packet {
            Packet::Text(text) => self.message(text, link),
            Packet::Binary(bytes) => self.attach(bytes, link),
        }
    }

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let (name, arguments, attachment) = match request {
            Request::Frame(Payload::Bytes(bytes)) => ("message", "".into(), Some(bytes)),
            Request::Frame(payload) => ("message", payload.json(), None),
            Request::Event { name, arguments, attachment } => {
                (name, arguments[1..arguments.len() - 1].into(), attachment)
            }
            _ => unreachable!("not among its abilities"),
        };
        let (kind, placeholder) = match attachment {
            Some(_) => ("51-", r#",{"_placeholder":true,"num":0}"#),
            None => ("2", ""),
        };
        self.unconfirmed_at_us = (!ticket.wants_ack).then(|| link.now_us());
        let id = if ticket.wants_ack { ticket.id.to_string() } else { String::new() };
        let (prefix, name) = (&self.prefix, quoted(name));
        let comma = if arguments.is_empty() { "" } else { "," };
        let packet = format!("4{kind}{prefix}{id}[{name}{comma}{arguments}{placeholder}]");
        link.write(Packet::Text(&packet));
        attachment.inspect(|bytes| link.write(Packet::Binary(bytes)));
        Ok(Sent::AsAsked)
    }

    /// Delays the disconnect packet after a recent event, because the server drops events that it
    /// reads together with one.
    fn leave(&mut self, link: &mut dyn Link) -> Option<u64> {
        let safe_us = self.unconfirmed_at_us.map(|at_us| at_us + LINGER_US);
        if safe_us.is_some_and(|safe_us| link.now_us() < safe_us) {
            return safe_us;
        }
        link.write(Packet::Text(&format!("41{}", self.prefix)));
        None
    }

    fn remember(&mut self) -> Option<Memory> {
        Some(Rc::new(*self.recovery.take()?))
    }
}
