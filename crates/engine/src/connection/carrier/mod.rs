//! Carriers: the ways in which a protocol's packets travel over a stream of bytes.
//!
//! To add one, implement [`Carrier`] in a file of this folder, and list the type in `carriers!`
//! below under the name by which protocols ask for it, a variant of [`protocol::Carrier`].

mod event_stream;
mod websocket;

use hyper::HeaderMap;

use chatstorm_core::failure::Failure;
use chatstorm_protocol::{self as protocol, Opening, Packet};
use chatstorm_scenario::step::Connect;
use chatstorm_transport::websocket::Deflate;
use chatstorm_transport::{Address, Stream};

/// A value of the implementing type is the reading state of one connection.
trait Carrier: Sized {
    /// What to tell the user when `connect` times out before the carrier is open.
    const TIMEOUT_MESSAGE: &str = "no connection";

    /// Adds to the headers of every request that `connect` makes. `page` is the step's own address.
    fn add_headers(_headers: &mut HeaderMap, _page: &Address) -> Result<(), Failure> {
        Ok(())
    }

    /// Does the carrier's own handshake on a new stream. A carrier that can go on without the
    /// server's answer stops waiting for it when `patience` resolves.
    async fn open(
        stream: &mut Stream,
        request: OpenRequest<'_>,
        patience: impl Future<Output = ()>,
    ) -> Result<Opened<Self>, Failure>;

    /// Gives `sink` the packets that `bytes` complete. Returns whether a whole message came.
    fn decode(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<bool, Failure>;

    fn encode(packet: Packet, deflate: Option<Deflate>, out: &mut Vec<u8>);

    /// The bytes that announce a close, or None if the carrier just hangs up.
    fn close_message(_code: u16) -> Option<Vec<u8>> {
        None
    }

    fn is_in_mid_message(&self) -> bool {
        false
    }

    /// The failure to report when the server hangs up at this point.
    fn hung_up(&self) -> Failure;
}

/// Takes what a carrier has decoded.
pub(crate) trait Sink {
    fn packet(&mut self, packet: Packet) -> Result<(), Failure>;
    /// Lets the carrier append an answer of its own, such as a pong, to the bytes to be written.
    /// The answer is skipped if the server has stopped reading.
    fn answer(&mut self, write: impl FnOnce(&mut Vec<u8>));
}

pub(crate) struct OpenRequest<'a> {
    pub address: &'a Address,
    pub headers: HeaderMap,
    pub opening: &'a Opening,
    pub step: &'a Connect,
}

pub(crate) enum Opened<T> {
    /// The headers are those of the server's answer, if that has come.
    Open(Accepted<T>, Option<HeaderMap>),
    Redirect(u16, HeaderMap),
}

/// What a carrier's handshake leaves for the connection.
pub(crate) struct Accepted<T> {
    pub decoder: T,
    pub deflate: Option<Deflate>,
    /// Bytes that were read together with the server's answer, and come after it.
    pub early_bytes: Vec<u8>,
}

impl<T> Opened<T> {
    fn map<U>(self, wrap: fn(T) -> U) -> Opened<U> {
        match self {
            Self::Open(Accepted { decoder, deflate, early_bytes }, headers) => {
                Opened::Open(Accepted { decoder: wrap(decoder), deflate, early_bytes }, headers)
            }
            Self::Redirect(status, headers) => Opened::Redirect(status, headers),
        }
    }
}

/// Turns packets into the bytes of one connection's carrier.
#[derive(Clone, Copy)]
pub(crate) struct Encoder {
    pub carrier: protocol::Carrier,
    pub deflate: Option<Deflate>,
}

/// Forwards each function of [`Carrier`] to the right type. An enum does this in place of a trait
/// object, so that a connection needs no further allocation and a frame no indirect call.
macro_rules! carriers {
    ($($name:ident => $type:ty,)*) => {
        /// The reading state of any carrier.
        pub(crate) enum Decoder {
            $($name($type),)*
        }

        pub(crate) fn timeout_message(carrier: protocol::Carrier) -> &'static str {
            match carrier {
                $(protocol::Carrier::$name => <$type>::TIMEOUT_MESSAGE,)*
            }
        }

        pub(crate) fn add_headers(
            carrier: protocol::Carrier,
            headers: &mut HeaderMap,
            page: &Address,
        ) -> Result<(), Failure> {
            match carrier {
                $(protocol::Carrier::$name => <$type>::add_headers(headers, page),)*
            }
        }

        pub(crate) async fn open(
            stream: &mut Stream,
            request: OpenRequest<'_>,
            patience: impl Future<Output = ()>,
        ) -> Result<Opened<Decoder>, Failure> {
            Ok(match request.opening.carrier {
                $(protocol::Carrier::$name => {
                    <$type>::open(stream, request, patience).await?.map(Decoder::$name)
                })*
            })
        }

        impl Decoder {
            #[inline]
            pub(crate) fn decode(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<bool, Failure> {
                match self {
                    $(Self::$name(carrier) => carrier.decode(bytes, sink),)*
                }
            }

            pub(crate) fn is_in_mid_message(&self) -> bool {
                match self {
                    $(Self::$name(carrier) => carrier.is_in_mid_message(),)*
                }
            }

            #[cold]
            pub(crate) fn hung_up(&self) -> Failure {
                match self {
                    $(Self::$name(carrier) => carrier.hung_up(),)*
                }
            }
        }

        impl Encoder {
            pub(crate) fn encode(self, packet: Packet, out: &mut Vec<u8>) {
                match self.carrier {
                    $(protocol::Carrier::$name => <$type>::encode(packet, self.deflate, out),)*
                }
            }

            pub(crate) fn close_message(self, code: u16) -> Option<Vec<u8>> {
                match self.carrier {
                    $(protocol::Carrier::$name => <$type>::close_message(code),)*
                }
            }
        }
    };
}

carriers! {
    WebSocket => websocket::WebSocket,
    EventStream => event_stream::EventStream,
}
