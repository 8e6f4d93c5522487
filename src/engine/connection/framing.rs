//! From a new stream to one that carries a protocol's messages.

use hyper::HeaderMap;

use crate::failure::Failure;
use crate::protocol::{Carrier, Opening};
use crate::scenario::step::Connect;
use crate::transport::events::{self, BodyDecoder};
use crate::transport::websocket::{self, Decoder, Deflate};
use crate::transport::{Address, Stream};

pub enum Framing {
    WebSocket(Decoder),
    EventStream(BodyDecoder),
}

pub struct Carried {
    pub stream: Stream,
    pub framing: Framing,
    pub deflate: Option<Deflate>,
    /// Those of the server's answer.
    pub headers: HeaderMap,
    /// What came with that answer.
    pub early_bytes: Vec<u8>,
}

impl Carried {
    pub async fn over(
        mut stream: Stream,
        address: &Address,
        headers: HeaderMap,
        opening: Opening,
        step: &Connect,
    ) -> Result<Self, Failure> {
        let (answer, deflate) = match opening.carrier {
            Carrier::WebSocket => {
                websocket::upgrade(
                    &mut stream,
                    address,
                    headers,
                    opening.subprotocols,
                    step.deflate,
                )
                .await?
            }
            Carrier::EventStream => (events::open(&mut stream, address, headers).await?, None),
        };
        let framing = match opening.carrier {
            Carrier::WebSocket => {
                Framing::WebSocket(Decoder::new(step.options.max_frame_bytes, deflate))
            }
            Carrier::EventStream => Framing::EventStream(BodyDecoder::after(&answer)),
        };
        Ok(Self {
            stream,
            framing,
            deflate,
            headers: answer.headers,
            early_bytes: answer.early_bytes,
        })
    }
}
