//! The parts of a frame that holds several messages: the items of its lists, or its lines.

use std::borrow::Cow;
use std::hash::BuildHasher;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::json;

/// Anything nested deeper is one part.
const MAX_DEPTH: usize = 32;

/// A JSON path without its list indices. Two parts of one shape are items of the same list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape(u64);

impl Shape {
    pub fn then(self, name: impl std::hash::Hash) -> Self {
        Self(FxBuildHasher.hash_one((self.0, name)))
    }
}

/// Calls `each`, in order, with every string or other plain value of `text` that `is_wanted`, and
/// with `text` itself if that is not JSON. It looks into JSON inside strings too.
pub fn values(
    text: &str,
    shape: Shape,
    is_wanted: &dyn Fn(&str) -> bool,
    each: &mut dyn FnMut(Shape, &str),
) {
    descend(text, shape, MAX_DEPTH, is_wanted, each);
}

fn descend(
    text: &str,
    shape: Shape,
    depth: usize,
    is_wanted: &dyn Fn(&str) -> bool,
    each: &mut dyn FnMut(Shape, &str),
) {
    if !is_wanted(text) {
        return;
    }
    let inside: Option<Vec<(Shape, Cow<str>)>> = match text.trim_start().as_bytes().first() {
        _ if depth == 0 => None,
        Some(b'"') => json::text(text).map(|inner| vec![(shape, inner)]),
        Some(b'[') => json::items(text).map(|items| {
            let wanted = items.into_iter().filter(|item| is_wanted(item));
            wanted.map(|item| (shape.then(0), item.into())).collect()
        }),
        Some(b'{') => {
            serde_json::from_str::<IndexMap<String, &RawValue>>(text).ok().map(|fields| {
                fields.iter().map(|(name, value)| (shape.then(name), value.get().into())).collect()
            })
        }
        _ => None,
    };
    match inside {
        Some(all) => {
            all.iter().for_each(|(shape, it)| descend(it, *shape, depth - 1, is_wanted, each))
        }
        None => each(shape, text),
    }
}

/// None if the text is one line, or one JSON or XML value.
pub fn lines(text: &str) -> Option<impl Iterator<Item = &str>> {
    let text = text.trim();
    let is_one_value =
        || serde_json::from_str::<IgnoredAny>(text).is_ok() || is_one_xml_value(text);
    (text.contains('\n') && !is_one_value())
        .then(|| text.lines().filter(|line| !line.trim().is_empty()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_share_a_shape_where_their_paths_differ_only_in_list_indices() {
        let text = r#"{"all":[{"text":"x1","preview":"x2"},{"text":"x3"}],"n":5,"raw":"[\"x4\"]"}"#;
        let mut found = Vec::new();
        values(text, Shape::default(), &|it| it.contains('x'), &mut |shape, it| {
            found.push((shape, it.to_owned()))
        });
        let (shapes, texts): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        assert_eq!(texts, ["x1", "x2", "x3", "x4"]);
        assert_eq!(
            Vec::from_iter(shapes.iter().map(|it| *it == shapes[0])),
            [true, false, true, false]
        );
    }

    #[test]
    fn lines_are_parts_only_where_the_text_is_not_one_value() {
        for (text, count) in [
            ("{\"a\":1}\n\n{\"a\":2}\n", Some(2)),
            ("one\r\ntwo\r\nthree", Some(3)),
            ("<m>one</m>\n<m>two</m>", Some(2)),
            ("<m a='1'/>\n<m a='2'/>", Some(2)),
            ("{\n\"a\": 1\n}\n", None),
            ("<?xml version='1.0'?>\n<m>\n<body>one</body>\n</m>", None),
            ("<m><x/>\n<body>one\ntwo</body></m>", None),
            ("one\n", None),
        ] {
            assert_eq!(lines(text).map(Iterator::count), count, "{text}");
        }
    }
}
