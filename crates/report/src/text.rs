//! Helpers for wording, and for safely showing text that came from a user or a server.

use chatstorm_core::format::{count, is_hidden, number};

/// Replaces control and other invisible characters with escapes such as `\u{1b}`.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

pub(crate) fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The text with a capital letter and a full stop, unless it has them or is empty.
pub(crate) fn as_sentence(text: &str) -> String {
    let mut text = text.trim().to_owned();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    if !text.is_empty() && !text.ends_with(['.', '!', '?', '…', '。']) {
        text.push('.');
    }
    text
}

/// The arguments as one line for a shell.
pub(crate) fn command_line(arguments: &[String]) -> String {
    arguments.iter().map(|argument| shell_word(argument)).collect::<Vec<_>>().join(" ")
}

fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=,@+".contains(c)) {
        return word.to_owned();
    }
    let quoted = |c: char| match c {
        '\'' => r"'\''".to_owned(),
        _ if is_hidden(c) => {
            let bytes: String =
                c.to_string().bytes().map(|byte| format!(r"\x{byte:02x}")).collect();
            format!("'$'{bytes}''")
        }
        _ => c.to_string(),
    };
    format!("'{}'", word.chars().map(quoted).collect::<String>())
}

/// "1 gate", "2 gates", "3 deliveries".
pub(crate) fn counted(n: u64, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if n == 1 => format!("1 {noun}"),
        Some(stem) => format!("{} {stem}ies", count(n)),
        None => format!("{} {noun}s", count(n)),
    }
}

/// "a", "a and b", "a, b and c".
pub(crate) fn listed(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

/// `part` as a percentage of `whole`. Anything less than the whole is never rounded up to 100%.
pub(crate) fn percentage(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    if part < whole && share > 99.9 { "over 99.9%".to_owned() } else { number(share) + "%" }
}

/// Splits a sentence at its backticks, and marks the pieces that were between a pair. If the
/// pairing is ambiguous, the whole sentence is one plain piece.
pub(crate) fn code_spans(text: &str) -> Vec<(&str, bool)> {
    let paired = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    if paired {
        text.split('`').zip([false, true].into_iter().cycle()).collect()
    } else {
        vec![(text, false)]
    }
}
