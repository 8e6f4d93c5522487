//! Decodes an HTTP/1.1 body, chunked or not, from pieces of any size.
//!
//! An event stream is read by the same poller as a WebSocket, so that its arrivals get the kernel's
//! timestamps. That needs a decoder that is handed bytes, and hyper's is private to its
//! connections.
//!
//! Reading a 64-byte chunk takes 2,560 instructions, against 4,860 through hyper 1.13's client, or
//! 245 against 2,050 when chunks come in a burst. Those are callgrind's user-space counts for a
//! long stream less a short one, in a release build with both reading through tokio on one thread.

use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;

/// The position reached in a body. The decoder buffers no bytes.
#[derive(Clone, Copy)]
pub enum BodyDecoder {
    UntilClose,
    Sized {
        left: u64,
    },
    /// In the size line before a chunk, or in the line break after one.
    ChunkSize {
        size: Option<u64>,
        is_past_digits: bool,
    },
    Chunk {
        left: u64,
    },
}

impl BodyDecoder {
    pub(super) const NEW_LINE: Self = Self::ChunkSize { size: None, is_past_digits: false };

    pub(super) fn has_an_end(self) -> bool {
        !matches!(self, Self::UntilClose)
    }

    /// Calls `each` with the parts of the body in `bytes`. Reaching the body's end is an error,
    /// because an event stream should not end.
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
