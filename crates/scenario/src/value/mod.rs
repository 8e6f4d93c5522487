//! Converts template values to and from JSON and text, keeping every digit of an integer.

mod packed;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{DynObject, Object, ValueKind};
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

pub use self::packed::Packed;
use chatstorm_frame::json::{self, MAX_DEPTH};

pub(crate) const NOT_TEXT: &str =
    "these bytes are not text; spell them with `| hex` or `| b64encode`";

/// An integer of over 128 bits. It can be sent and compared, but not computed with.
#[derive(Debug)]
struct LongInteger(Box<RawValue>);

impl Object for LongInteger {
    fn repr(self: &Arc<Self>) -> minijinja::value::ObjectRepr {
        minijinja::value::ObjectRepr::Plain
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        json::compare(self.0.get(), other.downcast_ref::<Self>()?.0.get())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.get())
    }
}

/// Parses an integer of any length, in JSON's notation.
pub fn integer(digits: &str) -> Option<Value> {
    let digits = Some(digits).filter(|it| json::is_integer(it) && *it != "-0")?;
    let long = || RawValue::from_string(digits.to_owned()).map(LongInteger).map(Value::from_object);
    (digits.parse::<u64>().map(Value::from))
        .or_else(|_| digits.parse::<i64>().map(Value::from))
        .or_else(|_| digits.parse::<i128>().map(Value::from))
        .or_else(|_| digits.parse::<u128>().map(Value::from))
        .or_else(|_| long())
        .ok()
}

/// None unless `text` is one JSON value.
pub fn from_json(text: &str) -> Option<Value> {
    json::first_value(text).filter(|value| *value == text.trim()).and_then(|it| read(it, MAX_DEPTH))
}

/// Reads valid JSON that is nested no more than `depth` deep.
fn read(text: &str, depth: usize) -> Option<Value> {
    if !text.starts_with(['[', '{']) {
        return integer(text).or_else(|| serde_json::from_str(text).ok());
    }
    let (children, depth) = (json::children(text), depth.checked_sub(1)?);
    if text.len() > Packed::FROM_BYTES {
        Packed::new(text.starts_with('{'), children, depth).map(Value::from_object)
    } else if text.starts_with('[') {
        children.map(|(_, item)| read(item, depth)).collect::<Option<Vec<_>>>().map(Value::from)
    } else {
        let field = |(key, value): (Option<_>, _)| Some((read(key?, 0)?, read(value, depth)?));
        children.map(field).collect::<Option<Vec<_>>>().map(Value::from_pairs)
    }
}

/// Serialises a value, writing its long integers as numbers. Bytes have no JSON form, and are an
/// error.
pub(crate) struct Json(pub Value);

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(value) = self;
        let inner = || value.try_iter().map_err(S::Error::custom);
        match value.kind() {
            ValueKind::Bytes => Err(S::Error::custom(NOT_TEXT)),
            ValueKind::Invalid => Err(S::Error::custom(value)),
            ValueKind::Seq | ValueKind::Iterable => out.collect_seq(inner()?.map(Self)),
            ValueKind::Map => out.collect_map(inner()?.map(|key| {
                let field = value.get_item(&key).unwrap_or_default();
                (key, Self(field))
            })),
            _ => match value.downcast_object_ref() {
                Some(LongInteger(digits)) => digits.serialize(out),
                None => value.serialize(out),
            },
        }
    }
}

pub(crate) fn json_text(value: &Value) -> Result<String, String> {
    serde_json::to_string(&Json(value.clone())).map_err(|error| error.to_string())
}

/// A value as it reads inside text: `true`, `5` for `5.0`, and JSON for a list or a mapping.
pub fn text_of(value: &Value) -> Cow<'_, str> {
    match (value.as_str(), value.as_i64()) {
        (Some(text), _) => text.into(),
        (_, Some(whole)) if value.is_number() => whole.to_string().into(),
        _ => json_text(value).unwrap_or_else(|_| to_json(value).to_string()).into(),
    }
}

/// Converts to a `serde_json` tree. An integer of over 64 bits does not fit there, and becomes a
/// string of its digits.
pub fn to_json(value: &Value) -> serde_json::Value {
    serde_json::to_value(value).unwrap_or_else(|_| {
        let inner = value.try_iter().into_iter().flatten();
        let field =
            |key: Value| (key.to_string(), to_json(&value.get_item(&key).unwrap_or_default()));
        match value.kind() {
            ValueKind::Seq => inner.map(|item| to_json(&item)).collect(),
            ValueKind::Map => inner.map(field).collect(),
            _ => value.to_string().into(),
        }
    })
}
