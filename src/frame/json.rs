//! Reading parts of a JSON text in place, without building its tree.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The JSON text of an object's field.
pub fn field<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    struct Find<'n>(&'n str);

    impl<'de> Visitor<'de> for Find<'_> {
        type Value = Option<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut found = None;
            while let Some(Text(key)) = map.next_key()? {
                if key == self.0 {
                    found = Some(map.next_value()?);
                } else {
                    map.next_value::<IgnoredAny>()?;
                }
            }
            Ok(found)
        }
    }

    // Asking first saves building serde's error for every frame that is not an object.
    if !json.trim_start().starts_with('{') {
        return None;
    }
    serde_json::Deserializer::from_str(json).deserialize_map(Find(name)).ok()?.map(RawValue::get)
}

/// The JSON text of each of an array's items.
pub fn items(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// A JSON string's text, unescaped.
pub fn text(json: &str) -> Option<Cow<'_, str>> {
    serde_json::from_str(json).ok().map(|Text(text)| text)
}

/// What follows the JSON string that `json` starts with.
#[inline]
pub fn after_string(json: &str) -> Option<&str> {
    let (inside, mut at) = (json.strip_prefix('"')?, 0);
    loop {
        match inside.as_bytes().get(at)? {
            b'"' => return inside.get(at + 1..),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// A whole number, also as `7.0` or `"7"`, or an array's length.
pub fn count(json: &str) -> Option<i64> {
    if json.starts_with('[') {
        return serde_json::from_str::<Vec<IgnoredAny>>(json).ok().map(|items| items.len() as i64);
    }
    let digits = json.trim_matches('"');
    let whole = || digits.parse::<f64>().ok().filter(|n| n.fract() == 0.0).map(|n| n as i64);
    digits.parse().ok().or_else(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_at_the_top_level_only_however_its_key_is_escaped() {
        let json = r#" { "inner": {"total": 1}, "tot\u0061l" : [2, 3] } "#;
        assert_eq!(field(json, "total"), Some("[2, 3]"));
        assert_eq!(field(json, "missing"), None);
        assert_eq!(field("not json", "total"), None);
    }

    #[test]
    fn counts_are_whole_numbers_or_lengths() {
        let counts = ["7", "7.0", "\"7\"", "[1,[2,3]]", "7.5", "null"].map(count);
        assert_eq!(counts, [Some(7), Some(7), Some(7), Some(2), None, None]);
    }
}
