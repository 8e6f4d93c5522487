//! Opens an event stream: an HTTP/1.1 reply whose body is read as it arrives.

use std::pin::pin;

use futures_util::future::{Either, select};
use hyper::header::{self, HeaderMap};

pub use super::body_decoder::{BodyDecoder, ended};
use super::head::{Answer, Head, refused};
use super::http::is_redirect;
use super::{Address, Stream};
use chatstorm_core::failure::{Failure, excerpt};

const WHAT: &str = "the request for events";

pub enum Opened {
    Stream(Answer),
    Redirect(Answer),
    /// The headers have not come yet. Many servers send them only with their first event.
    Unanswered(LateHead),
}

/// Sends the request, and waits for the reply's headers until `patience` resolves.
pub async fn open(
    stream: &mut Stream,
    address: &Address,
    mut headers: HeaderMap,
    patience: impl Future<Output = ()>,
) -> Result<Opened, Failure> {
    headers.remove(header::ACCEPT_ENCODING);
    let mut head = Head::ask(stream, address, headers, WHAT).await?;
    let answer = match select(pin!(head.read(stream)), pin!(patience)).await {
        Either::Left((answer, _)) => Some(answer?),
        Either::Right(_) => None,
    };
    match answer {
        None => Ok(Opened::Unanswered(LateHead(Box::new(head)))),
        Some(answer) if is_redirect(answer.status, &answer.headers) => Ok(Opened::Redirect(answer)),
        Some(answer) if answer.status != 200 => Err(answer.read_refusal(stream, WHAT).await),
        Some(answer) => of_events(answer).map(Opened::Stream),
    }
}

fn of_events(answer: Answer) -> Result<Answer, Failure> {
    let kind = answer.header(header::CONTENT_TYPE);
    if !kind.to_ascii_lowercase().starts_with("text/event-stream") {
        let body = excerpt(&answer.early_bytes);
        return Err(refused(format!("the answer is `{kind}`, not an event stream: {body}")));
    }
    Ok(answer)
}

/// Collects the headers of a reply that [`open`] stopped waiting for.
pub struct LateHead(Box<Head>);

impl LateHead {
    /// Returns None until the headers are complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Option<Answer>, Failure> {
        match self.0.feed(bytes)? {
            Some(answer) if answer.status != 200 => Err(answer.refusal(WHAT, &answer.early_bytes)),
            answer => answer.map(of_events).transpose(),
        }
    }

    pub fn cut_short(&self) -> Failure {
        self.0.cut_short()
    }
}
