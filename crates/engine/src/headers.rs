//! Builds the values of HTTP headers from text that a scenario or a server gave.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

use chatstorm_core::failure::Failure;

pub(crate) fn header_value(name: &HeaderName, text: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        Failure::scenario(format!(
            "the value of the header {name} holds a line break or a control character"
        ))
    })
}

/// Adds the stored cookies to the scenario's own, but none of a name that the scenario gives.
pub(crate) fn add_cookies<'a>(
    headers: &mut HeaderMap,
    stored: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<(), Failure> {
    let given = headers.get(header::COOKIE).map(|given| String::from_utf8_lossy(given.as_bytes()));
    let given = given.as_deref().unwrap_or_default();
    let is_given = |name: &str| {
        given.split(';').filter_map(|pair| pair.split_once('=')).any(|(its, _)| its.trim() == name)
    };
    let added: Vec<String> = stored
        .filter(|(name, _)| !is_given(name))
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    if !added.is_empty() {
        let separator = if given.is_empty() { "" } else { "; " };
        let all = format!("{given}{separator}{}", added.join("; "));
        headers.insert(header::COOKIE, header_value(&header::COOKIE, &all)?);
    }
    Ok(())
}
