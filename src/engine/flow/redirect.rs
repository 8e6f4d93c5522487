//! Following redirects, as a browser does, except that no credential follows to another origin.

use bytes::Bytes;
use hyper::Method;
use hyper::header::{self, HeaderName};
use url::Url;

use super::http::Outgoing;
use super::{Flow, Outcome};
use crate::failure::{Failure, excerpt};
use crate::result::ErrorKind;
use crate::scenario::step::{Body, Http};
use crate::transport::Address;
use crate::transport::http::{self, Response};

const MAX_REDIRECTS: usize = 10;

/// Of a scenario's headers, any but these may be a credential.
pub fn may_leave_origin(name: &HeaderName) -> bool {
    [header::ACCEPT, header::ACCEPT_ENCODING, header::ACCEPT_LANGUAGE, header::USER_AGENT]
        .contains(name)
}

/// Cookies know no ports, so those of `from` would go to another service on its host.
pub fn is_another_service(from: &Url, to: &Url) -> bool {
    from.host() == to.host() && from.port() != to.port()
}

pub fn is_to_follow(step: &Http, response: &Response) -> bool {
    matches!(response.status, 301..=303 | 307 | 308)
        && step.follows_redirects
        && !step.statuses.contains(&response.status)
        && response.headers.contains_key(header::LOCATION)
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
            let (status, location) =
                (response.status, excerpt(response.headers[header::LOCATION].as_bytes()));
            let refuse = |why| {
                Failure::new(ErrorKind::Status, format!("a redirect to {location} {why}"))
                    .with_code(status)
            };
            let url = address
                .url
                .join(&location)
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"));
            address = Address { url: url.ok_or_else(|| refuse("is not to an HTTP URL"))? };
            let becomes_get = status == 303 || status < 303 && method == Method::POST;
            if becomes_get {
                (method, has_body) = (Method::GET, false);
            }
            let body = match &step.body {
                _ if !has_body => http::Body::bytes(Bytes::new()),
                _ if address.url.origin() != first.url.origin() => {
                    return Err(refuse(
                        "would take the body to another origin; send it there in a step of its own",
                    )
                    .into());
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
        let words = format!("{} was redirected more than {MAX_REDIRECTS} times", first.url.path());
        Err(Failure::new(ErrorKind::Status, words).with_code(response.status).into())
    }
}
