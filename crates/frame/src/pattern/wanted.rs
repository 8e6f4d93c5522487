//! What a pattern asks of one JSON value, which is read in place.

use regex::bytes::Regex;
use serde_json::{Number, Value};

use super::Mend;
use super::operator::{Operator, split};
use crate::json;

#[derive(Clone, Debug)]
pub(super) enum Wanted {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Wanted>),
    Mapping(Vec<(String, Wanted)>, Vec<Operator<Wanted>>),
}

impl Wanted {
    pub(super) fn new(written: &Value) -> Result<Self, Mend> {
        Ok(match written {
            Value::Null => Self::Null,
            Value::Bool(it) => Self::Bool(*it),
            Value::Number(it) => Self::Number(it.clone()),
            Value::String(it) => Self::Text(it.clone()),
            Value::Array(all) => Self::List(all.iter().map(Self::new).collect::<Result<_, _>>()?),
            Value::Object(entries) => {
                let (fields, operators) = split(entries, Self::new, Self::new)?;
                Self::Mapping(fields, operators)
            }
        })
    }

    /// `event` is the frame's event name, if it may stand in for this field.
    pub(super) fn fits_field(&self, object: &str, name: &str, event: Option<&str>) -> bool {
        // The event's name is tried first, because it needs no look into the JSON.
        matches!(self, Self::Text(text) if event == Some(text))
            || self.fits(json::field(object, name), event)
    }

    /// `found` is the value's JSON, or None if it is missing.
    pub(super) fn fits(&self, found: Option<&str>, event: Option<&str>) -> bool {
        match (self, found) {
            (Self::Mapping(fields, operators), _) => {
                let has_all = |json: &str| {
                    json.starts_with('{')
                        && fields.iter().all(|(name, wanted)| wanted.fits_field(json, name, None))
                };
                let finds = |regex: &Regex| {
                    let is_in = |text: &str| regex.is_match(text.as_bytes());
                    let is_in_json = |json| is_in(json::text(json).as_deref().unwrap_or(json));
                    event.is_some_and(is_in) || found.is_some_and(is_in_json)
                };
                let has_only_operators = fields.is_empty() && !operators.is_empty();
                (has_only_operators || found.is_some_and(has_all))
                    && operators.iter().all(|it| it.holds(|it| it.fits(found, event), finds))
            }
            (Self::Text(text), _) if event == Some(text) => true,
            (_, None) => false,
            // Every list begins with no items, but whoever writes `errors: []` means an empty one.
            (Self::List(wanted), Some(json)) if wanted.is_empty() => {
                json.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(']'))
            }
            (Self::List(wanted), Some(json)) => {
                let mut items = json::children(json);
                let next_fits = |wanted: &Self| {
                    items.next().is_some_and(|(_, item)| wanted.fits(Some(item), None))
                };
                json.starts_with('[') && wanted.iter().all(next_fits)
            }
            // A pattern stores an integer of over 64 bits as a string of its digits.
            (Self::Text(wanted), Some(json)) if json == wanted => {
                json::is_integer(json) && json.parse::<Number>().ok().is_none_or(|it| it.is_f64())
            }
            (Self::Text(wanted), Some(json)) => json::text(json).is_some_and(|it| it == *wanted),
            // Integers are compared exactly, because two 64-bit ids can differ and still round to
            // the same float.
            (Self::Number(wanted), Some(json)) => json.parse::<Number>().is_ok_and(|found| {
                let has_fraction = wanted.is_f64() || !json::is_integer(json);
                found == *wanted || has_fraction && found.as_f64() == wanted.as_f64()
            }),
            (Self::Bool(wanted), Some(json)) => json.parse() == Ok(*wanted),
            (Self::Null, Some(json)) => json == "null",
        }
    }
}
