//! A GET after whose answer the connection carries something else: frames, or an endless body.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::events::BodyDecoder;
use super::{Address, Stream, io_failure};
use crate::failure::{Failure, excerpt};
use crate::result::ErrorKind;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const MAX_REFUSAL_BYTES: usize = 4096;

pub struct Answer {
    status: u16,
    reason: String,
    pub headers: HeaderMap,
    /// What came in the same read, after the head.
    pub early_bytes: Vec<u8>,
}

pub fn refused(why: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::Handshake, why)
}

/// Any status but `expected` is a refusal. `what` names the request in errors.
pub async fn ask(
    stream: &mut Stream,
    address: &Address,
    headers: HeaderMap,
    (what, expected): (&str, u16),
) -> Result<Answer, Failure> {
    let broke = |error| io_failure(ErrorKind::Handshake, &format!("during {what}"), &error);
    let mut buffer = request(address, headers);
    stream.write_all(&buffer).await.map_err(broke)?;
    stream.flush().await.map_err(broke)?;

    buffer.clear();
    loop {
        let searched = buffer.len().saturating_sub(2);
        buffer.reserve(256);
        if stream.read_buf(&mut buffer).await.map_err(broke)? == 0 {
            let words = format!(
                "the server closed the connection without answering {what} {}",
                excerpt(&buffer)
            );
            return Err(refused(words.trim_end()));
        }
        let not_http =
            |_| refused(format!("the answer to {what} is not HTTP: {}", excerpt(&buffer)));
        // Parsing only at the end of a line keeps a trickled answer from costing its square.
        if buffer[searched..].contains(&b'\n')
            && let Some(answer) = parse(&buffer).map_err(not_http)?
        {
            if answer.status == expected {
                return Ok(answer);
            }
            let words =
                format!("{what} was answered with {}", Box::pin(answer.explain(stream)).await);
            return Err(refused(words).with_code(answer.status));
        }
        if buffer.len() > MAX_HEAD_BYTES {
            return Err(refused(format!("the answer to {what} has over 64 KiB of headers")));
        }
    }
}

fn request(address: &Address, mut headers: HeaderMap) -> Vec<u8> {
    address.complete(&mut headers);
    let mut request = format!("GET {} HTTP/1.1\r\n", address.path_and_query()).into_bytes();
    for (name, value) in &headers {
        let mut word_starts = true;
        // In the case that browsers use: some servers match names letter for letter.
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

impl Answer {
    /// Empty where there is no such header.
    pub fn header(&self, name: HeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The status, and the server's words, which may follow its head by a moment.
    async fn explain(&self, stream: &mut Stream) -> String {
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
        let words = [
            &self.reason,
            self.header(header::LOCATION),
            self.header(header::WWW_AUTHENTICATE),
            &excerpt(&body),
        ];
        let words = words.into_iter().map(str::trim).filter(|words| !words.is_empty());
        words.fold(self.status.to_string(), |all, words| format!("{all} {words}"))
    }
}
