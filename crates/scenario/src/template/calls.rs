//! Checks that each filter, test and function of an expression exists. The interpreter would
//! notice only when a user gets that far.

use std::sync::LazyLock;

use minijinja::ErrorKind;
use regex::Regex;

use super::functions::ENVIRONMENT;
use crate::error::{Checked, Position};

const KEYWORDS: [&str; 7] = ["and", "or", "not", "in", "is", "if", "else"];
const FILTERS: &str = "use one of Jinja's, which are listed at https://docs.rs/minijinja, or `hex`, `b64encode`, `b64decode`, `hmac` or a hash such as `sha256`";

pub(crate) fn check(source: &str, at: Position) -> Checked<()> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[A-Za-z0-9_]+|[^ \t\r\n]"#)
            .expect("valid")
    });
    let tokens: Vec<&str> = TOKEN.find_iter(source).map(|token| token.as_str()).collect();
    for (place, name) in tokens.iter().copied().enumerate() {
        if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            continue;
        }
        match (&tokens[..place], &tokens[place + 1..]) {
            ([.., "|"], after) => check_filter_call(name, after, at)?,
            ([.., ".", "is"], _) => {}
            ([.., "is"] | [.., "is", "not"], _) if name != "not" => check_test(name, at)?,
            ([.., "."], ["(", ..]) => {
                let mend = "use a filter, as in `name | upper` or `text | split(',')`";
                return Err(at.error(format!("a value has no method `{name}`"), mend));
            }
            (_, ["(", ..]) if !KEYWORDS.contains(&name) => {
                let functions = || ENVIRONMENT.globals().map(|(function, _)| function);
                if !functions().any(|function| function == name) {
                    return Err(at.unknown("function", name, functions()));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks a filter. Some filters take the name of another filter or of a test, which is checked
/// too.
fn check_filter_call(name: &str, after: &[&str], at: Position) -> Checked<()> {
    fn quoted(token: &str) -> Option<&str> {
        token.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])
    }
    check_filter(name, at)?;
    match (name, after) {
        ("map", ["(", filter, "," | ")", ..]) => {
            quoted(filter).map_or(Ok(()), |filter| check_filter(filter, at))
        }
        ("select" | "reject", ["(", test, "," | ")", ..])
        | ("selectattr" | "rejectattr", ["(", _, ",", test, "," | ")", ..]) => {
            quoted(test).map_or(Ok(()), |test| check_test(test, at))
        }
        _ => Ok(()),
    }
}

fn check_filter(name: &str, at: Position) -> Checked<()> {
    match ENVIRONMENT.empty_state().apply_filter(name, &[]) {
        Err(error) if error.kind() == ErrorKind::UnknownFilter => {
            Err(at.error(format!("unknown filter `{name}`"), FILTERS))
        }
        _ => Ok(()),
    }
}

fn check_test(name: &str, at: Position) -> Checked<()> {
    match ENVIRONMENT.empty_state().perform_test(name, &[]) {
        Err(error) if error.kind() == ErrorKind::UnknownTest => Err(at.error(
            format!("unknown test `{name}`"),
            "use one of Jinja's, such as `is defined` or `is odd`, or compare with `==`",
        )),
        _ => Ok(()),
    }
}
