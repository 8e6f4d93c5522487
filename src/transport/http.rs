//! HTTP/1.1 requests over a pool of idle connections.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::Method;
use hyper::body::Frame;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper_util::rt::TokioIo;
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::io::AsyncReadExt;

use super::{Address, Dialer, io_failure};
use crate::failure::Failure;
use crate::result::ErrorKind;

const MAX_IDLE: usize = 512;
/// Under Node's five seconds, so that a request never meets the server closing its connection.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_KEPT_BYTES: usize = 64 << 20;
const CHUNK_BYTES: usize = 64 << 10;

type Chunks = Pin<Box<dyn Stream<Item = io::Result<Frame<Bytes>>> + Send>>;
type Wire = Either<Full<Bytes>, StreamBody<Chunks>>;

pub struct Body {
    wire: Wire,
    pub length: u64,
}

impl Body {
    pub fn bytes(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { length: bytes.len() as u64, wire: Either::Left(Full::new(bytes)) }
    }

    pub async fn file(path: &std::path::Path) -> io::Result<Self> {
        let file = tokio::fs::File::open(path).await?;
        let length = file.metadata().await?.len();
        let chunks = stream::try_unfold(file.take(length), async |mut file| {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            Ok((file.read_buf(&mut chunk).await? > 0).then(|| (Frame::data(chunk.into()), file)))
        });
        Ok(Self { length, wire: Either::Right(StreamBody::new(Box::pin(chunks))) })
    }

    /// Bytes that neither compress nor repeat, made as they are sent.
    pub fn random(length: u64, mut random: SmallRng) -> Self {
        let chunks = stream::iter((0..length).step_by(CHUNK_BYTES)).map(move |sent| {
            let mut chunk = vec![0; (length - sent).min(CHUNK_BYTES as u64) as usize];
            random.fill(&mut chunk[..]);
            Ok(Frame::data(chunk.into()))
        });
        Self { length, wire: Either::Right(StreamBody::new(Box::pin(chunks))) }
    }
}

pub struct Request<'a> {
    pub method: Method,
    pub address: &'a Address,
    pub headers: HeaderMap,
    pub body: Body,
    /// Whether all of the reply's body is wanted. Otherwise only its first chunk is kept.
    pub keep_body: bool,
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub body_length: u64,
}

struct Idle {
    sender: SendRequest<Wire>,
    authority: Box<str>,
    secure: bool,
    since: Instant,
}

/// Oldest first. It needs a local tokio runtime.
#[derive(Default)]
pub struct Pool(RefCell<VecDeque<Idle>>);

impl Pool {
    /// Resolves at the reply's last byte. A request that reached the wire is never sent again.
    pub async fn send(&self, dialer: &Dialer, request: Request<'_>) -> Result<Response, Failure> {
        let (address, keep_body) = (request.address, request.keep_body);
        let mut message = into_message(request)?;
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

        let (head, mut incoming) = response.into_parts();
        let (mut first, mut joined, mut body_length) = (Bytes::new(), Vec::new(), 0);
        while let Some(frame) = incoming.frame().await {
            let Ok(chunk) = frame.map_err(|error| failure(&error))?.into_data() else { continue };
            body_length += chunk.len() as u64;
            if first.is_empty() && joined.is_empty() {
                first = chunk;
            } else if keep_body {
                joined.extend_from_slice(&std::mem::take(&mut first));
                joined.extend_from_slice(&chunk);
            }
            if joined.len() > MAX_KEPT_BYTES {
                return Err(Failure::protocol(
                    "a reply that is checked, saved from or audited may be 64 MiB",
                ));
            }
        }
        connection.since = Instant::now();
        self.put(connection);
        let body = if joined.is_empty() { first } else { joined.into() };
        Ok(Response { status: head.status.as_u16(), headers: head.headers, body, body_length })
    }

    fn take(&self, address: &Address) -> Option<Idle> {
        self.expire();
        let mut idle = self.0.borrow_mut();
        let fits = |idle: &Idle| {
            *idle.authority == *address.authority() && idle.secure == address.is_secure()
        };
        let newest = idle.iter().rposition(fits)?;
        idle.remove(newest)
    }

    fn put(&self, connection: Idle) {
        let mut idle = self.0.borrow_mut();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back(connection);
    }

    /// Closes connections that have been idle too long.
    pub fn expire(&self) {
        let mut idle = self.0.borrow_mut();
        while idle.pop_front_if(|oldest| oldest.since.elapsed() > MAX_IDLE_TIME).is_some() {}
    }
}

async fn open(dialer: &Dialer, address: &Address) -> Result<Idle, Failure> {
    let stream = TokioIo::new(dialer.dial(address).await?);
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
