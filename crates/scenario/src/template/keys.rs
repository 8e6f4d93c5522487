//! Finds the key argument of each `jwt` and `hmac` in an expression's source text, so that the key
//! can be masked whatever it is called.

use std::sync::LazyLock;

use regex::Regex;

/// The source text of the key argument in each `jwt(claims, key)` and `| hmac(key)`.
pub(crate) fn sources(expression: &str) -> impl Iterator<Item = &str> {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u:\b)(?:(jwt)|hmac) *\(").expect("valid"));
    CALL.captures_iter(expression).filter_map(|call| {
        let arguments = arguments(&expression[call.get_match().end()..]);
        arguments.get(usize::from(call.get(1).is_some())).copied()
    })
}

/// The arguments of a call, from just after its opening bracket.
fn arguments(text: &str) -> Vec<&str> {
    let (mut found, mut start) = (Vec::new(), 0);
    for (at, byte) in outermost(text).filter(|(_, byte)| matches!(byte, b',' | b')')) {
        found.push(text[start..at].trim());
        start = at + 1;
        if byte == b')' {
            break;
        }
    }
    found
}

/// The bytes of an expression that are outside all strings and brackets, with their offsets.
pub(crate) fn outermost(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut depth, mut quote, mut escaped) = (0usize, None, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        match (quote, byte) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), b'\\') => escaped = true,
            (Some(open), _) => quote = quote.filter(|_| byte != open),
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'{' | b'[' | b'(') => depth += 1,
            (None, b'}' | b']' | b')') if depth > 0 => depth -= 1,
            (None, _) => return depth == 0,
        }
        false
    })
}
