//! Finds the credentials that are typed into a scenario, so that they can be masked if a server
//! repeats them.

use std::sync::LazyLock;

use indexmap::IndexMap;
use minijinja::Value;
use regex::Regex;

use crate::fields::same_key;
use crate::yaml::{Entry, Node, Shape};
use chatstorm_secrets::{
    self as secrets, Private, is_secret_name, looks_random, typed_credentials,
};

/// The keys whose values go to the server.
const SENT: [&str; 7] = ["headers", "json", "form", "auth", "send", "data", "args"];
/// Shorter values turn up by chance in any text.
const SHORTEST: usize = 4;

/// What becomes of the values in one part of a step.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Elsewhere,
    Sent,
    /// They are sent under a key that is named like a secret, directly or at any depth.
    Secret,
}

struct Search<'a> {
    params: &'a IndexMap<String, Value>,
    found: Vec<String>,
}

/// The values of headers and fields that are named like a secret, the params that go there, tokens
/// among subprotocols, and the credentials inside any URL or text.
pub(crate) fn in_scenario<'a>(
    nodes: impl IntoIterator<Item = (&'a str, &'a Node)>,
    params: &IndexMap<String, Value>,
) -> Vec<String> {
    let mut search = Search { params, found: Vec::new() };
    for (key, node) in nodes {
        search.gather(node, if SENT.contains(&key) { Place::Sent } else { Place::Elsewhere });
    }
    for packed in params.values().flat_map(|value| secrets::values_in(value, false)) {
        search.found.extend(typed_credentials(Private::unpacked(&packed).text).map(str::to_owned));
    }
    search.found.retain(|value| value.len() >= SHORTEST);
    search.found
}

impl Search<'_> {
    fn gather(&mut self, node: &Node, place: Place) {
        match &node.shape {
            Shape::Scalar { text, .. } if place == Place::Secret => self.add(text),
            Shape::Scalar { text, .. } => {
                self.found.extend(typed_credentials(text).map(str::to_owned))
            }
            Shape::List(items) => items.iter().for_each(|item| self.gather(item, place)),
            Shape::Map(entries) => entries.iter().for_each(|entry| self.gather_entry(entry, place)),
        }
    }

    fn gather_entry(&mut self, Entry { key, value, .. }: &Entry, place: Place) {
        let place = match place {
            Place::Elsewhere if same_key(key, "subprotocols") => return self.subprotocols(value),
            Place::Elsewhere if SENT.iter().any(|sent| same_key(key, sent)) => Place::Sent,
            // Some names are ambiguous: `auth` and `session` may also hold a name and a room, and
            // `key` is often an id.
            Place::Sent if is_secret_name(key) && is_fixed_or_surely_secret(key, value) => {
                Place::Secret
            }
            place => place,
        };
        self.gather(value, place);
    }

    /// Looks for tokens among subprotocols. Browsers cannot set headers on an upgrade, so some
    /// servers take a token there.
    fn subprotocols(&mut self, list: &Node) {
        let mut follows_a_name = false;
        for text in list.one_or_many().iter().filter_map(Node::scalar) {
            for name in text.split(',').map(str::trim) {
                if follows_a_name || !name.contains("{{") && looks_random(name.as_bytes()) {
                    self.add(name);
                } else {
                    let random = |value: &String| looks_random(value.as_bytes());
                    self.found.extend(self.params_in(name).into_iter().filter(random));
                }
                follows_a_name = is_secret_name(name) && !name.contains("{{");
            }
        }
    }

    fn add(&mut self, text: &str) {
        static EXPRESSION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}").expect("valid"));
        if matches!(text, "true" | "false" | "null") {
            return;
        }
        self.found.extend(self.params_in(text));
        let fixed = EXPRESSION.replace_all(text, "\0");
        let is_template = fixed != text;
        // Also add each cookie's value, and a token without its scheme (`Bearer`).
        let parts = fixed.split(';');
        let parts = parts.filter_map(|part| part.rsplit([' ', '=']).find(|it| !it.is_empty()));
        // Beside an expression, a short piece such as `user-` is no secret by itself.
        let pieces = parts.flat_map(|part| part.split('\0'));
        let pieces = pieces.filter(|piece| !is_template || piece.len() >= 2 * SHORTEST);
        self.found.extend(pieces.chain((!is_template).then_some(text)).map(str::to_owned));
    }

    /// The values of the params that a template inserts directly.
    fn params_in(&self, template: &str) -> Vec<String> {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{\{ *([A-Za-z0-9_.]+) *(?:\}\}|\|)").expect("valid"));
        let param = |path: &str| {
            let mut names = path.split('.');
            let first = self.params.get(names.next()?)?.clone();
            let value = names.try_fold(first, |value, field| value.get_attr(field).ok())?;
            value.as_str().map(str::to_owned)
        };
        NAME.captures_iter(template).filter_map(|found| param(&found[1])).collect()
    }
}

fn is_fixed_or_surely_secret(key: &str, value: &Node) -> bool {
    let is_vague = ["key", "auth", "session", "ticket"].iter().any(|vague| same_key(key, vague));
    !is_vague || value.scalar().is_some_and(|text| !text.contains("{{"))
}
