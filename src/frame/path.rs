//! JSONPath (RFC 9535), with a way round the tree for paths that only name fields.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use smallvec::SmallVec;

use super::json;

#[derive(Clone, Debug)]
pub struct JsonPath {
    source: String,
    /// `$.a.b` as its names.
    fields: Option<Vec<String>>,
    query: serde_json_path::JsonPath,
    singular: bool,
}

impl JsonPath {
    pub fn parse(source: &str) -> Result<Self, String> {
        static SINGULAR: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^\$(\.[^.\[*]+|\[ *(-?[0-9]+|'[^']*'|"[^"]*") *\])*$"#).expect("valid")
        });
        // The library's time doubles with each filter inside another, and its stack has an end.
        if source.matches('?').count() > 8 || source.matches('(').count() > 64 {
            return Err("it has over 8 filters or 64 parentheses".into());
        }
        let query = serde_json_path::JsonPath::parse(source).map_err(|error| error.to_string())?;
        let singular = SINGULAR.is_match(source);
        let fields = (singular && !source.contains(['[', ' ', '\t', '\n', '\r']))
            .then(|| source.split('.').skip(1).map(str::to_owned).collect());
        Ok(Self { source: source.to_owned(), fields, query, singular })
    }

    /// Whether it names one value, as opposed to a list of all that match.
    pub fn is_singular(&self) -> bool {
        self.singular
    }

    /// The JSON text of each value that the path selects.
    pub fn select<'a>(&self, json: &'a str) -> SmallVec<[Cow<'a, str>; 1]> {
        if let Some(fields) = &self.fields {
            let found = fields.iter().try_fold(json.trim(), |json, name| json::field(json, name));
            return found.map(Cow::Borrowed).into_iter().collect();
        }
        let Ok(tree) = serde_json::from_str(json) else { return SmallVec::new() };
        self.query.query(&tree).iter().map(|value| value.to_string().into()).collect()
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
}
