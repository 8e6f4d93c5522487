//! Phoenix's binary messages, and the kind that Supabase Realtime adds.
//!
//! Each is a byte for its kind, a byte for the length of each of its texts, those texts, and then
//! the payload.

use std::borrow::Cow;

use crate::quoted;
use chatstorm_core::failure::Failure;
use chatstorm_frame::Content;

const PUSH: u8 = 0;
const REPLY: u8 = 1;
const BROADCAST: u8 = 2;
/// The kind that Supabase adds. After its lengths comes a byte that says whether the payload is
/// JSON.
const USER_BROADCAST: u8 = 4;
const JSON: u8 = 1;

pub(crate) enum Binary<'a> {
    Event { name: &'a str, payload: &'a [u8] },
    Reply { reference: &'a str, status: &'a str, payload: &'a [u8] },
    UserBroadcast { name: &'a str, meta: &'a str, is_json: bool, payload: &'a [u8] },
}

/// Splits off strings of these lengths, and returns them with the remaining bytes.
fn texts<const N: usize>(lengths: [u8; N], mut rest: &[u8]) -> Option<([&str; N], &[u8])> {
    let mut texts = [""; N];
    for (text, length) in texts.iter_mut().zip(lengths) {
        *text = str::from_utf8(rest.split_off(..usize::from(length))?).ok()?;
    }
    Some((texts, rest))
}

impl<'a> Binary<'a> {
    #[inline]
    pub(crate) fn is_reply(bytes: &[u8]) -> bool {
        bytes.first() == Some(&REPLY)
    }

    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        Some(match *bytes {
            [PUSH, join, topic, name, ref rest @ ..] => {
                let ([.., name], payload) = texts([join, topic, name], rest)?;
                Self::Event { name, payload }
            }
            [REPLY, join, reference, topic, status, ref rest @ ..] => {
                let ([_, reference, _, status], payload) =
                    texts([join, reference, topic, status], rest)?;
                Self::Reply { reference, status, payload }
            }
            [BROADCAST, topic, name, ref rest @ ..] => {
                let ([_, name], payload) = texts([topic, name], rest)?;
                Self::Event { name, payload }
            }
            [USER_BROADCAST, topic, name, meta, encoding, ref rest @ ..] => {
                let ([_, name, meta], payload) = texts([topic, name, meta], rest)?;
                Self::UserBroadcast { name, meta, is_json: encoding == JSON, payload }
            }
            _ => return None,
        })
    }
}

/// Gives the event and the payload that the official clients hand to an application.
pub(crate) fn unwrap(bytes: &[u8]) -> Option<Content<'_>> {
    let (event, json) = match Binary::parse(bytes)? {
        Binary::Event { name, payload } => (name, String::from_utf8_lossy(payload)),
        Binary::Reply { payload, .. } => ("phx_reply", String::from_utf8_lossy(payload)),
        Binary::UserBroadcast { name, meta, is_json, payload } => {
            let (name, text) = (quoted(name), String::from_utf8_lossy(payload));
            let payload = if is_json { text } else { quoted(&text).into() };
            let meta = if meta.is_empty() { String::new() } else { format!(r#","meta":{meta}"#) };
            let json =
                format!(r#"{{"type":"broadcast","event":{name},"payload":{payload}{meta}}}"#);
            ("broadcast", Cow::Owned(json))
        }
    };
    Some(Content { event: Some(event.into()), json })
}

/// Encodes a client's push. `texts` are its `join_ref`, `ref`, topic and event.
pub(crate) fn push(texts: [&str; 4], payload: &[u8]) -> Result<Vec<u8>, Failure> {
    let too_long =
        |_| Failure::scenario("with `binary`, a topic or an event has at most 255 bytes");
    let mut message = vec![PUSH];
    for text in texts {
        message.push(text.len().try_into().map_err(too_long)?);
    }
    message.extend(texts.concat().bytes());
    message.extend_from_slice(payload);
    Ok(message)
}
