//! Keeping passwords, tokens and other private values out of results.

use std::ops::Range;
use std::sync::LazyLock;

use percent_encoding::utf8_percent_encode;
use regex::Regex;

pub const MASK: &str = "***";
/// Shorter values turn up by chance in any text, and are masked only when named like a secret.
const SHORTEST: usize = 4;
const URL_PASSWORD: &str = r"://[^/:@ ]*:(?<value>[^/ ]+)@";

/// What a value may not keep when it is written into a URL.
pub const URL_UNSAFE: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn is_secret_name(name: &str) -> bool {
    static SECRET: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let anywhere =
            "passw|passphrase|secret|token|credential|authorization|(access|api|private).?key";
        let at_the_end = "key|pass|pwd?|auth|cookie|session(.?id)?|jwt|ticket";
        regex::bytes::Regex::new(
            &format!("(?i-u){anywhere}|({at_the_end})([^a-z]|$)").replace('.', "[_-]"),
        )
        .expect("valid")
    });
    SECRET.is_match(name.as_bytes())
}

/// A private value, and the name that it goes by.
pub fn worth_masking(name: &str, value: &str) -> bool {
    value.len() >= SHORTEST || !value.is_empty() && is_secret_name(name)
}

/// Hides each of `values`, as typed and as JSON, a URL and base64 spell it, and anything that looks
/// like a credential whether or not the run knew it.
pub fn mask<'a>(text: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    static LOOKS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            URL_PASSWORD,
            r#""(?<name>[A-Za-z0-9_-]+)" *: *"(?<value>(?:[^"\\]|\\.)+)"#,
            r#"(?<name>[A-Za-z0-9_-]+)=(?<value>[^&;? "'\n]+)"#,
            r"(?:Bearer|Basic) +(?<value>[A-Za-z0-9._~+/=-]{8,})",
            r"(?<value>eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_.-]+)",
        ]
        .map(|look| Regex::new(look).expect("valid"))
    });

    // Marked first and replaced after, so that a secret inside another cannot split it.
    let mut hidden = vec![false; text.len()];
    let mut hide = |spelling: &str| {
        for (at, found) in text.match_indices(spelling) {
            hidden[at..at + found.len()].fill(true);
        }
    };
    for value in values.into_iter().filter(|value| (1..=text.len()).contains(&value.len())) {
        hide(value);
        if value.len() >= SHORTEST {
            hide(&data_encoding::BASE64_NOPAD.encode(value.as_bytes()));
        }
        if !value.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let json = serde_json::Value::from(value).to_string();
            let json = &json[1..json.len() - 1];
            // As JavaScript, Python, PHP and Go write it.
            hide(json);
            hide(&ascii_only(json));
            hide(&ascii_only(json).replace('/', "\\/"));
            hide(&json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"));
            hide(&utf8_percent_encode(value, URL_UNSAFE).to_string());
            hide(&url::form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>());
        }
    }
    credentials(&*LOOKS, text).for_each(|value| hidden[value].fill(true));

    let mut masked = String::new();
    for (at, letter) in text.char_indices() {
        match (hidden[at], at > 0 && hidden[at - 1]) {
            (false, _) => masked.push(letter),
            (true, false) => masked.push_str(MASK),
            (true, true) => {}
        }
    }
    masked
}

/// For what a program printed, since it is given every variable. A short value with a plain name
/// is more likely a word of its message.
pub fn mask_environment(text: &str) -> String {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let private = all.filter(|(name, value)| {
        value.len() >= 2 * SHORTEST || is_secret_name(name) && value.len() >= SHORTEST
    });
    mask(text, private.map(|(_, value)| value).collect::<Vec<_>>().iter().map(String::as_str))
}

/// A scenario's line with stars for the credentials typed in it, each column where it was. A
/// template where a password goes is no secret, and may be the mistake.
pub fn blank_credentials(line: &str) -> String {
    static LOOKS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [URL_PASSWORD, r#"(?<name>[\w-]+)["']?: +(?<value>"[^"]*"|'[^']*'|[^\s{\[$][^,}\]]*)"#]
            .map(|look| Regex::new(look).expect("valid"))
    });
    let hidden: Vec<_> =
        credentials(&*LOOKS, line).filter(|value| !line[value.clone()].contains("{{")).collect();
    let blank =
        |(at, letter)| if hidden.iter().any(|value| value.contains(&at)) { '*' } else { letter };
    line.char_indices().map(blank).collect()
}

/// Where the `value` of each look is, unless it has a `name` that is not a secret's.
fn credentials(looks: &[Regex], text: &str) -> impl Iterator<Item = Range<usize>> {
    let all = looks.iter().flat_map(move |look| look.captures_iter(text));
    all.filter(|found| found.name("name").is_none_or(|name| is_secret_name(name.as_str())))
        .map(|found| found.name("value").expect("in every look").range())
}

fn ascii_only(json: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_values_are_masked_in_every_spelling() {
        let text = r#"a "b" 語 | a \"b\" 語 | a \"b\" \u8a9e | a%20%22b%22%20%E8%AA%9E | ok"#;
        assert_eq!(mask(text, ["a \"b\" 語"]), "*** | *** | *** | *** | ok");
        assert_eq!(mask(r"a\/b&c | a/b\u0026c", ["a/b&c"]), "*** | ***");
    }

    #[test]
    fn names_like_a_secret_are_told_from_names_that_only_start_like_one() {
        let secret = ["PASSWORD", "db_pass", "apiKey", "key", "X-Auth-Token", "session_id", "jwt"];
        assert!(secret.into_iter().all(is_secret_name));
        assert!(
            !["keywords", "author", "sessions", "passes", "users"].into_iter().any(is_secret_name)
        );
    }

    #[test]
    fn a_secret_inside_another_leaves_nothing_of_either() {
        assert_eq!(mask("x user1-long-tail y", ["user1", "user1-long-tail"]), "x *** y");
    }

    #[test]
    fn unknown_credentials_are_masked_by_their_looks() {
        for (text, masked) in [
            ("ws://ann:p@ss@host/x", "ws://ann:***@host/x"),
            (r#"{"accessToken": "a\"b", "n": "1"}"#, r#"{"accessToken": "***", "n": "1"}"#),
            ("/events?api_key=abc&room=1", "/events?api_key=***&room=1"),
            ("[\"eyJhbGci.eyJzdWIi.c2ln\"]", "[\"***\"]"),
            ("sent Bearer abcdef.123456", "sent Bearer ***"),
        ] {
            assert_eq!(mask(text, []), masked);
        }
    }
}
