//! The rules for following redirects. They are a browser's, except that no credential is sent to
//! another origin.

use hyper::header::{self, HeaderMap, HeaderName};
use url::Url;

use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_scenario::step::Http;
use chatstorm_transport::Address;
use chatstorm_transport::http::{self, Response};

pub(crate) const MAX_REDIRECTS: usize = 10;

/// Whether a scenario's header may be sent to another origin. Any other could hold a credential.
pub(crate) fn may_leave_origin(name: &HeaderName) -> bool {
    use header::{ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE, ORIGIN, USER_AGENT};
    [ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE, ORIGIN, USER_AGENT].contains(name)
}

/// Cookies ignore ports, so those of `from` would be sent to another service on the same host.
pub(crate) fn is_another_service(from: &Url, to: &Url) -> bool {
    from.host() == to.host() && from.port() != to.port()
}

pub(crate) fn is_to_follow(step: &Http, response: &Response) -> bool {
    http::is_redirect(response.status, &response.headers)
        && step.follows_redirects
        && !step.statuses.contains(&response.status)
}

pub(crate) fn refuse(status: u16, location: &str, why: &str) -> Failure {
    Failure::new(ErrorKind::Status, format!("a redirect to {location} {why}")).with_code(status)
}

/// Where a redirect from `from` leads.
pub(crate) fn destination(
    from: &Address,
    status: u16,
    headers: &HeaderMap,
) -> Result<Address, Failure> {
    let location = String::from_utf8_lossy(headers[header::LOCATION].as_bytes());
    match from.url.join(&location) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Address { url }),
        _ => Err(refuse(status, &location, "is not to an HTTP URL")),
    }
}

pub(crate) fn too_many(first: &Address, status: u16) -> Failure {
    let words = format!("{} was redirected more than {MAX_REDIRECTS} times", first.url.path());
    Failure::new(ErrorKind::Status, words).with_code(status)
}
