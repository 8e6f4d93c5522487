//! Finding, in replies and frames, the values that the browser sends later.

use std::sync::LazyLock;

use cookie_store::RawCookie;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Value, json};

use super::har::Pairs;
use super::names::{self, DISTINCT, looks_like};
use super::text::escape;
use super::values::{Key, Offer, SEGMENT, Values, WORD};

/// Penalties for places where a value is less sure to be found again on replay: in a frame, in a
/// list, or by the text before it.
const IN_FRAME: u8 = 1;
const IN_LIST: u8 = 2;
const IN_TEXT: u8 = 4;
/// The most values saved from one reply. Those in lists may take up only half of this.
const MAX_SAVED: usize = 200;
const MAX_PATH_BYTES: usize = 300;
const MAX_CONTEXT_BYTES: usize = 80;
/// The most values found by their surrounding text in one reply. Each costs a search from the
/// reply's start.
const MAX_FOUND_IN_TEXT: usize = 32;

/// One reply or frame, and the step that could save from it.
pub(crate) struct Reply<'a> {
    pub values: &'a mut Values,
    pub step: usize,
    /// What a field called just `id` in this reply refers to, such as `rooms`.
    pub subject: &'a str,
    /// None for an HTTP reply. For a frame, holds the pattern that distinguishes it from other
    /// frames, if there is one.
    pub frame: Option<Option<Value>>,
    /// How many of this reply's values are sent later.
    pub offered: usize,
}

impl Reply<'_> {
    /// Offers a value for saving. `found` returns three things: the value's source as written under
    /// `save`, a text that every frame with this value contains, and whether the value is a number.
    fn offer(
        &mut self,
        key: Key,
        name: &str,
        penalty: u8,
        found: impl FnOnce() -> (Value, String, bool),
    ) {
        let has_room = self.offered < if penalty == IN_LIST { MAX_SAVED / 2 } else { MAX_SAVED };
        let penalty = penalty + if self.frame.is_some() { IN_FRAME } else { 0 };
        if has_room && self.values.wants(&key, penalty) {
            let (source, landmark, is_number) = found();
            let pattern = self.frame.clone().map(|known| known.unwrap_or(escape(&landmark).into()));
            let (step, name) = (self.step, names::snake(name));
            self.values.offer(
                &key,
                Offer { step, name, source, pattern, is_number, penalty, saved_as: None },
            );
            self.offered += 1;
        }
    }

    pub(crate) fn headers(&mut self, headers: &Pairs) {
        let mut offer = |name: &str, value: &str, source: Value| {
            if names::is_distinct(name, value) && !name.contains("{{") {
                let key = Key { noun: "", value };
                self.offer(key, name.trim_start_matches("x-"), IN_LIST, || {
                    (source, String::new(), false)
                });
            }
        };
        for (name, value) in headers.iter() {
            let name = name.to_lowercase();
            if looks_like!("^x-[a-z0-9-]*$|^[a-z0-9-]*(token|authorization|location|etag)$", &name)
            {
                offer(&name, value, json!({ "header": name }));
            }
        }
        for cookie in set_cookies(headers) {
            let value = percent_decode_str(cookie.value_trimmed()).decode_utf8_lossy();
            offer(cookie.name(), &value, json!({ "cookie": cookie.name() }));
        }
    }

    /// Looks for values in a body. `json` is the body as `save` will see it, if it is JSON.
    pub(crate) fn body(&mut self, text: &str, json: Option<&Value>) {
        if let Some(json) = json {
            self.leaves(json, &mut "$".to_owned(), ["", self.subject], 0);
        }
        static WORDS: LazyLock<[Regex; 2]> =
            LazyLock::new(|| [WORD, SEGMENT].map(|word| Regex::new(word).expect("valid")));
        let found = WORDS.iter().flat_map(|shape| shape.find_iter(text).map(move |it| (shape, it)));
        let mut searches = 0;
        for (shape, word) in found.filter(|(_, word)| word.len() >= DISTINCT) {
            let key = Key { noun: "", value: word.as_str() };
            if searches == MAX_FOUND_IN_TEXT || !self.values.wants(&key, IN_TEXT + IN_FRAME) {
                continue;
            }
            let context = context(&text[..word.start()]);
            let Some(name) = label(context).filter(|name| names::is_distinct(name, key.value))
            else {
                continue;
            };
            searches += 1;
            if text.find(context) == Some(word.start() - context.len()) {
                let regex = format!("{}({shape})", regex::escape(context));
                self.offer(key, name, IN_TEXT, || {
                    (json!({ "regex": regex }), context.into(), false)
                });
            }
        }
    }

    /// Visits every plain value in the JSON. `names` holds the value's own key and its parent's.
    fn leaves(&mut self, value: &Value, path: &mut String, names: [&str; 2], penalty: u8) {
        let (length, [name, within]) = (path.len(), names);
        let leaf = match value {
            _ if length > MAX_PATH_BYTES => return,
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    *path += &format!("[{index}]");
                    self.leaves(item, path, names, IN_LIST);
                    path.truncate(length);
                }
                return;
            }
            Value::Object(fields) => {
                let is_wrapper =
                    ["", "data", "result", "payload", "body", "response"].contains(&name);
                for (key, field) in fields {
                    *path += &match looks_like!("^[A-Za-z_][A-Za-z0-9_]*$", key) {
                        true => format!(".{key}"),
                        false => format!("[{}]", Value::from(&**key)),
                    };
                    self.leaves(
                        field,
                        path,
                        [key, if is_wrapper { within } else { name }],
                        penalty,
                    );
                    path.truncate(length);
                }
                return;
            }
            Value::String(text) => text.into(),
            Value::Number(number) if !number.is_f64() => std::borrow::Cow::from(number.to_string()),
            _ => return,
        };
        let noun = match leaf.len() >= DISTINCT {
            true => names::is_distinct(name, &leaf).then(String::new),
            false => names::noun(name, within),
        };
        let Some(noun) = noun else { return };
        let is_bare = matches!(name, "" | "id" | "_id");
        let wish = if is_bare { &format!("{}_{name}", names::singular(within)) } else { name };
        let found = || (escape(path).into(), Value::from(name).to_string(), value.is_number());
        self.offer(Key { noun: &noun, value: &leaf }, wish, penalty, found);
    }
}

pub(crate) fn set_cookies(headers: &Pairs) -> impl Iterator<Item = RawCookie<'_>> {
    // Some recorders join several cookies into one header, with line breaks.
    headers.all("set-cookie").flat_map(str::lines).filter_map(|line| RawCookie::parse(line).ok())
}

/// The text just before a value, back to where its tag or its field starts, or to another value.
fn context(before: &str) -> &str {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^.*(?:[<,{;&?\n]|[0-9][A-Za-z_.~+/=-]*)").expect("valid")
    });
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_CONTEXT_BYTES))..];
    &near[START.find(near).map_or(0, |start| start.end())..]
}

/// Finds a name for a value in the text before it: `csrf` in `input name="csrf" value="`.
fn label(context: &str) -> Option<&str> {
    let words =
        context.rsplit(|letter: char| !letter.is_ascii_alphabetic() && !"_-".contains(letter));
    words.into_iter().find(|word| !["", "value", "content"].contains(word))
}
