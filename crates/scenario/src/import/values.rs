//! Turns what the browser sent into templates. A value that came from a reply is saved, a
//! credential is read from `env`, and the rest stays text.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::Value;

use super::names::{self, DISTINCT, Namer};
use super::text::Text;
use chatstorm_secrets::is_secret_name;

/// Matches a run of the characters that tokens are made of.
pub(crate) const WORD: &str = "[A-Za-z0-9_.~+/-]+=*";
/// Like [`WORD`], for one segment of a path.
pub(crate) const SEGMENT: &str = "[A-Za-z0-9_.~+-]+";

/// A value that a step could save.
pub(crate) struct Offer {
    pub step: usize,
    pub name: String,
    /// Where to find the value, as it is written under `save`.
    pub source: Value,
    /// If the value is in a frame, the pattern that the step must expect.
    pub pattern: Option<Value>,
    pub is_number: bool,
    /// The lower this is, the likelier that the value is found in the same place on replay.
    pub penalty: u8,
    pub saved_as: Option<String>,
}

/// Identifies a value. A long value is identified by its text alone. A short one could be equal to
/// another by chance, so its key also has the noun that it is the id of, such as `room`.
#[derive(Hash)]
pub(crate) struct Key<'a> {
    pub noun: &'a str,
    pub value: &'a str,
}

#[derive(Default)]
pub(crate) struct Values {
    /// The index of the event that is being turned into a step.
    pub now: usize,
    pub namer: Namer,
    /// The names of ids that must be generated before the current step.
    pub to_make: Vec<String>,
    pub is_second_pass: bool,
    hasher: RandomState,
    first_sent: HashMap<u64, usize>,
    offers: IndexMap<u64, Offer>,
    generated: HashMap<String, String>,
    /// The name under which each credential was first sent.
    credentials: HashMap<String, String>,
    variables: IndexMap<String, String>,
    variable_namer: Namer,
}

impl Values {
    /// Starts the second pass, keeping what the first learnt about the values that are sent.
    pub(crate) fn into_second_pass(self) -> Self {
        let Self { hasher, first_sent, credentials, .. } = self;
        Self { hasher, first_sent, credentials, is_second_pass: true, ..Self::default() }
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.values().map(String::as_str)
    }

    pub(crate) fn saved(&self) -> impl Iterator<Item = (&str, &Offer)> {
        self.offers.values().filter_map(|offer| Some((offer.saved_as.as_deref()?, offer)))
    }

    /// Whether a reply's value is worth saving: the browser first sends it later, and no better
    /// source is known. A value that was sent earlier is only being echoed.
    pub(crate) fn wants(&self, key: &Key, penalty: u8) -> bool {
        let key = self.hasher.hash_one(key);
        self.first_sent.get(&key).is_some_and(|first| *first > self.now)
            && self.offers.get(&key).is_none_or(|earlier| penalty < earlier.penalty)
    }

    pub(crate) fn offer(&mut self, key: &Key, offer: Offer) {
        self.offers.insert(self.hasher.hash_one(key), offer);
    }

    /// The expression for a value that a reply gave, as a number or as text.
    fn linked(&mut self, key: &Key, name: &str, as_number: bool) -> Option<String> {
        let hash = self.hasher.hash_one(key);
        self.first_sent.entry(hash).or_insert(self.now);
        let offer = self.offers.get_mut(&hash)?;
        let saved = offer.saved_as.get_or_insert_with(|| {
            // Saved values are masked by their names, so a credential needs a name that looks
            // secret.
            let hide = names::is_credential(name, key.value) && !is_secret_name(&offer.name);
            self.namer.fresh(&format!("{}{}", offer.name, if hide { "_token" } else { "" }))
        });
        Some(match (offer.is_number, as_number) {
            (true, false) => format!("{saved} | string"),
            (false, true) => format!("{saved} | int"),
            _ => saved.clone(),
        })
    }

    /// Returns an expression to replace the whole value, if there is one.
    pub(crate) fn whole(&mut self, name: &str, value: &str, as_number: bool) -> Option<String> {
        let is_long = value.len() >= DISTINCT;
        if value.is_empty() || !is_long && name.is_empty() {
            return None;
        }
        let noun = match is_long {
            true => String::new(),
            false => {
                names::noun(name, "").filter(|it| !it.is_empty()).unwrap_or(names::singular(name))
            }
        };
        if let Some(saved) = self.linked(&Key { noun: &noun, value }, name, as_number) {
            return Some(saved);
        }
        if names::is_generated_id(name, value) && !self.generated.contains_key(value) {
            let fresh = self.namer.fresh(name);
            self.to_make.push(fresh.clone());
            self.generated.insert(value.to_owned(), fresh);
        }
        if let Some(generated) = self.generated.get(value) {
            return Some(generated.clone());
        }
        let known_as = match self.credentials.get(value) {
            Some(first_name) if is_long => first_name,
            _ if names::is_credential(name, value) => {
                self.credentials.entry(value.to_owned()).or_insert(name.to_owned())
            }
            _ => return None,
        };
        let variable = self.variables.entry(value.to_owned()).or_insert_with(|| {
            let name = if known_as.is_empty() { "token" } else { known_as };
            format!("CHAT_{}", self.variable_namer.fresh(name).to_uppercase())
        });
        Some(format!("env.{variable}{}", if as_number { " | int" } else { "" }))
    }

