//! The WebSocket carrier, where each packet is one message.

use hyper::header::{self, HeaderMap};

use super::{Accepted, Carrier, OpenRequest, Opened, Sink};
use crate::headers::header_value;
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_protocol::Packet;
use chatstorm_transport::websocket::{Decoder, Deflate, Message, encode, upgrade};
use chatstorm_transport::{Address, Stream};

pub(crate) struct WebSocket(Decoder);

impl Carrier for WebSocket {
    /// Browsers name the page's origin, which we take to be the server's own. An empty `Origin` in
    /// the scenario leaves the header out, as other clients do.
    fn add_headers(headers: &mut HeaderMap, page: &Address) -> Result<(), Failure> {
        let given_host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let origin = format!("{}://{}", page.url.scheme(), given_host.unwrap_or(page.authority()));
        if headers
            .entry(header::ORIGIN)
            .or_insert(header_value(&header::ORIGIN, &origin)?)
            .is_empty()
        {
            headers.remove(header::ORIGIN);
        }
        Ok(())
    }

    async fn open(
        stream: &mut Stream,
        OpenRequest { address, headers, opening, step }: OpenRequest<'_>,
        _patience: impl Future<Output = ()>,
    ) -> Result<Opened<Self>, Failure> {
        let offered = opening.subprotocols.clone();
        let (answer, deflate) = upgrade(stream, address, headers, offered, step.deflate).await?;
        let decoder = Self(Decoder::new(step.options.max_frame_bytes, deflate));
        let accepted = Accepted { decoder, deflate, early_bytes: answer.early_bytes };
        Ok(Opened::Open(accepted, Some(answer.headers)))
    }

    #[inline]
    fn decode(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<bool, Failure> {
        let mut has_message = false;
        self.0.feed(bytes, |message| {
            has_message = true;
            match message {
                Message::Text(text) => sink.packet(Packet::Text(text)),
                Message::Binary(bytes) => sink.packet(Packet::Binary(bytes)),
                Message::Ping(bytes) => {
                    sink.answer(|out| encode(Message::Pong(bytes), None, out));
                    Ok(())
                }
                Message::Pong(_) => Ok(()),
                Message::Close(None) => {
                    Err(Failure::new(ErrorKind::Closed, "the server closed the connection"))
                }
                Message::Close(Some((code, reason))) => {
                    let words = format!("the server closed the connection with {code} {reason}");
                    Err(Failure::new(ErrorKind::Closed, words.trim_end()).with_code(code))
                }
            }
        })?;
        Ok(has_message)
    }

    fn encode(packet: Packet, deflate: Option<Deflate>, out: &mut Vec<u8>) {
        let message = match packet {
            Packet::Text(text) => Message::Text(text),
            Packet::Binary(bytes) => Message::Binary(bytes),
        };
        encode(message, deflate, out);
    }

    fn close_message(code: u16) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        encode(Message::Close(Some((code, ""))), None, &mut bytes);
        Some(bytes)
    }

    fn is_in_mid_message(&self) -> bool {
        self.0.is_in_mid_message()
    }

    fn hung_up(&self) -> Failure {
        Failure::new(ErrorKind::Closed, "the server hung up without a close frame").with_code(1006)
    }
}
