//! A private value, and the ones inside a param or a saved value.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::names::{SHORTEST, is_secret_name};

/// No more are taken from one value, which may be a whole reply.
const MAX_TEXTS: usize = 65_536;

#[derive(Clone, Copy)]
pub struct Private<'a> {
    pub text: &'a str,
    /// It is named like a secret. Others, such as a data cell, are private only as a precaution.
    pub is_credential: bool,
}

impl<'a> Private<'a> {
    /// Values travel between threads and machines as strings. This starts those of no credential.
    const PLAIN: char = '\u{1}';

    pub fn credential(text: &'a str) -> Self {
        Self { text, is_credential: true }
    }

    /// Takes back what [`Self::packed`] gave. Any other string is a credential.
    pub fn unpacked(packed: &'a str) -> Self {
        let plain = packed.strip_prefix(Self::PLAIN);
        Self { text: plain.unwrap_or(packed), is_credential: plain.is_none() }
    }

    pub fn packed(self) -> String {
        if self.is_credential {
            self.text.to_owned()
        } else {
            format!("{}{}", Self::PLAIN, self.text)
        }
    }

    pub fn is_worth_masking(self) -> bool {
        self.text.len() >= if self.is_credential { 1 } else { SHORTEST }
    }
}

/// Each text and number in a value that is worth masking, [packed](Private::packed). It is a
/// credential if the whole value `is_secret`, or if a field above it is named like one.
pub fn values_in(value: &Value, is_secret: bool) -> Vec<String> {
    let (mut found, mut allowed) = (Vec::new(), MAX_TEXTS);
    gather(value, is_secret, &mut allowed, &mut found);
    found
}

fn gather(value: &Value, is_credential: bool, allowed: &mut usize, found: &mut Vec<String>) {
    match value.kind() {
        kind @ (ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) => {
            for item in value.try_iter().into_iter().flatten() {
                let Some(left) = allowed.checked_sub(1) else { return };
                *allowed = left;
                if kind != ValueKind::Map {
                    gather(&item, is_credential, allowed, found);
                } else if let Ok(field) = value.get_item(&item) {
                    let is_secret = is_credential || item.as_str().is_some_and(is_secret_name);
                    gather(&field, is_secret, allowed, found);
                }
            }
        }
        ValueKind::String | ValueKind::Number | ValueKind::Plain => {
            let private = Private { text: &as_sent(value), is_credential };
            found.extend(private.is_worth_masking().then(|| private.packed()));
        }
        _ => {}
    }
}

/// Spells a string or a number as a template sends it, since that is what a server may repeat.
fn as_sent(value: &Value) -> String {
    match value.as_i64() {
        _ if !value.is_number() => value.to_string(),
        Some(whole) => whole.to_string(),
        None => serde_json::to_string(value).unwrap_or_default(),
    }
}