    pub(crate) fn text(&mut self, name: &str, value: &str) -> String {
        let mut text = Text::default();
        self.add(&mut text, name, value);
        text.finish()
    }

    pub(crate) fn add(&mut self, text: &mut Text, name: &str, value: &str) {
        let scheme = value.split_inclusive(' ').next().unwrap_or_default();
        let is_scheme = names::looks_like!("(?i-u)^(bearer|basic|token|bot|jwt) $", scheme);
        let (scheme, value) = value.split_at(if is_scheme { scheme.len() } else { 0 });
        text.literal(scheme);
        match self.whole(name, value, false) {
            Some(expression) => text.expression(&expression),
            None if value.len() < DISTINCT => text.literal(value),
            None => self.add_parts(text, value),
        }
    }

    /// Searches text of an unknown format for values to replace: name and value pairs in the common
    /// notations, and single words.
    fn add_parts(&mut self, text: &mut Text, value: &str) {
        static PART: LazyLock<Regex> = LazyLock::new(|| {
            let name = "([A-Za-z_][A-Za-z0-9_-]{0,63})";
            let parts = [
                format!(r#"{name}"? ?: ?("(?:[^"\\]|\\.)*")"#),
                r#"name="([^"\r\n]{1,64})"\r\n\r\n([^\r]*)"#.to_owned(),
                format!(
                    r#"{name}[=:]((?:Bearer )?[^\x00-\x20"'&;,<>(){{}}\[\]\\/=][^\x00-\x20"'&;,<>(){{}}\[\]\\]*)"#
                ),
                format!("()({WORD})"),
            ];
            Regex::new(&parts.join("|")).expect("valid")
        });
        let mut done = 0;
        for found in PART.captures_iter(value) {
            let mut groups = found.iter().skip(1).flatten();
            let (name, part) = groups.next().zip(groups.next()).expect("two in each");
            text.literal(&value[done..part.start()]);
            done = part.end();
            let quoted =
                found.get(2).and_then(|it| serde_json::from_str::<String>(it.as_str()).ok());
            let bare = part.as_str().trim_start_matches("Bearer ");
            match (self.whole(name.as_str(), quoted.as_deref().unwrap_or(bare), false), quoted) {
                (Some(expression), Some(_)) => text.expression(&format!("{expression} | tojson")),
                (Some(expression), None) => {
                    text.literal(&part.as_str()[..part.len() - bare.len()]);
                    text.expression(&expression);
                }
                (None, _) => self.add_segments(text, part.as_str()),
            }
        }
        text.literal(&value[done..]);
    }

    fn add_segments(&mut self, text: &mut Text, value: &str) {
        static SEGMENTS: LazyLock<Regex> = LazyLock::new(|| Regex::new(SEGMENT).expect("valid"));
        let (mut done, mut before) = (0, "");
        for segment in SEGMENTS.find_iter(value) {
            let is_named = value[..segment.start()].ends_with(['/', '=']);
            let name = if is_named { before } else { "" };
            before = segment.as_str();
            if let Some(expression) = self.segment(name, before) {
                text.literal(&value[done..segment.start()]);
                text.expression(&expression);
                done = segment.end();
            }
        }
        text.literal(&value[done..]);
    }

    /// Like [`Self::whole`], for a segment of a path. The segment `before` says what an id refers
    /// to, but is ignored for a plain word, which is never a credential.
    pub(crate) fn segment(&mut self, before: &str, segment: &str) -> Option<String> {
        let is_word = !segment.contains(|letter: char| letter.is_ascii_digit());
        self.whole(if is_word { "" } else { before }, segment, false)
    }

    pub(crate) fn json(&mut self, name: &str, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(name, text).into(),
            Value::Number(number) if !number.is_f64() => {
                match self.whole(name, &number.to_string(), true) {
                    Some(expression) => format!("{{{{ {expression} }}}}").into(),
                    None => value.clone(),
                }
            }
            Value::Array(items) => items.iter().map(|item| self.json(name, item)).collect(),
            Value::Object(fields) => {
                let field = |(key, value): (&String, _)| {
                    let own = if key == "id" {
                        format!("{}_id", names::snake(name))
                    } else {
                        key.clone()
                    };
                    (self.text("", key), self.json(&own, value))
                };
                fields.iter().map(field).collect()
            }
            _ => value.clone(),
        }
    }
}
