//! Reading parts of a JSON text in place, without building its tree.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The deepest nesting that recursive functions will follow.
pub const MAX_DEPTH: usize = 128;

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

    // Checking first avoids the cost of building serde's error for every frame that is not an
    // object.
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

/// The value that `text` starts with, whatever follows it.
pub fn first_value(text: &str) -> Option<&str> {
    <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text)).ok().map(RawValue::get)
}

/// The items of a valid array, or the values of a valid object, each with its key as JSON text.
pub fn children(json: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    let has_keys = json.starts_with('{');
    let mut rest = if has_keys || json.starts_with('[') { json } else { "" };
    // At this point `rest` always starts with a bracket, a comma or a colon.
    let mut next = move || {
        let after = rest.strip_prefix(['[', '{', ',', ':'])?.trim_ascii_start();
        let value = first_value(Some(after).filter(|it| !it.starts_with([']', '}']))?)?;
        rest = after[value.len()..].trim_ascii_start();
        Some(value)
    };
    std::iter::from_fn(move || Some((if has_keys { Some(next()?) } else { None }, next()?)))
}

/// Each line that is not empty, or all of `text` if it is one JSON or XML value.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim();
    let is_whole = text.split_once('\n').is_none_or(|(first, _)| {
        let goes_on = || serde_json::from_str::<IgnoredAny>(first).is_err_and(|it| it.is_eof());
        is_one_xml_value(text) || first.starts_with(['[', '{']) && goes_on()
    });
    let pieces = text.splitn(if is_whole { 1 } else { usize::MAX }, '\n');
    pieces.map(str::trim).filter(|line| !line.is_empty())
}

/// Whether the element that the text starts with goes on past its own line.
fn is_one_xml_value(text: &str) -> bool {
    let root =
        text.strip_prefix("<?").and_then(|rest| rest.split_once("?>")).map_or(text, |it| it.1);
    let Some(tag) = root.trim_start().strip_prefix('<').filter(|_| text.ends_with('>')) else {
        return false;
    };
    let Some((first_line, _)) = tag.split_once('\n') else { return true };
    let name = first_line.split([' ', '\t', '\r', '>', '/']).next().unwrap_or_default();
    let is_empty_element = first_line.trim_end().ends_with("/>") && !first_line.contains('<');
    !is_empty_element && !first_line.contains(&format!("</{name}>"))
}

pub fn is_integer(json: &str) -> bool {
    let digits = json.strip_prefix('-').unwrap_or(json);
    matches!(digits.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
        && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// The order of two numbers or two strings. Other values are either equal or have no order.
pub fn compare(left: &str, right: &str) -> Option<Ordering> {
    compare_within(left, right, MAX_DEPTH)
}

fn compare_within(left: &str, right: &str, depth: usize) -> Option<Ordering> {
    let same = |left, right| compare_within(left, right, depth - 1) == Some(Ordering::Equal);
    let is_as_long = || children(left).count() == children(right).count();
    let is_equal = match (left.bytes().next()?, right.bytes().next()?) {
        _ if left == right => true,
        (b'"', b'"') => return Some(text(left)?.cmp(&text(right)?)),
        (b'[', b'[') if depth > 0 => {
            is_as_long() && children(left).zip(children(right)).all(|(a, b)| same(a.1, b.1))
        }
        (b'{', b'{') if depth > 0 => {
            let theirs: HashMap<_, _> =
                children(right).map(|(key, value)| (key.and_then(text), value)).collect();
            let has = |(key, value): (Option<_>, _)| {
                theirs.get(&key.and_then(text)).is_some_and(|theirs| same(value, theirs))
            };
            is_as_long() && children(left).all(has)
        }
        _ => return compare_numbers(left, right),
    };
    is_equal.then_some(Ordering::Equal)
}

/// Compares integers by their digits, because two long ids can differ and still round to the same
/// float.
fn compare_numbers(left: &str, right: &str) -> Option<Ordering> {
    let rough = left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?)?;
    if rough.is_ne() || !is_integer(left) || !is_integer(right) || left.len() < 3 {
        return Some(rough);
    }
    let by_size = (left.len(), left).cmp(&(right.len(), right));
    Some(if left.starts_with('-') { by_size.reverse() } else { by_size })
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

/// Reads a count: a whole number, which may be written as `7.0` or `"7"`, or an array's length.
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

    #[test]
    fn lines_are_parts_only_where_the_text_is_not_one_value() {
        for (text, count) in [
            ("{\"a\":1}\n\n{\"a\":2}\n", 2),
            ("one\r\ntwo\r\nthree", 3),
            ("<m>one</m>\n<m>two</m>", 2),
            ("<m a='1'/>\n<m a='2'/>", 2),
            ("{\n\"a\": 1\n}\n", 1),
            ("<?xml version='1.0'?>\n<m>\n<body>one</body>\n</m>", 1),
            ("<m><x/>\n<body>one\ntwo</body></m>", 1),
            ("one\n", 1),
        ] {
            assert_eq!(lines(text).count(), count, "{text}");
        }
    }
}
