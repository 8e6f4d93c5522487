//! Template filters that encode and hash.

use std::borrow::Cow;

use aws_lc_rs::{digest, hmac};
use data_encoding::{BASE64, BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER};
use md5::{Digest, Md5};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, Value};

use super::arguments::refuse;
use super::text_of;

/// A value's bytes: those of a bytes value, or else those of its text.
pub(crate) fn bytes_of(value: &Value) -> Result<Cow<'_, [u8]>, Error> {
    match (value.kind(), value.as_bytes()) {
        (ValueKind::Undefined, _) => Err(refuse("the value is undefined")),
        (_, Some(bytes)) => Ok(bytes.into()),
        (_, None) => Ok(text_of(value).into_owned().into_bytes().into()),
    }
}

pub(crate) fn b64encode(value: &Value, options: Kwargs) -> Result<String, Error> {
    let for_url = options.get::<Option<bool>>("url")?.unwrap_or(false);
    options.assert_all_used()?;
    Ok(if for_url { BASE64URL_NOPAD } else { BASE64 }.encode(&bytes_of(value)?))
}

/// Accepts either alphabet, padded or not. A result that is not UTF-8, such as a key, stays bytes.
pub(crate) fn b64decode(text: &str) -> Result<Value, Error> {
    let plain = text.replace('-', "+").replace('_', "/").replace(['=', '\r', '\n', ' '], "");
    let bytes = BASE64_NOPAD.decode(plain.as_bytes()).map_err(|_| refuse("this is not base64"))?;
    Ok(String::from_utf8(bytes).map_or_else(|raw| Value::from_bytes(raw.into_bytes()), Value::from))
}

fn spell(hash: &[u8], options: &Kwargs) -> Result<String, Error> {
    let encoding = match options.get::<Option<&str>>("encoding")? {
        None | Some("hex") => &HEXLOWER,
        Some("base64") => &BASE64,
        Some("base64url") => &BASE64URL_NOPAD,
        Some(_) => return Err(refuse("`encoding` is hex, base64 or base64url")),
    };
    options.assert_all_used()?;
    Ok(encoding.encode(hash))
}

pub(crate) const HASHES: [(&str, hmac::Algorithm); 4] = [
    ("sha1", hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
    ("sha256", hmac::HMAC_SHA256),
    ("sha384", hmac::HMAC_SHA384),
    ("sha512", hmac::HMAC_SHA512),
];

pub(crate) fn hash(
    with: hmac::Algorithm,
    value: &Value,
    options: &Kwargs,
) -> Result<String, Error> {
    spell(digest::digest(with.digest_algorithm(), &bytes_of(value)?).as_ref(), options)
}

pub(crate) fn md5(value: &Value, options: Kwargs) -> Result<String, Error> {
    spell(&Md5::digest(bytes_of(value)?), &options)
}

pub(crate) fn hmac(value: &Value, key: &Value, options: Kwargs) -> Result<String, Error> {
    let wanted = options.get::<Option<&str>>("hash")?.unwrap_or("sha256");
    let known = HASHES.iter().find(|(name, _)| *name == wanted);
    let (_, algorithm) = known.ok_or_else(|| refuse("`hash` is sha1, sha256, sha384 or sha512"))?;
    spell(sign(*algorithm, key, &bytes_of(value)?)?.as_ref(), &options)
}

pub(crate) fn sign(
    algorithm: hmac::Algorithm,
    key: &Value,
    message: &[u8],
) -> Result<hmac::Tag, Error> {
    // A number is refused as a key, because it would come from a param that results show unmasked.
    let key = key.as_bytes().ok_or_else(|| refuse("the key must be text"))?;
    Ok(hmac::sign(&hmac::Key::new(algorithm, key), message))
}
