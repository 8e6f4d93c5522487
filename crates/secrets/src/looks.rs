//! Recognises credentials that the run does not know of, by their form or by the text around them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::names::{is_secret_name, looks_random};

/// These names mark a secret in a URL's query, but not elsewhere.
const IN_QUERIES: [&str; 2] = ["code", "sid"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Look {
    /// A value whose name looks like a secret's, or whose own form is that of a credential.
    Value,
    /// The contents of a list or a mapping that has a secret's name.
    Contents,
    /// A random-looking word that follows a secret's name, as in `bad token 8f3a91c2`.
    Word,
}

fn regex(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("valid")
}

/// Finds the ranges of `text` that look like credentials. No range is empty.
pub(crate) fn credentials(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Look)> {
    static SHAPES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"://[^/:@\s]*:([^/\s]+)@",
            r"(?:Bearer|Basic) +([A-Za-z0-9._~+/=-]{8,})",
            r"(eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_.-]*)",
            r"PRIVATE KEY-----([^-]+)",
        ]
        .map(regex)
    });
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex("[A-Za-z0-9_-]+"));
    let shaped = SHAPES.iter().flat_map(move |shape| shape.captures_iter(text));
    let shaped = shaped.filter_map(|found| Some((found.get(1)?.range(), Look::Value)));
    // Lists inside a list that was already matched are not scanned again, which keeps the time
    // linear.
    let mut contents_end = 0;
    let named = NAME.find_iter(text).filter_map(move |found| {
        let name = str::from_utf8(found.as_bytes()).ok()?;
        let (before, after) = (text[..found.start()].last(), &text[found.end()..]);
        let is_in_query = matches!(before, Some(b'?' | b'&' | b'#')) && after.starts_with(b"=");
        if !(is_secret_name(name) || is_in_query && IN_QUERIES.contains(&name)) {
            return None;
        }
        let (value, look) = value_after(before.copied(), after, found.start() >= contents_end)?;
        let value = found.end() + value.start..found.end() + value.end;
        if look == Look::Contents {
            contents_end = value.end;
        }
        Some((value, look))
    });
    shaped.chain(named).filter(|(value, _)| !value.is_empty())
}

/// Finds the value that follows a secret's name. `before` is the byte before the name, and `text`
/// is everything after it.
fn value_after(before: Option<u8>, text: &[u8], may_nest: bool) -> Option<(Range<usize>, Look)> {
    static PARTS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        let html = r#"["'][ ,]+"?(?:value|content)"?"#;
        [
            &format!(r#"^(?:{html}|["'\]]?)[ \t]*(?:=>|:|=)\s*"#),
            r#"^(?:b?"((?:[^"\\]|\\.)*)|b?'((?:[^'\\]|\\.)*))"#,
            r#"^[^&;?\s"'<]+"#,
            r#"^[^\s,}\])"'<]+"#,
            r#"^["' \t:,=.]{1,5}([A-Za-z0-9._~+/=%-]+)"#,
        ]
        .map(regex)
    });
    let [assigns, quoted, in_query, in_field, word] = &*PARTS;
    if before == Some(b'<') && text.starts_with(b">") {
        return Some((1..memchr::memchr(b'<', text).unwrap_or(text.len()), Look::Value));
    }
    if let Some(sign) = assigns.find(text) {
        let (start, rest) = (sign.end(), &text[sign.end()..]);
        let at = |range: Range<usize>, look| Some((start + range.start..start + range.end, look));
        if let Some(found) = quoted.captures(rest) {
            return at(found.get(1).or(found.get(2))?.range(), Look::Value);
        }
        let bare = match sign.as_bytes() {
            _ if rest.starts_with(b"=") || rest.starts_with(b"{{") => return None,
            b"=" => in_query.find(rest),
            _ if matches!(rest, [b'[' | b'{' | b'(', ..]) => {
                return may_nest.then(|| at(1..closing_bracket(rest), Look::Contents))?;
            }
            // Here the name must be quoted, because a bare one may be part of a sentence: `invalid
            // token: expired`.
            [b'"' | b'\'' | b']', ..] => in_field.find(rest),
            _ => None,
        };
        if let Some(bare) = bare {
            let is_constant = |it: &&str| bare.as_bytes().eq_ignore_ascii_case(it.as_bytes());
            let constant = ["true", "false", "null", "none", "nil"].iter().any(is_constant);
            return at(bare.range(), Look::Value).filter(|_| !constant);
        }
    }
    let word = word.captures(text)?.get(1)?;
    let is_token = looks_random(word.as_bytes()) && word.as_bytes().iter().any(u8::is_ascii_digit);
    is_token.then(|| (word.range(), Look::Word))
}

/// The position at which the text's opening bracket is closed, or the text's length if it never is.
fn closing_bracket(text: &[u8]) -> usize {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| regex(r#""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[\[\]{}()]"#));
    let mut depth = 0;
    let closing = TOKEN.find_iter(text).find(|token| {
        match token.as_bytes() {
            b"[" | b"{" | b"(" => depth += 1,
            b"]" | b"}" | b")" => depth -= 1,
            _ => {}
        }
        depth == 0
    });
    closing.map_or(text.len(), |token| token.start())
}

/// Finds the credentials in text that a person typed. A template in place of a password is not one.
pub fn typed_credentials(text: &str) -> impl Iterator<Item = &str> {
    let values = credentials(text.as_bytes()).filter(|(_, look)| *look == Look::Value);
    values.filter_map(|(value, _)| text.get(value)).filter(|value| !value.contains("{{"))
}

/// Replaces the credentials in a scenario's line with stars, one for each character, so that
/// columns do not move.
pub fn blank_credentials(line: &str) -> String {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"([\w-]+)["']?: +("[^"]*"|'[^']*'|\[[^\]]*|[^\s{\[$][^,}\]]*)"#));
    // `captures_at` lets a field be found inside another's value.
    let starts = std::iter::successors(FIELD.captures(line.as_bytes()), |last| {
        FIELD.captures_at(line.as_bytes(), last.get(2)?.start())
    });
    let fields = starts.filter(|it| str::from_utf8(&it[1]).is_ok_and(is_secret_name));
    let others = credentials(line.as_bytes()).filter(|(_, look)| *look != Look::Contents);
    let all = fields.filter_map(|it| Some(it.get(2)?.range())).chain(others.map(|(it, _)| it));
    let hidden: Vec<_> = all.filter(|it| !is_template(&line.as_bytes()[it.clone()])).collect();
    let blank =
        |(at, letter)| if hidden.iter().any(|value| value.contains(&at)) { '*' } else { letter };
    line.char_indices().map(blank).collect()
}

pub(crate) fn is_template(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"{{").is_some()
}
