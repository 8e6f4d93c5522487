//! HTTP requests over a pool of connections.
//!
//! hyper speaks the protocol, but the pool is our own, because hyper-util's differs in two ways
//! that matter here. It reuses any connection to the host, whereas a user must keep to its own
//! address. And it does not say how long a connection was idle, which decides whether a request is
//! sent again.
//!
//! It is also cheaper. A keep-alive GET of 64 bytes takes 19,400 instructions, against 26,900 with
//! hyper-util 0.1.23's client; with the reply in four chunks, 29,300 against 38,200. Those are
//! callgrind's user-space counts for 3,000 requests less 1,000, in a release build on one thread.

mod body;
mod multiplex;
mod response;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hyper::Method;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper_util::rt::TokioIo;

pub use self::body::Body;
use self::body::Wire;
use self::multiplex::Multiplexed;
pub use self::response::Response;
use super::hosts::Share;
use super::{Address, Caller, Dialed, io_failure};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;

const MAX_IDLE: usize = 512;
/// This is under Node's five-second idle timeout, so that a server seldom closes a connection just
/// as we reuse it.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
/// No server closes a connection for being idle sooner than this.
const LEAST_IDLE_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Request<'a> {
    pub method: Method,
    pub address: &'a Address,
    pub headers: HeaderMap,
    pub body: Body,
    /// Whether all of the reply's body is wanted. Otherwise only its first chunk is kept.
    pub keep_body: bool,
}

struct Idle {
    sender: SendRequest<Wire>,
    authority: Box<str>,
    secure: bool,
    share: Share,
    since: Instant,
}

/// A pool for one thread. It must be used inside a local tokio runtime.
#[derive(Default)]
pub struct Pool {
    /// Oldest first.
    idle: RefCell<VecDeque<Idle>>,
    multiplexed: Multiplexed,
}

impl Pool {
    /// Sends a request, and resolves when the reply's last byte has arrived.
    pub async fn send(
        &self,
        caller: &impl Caller,
        mut request: Request<'_>,
    ) -> Result<Response, Failure> {
        request.complete();
        if caller.dialer().http2 {
            return Box::pin(self.multiplexed.send(caller, request)).await;
        }
        let mut resends = 0;
        let (mut connection, response) = loop {
            let reused = if resends == 0 { self.take(caller, request.address) } else { None };
            let idle_for = reused.as_ref().map(|connection| connection.since.elapsed());
            let mut connection = match reused {
                Some(connection) => connection,
                None => Box::pin(open(caller, request.address)).await?,
            };
            if connection.sender.ready().await.is_err() && idle_for.is_some() {
                continue;
            }
            let uri = request.address.path_and_query().parse().map_err(Failure::scenario)?;
            match connection.sender.try_send_request(request.message(uri)).await {
                Ok(response) => break (connection, response),
                Err(error) if error.message().is_some() && idle_for.is_some() => {}
                Err(error) if request.may_have_met_idle_close(error.error(), idle_for) => {
                    resends += 1;
                }
                Err(error) => return Err(failure(error.error())),
            }
        };

        let response = Response::read(response, request.keep_body, resends).await?;
        connection.since = Instant::now();
        self.put(connection);
        Ok(response)
    }

    fn take(&self, caller: &impl Caller, address: &Address) -> Option<Idle> {
        self.expire();
        let (mut idle, turn) = (self.idle.borrow_mut(), caller.turn());
        let fits = |idle: &Idle| {
            *idle.authority == *address.authority()
                && idle.secure == address.is_secure()
                && idle.share.includes(turn)
        };
        let newest = idle.iter().rposition(fits)?;
        idle.remove(newest)
    }

    fn put(&self, connection: Idle) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back(connection);
    }

    /// Closes connections that have been idle too long.
    pub fn expire(&self) {
        self.multiplexed.expire();
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|oldest| oldest.since.elapsed() > MAX_IDLE_TIME).is_some() {}
    }
}

async fn open(caller: &impl Caller, address: &Address) -> Result<Idle, Failure> {
    let Dialed { stream, share, .. } = caller.dialer().dial_for(caller, address, false).await?;
    let stream = TokioIo::new(stream);
    let handshake = http1::Builder::new().title_case_headers(true).handshake(stream).await;
    let (sender, connection) = handshake.map_err(|error| failure(&error))?;
    tokio::task::spawn_local(connection);
    Ok(Idle {
        sender,
        authority: address.authority().into(),
        secure: address.is_secure(),
        share,
        since: Instant::now(),
    })
}

impl Request<'_> {
    fn complete(&mut self) {
        let Self { method, address, headers, body, .. } = self;
        address.complete(headers);
        headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        if body.length > 0 || matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(header::CONTENT_LENGTH, body.length.into());
        } else {
            headers.remove(header::CONTENT_LENGTH);
        }
    }

    fn message(&self, uri: hyper::Uri) -> hyper::Request<Wire> {
        let mut message = hyper::Request::new(self.body.wire());
        *message.uri_mut() = uri;
        *message.method_mut() = self.method.clone();
        *message.headers_mut() = self.headers.clone();
        message
    }

    /// Whether to send a failed request again. A server may close an idle connection just as a
    /// request is sent on it, so browsers resend if a reused connection ends with no answer.
    /// `idle_for` is None for a new connection.
    ///
    /// Browsers do so for any method. We do not resend a POST or PATCH if the connection was hardly
    /// idle, because the server more likely failed while handling it, and must not apply it twice.
    fn may_have_met_idle_close(&self, error: &hyper::Error, idle_for: Option<Duration>) -> bool {
        let is_hang_up = error.is_incomplete_message()
            || error.is_canceled()
            || !error.is_user() && cause::<std::io::Error>(error).is_some();
        is_hang_up
            && idle_for.is_some_and(|it| self.method.is_idempotent() || it >= LEAST_IDLE_TIMEOUT)
    }
}

pub fn is_redirect(status: u16, headers: &HeaderMap) -> bool {
    matches!(status, 301..=303 | 307 | 308) && headers.contains_key(header::LOCATION)
}

fn cause<T: std::error::Error + 'static>(error: &hyper::Error) -> Option<&T> {
    std::error::Error::source(error)?.downcast_ref()
}

fn failure(error: &hyper::Error) -> Failure {
    let kind = if error.is_parse() { ErrorKind::Protocol } else { ErrorKind::Closed };
    match cause(error) {
        Some(cause) => io_failure(kind, &error.to_string(), cause),
        None => Failure::new(kind, error),
    }
}
