//! Converts between WebSocket frames and messages. A complete frame is decoded in place, without a
//! copy.
//!
//! tungstenite parses and writes the headers, but its connection type is not used: it keeps a read
//! buffer for each connection, 128 KiB by default, and has no permessage-deflate. With this codec a
//! whole listener took 2.2 KiB (the `memory` row of docs/speed.md). Its CPU cost has not been
//! measured against tungstenite's.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::deflate::{Deflate, Inflater};
use chatstorm_core::failure::Failure;

const MAX_CONTROL_BYTES: u64 = 125;
/// The first byte of an unfragmented, uncompressed text frame.
const WHOLE_TEXT: u8 = 0x81;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Message<'a> {
    Text(&'a str),
    Binary(&'a [u8]),
    Ping(&'a [u8]),
    Pong(&'a [u8]),
    Close(Option<(u16, &'a str)>),
}

/// Appends the message as one masked frame.
pub fn encode(message: Message, deflate: Option<Deflate>, out: &mut Vec<u8>) {
    let reason;
    let (opcode, payload) = match message {
        Message::Text(text) => (OpCode::Data(Data::Text), text.as_bytes()),
        Message::Binary(bytes) => (OpCode::Data(Data::Binary), bytes),
        Message::Ping(bytes) => (OpCode::Control(Control::Ping), bytes),
        Message::Pong(bytes) => (OpCode::Control(Control::Pong), bytes),
        Message::Close(why) => {
            reason = why.map(|(code, words)| [&code.to_be_bytes(), words.as_bytes()].concat());
            (OpCode::Control(Control::Close), reason.as_deref().unwrap_or_default())
        }
    };
    let deflate = deflate.filter(|_| matches!(opcode, OpCode::Data(_)));
    let compressed = deflate.and_then(|terms| terms.compress(payload));
    let (rsv1, payload) = (compressed.is_some(), compressed.as_deref().unwrap_or(payload));
    let mask: [u8; 4] = rand::random();
    let header = FrameHeader { opcode, rsv1, mask: Some(mask), ..FrameHeader::default() };
    out.reserve(header.len(payload.len() as u64) + payload.len());
    header.format(payload.len() as u64, out).expect("writing to memory cannot fail");
    let start = out.len();
    out.extend_from_slice(payload);
    let (words, tail) = out[start..].as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    tail.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

/// A frame's header, its payload, and the bytes after it.
type Split<'a> = (FrameHeader, &'a [u8], &'a [u8]);

pub struct Decoder {
    max_bytes: u64,
    /// The start of a frame whose rest has not come yet.
    partial: Vec<u8>,
    /// For a fragmented message, the first fragment's header and the payloads so far.
    fragments: Option<Box<(FrameHeader, Vec<u8>)>>,
    inflater: Option<Box<Inflater>>,
}

impl Decoder {
    pub fn new(max_bytes: u64, deflate: Option<Deflate>) -> Self {
        let inflater = deflate.map(|terms| Box::new(Inflater::new(terms)));
        Self { max_bytes, partial: Vec::new(), fragments: None, inflater }
    }

    pub fn is_in_mid_message(&self) -> bool {
        !self.partial.is_empty() || self.fragments.is_some()
    }

    /// Calls `each` with every message that `bytes` completes, and stops at its first error.
    #[inline]
    pub fn feed<E: From<Failure>>(
        &mut self,
        bytes: &[u8],
        mut each: impl FnMut(Message) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut joined = std::mem::take(&mut self.partial);
        if !joined.is_empty() {
            joined.extend_from_slice(bytes);
        }
        let all = if joined.is_empty() { bytes } else { &joined };
        let mut rest = all;
        loop {
            if let Some((payload, after)) = self.split_plain_text(rest) {
                rest = after;
                each(Message::Text(text(payload)?))?;
            } else if let Some((header, payload, after)) = self.split_frame(rest)? {
                rest = after;
                self.frame(&header, payload, &mut each)?;
            } else {
                break;
            }
        }
        if rest.len() == joined.len() && rest.len() == all.len() {
            self.partial = joined;
        } else if !rest.is_empty() {
            self.partial = rest.to_vec();
        }
        Ok(())
    }

    /// The fast path. Nearly every frame is a whole text message under 64 KiB, which needs none of
    /// the other checks.
    #[inline]
    fn split_plain_text<'a>(&self, bytes: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let (length, rest) = match bytes {
            [WHOLE_TEXT, length @ ..126, rest @ ..] => (u16::from(*length), rest),
            [WHOLE_TEXT, 126, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
            _ => return None,
        };
        let is_allowed = self.fragments.is_none() && u64::from(length) <= self.max_bytes;
        rest.split_at_checked(length.into()).filter(|_| is_allowed)
    }

    #[inline]
    fn split_frame<'a>(&self, bytes: &'a [u8]) -> Result<Option<Split<'a>>, Failure> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let mut cursor = Cursor::new(bytes);
        let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(Failure::protocol)?
        else {
            return Ok(None);
        };
        let may_be_compressed = || {
            self.inflater.is_some()
                && matches!(header.opcode, OpCode::Data(Data::Text | Data::Binary))
        };
        if header.rsv1 && !may_be_compressed()
            || header.rsv2
            || header.rsv3
            || header.mask.is_some()
        {
            return Err(Failure::protocol("the server sent a masked frame, or set a reserved bit"));
        }
        if let OpCode::Control(_) = header.opcode {
            if length > MAX_CONTROL_BYTES || !header.is_final {
                return Err(Failure::protocol(
                    "the server sent a long or fragmented control frame",
                ));
            }
        } else if length
            > self.max_bytes - self.fragments.as_ref().map_or(0, |so_far| so_far.1.len() as u64)
        {
            return Err(Failure::too_long(self.max_bytes));
        }
        let after_header = &bytes[cursor.position() as usize..];
        Ok(after_header
            .split_at_checked(length as usize)
            .map(|(payload, rest)| (header, payload, rest)))
    }

    #[inline]
    fn frame<E: From<Failure>>(
        &mut self,
        header: &FrameHeader,
        payload: &[u8],
        each: &mut impl FnMut(Message) -> Result<(), E>,
    ) -> Result<(), E> {
        let message = match (header.opcode, &mut self.fragments) {
            (OpCode::Data(Data::Text | Data::Binary), None) if header.is_final => {
                return self.whole(header, payload, each);
            }
            (OpCode::Data(Data::Text | Data::Binary), None) => {
                self.fragments = Some(Box::new((header.clone(), payload.to_vec())));
                return Ok(());
            }
            (OpCode::Data(Data::Continue), Some(so_far)) => {
                so_far.1.extend_from_slice(payload);
                let complete = self.fragments.take_if(|_| header.is_final);
                return complete.map_or(Ok(()), |it| self.whole(&it.0, &it.1, each));
            }
            (OpCode::Control(Control::Ping), _) => Message::Ping(payload),
            (OpCode::Control(Control::Pong), _) => Message::Pong(payload),
            (OpCode::Control(Control::Close), _) => close(payload)?,
            _ => return Err(Failure::protocol("the server sent a fragment out of place").into()),
        };
        each(message)
    }

    #[inline]
    fn whole<E: From<Failure>>(
        &mut self,
        first: &FrameHeader,
        payload: &[u8],
        each: &mut impl FnMut(Message) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut read = |bytes: &[u8]| match first.opcode {
            OpCode::Data(Data::Text) => each(Message::Text(text(bytes)?)),
            _ => each(Message::Binary(bytes)),
        };
        match self.inflater.as_mut().filter(|_| first.rsv1) {
            Some(inflater) => inflater.inflate(payload, self.max_bytes, read)?,
            None => read(payload),
        }
    }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str, Failure> {
    str::from_utf8(bytes).map_err(|_| {
        Failure::protocol("the server sent text that is not UTF-8")
            .with_code(CloseCode::Invalid.into())
    })
}

fn close(payload: &[u8]) -> Result<Message<'_>, Failure> {
    match payload.split_first_chunk().map(|(code, reason)| (u16::from_be_bytes(*code), reason)) {
        None if payload.is_empty() => Ok(Message::Close(None)),
        // Code 1014, "bad gateway", is valid but is newer than the library's list.
        Some((code, reason)) if CloseCode::from(code).is_allowed() || code == 1014 => {
            Ok(Message::Close(Some((code, text(reason)?))))
        }
        _ => Err(Failure::protocol("the server closed with a code that is not allowed")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Vec<String>, Failure> {
        let (mut decoder, mut messages) = (Decoder::new(300, None), Vec::new());
        for chunk in chunks {
            decoder.feed(chunk.as_ref(), |message| {
                messages.push(format!("{message:?}"));
                Ok::<_, Failure>(())
            })?;
        }
        assert_eq!(decoder.partial.capacity(), 0, "an idle connection holds no buffer");
        Ok(messages)
    }

    #[test]
    fn messages_are_the_same_however_the_bytes_are_split() {
        let long = [&[0x81, 126, 1, 0][..], &[b'x'; 256]].concat();
        let wire = [
            &b"\x01\x02a\xc3"[..],
            b"\x89\x01p",
            b"\x80\x02\xa9b",
            &long,
            b"\x82\x00",
            b"\x88\x04\x03\xf3no",
        ]
        .concat();
        let long = format!("Text({:?})", "x".repeat(256));
        let expected =
            ["Ping([112])", "Text(\"aéb\")", &long, "Binary([])", "Close(Some((1011, \"no\")))"];
        for size in 1..=wire.len() {
            assert_eq!(decode(wire.chunks(size)).unwrap(), expected, "in chunks of {size}");
        }
    }

    #[test]
    fn broken_frames_are_refused_before_their_payload_is_held() {
        let endless =
            [&b"\x01\x00"[..], &[&[0, 100][..], &[b'x'; 100]].concat().repeat(4)].concat();
        for wire in [
            &b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xff"[..],
            b"\x80\x00",
            b"\xc1\x00",
            b"\x81\x01\xff",
            b"\x83\x00",
            b"\x09\x00",
            b"\x88\x01\x00",
            b"\x01\x01a\x81\x01b",
            &[&b"\x81\x7e\x01\x2d"[..], &[b'x'; 301]].concat(),
            &endless,
        ] {
            assert!(decode([wire]).is_err(), "{wire:?}");
        }
    }
}
