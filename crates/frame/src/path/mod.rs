//! JSONPath (RFC 9535), evaluated directly on JSON text.

mod search;
mod syntax;

use std::borrow::Cow;

use smallvec::SmallVec;

use self::search::Search;
use self::syntax::{Query, Segment, Selector};
use super::json;

/// Limits a path's length, because evaluation recurses for each segment.
const MAX_SEGMENTS: usize = 256;

#[derive(Clone, Debug)]
pub struct JsonPath {
    source: String,
    query: Query,
}

impl JsonPath {
    pub fn parse(source: &str) -> Result<Self, String> {
        if source.matches(['.', '[']).count() > MAX_SEGMENTS {
            return Err(format!("it has over {MAX_SEGMENTS} dots and brackets"));
        }
        Ok(Self { source: source.to_owned(), query: Query::parse(source)? })
    }

    /// Whether the path selects at most one value, and not a list of matches.
    pub fn is_singular(&self) -> bool {
        self.query.is_singular()
    }

    /// Calls `found` with the JSON text of each value that the path selects. Where `text` is lines
    /// of JSON, the path starts afresh at each line.
    pub fn each<'a>(&self, text: &'a str, mut found: impl FnMut(&'a str)) {
        let segments = &self.query.segments[..];
        // Looking up a field validates the JSON as it goes. Other selectors need it validated
        // first.
        let needs_no_check = segments.first().is_none_or(|Segment { descends, selectors }| {
            !descends && matches!(selectors[..], [Selector::Name(_)])
        });
        for line in json::lines(text) {
            if let Some(root) = if needs_no_check { Some(line) } else { json::first_value(line) } {
                Search::new(root).follow(segments, root, &mut found);
            }
        }
    }

    /// Collects everything that [`Self::each`] finds. The list takes 24 bytes for each value.
    pub fn select<'a>(&self, text: &'a str) -> SmallVec<[Cow<'a, str>; 1]> {
        let mut all = SmallVec::new();
        self.each(text, |value| all.push(value.into()));
        all
    }

    pub fn last<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut last = None;
        self.each(text, |value| last = Some(value));
        last
    }
}

impl std::fmt::Display for JsonPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_nested_without_end_is_refused() {
        for (open, close) in [("[?@", "]"), ("[?(", ")]")] {
            assert!(
                JsonPath::parse(&format!("${}{}", open.repeat(3000), close.repeat(3000))).is_err()
            );
        }
    }

    #[test]
    fn paths_select_and_know_whether_they_name_one_value() {
        let json = r#"{"a":{"b":5},"rooms":[{"id":1},{"id":2}]}"#;
        for (path, singular, selected) in [
            ("$.a.b", true, vec!["5"]),
            ("$['a'].b", true, vec!["5"]),
            ("$.rooms[-1].id", true, vec!["2"]),
            ("$.rooms[*].id", false, vec!["1", "2"]),
            ("$..b", false, vec!["5"]),
            ("$.rooms[?@.id > 1].id", false, vec!["2"]),
            ("$.a\t.b", true, vec!["5"]),
            ("$.a.nope", true, vec![]),
            ("$", true, vec![json]),
        ] {
            let parsed = JsonPath::parse(path).unwrap();
            assert_eq!(parsed.is_singular(), singular, "{path}");
            assert_eq!(parsed.select(json).to_vec(), selected, "{path}");
        }
    }

    #[test]
    fn a_path_sees_each_line_of_json_and_keeps_every_digit() {
        const LONG: &str = "123456789012345678901234567891";
        let ids = format!(r#"[{{"id":123456789012345678901234567890}},{{"id":{LONG}}}]"#);
        for (path, text, selected) in [
            ("$.a", "{\"a\":1}\r\n\nping\n{\"b\":0}\n{\"a\":2}\n", vec!["1", "2"]),
            ("$[*]", "[1,2]\n[3,\n", vec!["1", "2"]),
            ("$.a", "{\"b\":\n{\"a\":1}\n}", vec![]),
            ("$.a", "<p>\n{\"a\":1}\n</p>", vec![]),
            (&format!("$[?@.id == {LONG}].id"), &ids, vec![LONG]),
        ] {
            assert_eq!(JsonPath::parse(path).unwrap().select(text).to_vec(), selected, "{text}");
        }
    }
}
