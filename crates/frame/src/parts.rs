//! Splits a text that holds several messages, such as a JSON list, into its separate values.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::json;

/// Anything nested deeper is one part.
const MAX_DEPTH: usize = 32;

/// A hash of a JSON path without its list indices. Two values with the same shape come from items
/// of the same list.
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
    let value = text.trim();
    let may_hold_values = depth > 0 && value.starts_with(['"', '[', '{']);
    if !may_hold_values || json::first_value(value) != Some(value) {
        each(shape, text);
    } else if let Some(inner) = json::text(value) {
        descend(&inner, shape, depth - 1, is_wanted, each);
    } else {
        for (key, child) in json::children(value) {
            descend(child, shape.then(key), depth - 1, is_wanted, each);
        }
    }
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
}
