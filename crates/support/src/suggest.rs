//! "Did you mean": the known name nearest to a mistyped one.

/// The closest of `known`, unless even that is too far off to be what was meant.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let length = word.chars().count();
    let closeness = |name: &'a str| {
        let lower = name.to_lowercase();
        let edits = strsim::damerau_levenshtein(&word, &lower);
        let shorter = length.min(lower.chars().count());
        let mistyped = edits <= (length + 1) / 3;
        let cut_short = shorter >= 3 && (lower.starts_with(&word) || word.starts_with(&lower));
        (mistyped || cut_short).then_some((edits, name))
    };
    known.into_iter().filter_map(closeness).min_by_key(|(edits, _)| *edits).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn slips_are_recognised_and_strangers_are_not() {
        let known = ["users", "steps", "ramp", "as", "subprotocols"];
        for (word, meant) in [
            ("usres", Some("users")),
            ("USERS", Some("users")),
            ("step", Some("steps")),
            ("rampup", Some("ramp")),
            ("subproto", Some("subprotocols")),
            ("banana", None),
            ("", None),
        ] {
            assert_eq!(nearest(word, known), meant, "{word}");
        }
    }
}
