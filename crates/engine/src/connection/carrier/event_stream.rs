//! The event stream carrier: the endless reply to a GET, whose pieces are the packets.

use super::{Accepted, Carrier, OpenRequest, Opened, Sink};
use chatstorm_core::failure::Failure;
use chatstorm_protocol::Packet;
use chatstorm_transport::Stream;
use chatstorm_transport::events::{self, BodyDecoder, LateHead};
use chatstorm_transport::websocket::Deflate;

pub(crate) enum EventStream {
    /// The head of the reply has yet to come.
    Head(LateHead),
    Body(BodyDecoder),
}

impl Carrier for EventStream {
    const TIMEOUT_MESSAGE: &str =
        "no answer (if the server is silent until its first event, give `ready: 300ms`)";

    async fn open(
        stream: &mut Stream,
        OpenRequest { address, headers, .. }: OpenRequest<'_>,
        patience: impl Future<Output = ()>,
    ) -> Result<Opened<Self>, Failure> {
        let accepted = |decoder, early_bytes| Accepted { decoder, deflate: None, early_bytes };
        Ok(match events::open(stream, address, headers, patience).await? {
            events::Opened::Stream(answer) => {
                let body = Self::Body(BodyDecoder::after(&answer));
                Opened::Open(accepted(body, answer.early_bytes), Some(answer.headers))
            }
            events::Opened::Unanswered(head) => {
                Opened::Open(accepted(Self::Head(head), Vec::new()), None)
            }
            events::Opened::Redirect(answer) => Opened::Redirect(answer.status, answer.headers),
        })
    }

    #[inline]
    fn decode(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<bool, Failure> {
        match self {
            Self::Body(body) => {
                body.feed(bytes, |piece| sink.packet(Packet::Binary(piece)))?;
                Ok(true)
            }
            Self::Head(head) => {
                let Some(answer) = head.feed(bytes)? else { return Ok(false) };
                *self = Self::Body(BodyDecoder::after(&answer));
                self.decode(&answer.early_bytes, sink)
            }
        }
    }

    /// An event stream carries nothing from the client.
    fn encode(_packet: Packet, _deflate: Option<Deflate>, _out: &mut Vec<u8>) {}

    fn hung_up(&self) -> Failure {
        match self {
            Self::Head(head) => head.cut_short(),
            Self::Body(_) => events::ended(),
        }
    }
}
