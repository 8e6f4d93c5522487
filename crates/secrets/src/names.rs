//! Recognises secrets by their names, and tells tokens from ordinary words.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Shorter values turn up by chance in any text, and are masked only when named like a secret.
pub(super) const SHORTEST: usize = 4;

pub fn is_secret_name(name: &str) -> bool {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let anywhere = "passw|passphrase|secret|token|credential|authorization|signature|\
            (access|api|private)[_-]?key";
        let at_the_end = "key|pass|pwd?|auth|cookie|session([_-]?id)?|sessid|jwt|ticket|[cx]srf|\
            (^|[^a-z])(sig|t?otp|pin|bearer)";
        Regex::new(&format!("(?i-u){anywhere}|({at_the_end})([^a-z]|$)")).expect("valid")
    });
    SECRET.is_match(name.as_bytes())
}

/// Whether the text is long enough to be a token, and is not just words and small numbers, as
/// `room-12`, `v12.stomp` and `joinRoom` are.
pub fn looks_random(text: &[u8]) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^(?:[a-z]{0,15}(?:[A-Z][a-z]{2,15})*[0-9]{0,3}|[0-9]{4,5})$").expect("valid")
    });
    let mut words = text.split(|byte| !byte.is_ascii_alphanumeric());
    text.len() >= 2 * SHORTEST && !words.all(|word| WORD.is_match(word))
}
