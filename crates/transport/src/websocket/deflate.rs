//! permessage-deflate (RFC 7692). A connection owns only the window for what the server sends, and
//! shares all other state with its thread.

use std::cell::{Cell, RefCell};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use chatstorm_core::failure::Failure;

/// Every compressed message ends with these bytes, so they are not sent.
const TAIL: [u8; 4] = [0, 0, 0xff, 0xff];
const SPACE_BYTES: usize = 64 << 10;

thread_local! {
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::default(), false));
    static DECOMPRESSOR: RefCell<Decompress> = RefCell::new(Decompress::new(false));
    static SPACE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The terms that the server agreed to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deflate {
    /// Whether the server's messages refer to its earlier ones.
    server_keeps_context: bool,
    client_window_bits: u8,
}

impl Deflate {
    /// The same offer as Chrome's, so that the server behaves as it does for browsers.
    pub const OFFER: &str = "permessage-deflate; client_max_window_bits";

    /// Parses the server's answer to our offer. Returns None if the offer does not allow that
    /// answer.
    pub fn agreed(answer: &str) -> Option<Self> {
        let mut parts = answer.split(';').map(str::trim);
        parts.next().filter(|name| *name == "permessage-deflate")?;
        let mut terms = Self { server_keeps_context: true, client_window_bits: 15 };
        let bits = |text: &str| {
            text.trim_matches(['"', ' ']).parse().ok().filter(|bits| (8..=15).contains(bits))
        };
        for part in parts {
            match part.split_once('=').unwrap_or((part, "")) {
                ("server_no_context_takeover", "") => terms.server_keeps_context = false,
                ("client_no_context_takeover", "") => {}
                ("server_max_window_bits", value) => _ = bits(value)?,
                ("client_max_window_bits", value) => terms.client_window_bits = bits(value)?,
                _ => return None,
            }
        }
        Some(terms)
    }

    /// Compresses a message without reference to earlier ones, which any server can read. Returns
    /// None if the message is longer than the server's window, and so must be sent uncompressed.
    pub fn compress(self, message: &[u8]) -> Option<Vec<u8>> {
        if self.client_window_bits < 15 && message.len() > 1 << self.client_window_bits {
            return None;
        }
        let mut out = Vec::with_capacity(message.len() + message.len() / 8 + 128);
        COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.reset();
            compressor.compress_vec(message, &mut out, FlushCompress::Sync).ok()?;
            let is_whole =
                compressor.total_in() == message.len() as u64 && out.len() < out.capacity();
            is_whole.then_some(())
        })?;
        out.truncate(out.strip_suffix(&TAIL)?.len());
        Some(out)
    }
}

pub(crate) struct Inflater {
    keeps_context: bool,
    /// This connection's own decompressor. It takes about 43 KiB, and is created for the first
    /// compressed message.
    own: Option<Decompress>,
}

impl Inflater {
    pub(crate) fn new(terms: Deflate) -> Self {
        Self { keeps_context: terms.server_keeps_context, own: None }
    }

    /// Decompresses a message into the thread's shared buffer, and calls `read` with it.
    pub(crate) fn inflate<T>(
        &mut self,
        payload: &[u8],
        max_bytes: u64,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Failure> {
        let mut space = SPACE.take();
        let length = if self.keeps_context {
            inflate(
                self.own.get_or_insert_with(|| Decompress::new(false)),
                payload,
                max_bytes,
                &mut space,
            )
        } else {
            DECOMPRESSOR.with_borrow_mut(|shared| {
                shared.reset(false);
                inflate(shared, payload, max_bytes, &mut space)
            })
        }?;
        let outcome = read(&space[..length]);
        if space.len() == SPACE_BYTES {
            SPACE.set(space);
        }
        Ok(outcome)
    }
}

fn inflate(
    state: &mut Decompress,
    payload: &[u8],
    max_bytes: u64,
    space: &mut Vec<u8>,
) -> Result<usize, Failure> {
    let mut length = 0;
    for mut input in [payload, &TAIL] {
        while !input.is_empty() || length == space.len() {
            if length == space.len() {
                space.resize(SPACE_BYTES.max(2 * length), 0);
            }
            let before = (state.total_in(), state.total_out());
            let status = state.decompress(input, &mut space[length..], FlushDecompress::Sync);
            let (read, written) = (state.total_in() - before.0, state.total_out() - before.1);
            (input, length) = (&input[read as usize..], length + written as usize);
            match status {
                _ if length as u64 > max_bytes => return Err(Failure::too_long(max_bytes)),
                Ok(Status::StreamEnd) => {
                    state.reset(false);
                    return Ok(length);
                }
                Ok(_) if read + written > 0 || input.is_empty() => {}
                _ => {
                    return Err(Failure::protocol(
                        "the server sent a message that does not inflate",
                    ));
                }
            }
        }
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(answer: &str) -> Deflate {
        Deflate::agreed(answer).unwrap()
    }

    #[test]
    fn a_message_may_refer_to_the_one_before() {
        let mut inflater = Inflater::new(terms("permessage-deflate"));
        for payload in [&b"\xf2\x48\xcd\xc9\xc9\x07\x00"[..], b"\xf2\x00\x11\x00\x00"] {
            assert_eq!(inflater.inflate(payload, 5, <[u8]>::to_vec).unwrap(), b"Hello");
        }
    }

    #[test]
    fn messages_of_any_size_come_back_and_a_bomb_does_not() {
        let terms = terms("permessage-deflate; server_no_context_takeover");
        for size in [0, 1, SPACE_BYTES, SPACE_BYTES + 1, 1 << 20] {
            let message: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let (payload, mut inflater) = (terms.compress(&message).unwrap(), Inflater::new(terms));
            assert!(inflater.inflate(&payload, 1 << 20, |bytes| bytes == message).unwrap());
            assert_eq!(inflater.inflate(&payload, 1000, |_| ()).is_err(), size > 1000);
        }
    }

    #[test]
    fn the_servers_window_is_respected() {
        let narrow = terms("permessage-deflate; client_max_window_bits=9");
        assert!(narrow.compress(&[0; 512]).is_some() && narrow.compress(&[0; 513]).is_none());
        assert_eq!(Deflate::agreed("permessage-deflate; client_max_window_bits=7"), None);
    }
}
