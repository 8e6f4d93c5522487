//! A reply, read to its last byte.

use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap};

use super::failure;
use chatstorm_core::failure::Failure;

const MAX_KEPT_BYTES: usize = 64 << 20;
/// How much is kept of a body that the step does not need, so that an error can quote it.
const EXCERPT_BYTES: usize = 8192;

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    body: Bytes,
    /// The body's length before decompression.
    pub body_length: u64,
    /// How many times the request was sent again because its connection closed.
    pub resends: u8,
    is_kept: bool,
}

fn too_long() -> Failure {
    Failure::protocol("a reply that is checked, saved from or audited may be 64 MiB")
}

impl Response {
    pub(super) async fn read(
        response: hyper::Response<Incoming>,
        keep_body: bool,
        resends: u8,
    ) -> Result<Self, Failure> {
        let (head, mut incoming) = response.into_parts();
        let (mut first, mut joined, mut body_length) = (Bytes::new(), Vec::new(), 0);
        while let Some(frame) = incoming.frame().await {
            let Ok(chunk) = frame.map_err(|error| failure(&error))?.into_data() else { continue };
            body_length += chunk.len() as u64;
            if first.is_empty() && joined.is_empty() {
                first = chunk;
            } else if keep_body {
                joined.extend_from_slice(&std::mem::take(&mut first));
                joined.extend_from_slice(&chunk);
            }
            if joined.len() > MAX_KEPT_BYTES {
                return Err(too_long());
            }
        }
        let body = if joined.is_empty() { first } else { joined.into() };
        Ok(Self {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            body_length,
            resends,
            is_kept: keep_body,
        })
    }

    /// Returns the decompressed body. Decompressing only here keeps it out of the latency, and
    /// skips it when no step looks. If the request did not set `keep_body`, this is only the body's
    /// start.
    pub fn body(&self) -> Result<Bytes, Failure> {
        let Some(encoding) =
            self.headers.get(header::CONTENT_ENCODING).filter(|_| !self.body.is_empty())
        else {
            return Ok(self.body.clone());
        };
        let decoder: Box<dyn Read> = match &encoding.as_bytes().to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(&self.body[..])),
            b"deflate" => Box::new(ZlibDecoder::new(&self.body[..])),
            b"identity" => return Ok(self.body.clone()),
            _ => {
                let why = format!(
                    "a reply in {encoding:?} cannot be read; take that out of `Accept-Encoding`"
                );
                return Err(Failure::scenario(why));
            }
        };
        let (mut body, limit) =
            (Vec::new(), if self.is_kept { MAX_KEPT_BYTES + 1 } else { EXCERPT_BYTES });
        match decoder.take(limit as u64).read_to_end(&mut body) {
            Err(error) if self.is_kept => {
                Err(Failure::protocol(format!("the reply does not inflate: {error}")))
            }
            _ if body.len() > MAX_KEPT_BYTES => Err(too_long()),
            _ => Ok(body.into()),
        }
    }
}
