//! Payload codecs. To add one, add a row to [`CODECS`]: scenarios can then name it in `binary` if
//! it encodes, and in `decode` if it decodes.

use std::cell::Cell;
use std::io::Read;

use data_encoding::{BASE64, BASE64_NOPAD, Encoding, HEXLOWER_PERMISSIVE};
use flate2::read::GzDecoder;
use memchr::memmem;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 0x08];

type EncodeFn = fn(&str) -> Result<Vec<u8>, String>;
type DecodeFn = fn(&[u8], &Cell<u64>) -> Option<Vec<u8>>;

struct Codec {
    /// As a scenario spells it.
    name: &'static str,
    /// Turns the text that a step rendered into the bytes to send, or says what is wrong with it.
    encode: Option<EncodeFn>,
    /// Returns the payload if the bytes are one encoded value. A codec whose output can be larger
    /// than its input must stay within the given number of bytes, and subtract what it used.
    decode: Option<DecodeFn>,
    /// The bytes that every encoded value starts with, by which one is found in a binary frame.
    magic: Option<&'static [u8]>,
}

static CODECS: &[Codec] = &[
    Codec {
        name: "hex",
        encode: Some(|text| from_digits(&HEXLOWER_PERMISSIVE, "hex", text)),
        decode: None,
        magic: None,
    },
    Codec {
        name: "base64",
        encode: Some(|text| from_digits(&BASE64, "base64", text)),
        decode: Some(|bytes, _| base64(bytes)),
        magic: None,
    },
    Codec { name: "gzip", encode: None, decode: Some(gzip), magic: Some(GZIP_MAGIC) },
];

/// How the text that a step renders becomes the bytes of a binary payload.
#[derive(Clone, Copy, Debug)]
pub struct Encode(EncodeFn);

impl Encode {
    /// Sends the text's own bytes.
    pub const UTF8: Self = Self(|text| Ok(text.into()));

    pub fn named() -> impl Iterator<Item = (&'static str, Self)> {
        CODECS.iter().filter_map(|codec| Some((codec.name, Self(codec.encode?))))
    }

    pub fn apply(self, text: &str) -> Result<Vec<u8>, String> {
        self.0(text)
    }
}

/// A codec that decodes. It is the codec's row number, because each listener's filter holds one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decode(u8);

impl Decode {
    pub fn named() -> impl Iterator<Item = (&'static str, Self)> {
        let decoding = (0..).zip(CODECS).filter(|(_, codec)| codec.decode.is_some());
        decoding.map(|(row, codec)| (codec.name, Self(row)))
    }

    /// A quick check of whether `bytes` could hold a stamp under any codec.
    pub fn may_be_in(bytes: &[u8]) -> bool {
        const STAMP_IN_BASE64: usize = 64;
        let mut runs =
            bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_\\".contains(byte));
        runs.any(|run| run.len() >= STAMP_IN_BASE64)
            || Self::named().any(|(_, decode)| decode.find_magic(bytes).is_some())
    }

    pub(super) fn apply(self, bytes: &[u8], allowed_bytes: &Cell<u64>) -> Option<Vec<u8>> {
        CODECS[usize::from(self.0)].decode?(bytes, allowed_bytes)
    }

    /// Where an encoded value starts in `bytes`, for a codec whose values can be recognised.
    pub(super) fn find_magic(self, bytes: &[u8]) -> Option<usize> {
        memmem::find(bytes, CODECS[usize::from(self.0)].magic?)
    }
}

fn from_digits(encoding: &Encoding, name: &str, text: &str) -> Result<Vec<u8>, String> {
    let digits: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    encoding.decode(&digits).map_err(|why| format!("the data is not {name}: {why}"))
}

/// Takes gzip as bytes or in base64, which is how it travels inside text.
fn gzip(bytes: &[u8], allowed_bytes: &Cell<u64>) -> Option<Vec<u8>> {
    let unwrapped = if bytes.starts_with(GZIP_MAGIC) { None } else { Some(base64(bytes)?) };
    let (bytes, mut inflated) = (unwrapped.as_deref().unwrap_or(bytes), Vec::new());
    let outcome = GzDecoder::new(bytes).take(allowed_bytes.get()).read_to_end(&mut inflated);
    allowed_bytes.update(|allowed| allowed - inflated.len() as u64);
    outcome.ok().map(|_| inflated)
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
