//! Unwrapping payloads that a server has encoded or compressed inside its frames.

use std::borrow::Cow;
use std::cell::Cell;

use serde::de::IgnoredAny;

use super::codec::Decode;
use super::json;
use chatstorm_core::failure::Failure;

/// Limits the memory that a decompression bomb can take.
const MAX_INFLATED_BYTES: u64 = 16 << 20;

/// Decodes the payloads of one frame, with one limit on their total decompressed size.
pub struct Unwrapper {
    decode: Decode,
    allowed_bytes: Cell<u64>,
}

impl Unwrapper {
    pub fn new(decode: Decode) -> Self {
        Self { decode, allowed_bytes: Cell::new(MAX_INFLATED_BYTES + 1) }
    }

    /// Fails if the size limit was reached, so that some payload was not fully decoded.
    pub fn outcome(&self) -> Result<(), Failure> {
        match self.allowed_bytes.get() {
            0 => Err(Failure::protocol("a frame's gzip inflates to over 16 MiB")),
            _ => Ok(()),
        }
    }

    /// The payload, if all of `bytes` is one encoded value.
    pub fn whole(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.decode.apply(bytes, &self.allowed_bytes)
    }

    /// Every payload inside `bytes`: in the strings of JSON, or between other text.
    pub fn parts(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let is_json = |line: &str| serde_json::from_str::<IgnoredAny>(line).is_ok();
        if let Some(text) = str::from_utf8(bytes).ok().filter(|it| json::lines(it).all(is_json)) {
            let mut parts = Vec::new();
            for text in string_values(text).filter(|text| !text.is_empty()) {
                match self.whole(text.as_bytes()) {
                    Some(part) => parts.push(part),
                    None => parts.extend(self.runs(text.as_bytes())),
                }
            }
            return parts;
        }
        self.decode
            .find_magic(bytes)
            .and_then(|at| self.whole(&bytes[at..]))
            .into_iter()
            .chain(self.runs(bytes))
            .collect()
    }

    fn runs(&self, bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let runs = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte));
        runs.filter(|run| run.len() > 16).filter_map(move |run| self.whole(run))
    }
}

/// Every string in a valid JSON text, except the keys.
fn string_values(mut rest: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let next = move || {
        let from_quote = &rest[rest.find('"')?..];
        rest = json::after_string(from_quote)?;
        let is_key = rest.trim_start().starts_with(':');
        Some(json::text(&from_quote[..from_quote.len() - rest.len()]).filter(|_| !is_key))
    };
    std::iter::from_fn(next).flatten()
}
