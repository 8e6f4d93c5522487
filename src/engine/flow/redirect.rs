//! Following redirects, as a browser does, except that no credential follows to another origin.

use bytes::Bytes;
use hyper::Method;
use hyper::header::{self, HeaderMap, HeaderName};
use url::Url;

use super::http::Outgoing;
use super::{Flow, Outcome};
use crate::failure::Failure;
use crate::result::ErrorKind;
use crate::scenario::step::{Body, Http};
use crate::transport::Address;
use crate::transport::http::{self, Response};

pub const MAX_REDIRECTS: usize = 10;

/// Of a scenario's headers, any but these may be a credential.
pub fn may_leave_origin(name: &HeaderName) -> bool {
    use header::{ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE, ORIGIN, USER_AGENT};
    [ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE, ORIGIN, USER_AGENT].contains(name)
}

/// Cookies know no ports, so those of `from` would go to another service on its host.
pub fn is_another_service(from: &Url, to: &Url) -> bool {
    from.host() == to.host() && from.port() != to.port()
}

pub fn is_to_follow(step: &Http, response: &Response) -> bool {
    http::is_redirect(response.status, &response.headers)
        && step.follows_redirects
        && !step.statuses.contains(&response.status)
}

fn refuse(status: u16, location: &str, why: &str) -> Failure {
    Failure::new(ErrorKind::Status, format!("a redirect to {location} {why}")).with_code(status)
}

/// Where a redirect from `from` leads.
pub fn destination(from: &Address, status: u16, headers: &HeaderMap) -> Result<Address, Failure> {
    let location = String::from_utf8_lossy(headers[header::LOCATION].as_bytes());
    match from.url.join(&location) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Address { url }),
        _ => Err(refuse(status, &location, "is not to an HTTP URL")),
    }
}

pub fn too_many(first: &Address, status: u16) -> Failure {
    let words = format!("{} was redirected more than {MAX_REDIRECTS} times", first.url.path());
    Failure::new(ErrorKind::Status, words).with_code(status)
}

impl Flow {
    /// `text` is the first request's body, which is not rendered again: it may hold a stamp.
    pub(super) async fn follow(
        &self,
        step: &Http,
        first: &Address,
        (text, content_type): (Bytes, Option<&'static str>),
        mut response: Response,
        keep_body: bool,
    ) -> Outcome<Response> {
        let (mut address, mut method) = (first.clone(), step.method.clone());
        let mut has_body = !matches!(step.body, Body::None);
        for _ in 0..MAX_REDIRECTS {
            let status = response.status;
            address = destination(&address, status, &response.headers)?;
            let becomes_get = status == 303 || status < 303 && method == Method::POST;
            if becomes_get {
                (method, has_body) = (Method::GET, false);
            }
            let body = match &step.body {
                _ if !has_body => http::Body::bytes(Bytes::new()),
                _ if address.url.origin() != first.url.origin() => {
                    let why =
                        "would take the body to another origin; send it there in a step of its own";
                    return Err(refuse(status, address.url.as_str(), why).into());
                }
                streamed @ (Body::File(..) | Body::RandomBytes(_)) => self.body(streamed).await?.0,
                _ => http::Body::bytes(text.clone()),
            };
            let mut headers = self.headers(&step.headers, first, &address)?;
            if !has_body {
                headers.remove(header::CONTENT_TYPE);
            }
            let outgoing = Outgoing {
                method: method.clone(),
                headers,
                body,
                content_type: content_type.filter(|_| has_body),
            };
            response = self.request(&address, outgoing, keep_body).await?;
            if !is_to_follow(step, &response) {
                return Ok(response);
            }
        }
        Err(too_many(first, response.status).into())
    }
}
