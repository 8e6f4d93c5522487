//! Unwrapping payloads that a server has encoded or compressed inside its frames.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::Read;

use data_encoding::BASE64_NOPAD;
use flate2::read::GzDecoder;
use memchr::memmem;
use serde::de::IgnoredAny;

use super::json;
use crate::failure::Failure;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 0x08];
/// Limits the memory that a decompression bomb can take.
const MAX_INFLATED_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decode {
    Base64,
    /// Gzip, either as raw bytes or in base64, which is how it travels inside text.
    Gzip,
}

impl Decode {
    /// Each variant with its name in scenarios.
    pub const NAMED: [(&str, Self); 2] = [("base64", Self::Base64), ("gzip", Self::Gzip)];

    /// A quick check of whether `bytes` could hold a stamp in any of these encodings.
    pub fn may_be_in(bytes: &[u8]) -> bool {
        const STAMP_IN_BASE64: usize = 64;
        let mut runs =
            bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_\\".contains(byte));
        runs.any(|run| run.len() >= STAMP_IN_BASE64) || memmem::find(bytes, GZIP_MAGIC).is_some()
    }
}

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
        match self.decode {
            Decode::Base64 => base64(bytes),
            Decode::Gzip if bytes.starts_with(GZIP_MAGIC) => self.gunzip(bytes),
            Decode::Gzip => self.gunzip(&base64(bytes)?),
        }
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
        let member = memmem::find(bytes, GZIP_MAGIC).filter(|_| self.decode == Decode::Gzip);
        member
            .and_then(|at| self.gunzip(&bytes[at..]))
            .into_iter()
            .chain(self.runs(bytes))
            .collect()
    }

    fn runs(&self, bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let runs = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte));
        runs.filter(|run| run.len() > 16).filter_map(move |run| self.whole(run))
    }

    fn gunzip(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut inflated = Vec::new();
        let outcome =
            GzDecoder::new(bytes).take(self.allowed_bytes.get()).read_to_end(&mut inflated);
        self.allowed_bytes.update(|allowed| allowed - inflated.len() as u64);
        outcome.ok().map(|_| inflated)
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

/// Decodes base64 in either alphabet, with or without padding and line breaks.
fn base64(bytes: &[u8]) -> Option<Vec<u8>> {
    static ANY: std::sync::LazyLock<data_encoding::Encoding> = std::sync::LazyLock::new(|| {
        let mut spec = BASE64_NOPAD.specification();
        spec.translate.from.push_str("-_");
        spec.translate.to.push_str("+/");
        spec.ignore.push_str("=\r\n");
        spec.encoding().expect("a valid alphabet")
    });
    ANY.decode(bytes).ok()
}
