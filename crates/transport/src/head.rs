//! Sends a GET and reads the head (status and headers) of its reply. The caller then takes over the
//! connection, for WebSocket frames or an event stream.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::body_decoder::BodyDecoder;
use super::{Address, Stream, io_failure};
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const MAX_REFUSAL_BYTES: usize = 4096;

pub struct Answer {
    pub status: u16,
    reason: String,
    pub headers: HeaderMap,
    /// The bytes after the head that arrived in the same read.
    pub early_bytes: Vec<u8>,
}

pub(crate) fn refused(why: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::Handshake, why)
}

/// Sends a GET and reads the reply's head. Any status but `expected` is an error, in which `what`
/// names the request.
pub(crate) async fn ask(
    stream: &mut Stream,
    address: &Address,
    headers: HeaderMap,
    (what, expected): (&'static str, u16),
) -> Result<Answer, Failure> {
    let answer = Head::ask(stream, address, headers, what).await?.read(stream).await?;
    if answer.status == expected {
        return Ok(answer);
    }
    Err(Box::pin(answer.read_refusal(stream, what)).await)
}

/// The part of a reply's head that has arrived so far.
pub(crate) struct Head {
    what: &'static str,
    bytes: Vec<u8>,
}

fn broke(what: &str, error: &std::io::Error) -> Failure {
    io_failure(ErrorKind::Handshake, &format!("during {what}"), error)
}

impl Head {
    /// Sends the request.
    pub(super) async fn ask(
        stream: &mut Stream,
        address: &Address,
        headers: HeaderMap,
        what: &'static str,
    ) -> Result<Self, Failure> {
        let mut bytes = request(address, headers);
        stream.write_all(&bytes).await.map_err(|error| broke(what, &error))?;
        stream.flush().await.map_err(|error| broke(what, &error))?;
        bytes.clear();
        Ok(Self { what, bytes })
    }

    /// Reads until the head is complete. No bytes are lost if the future is cancelled.
    pub(super) async fn read(&mut self, stream: &mut Stream) -> Result<Answer, Failure> {
        loop {
            self.bytes.reserve(256);
            let read = stream.read_buf(&mut self.bytes).await;
            let length = read.map_err(|error| broke(self.what, &error))?;
            if length == 0 {
                return Err(self.cut_short());
            }
            if let Some(answer) = self.look(length)? {
                return Ok(answer);
            }
        }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) -> Result<Option<Answer>, Failure> {
        self.bytes.extend_from_slice(bytes);
        self.look(bytes.len())
    }

    pub(crate) fn cut_short(&self) -> Failure {
        let (what, start) = (self.what, excerpt(&self.bytes));
        refused(
            format!("the server closed the connection without answering {what} {start}").trim_end(),
        )
    }

    /// Returns the answer if the last `new_bytes` bytes completed its head.
    fn look(&self, new_bytes: usize) -> Result<Option<Answer>, Failure> {
        let Self { what, bytes } = self;
        let not_http = |_| refused(format!("the answer to {what} is not HTTP: {}", excerpt(bytes)));
        // Parse only when a line has ended. Otherwise a reply that arrives byte by byte would take
        // quadratic time.
        if bytes[bytes.len() - new_bytes..].contains(&b'\n')
            && let Some(answer) = parse(bytes).map_err(not_http)?
        {
            return Ok(Some(answer));
        }
        if bytes.len() > MAX_HEAD_BYTES {
            return Err(refused(format!("the answer to {what} has over 64 KiB of headers")));
        }
        Ok(None)
    }
}

fn request(address: &Address, mut headers: HeaderMap) -> Vec<u8> {
    address.complete(&mut headers);
    let mut request = format!("GET {} HTTP/1.1\r\n", address.path_and_query()).into_bytes();
    for (name, value) in &headers {
        let mut word_starts = true;
        // Capitalise names as browsers do, because some servers compare them case-sensitively.
        for byte in name.as_str().replace("websocket", "webSocket").bytes() {
            request.push(if word_starts { byte.to_ascii_uppercase() } else { byte });
            word_starts = byte == b'-';
        }
        [b": ", value.as_bytes(), b"\r\n"].iter().for_each(|part| request.extend_from_slice(part));
    }
    request.extend_from_slice(b"\r\n");
    request
}

/// None until the whole head is there.
fn parse(bytes: &[u8]) -> Result<Option<Answer>, httparse::Error> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut answer = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head_length) = answer.parse(bytes)? else { return Ok(None) };
    let pair = |it: &httparse::Header| {
        HeaderName::from_bytes(it.name.as_bytes()).ok().zip(HeaderValue::from_bytes(it.value).ok())
    };
    Ok(Some(Answer {
        status: answer.code.unwrap_or_default(),
        reason: answer.reason.unwrap_or_default().to_owned(),
        headers: answer.headers.iter().filter_map(pair).collect(),
        early_bytes: bytes[head_length..].to_vec(),
    }))
}

impl BodyDecoder {
    /// The decoder for the body that follows this head.
    pub fn after(answer: &Answer) -> Self {
        if answer.header(header::TRANSFER_ENCODING).eq_ignore_ascii_case("chunked") {
            return Self::NEW_LINE;
        }
        answer
            .header(header::CONTENT_LENGTH)
            .parse()
            .map_or(Self::UntilClose, |left| Self::Sized { left })
    }
}

impl Answer {
    /// A header's value, or an empty string if it is absent.
    pub fn header(&self, name: HeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Builds the error for a refusal. It reads the body first, because that may arrive a moment
    /// after the head.
    pub(super) async fn read_refusal(&self, stream: &mut Stream, what: &str) -> Failure {
        let (mut decoder, mut body) = (BodyDecoder::after(self), Vec::new());
        let mut bytes = self.early_bytes.clone();
        while decoder
            .feed(&bytes, |part| {
                body.extend_from_slice(part);
                Ok(())
            })
            .is_ok()
            && decoder.has_an_end()
            && body.len() < MAX_REFUSAL_BYTES
        {
            bytes.clear();
            if stream.read_buf(&mut bytes).await.unwrap_or(0) == 0 {
                break;
            }
        }
        self.refusal(what, &body)
    }

    pub(super) fn refusal(&self, what: &str, body: &[u8]) -> Failure {
        let words = [
            &self.reason,
            self.header(header::LOCATION),
            self.header(header::WWW_AUTHENTICATE),
            &excerpt(body),
        ];
        let words = words.into_iter().map(str::trim).filter(|words| !words.is_empty());
        let start = format!("{what} was answered with {}", self.status);
        refused(words.fold(start, |all, words| format!("{all} {words}"))).with_code(self.status)
    }
}
