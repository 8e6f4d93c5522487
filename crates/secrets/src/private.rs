//! The type of a private value, and how to find such values inside a param or a saved value.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::names::{SHORTEST, is_secret_name};

/// The most values taken from one param or saved value, which may be a whole reply.
const MAX_TEXTS: usize = 65_536;

#[derive(Clone, Copy)]
pub struct Private<'a> {
    pub text: &'a str,
    /// Whether the value is named like a secret. Other values, such as data cells, are masked only
    /// as a precaution.
    pub is_credential: bool,
}

impl<'a> Private<'a> {
    /// Values are sent between threads and machines as strings. This prefix marks one that is not a
    /// credential.
    const PLAIN: char = '\u{1}';

    pub fn credential(text: &'a str) -> Self {
        Self { text, is_credential: true }
    }

    /// Reverses [`Self::packed`]. Any string without the prefix is a credential.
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

/// Returns each string and number in `value` that is worth masking, [packed](Private::packed). One
/// counts as a credential if `is_secret` is true, or if an enclosing field is named like a secret.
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
