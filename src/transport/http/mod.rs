//! HTTP requests over a pool of connections.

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
use super::{Address, Dialer, io_failure};
use crate::failure::Failure;
use crate::result::ErrorKind;

const MAX_IDLE: usize = 512;
/// Under Node's five seconds, so that a request never meets the server closing its connection.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);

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
    since: Instant,
}

/// It needs a local tokio runtime.
#[derive(Default)]
pub struct Pool {
    /// Oldest first.
    idle: RefCell<VecDeque<Idle>>,
    multiplexed: Multiplexed,
}

impl Pool {
    /// Resolves at the reply's last byte. A request that reached the wire is never sent again.
    pub async fn send(&self, dialer: &Dialer, request: Request<'_>) -> Result<Response, Failure> {
        let (address, keep_body) = (request.address, request.keep_body);
        let mut message = into_message(request)?;
        if dialer.http2 {
            return Box::pin(self.multiplexed.send(dialer, address, message, keep_body)).await;
        }
        let (mut connection, response) = loop {
            let reused = self.take(address);
            let is_new = reused.is_none();
            let mut connection = match reused {
                Some(connection) => connection,
                None => Box::pin(open(dialer, address)).await?,
            };
            if connection.sender.ready().await.is_err() && !is_new {
                continue;
            }
            match connection.sender.try_send_request(message).await {
                Ok(response) => break (connection, response),
                Err(mut error) => match error.take_message().filter(|_| !is_new) {
                    Some(unsent) => message = unsent,
                    None => return Err(failure(&error.into_error())),
                },
            }
        };

        let response = Response::read(response, keep_body).await?;
        connection.since = Instant::now();
        self.put(connection);
        Ok(response)
    }

    fn take(&self, address: &Address) -> Option<Idle> {
        self.expire();
        let mut idle = self.idle.borrow_mut();
        let fits = |idle: &Idle| {
            *idle.authority == *address.authority() && idle.secure == address.is_secure()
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

async fn open(dialer: &Dialer, address: &Address) -> Result<Idle, Failure> {
    let stream = TokioIo::new(dialer.dial(address).await?.0);
    let handshake = http1::Builder::new().title_case_headers(true).handshake(stream).await;
    let (sender, connection) = handshake.map_err(|error| failure(&error))?;
    tokio::task::spawn_local(connection);
    Ok(Idle {
        sender,
        authority: address.authority().into(),
        secure: address.is_secure(),
        since: Instant::now(),
    })
}

fn into_message(
    Request { method, address, mut headers, body, .. }: Request,
) -> Result<hyper::Request<Wire>, Failure> {
    address.complete(&mut headers);
    headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
    if body.length > 0 || matches!(method, Method::POST | Method::PUT | Method::PATCH) {
        headers.insert(header::CONTENT_LENGTH, body.length.into());
    } else {
        headers.remove(header::CONTENT_LENGTH);
    }
    let mut message = hyper::Request::new(body.wire);
    *message.uri_mut() = address.path_and_query().parse().map_err(Failure::scenario)?;
    *message.method_mut() = method;
    *message.headers_mut() = headers;
    Ok(message)
}

fn failure(error: &hyper::Error) -> Failure {
    let kind = if error.is_parse() { ErrorKind::Protocol } else { ErrorKind::Closed };
    match std::error::Error::source(error).and_then(|cause| cause.downcast_ref()) {
        Some(cause) => io_failure(kind, &error.to_string(), cause),
        None => Failure::new(kind, error),
    }
}
