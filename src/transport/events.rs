//! An HTTP/1.1 reply that is read as it comes, as an event stream is.

use std::pin::pin;

use futures_util::future::{Either, select};
use hyper::header::{self, HeaderMap};

use super::head::{Answer, Head, refused};
use super::http::is_redirect;
use super::{Address, Stream};
use crate::failure::{Failure, excerpt};
use crate::result::ErrorKind;

const WHAT: &str = "the request for events";

pub enum Opened {
    Stream(Answer),
    Redirect(Answer),
    /// Many servers send nothing, not even the head, before their first event.
    Unanswered(LateHead),
}

/// Waits for the head of the answer, but not once `patience` has resolved.
pub async fn open(
    stream: &mut Stream,
    address: &Address,
    mut headers: HeaderMap,
    patience: impl Future<Output = ()>,
) -> Result<Opened, Failure> {
    headers.remove(header::ACCEPT_ENCODING);
    let mut head = Head::ask(stream, address, headers, WHAT).await?;
    let answer = match select(pin!(head.read(stream)), pin!(patience)).await {
        Either::Left((answer, _)) => Some(answer?),
        Either::Right(_) => None,
    };
    match answer {
        None => Ok(Opened::Unanswered(LateHead(Box::new(head)))),
        Some(answer) if is_redirect(answer.status, &answer.headers) => Ok(Opened::Redirect(answer)),
        Some(answer) if answer.status != 200 => Err(answer.read_refusal(stream, WHAT).await),
        Some(answer) => of_events(answer).map(Opened::Stream),
    }
}

fn of_events(answer: Answer) -> Result<Answer, Failure> {
    let kind = answer.header(header::CONTENT_TYPE);
    if !kind.to_ascii_lowercase().starts_with("text/event-stream") {
        let body = excerpt(&answer.early_bytes);
        return Err(refused(format!("the answer is `{kind}`, not an event stream: {body}")));
    }
    Ok(answer)
}

/// The head of an answer that `open` did not wait for.
pub struct LateHead(Box<Head>);

impl LateHead {
    /// None until the head is whole.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Option<Answer>, Failure> {
        match self.0.feed(bytes)? {
            Some(answer) if answer.status != 200 => Err(answer.refusal(WHAT, &answer.early_bytes)),
            answer => answer.map(of_events).transpose(),
        }
    }

    pub fn cut_short(&self) -> Failure {
        self.0.cut_short()
    }
}

/// Where a body stands. It holds no bytes.
#[derive(Clone, Copy)]
pub enum BodyDecoder {
    UntilClose,
    Sized {
        left: u64,
    },
    /// In the line before a chunk, or the empty one after it.
    ChunkSize {
        size: Option<u64>,
        is_past_digits: bool,
    },
    Chunk {
        left: u64,
    },
}

impl BodyDecoder {
    const NEW_LINE: Self = Self::ChunkSize { size: None, is_past_digits: false };

    pub fn after(answer: &Answer) -> Self {
        if answer.header(header::TRANSFER_ENCODING).eq_ignore_ascii_case("chunked") {
            return Self::NEW_LINE;
        }
        answer
            .header(header::CONTENT_LENGTH)
            .parse()
            .map_or(Self::UntilClose, |left| Self::Sized { left })
    }

    pub(super) fn has_an_end(self) -> bool {
        !matches!(self, Self::UntilClose)
    }

    /// Calls `each` with the parts of the body in `bytes`. The body's end is an error.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        loop {
            match self {
                Self::Sized { left: 0 } => return Err(ended()),
                Self::Chunk { left: 0 } => *self = Self::NEW_LINE,
                _ if bytes.is_empty() => return Ok(()),
                Self::UntilClose => return each(bytes),
                Self::Sized { left } | Self::Chunk { left } => {
                    let (part, rest) = bytes.split_at((*left).min(bytes.len() as u64) as usize);
                    (*left, bytes) = (*left - part.len() as u64, rest);
                    each(part)?;
                }
                Self::ChunkSize { size, is_past_digits } => {
                    match (bytes[0], char::from(bytes[0]).to_digit(16), *size) {
                        (b'\n', _, None) => *self = Self::NEW_LINE,
                        (b'\n', _, Some(0)) => return Err(ended()),
                        (b'\n', _, Some(left)) => *self = Self::Chunk { left },
                        (_, Some(digit), _) if !*is_past_digits => {
                            *size = Some(size.unwrap_or(0).saturating_mul(16) | u64::from(digit));
                        }
                        _ => *is_past_digits = true,
                    }
                    bytes = &bytes[1..];
                }
            }
        }
    }
}

pub fn ended() -> Failure {
    Failure::new(ErrorKind::Closed, "the server ended the event stream")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_the_same_however_the_bytes_are_split() {
        let wire = b"2;ext=ab\r\nhi\r\n0B\r\n\r\n0\r\n there\r\n0\r\n";
        for size in 1..=wire.len() {
            let (mut decoder, mut body) = (BodyDecoder::NEW_LINE, Vec::new());
            let mut keep = |part: &[u8]| {
                body.extend_from_slice(part);
                Ok(())
            };
            let outcome = wire.chunks(size).try_for_each(|piece| decoder.feed(piece, &mut keep));
            assert_eq!((outcome, &body[..]), (Err(ended()), &b"hi\r\n0\r\n there"[..]));
        }
    }
}
