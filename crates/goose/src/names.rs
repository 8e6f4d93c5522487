//! Names Goose requests in a result, and masks the secrets in their errors.

use std::sync::LazyLock;

use ::goose::metrics::GooseRequestMetric;
use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use chatstorm_scenario::DELIVERY;
use chatstorm_secrets::{self as secrets, is_secret_name, looks_random};
use chatstorm_verdict::RESERVED;

pub(crate) struct Names {
    /// The request names that the scenario lists under `latencies`.
    pub declared: Vec<String>,
    /// All of the plan's latencies.
    pub latencies: Vec<String>,
}

impl Names {
    pub(crate) fn of(&self, request: &GooseRequestMetric) -> String {
        // A query may hold secrets.
        let name = request.name.split('?').next().unwrap_or_default();
        if name == "http" || self.declared.iter().any(|declared| declared == name) {
            name.to_owned()
        } else if is_unnamed(request) {
            let transaction = match request.transaction_name.name_for_transaction() {
                "" => (request.transaction_index + 1).to_string(),
                named => named.to_owned(),
            };
            let method = request.raw.method_label();
            format!("{method} in {} {transaction}", request.scenario_name)
        } else if self.is_taken(name) {
            format!("goose_{name}")
        } else {
            name.to_owned()
        }
    }

    /// Whether another figure has this name, so that the two would be mixed up.
    fn is_taken(&self, name: &str) -> bool {
        let kind =
            ["_first", "_last"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
        kind == DELIVERY || RESERVED.contains(&name) || self.latencies.iter().any(|it| it == name)
    }
}

/// Whether the request has no name of its own. Goose then uses its path as the name, and any part
/// of a path may be a token. One plain word, as in `get_named("/item", "item")`, counts as a real
/// name.
fn is_unnamed(request: &GooseRequestMetric) -> bool {
    let name = &*request.name;
    if !name.contains(['/', '?']) && !looks_random(name.as_bytes()) {
        return name.is_empty();
    }
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let resolved = Url::parse(&request.raw.url).and_then(|url| url.join(name));
    resolved.is_ok_and(|url| url.as_str() == request.raw.url)
        || decoded(&request.raw.url).contains(&*decoded(name.trim_start_matches(['.', '/'])))
        || name.contains("://")
}

/// Masks an error message. Goose's messages quote the path or the URL, and those of the user's code
/// may quote a reply.
pub(crate) fn mask(words: &str, requests: &[GooseRequestMetric]) -> String {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(https?://[^/ ]+/)[^ )"]+"#).expect("valid"));
    let mut private = Vec::new();
    let mut words = PATH.replace_all(words, format!("${{1}}{}", secrets::MASK)).into_owned();
    for request in requests {
        if is_unnamed(request) && request.name.len() > 1 {
            words = words.replace(&*request.name, secrets::MASK);
        }
        let parts = request.raw.url.split(['/', '?', '&', '=']).skip(3);
        private.extend(parts.filter(|part| looks_random(part.as_bytes())));
        private.extend(secrets::typed_credentials(&request.raw.url));
        // Goose keeps a header as `("name", "value")`.
        let headers = request.raw.headers.iter().filter_map(|it| it.split_once("\", \""));
        let values = headers.filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value);
        let parts = values.flat_map(|value| value.trim_end_matches("\")").split(';'));
        private.extend(parts.filter_map(|part| part.rsplit([' ', '=']).find(|it| !it.is_empty())));
    }
    secrets::mask(&words, private)
}
