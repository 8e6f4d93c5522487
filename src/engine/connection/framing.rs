//! From a new stream to one that carries a protocol's messages.

use hyper::HeaderMap;

use super::sharing::Stay;
use crate::failure::Failure;
use crate::protocol::{Carrier, Opening};
use crate::scenario::step::Connect;
use crate::transport::events::{self, BodyDecoder, LateHead, Opened};
use crate::transport::websocket::{self, Decoder, Deflate};
use crate::transport::{Address, Stream};

pub enum Framing {
    WebSocket(Decoder),
    EventStream(BodyDecoder),
    /// An event stream whose head has yet to come.
    Unanswered(LateHead),
    /// It uses the socket of another connection.
    Guest(Box<Stay>),
}

pub struct Carried {
    pub stream: Stream,
    pub framing: Framing,
    pub deflate: Option<Deflate>,
    /// What came with the server's answer.
    pub early_bytes: Vec<u8>,
}

pub enum Reached {
    /// With the headers of the server's answer, if that has come.
    Open(Carried, Option<HeaderMap>),
    Redirect(u16, HeaderMap),
}

impl Carried {
    /// An event stream is open once its head has come, or `patience` has resolved.
    pub async fn over(
        mut stream: Stream,
        address: &Address,
        headers: HeaderMap,
        opening: &Opening,
        step: &Connect,
        patience: impl Future<Output = ()>,
    ) -> Result<Reached, Failure> {
        let (framing, deflate, answer) = match opening.carrier {
            Carrier::WebSocket => {
                let offered = opening.subprotocols.clone();
                let (answer, deflate) =
                    websocket::upgrade(&mut stream, address, headers, offered, step.deflate)
                        .await?;
                let decoder = Decoder::new(step.options.max_frame_bytes, deflate);
                (Framing::WebSocket(decoder), deflate, Some(answer))
            }
            Carrier::EventStream => {
                match events::open(&mut stream, address, headers, patience).await? {
                    Opened::Stream(answer) => {
                        (Framing::EventStream(BodyDecoder::after(&answer)), None, Some(answer))
                    }
                    Opened::Unanswered(head) => (Framing::Unanswered(head), None, None),
                    Opened::Redirect(answer) => {
                        return Ok(Reached::Redirect(answer.status, answer.headers));
                    }
                }
            }
        };
        let (headers, early_bytes) = answer.map(|it| (it.headers, it.early_bytes)).unzip();
        let early_bytes = early_bytes.unwrap_or_default();
        Ok(Reached::Open(Self { stream, framing, deflate, early_bytes }, headers))
    }
}
