//! Engine.IO 4, the layer under Socket.IO: one socket with its handshake and heartbeat.

use data_encoding::BASE64;
use serde::Deserialize;

use super::polling::Polling;
use super::unknown;
use crate::heartbeat::Heartbeat;
use crate::{Link, Packet, Protocol, Request, Sent, Ticket, ended};
use chatstorm_core::failure::Failure;

pub(crate) struct Engine {
    heartbeat: Heartbeat,
    pub polling: Option<Box<Polling>>,
}

/// What Engine.IO tells the layer above it.
pub(crate) enum Incoming<'a> {
    Opened,
    Message(Packet<'a>),
}

impl Engine {
    pub(crate) fn new(starts_by_polling: bool) -> Self {
        Self { heartbeat: Heartbeat::NONE, polling: starts_by_polling.then(Box::default) }
    }

    #[inline]
    pub(crate) fn hear(
        &mut self,
        packet: Packet,
        link: &mut dyn Link,
        tell: &mut impl FnMut(Incoming, &mut dyn Link) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        match packet {
            Packet::Text(text) => self.packet(text, link, tell),
            Packet::Binary(_) => tell(Incoming::Message(packet), link),
        }
    }

    #[inline]
    fn packet(
        &mut self,
        text: &str,
        link: &mut dyn Link,
        tell: &mut impl FnMut(Incoming, &mut dyn Link) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        match text.split_at_checked(1).ok_or_else(|| unknown(text))? {
            ("4", message) => tell(Incoming::Message(Packet::Text(message)), link)?,
            ("2", probe) => link.write(Packet::Text(&format!("3{probe}"))),
            ("0", terms) => {
                self.agree(terms, link)?;
                tell(Incoming::Opened, link)?;
            }
            ("1", _) => return Err(ended("")),
            // The server has answered our probe of the WebSocket.
            ("3", _) => {
                let Some(polling) = self.polling.take() else { return Ok(()) };
                link.write(Packet::Text("5"));
                polling.packets().try_for_each(|packet| self.packet(packet, link, tell))?;
            }
            ("6", _) => {}
            ("b", encoded) => {
                let bytes = BASE64.decode(encoded.as_bytes()).map_err(|_| unknown(text))?;
                tell(Incoming::Message(Packet::Binary(&bytes)), link)?;
            }
            _ => return Err(unknown(text)),
        }
        Ok(())
    }

    fn agree(&mut self, terms: &str, link: &mut dyn Link) -> Result<(), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Terms {
            ping_interval: f64,
            ping_timeout: f64,
        }
        let terms: Terms = serde_json::from_str(terms).map_err(|_| unknown(terms))?;
        let timeout_us = ((terms.ping_interval + terms.ping_timeout) * 1e3) as u64;
        self.heartbeat = Heartbeat::two_way(None, Some(timeout_us).filter(|us| *us > 0));
        self.heartbeat.start(link.now_us());
        Ok(())
    }
}

/// When several namespaces share a socket, the socket itself runs only Engine.IO.
impl Protocol for Engine {
    fn start(&mut self, link: &mut dyn Link) {
        if self.polling.is_some() {
            link.write(Packet::Text("2probe"));
        }
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.hear(packet, link, &mut |incoming, link| {
            match incoming {
                Incoming::Opened => link.ready(),
                Incoming::Message(packet) => link.pass_on(packet),
            }
            Ok(())
        })
    }

    fn send(&mut self, _: Request, _: Ticket, _: &mut dyn Link) -> Result<Sent, Failure> {
        unreachable!("steps send through a namespace")
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())
    }
}
