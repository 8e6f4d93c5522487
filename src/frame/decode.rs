//! Unwrapping payloads that a server has encoded or compressed inside its frames.

use std::io::Read;

use data_encoding::BASE64_NOPAD;
use flate2::read::GzDecoder;
use memchr::memmem;
use serde_json::Value;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 0x08];
/// Bounds what a compression bomb can cost.
const MAX_INFLATED_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decode {
    Base64,
    /// As bytes, or in base64, which is how gzip travels inside text.
    Gzip,
}

impl Decode {
    /// The payload, if all of `bytes` is one encoded value.
    pub fn whole(self, bytes: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Base64 => base64(bytes),
            Self::Gzip if bytes.starts_with(GZIP_MAGIC) => gunzip(bytes),
            Self::Gzip => gunzip(&base64(bytes)?),
        }
    }

    /// Every payload inside `bytes`: in the strings of JSON, or between other text.
    pub fn parts(self, bytes: &[u8]) -> Vec<Vec<u8>> {
        if let Ok(tree) = serde_json::from_slice(bytes) {
            let mut parts = Vec::new();
            each_string(&tree, &mut |text| match self.whole(text.as_bytes()) {
                Some(part) => parts.push(part),
                None => parts.extend(self.runs(text.as_bytes())),
            });
            return parts;
        }
        let member = memmem::find(bytes, GZIP_MAGIC).filter(|_| self == Self::Gzip);
        member.and_then(|at| gunzip(&bytes[at..])).into_iter().chain(self.runs(bytes)).collect()
    }

    fn runs(self, bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let runs = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte));
        runs.filter(|run| run.len() > 16).filter_map(move |run| self.whole(run))
    }
}

fn each_string(value: &Value, each: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => each(text),
        Value::Array(items) => items.iter().for_each(|item| each_string(item, each)),
        Value::Object(fields) => fields.values().for_each(|field| each_string(field, each)),
        _ => {}
    }
}

/// Either alphabet, padded or not, wrapped or not.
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

fn gunzip(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut inflated = Vec::new();
    GzDecoder::new(bytes).take(MAX_INFLATED_BYTES).read_to_end(&mut inflated).ok()?;
    Some(inflated)
}
