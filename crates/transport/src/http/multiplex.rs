//! HTTP/2: requests side by side on one connection, and another connection when that is full.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::header;
use hyper_util::rt::TokioIo;

use super::{MAX_IDLE_TIME, Request, Response, Wire, cause, failure};
use crate::hosts::Share;
use crate::{Address, Caller, Dialed};
use chatstorm_core::failure::Failure;

/// The most requests at once on one connection, which is the least that the standard recommends
/// servers to allow. A request over the server's limit would queue in the generator, and that wait
/// would look like the server's latency.
const MAX_STREAMS: usize = 100;
/// Bounds the attempts on a server that turns every request away.
const MAX_ATTEMPTS: usize = 10;
/// The limit on a reply's headers, the same as Chrome's. The library's default is 16 KiB.
const MAX_HEADER_BYTES: u32 = 256 << 10;

struct Connection {
    sender: SendRequest<Wire>,
    origin: url::Origin,
    share: Share,
    has_answered: Cell<bool>,
    max_streams: Rc<Cell<usize>>,
    last_used: Cell<Instant>,
}

impl Connection {
    /// How long since the connection was last used, or None if it has never had a reply.
    fn idle_for(&self) -> Option<Duration> {
        self.has_answered.get().then(|| self.last_used.get().elapsed())
    }
}

/// The open HTTP/2 connections. Each request in flight holds its connection's `Rc`, so the
/// reference count gives the number of streams.
#[derive(Default)]
pub(crate) struct Multiplexed(RefCell<Vec<Rc<Connection>>>);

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
    cause::<h2::Error>(error).is_some_and(|cause| {
        cause.is_remote()
            && (cause.reason() == Some(h2::Reason::REFUSED_STREAM)
                || cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR))
    })
}

impl Multiplexed {
    pub(crate) async fn send(
        &self,
        caller: &impl Caller,
        mut request: Request<'_>,
    ) -> Result<Response, Failure> {
        let address = request.address;
        let host = request.headers.remove(header::HOST).expect("every request has one");
        let uri = hyper::Uri::builder().scheme(address.url.scheme()).authority(host.as_bytes());
        let uri =
            uri.path_and_query(address.path_and_query()).build().map_err(Failure::scenario)?;

        let (mut attempts, mut resends) = (0, 0);
        loop {
            attempts += 1;
            let connection = match self.with_room(caller, address).filter(|_| resends == 0) {
                Some(connection) => connection,
                None => Box::pin(self.open(caller, address)).await?,
            };
            let idle_for = connection.idle_for();
            match connection.sender.clone().try_send_request(request.message(uri.clone())).await {
                Ok(response) => {
                    let response = Response::read(response, request.keep_body, resends).await;
                    connection.has_answered.set(true);
                    connection.last_used.set(Instant::now());
                    return response;
                }
                Err(error) => {
                    let (is_unsent, error) = (error.message().is_some(), error.into_error());
                    if !is_unsent && request.may_have_met_idle_close(&error, idle_for) {
                        resends += 1;
                    } else if !is_unsent && !was_turned_away(&error) || attempts >= MAX_ATTEMPTS {
                        return Err(failure(&error));
                    }
                    self.0.borrow_mut().retain(|other| !Rc::ptr_eq(other, &connection));
                }
            }
        }
    }

    fn with_room(&self, caller: &impl Caller, address: &Address) -> Option<Rc<Connection>> {
        self.expire();
        let (all, origin) = (self.0.borrow(), address.url.origin());
        let mut fitting =
            all.iter().filter(|it| it.origin == origin && it.share.includes(caller.turn()));
        fitting.find(|it| Rc::strong_count(it) <= it.max_streams.get()).cloned()
    }

    async fn open(
        &self,
        caller: &impl Caller,
        address: &Address,
    ) -> Result<Rc<Connection>, Failure> {
        let Dialed { stream, share, .. } = caller.dialer().dial_for(caller, address, true).await?;
        // Allow one request at a time until the server has stated its limit, since only one is sure
        // to be accepted.
        let handshake = Builder::new(Local)
            .initial_max_send_streams(1)
            .max_header_list_size(MAX_HEADER_BYTES)
            .handshake(TokioIo::new(stream))
            .await;
        let (sender, mut driver) = handshake.map_err(|error| failure(&error))?;
        let max_streams = Rc::new(Cell::new(1));
        let limit = max_streams.clone();
        tokio::task::spawn_local(poll_fn(move |cx| {
            limit.set(driver.current_max_send_streams().min(MAX_STREAMS));
            Pin::new(&mut driver).poll(cx)
        }));
        let (origin, last_used) = (address.url.origin(), Cell::new(Instant::now()));
        let has_answered = Cell::new(false);
        let connection =
            Rc::new(Connection { sender, origin, share, has_answered, max_streams, last_used });
        self.0.borrow_mut().push(connection.clone());
        Ok(connection)
    }

    pub(crate) fn expire(&self) {
        self.0.borrow_mut().retain(|it| {
            !it.sender.is_closed()
                && (Rc::strong_count(it) > 1 || it.last_used.get().elapsed() < MAX_IDLE_TIME)
        });
    }
}
