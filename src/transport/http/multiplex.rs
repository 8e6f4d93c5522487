//! HTTP/2: requests side by side on one connection, and another connection when that is full.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Instant;

use http_body_util::Either;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::header;
use hyper_util::rt::TokioIo;

use super::{MAX_IDLE_TIME, Response, Wire, failure};
use crate::failure::Failure;
use crate::transport::{Address, Dialer};

/// What servers are asked to allow at least. A request over the limit would wait inside the
/// generator, and that wait would pass for the server's.
const MAX_STREAMS: usize = 100;
/// Bounds the attempts on a server that turns every request away.
const MAX_ATTEMPTS: usize = 10;

struct Connection {
    sender: SendRequest<Wire>,
    origin: url::Origin,
    max_streams: Rc<Cell<usize>>,
    last_used: Cell<Instant>,
}

/// Each request under way holds its connection's `Rc`.
#[derive(Default)]
pub struct Multiplexed(RefCell<Vec<Rc<Connection>>>);

#[derive(Clone)]
struct Local;

impl<F: Future + 'static> hyper::rt::Executor<F> for Local {
    fn execute(&self, future: F) {
        tokio::task::spawn_local(future);
    }
}

/// Whether the server has said that it did not and will not handle the request, as it does when it
/// retires a connection.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| {
        cause.is_remote()
            && (cause.reason() == Some(h2::Reason::REFUSED_STREAM)
                || cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR))
    })
}

impl Multiplexed {
    pub async fn send(
        &self,
        dialer: &Dialer,
        address: &Address,
        mut message: hyper::Request<Wire>,
        keep_body: bool,
    ) -> Result<Response, Failure> {
        let host = message.headers_mut().remove(header::HOST).expect("every request has one");
        let uri = hyper::Uri::builder().scheme(address.url.scheme()).authority(host.as_bytes());
        *message.uri_mut() =
            uri.path_and_query(address.path_and_query()).build().map_err(Failure::scenario)?;

        let mut attempts = 0;
        loop {
            attempts += 1;
            let connection = match self.with_room(address) {
                Some(connection) => connection,
                None => Box::pin(self.open(dialer, address)).await?,
            };
            let (head, body) = message.into_parts();
            let spare = match &body {
                Either::Left(whole) => {
                    Some(hyper::Request::from_parts(head.clone(), Either::Left(whole.clone())))
                }
                Either::Right(_) => None,
            };
            match connection
                .sender
                .clone()
                .try_send_request(hyper::Request::from_parts(head, body))
                .await
            {
                Ok(response) => {
                    let response = Response::read(response, keep_body).await;
                    connection.last_used.set(Instant::now());
                    return response;
                }
                Err(mut error) => {
                    let (unsent, error) = (error.take_message(), error.into_error());
                    let again = unsent.or(spare.filter(|_| was_turned_away(&error)));
                    message =
                        again.filter(|_| attempts < MAX_ATTEMPTS).ok_or_else(|| failure(&error))?;
                    self.0.borrow_mut().retain(|other| !Rc::ptr_eq(other, &connection));
                }
            }
        }
    }

    fn with_room(&self, address: &Address) -> Option<Rc<Connection>> {
        self.expire();
        let (all, origin) = (self.0.borrow(), address.url.origin());
        all.iter()
            .find(|it| it.origin == origin && Rc::strong_count(it) <= it.max_streams.get())
            .cloned()
    }

    async fn open(&self, dialer: &Dialer, address: &Address) -> Result<Rc<Connection>, Failure> {
        let stream = TokioIo::new(dialer.dial_for(address, true).await?.0);
        // Until the server has named its limit, one request is all that is sure to go at once.
        let handshake = Builder::new(Local).initial_max_send_streams(1).handshake(stream).await;
        let (sender, mut driver) = handshake.map_err(|error| failure(&error))?;
        let max_streams = Rc::new(Cell::new(1));
        let limit = max_streams.clone();
        tokio::task::spawn_local(poll_fn(move |cx| {
            limit.set(driver.current_max_send_streams().min(MAX_STREAMS));
            Pin::new(&mut driver).poll(cx)
        }));
        let (origin, last_used) = (address.url.origin(), Cell::new(Instant::now()));
        let connection = Rc::new(Connection { sender, origin, max_streams, last_used });
        self.0.borrow_mut().push(connection.clone());
        Ok(connection)
    }

    pub fn expire(&self) {
        self.0.borrow_mut().retain(|it| {
            !it.sender.is_closed()
                && (Rc::strong_count(it) > 1 || it.last_used.get().elapsed() < MAX_IDLE_TIME)
        });
    }
}
