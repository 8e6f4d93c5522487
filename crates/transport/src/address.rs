//! Where a step goes: a path under the target, or a whole URL.

use data_encoding::BASE64;
use hyper::header::{self, HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use chatstorm_core::failure::Failure;

/// Whether the URL names this machine.
pub fn is_local(url: &Url) -> bool {
    // With a scheme such as `redis`, even an address is parsed as a name.
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_here = |address: std::net::IpAddr| address.is_loopback() || address.is_unspecified();
    host == "localhost" || host.parse().is_ok_and(is_here)
}

pub fn is_whole_url(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| scheme.bytes().all(|b| b.is_ascii_alphabetic()))
}

/// A URL that we can connect to. A bare `host:port` is taken as `http`.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let parsed =
        if is_whole_url(text) { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    match parsed {
        Ok(url)
            if matches!(url.scheme(), "ws" | "wss" | "http" | "https")
                && !text.starts_with('/') =>
        {
            Ok(url)
        }
        Ok(_) => Err("a URL starts with ws://, wss://, http:// or https://".into()),
        Err(why) => Err(format!("this is not a URL: {why}")),
    }
}

/// A resolved URL. Its scheme is always `http` or `https`, because a WebSocket starts as an HTTP
/// request and shares the same cookies.
#[derive(Clone, Debug)]
pub struct Address {
    pub url: Url,
}

impl Address {
    /// Resolves a step's URL. A path is appended to the target's own path, and keeps the target's
    /// query.
    pub fn resolve(target: Option<&Url>, text: &str) -> Result<Self, Failure> {
        let mut url = match target {
            _ if is_whole_url(text) => parse_url(text).map_err(Failure::scenario)?,
            Some(target) => under(target, text),
            None => return Err(Failure::scenario(format!("`{text}` has no target to go to"))),
        };
        let scheme = if matches!(url.scheme(), "wss" | "https") { "https" } else { "http" };
        if url.scheme() != scheme {
            url.set_scheme(scheme).expect("both schemes are special");
        }
        Ok(Self { url })
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The host, with its port unless that is the default.
    pub fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub fn path_and_query(&self) -> &str {
        &self.url[Position::BeforePath..Position::AfterQuery]
    }

    /// Adds `Host`, `User-Agent` and any credentials from the URL, unless the scenario set those
    /// headers.
    pub fn complete(&self, headers: &mut HeaderMap) {
        let value = |text: &str| HeaderValue::from_str(text).expect("URLs and base64 are ASCII");
        headers.entry(header::HOST).or_insert_with(|| value(self.authority()));
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(super::USER_AGENT));
        if !self.url.username().is_empty() || self.url.password().is_some() {
            let pair = format!("{}:{}", self.url.username(), self.url.password().unwrap_or(""));
            let pair: Vec<u8> = percent_decode_str(&pair).collect();
            headers
                .entry(header::AUTHORIZATION)
                .or_insert(value(&format!("Basic {}", BASE64.encode(&pair))));
        }
    }
}

fn under(target: &Url, text: &str) -> Url {
    let (path, query) =
        text.split_once('?').map_or((text, None), |(path, query)| (path, Some(query)));
    let (prefix, relative) = (target.path().trim_end_matches('/'), path.trim_start_matches('/'));
    let mut url = target.clone();
    let repeats_prefix =
        path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    match relative {
        "" => {}
        _ if repeats_prefix => url.set_path(path),
        _ => url.set_path(&format!("{prefix}/{relative}")),
    }
    match (target.query(), query) {
        (Some(first), Some(second)) => url.set_query(Some(&format!("{first}&{second}"))),
        (first, second) => url.set_query(first.or(second)),
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_go_under_the_target_and_never_to_another_host() {
        for (target, path, url) in [
            ("ws://h:1", "/chat?a=1", "http://h:1/chat?a=1"),
            ("wss://h/mqtt?k=1", "/", "https://h/mqtt?k=1"),
            ("http://h/api/?k=1", "rooms?a=1", "http://h/api/rooms?k=1&a=1"),
            ("http://h/socket.io/", "/socket.io/", "http://h/socket.io/"),
            ("http://h/a", "/ab", "http://h/a/ab"),
            ("h:1", "//other/x", "http://h:1//other/x"),
            ("http://h", "/go?to=http://other", "http://h/go?to=http://other"),
            ("http://h", "wss://other/x", "https://other/x"),
        ] {
            let address = Address::resolve(Some(&parse_url(target).unwrap()), path).unwrap();
            assert_eq!(address.url.as_str(), url);
        }
    }
}
