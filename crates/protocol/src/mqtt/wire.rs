//! MQTT's wire format. Packets are read in place, without the copies that the codec crates make.

use chatstorm_core::failure::Failure;

const SERVER_KEEP_ALIVE: u8 = 0x13;
const REASON_STRING: u8 = 0x1f;

/// A packet: its first byte, its length, and these parts.
pub(crate) fn packet(first: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut length: usize = parts.iter().map(|part| part.len()).sum();
    let mut bytes = Vec::with_capacity(length + 5);
    bytes.push(first);
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    bytes
}

pub(crate) fn string(text: &str) -> Result<Vec<u8>, Failure> {
    let length = u16::try_from(text.len());
    let length = length.map_err(|_| Failure::scenario("an MQTT topic or login is under 64 KiB"))?;
    Ok([&length.to_be_bytes(), text.as_bytes()].concat())
}

/// The unread rest of a packet. Each method returns None if too few bytes are left.
pub(crate) struct Reader<'a>(pub &'a [u8]);

/// The MQTT 5 properties that we act on.
#[derive(Default)]
pub(crate) struct Properties<'a> {
    pub keep_alive_s: Option<u16>,
    pub reason: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub(crate) fn short(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes([self.byte()?, self.byte()?]))
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.short()?;
        self.take(length.into())
    }

    #[inline]
    fn length(&mut self) -> Option<usize> {
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.byte()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some(length)
    }

    /// Reads a variable-length integer and then that many bytes, which is the form of a packet's
    /// body and of its properties.
    #[inline]
    pub(crate) fn block(&mut self) -> Option<Reader<'a>> {
        let length = self.length()?;
        self.take(length).map(Reader)
    }

    pub(crate) fn properties(&mut self) -> Properties<'a> {
        let (mut all, mut found) = (self.block().unwrap_or(Reader(&[])), Properties::default());
        let mut next = || {
            match all.byte()? {
                SERVER_KEEP_ALIVE => found.keep_alive_s = all.short(),
                REASON_STRING => found.reason = all.string()?,
                0x01 | 0x17 | 0x19 | 0x24 | 0x25 | 0x28..=0x2a => _ = all.take(1)?,
                0x21..=0x23 => _ = all.take(2)?,
                0x02 | 0x11 | 0x18 | 0x27 => _ = all.take(4)?,
                0x0b => _ = all.length()?,
                0x26 => _ = (all.string()?, all.string()?),
                _ => _ = all.string()?,
            }
            Some(())
        };
        while next().is_some() {}
        found
    }
}

/// A reason code's meaning. Codes up to 5 are those of CONNACK in 3.1.1, and all other failures
/// have codes from 0x80.
pub(crate) fn meaning(code: u8) -> &'static str {
    match code {
        1 | 0x84 => "unsupported protocol version",
        2 | 0x85 => "client identifier not valid",
        3 | 0x88 => "server unavailable",
        4 | 0x86 => "bad user name or password",
        5 | 0x87 => "not authorized",
        0 => "normal disconnection",
        0x81 => "malformed packet",
        0x82 => "protocol error",
        0x89 => "server busy",
        0x8a => "banned",
        0x8b => "server shutting down",
        0x8d => "keep alive timeout",
        0x8e => "session taken over",
        0x8f => "topic filter invalid",
        0x90 => "topic name invalid",
        0x93 => "receive maximum exceeded",
        0x95 => "packet too large",
        0x96 => "message rate too high",
        0x97 => "quota exceeded",
        0x98 => "administrative action",
        0x9b => "QoS not supported",
        0x9c | 0x9d => "use another server",
        0x9f => "connection rate exceeded",
        _ => "failure",
    }
}
