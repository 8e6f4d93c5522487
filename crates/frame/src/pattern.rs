//! Patterns: a string that a frame contains, or fields that its JSON has.

use std::fmt;

use memchr::memmem;
use serde_json::{Map, Number, Value};

use super::{Frame, json};

#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    Contains(String),
    Fields(Map<String, Value>),
}

impl Pattern {
    pub const ANY: Pattern = Pattern::Contains(String::new());

    pub fn matches(&self, frame: &Frame) -> bool {
        match self {
            Self::Contains(text) => memmem::find(frame.bytes, text.as_bytes()).is_some(),
            Self::Fields(fields) => frame.content().is_some_and(|content| {
                let has_all = |json: &str| {
                    fields.iter().all(|(name, wanted)| {
                        let event = content.event.as_deref().filter(|_| name == "event");
                        event.is_some_and(|event| wanted == event) || has(json, name, wanted)
                    })
                };
                // An event with no data has no lines, but a pattern can still match its name.
                json::lines(&content.json).any(has_all) || has_all("")
            }),
        }
    }
}

fn has(json: &str, name: &str, wanted: &Value) -> bool {
    json::field(json, name).is_some_and(|found| fits(found, wanted))
}

fn fits(json: &str, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => {
            json.starts_with('{') && fields.iter().all(|(name, wanted)| has(json, name, wanted))
        }
        Value::Array(wanted) => {
            let mut found = json::children(json);
            let next_fits = |wanted| found.next().is_some_and(|(_, item)| fits(item, wanted));
            json.starts_with('[') && wanted.iter().all(next_fits) && found.next().is_none()
        }
        // A pattern stores an integer of over 64 bits as a string of its digits.
        Value::String(wanted) if json == wanted => {
            json::is_integer(json) && json.parse::<Number>().ok().is_none_or(|it| it.is_f64())
        }
        Value::String(wanted) => json::text(json).is_some_and(|found| found == *wanted),
        // Integers are compared exactly, because two 64-bit ids can differ and still round to the
        // same float.
        Value::Number(wanted) => json.parse::<Number>().is_ok_and(|found| {
            let has_fraction = wanted.is_f64() || !json::is_integer(json);
            found == *wanted || has_fraction && found.as_f64() == wanted.as_f64()
        }),
        Value::Bool(wanted) => json.parse() == Ok(*wanted),
        Value::Null => json == "null",
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Contains(text) => write!(f, "{}", Value::from(text.as_str())),
            Self::Fields(fields) => write!(f, "{}", Value::Object(fields.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_match_by_value_whatever_else_the_frame_holds() {
        let frame =
            br#"{"type":"s\u0061y","n":2.0,"id":9007199254740993,"by":{"a":1,"b":[true,null]}}"#;
        for (pattern, matches) in [
            (json!({ "type": "say", "n": 2 }), true),
            (json!({ "by": { "b": [true, null] } }), true),
            (json!({ "id": 9007199254740993u64 }), true),
            (json!({ "id": 9007199254740992u64 }), false),
            (json!({ "n": "2" }), false),
            (json!({ "a": 1 }), false),
            (json!({ "by": { "b": [true] } }), false),
        ] {
            let fields = Pattern::Fields(pattern.as_object().unwrap().clone());
            assert_eq!(fields.matches(&Frame::bare(frame)), matches, "{pattern}");
        }
    }
}
