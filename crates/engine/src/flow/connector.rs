//! Opens a connection: the protocol's own HTTP requests, the carrier, and the protocol's handshake.

use std::future::pending;

use std::rc::Rc;
use std::time::Duration;

use hyper::header::{self, HeaderMap};

use super::client::{Client, HttpRequest};
use super::{Halt, Outcome, redirect};
use crate::connection::carrier::{self, OpenRequest, Opened};
use crate::connection::{Connection, OpenStream, ShareKey};
use crate::context::ThreadContext;
use crate::headers::header_value;
use crate::trace::Event;
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;
use chatstorm_protocol::{Carrier, Exchange, Opening, Protocol, id_of};
use chatstorm_scenario::Plan;
use chatstorm_scenario::plan::LatencyId;
use chatstorm_scenario::step::{Connect, Place};
use chatstorm_scenario::template::to_json;
use chatstorm_transport::http::Body;
use chatstorm_transport::{Address, Dialed, Phases};

/// How far a `connect` has got.
pub(crate) struct ConnectProgress {
    /// Whether the URL's path may yet turn out to be a namespace.
    is_path_ambiguous: bool,
    carrier: Carrier,
    is_open: bool,
    /// Time lost by first trying the wrong reading of the path. It is left out of the latency.
    pub wrong_guess_us: u64,
}

impl ConnectProgress {
    /// `is_path_known` says that the thread has already found out how to read the URL's path.
    pub(crate) fn new(opening: &Opening, is_path_known: bool) -> Self {
        Self {
            is_path_ambiguous: opening.path_may_be_namespace && !is_path_known,
            carrier: opening.carrier,
            is_open: false,
            wrong_guess_us: 0,
        }
    }

    pub(crate) fn waiting_for(&self) -> &'static str {
        match self {
            Self { is_path_ambiguous: true, .. } => {
                "no connection (if the URL's path is a namespace, give it as `namespace`)"
            }
            Self { is_open: true, .. } => "the protocol's handshake did not finish",
            Self { carrier, .. } => carrier::timeout_message(*carrier),
        }
    }
}

/// Opens the connection of one `connect` step.
pub(crate) struct Connector<'a> {
    pub client: Client<'a>,
    pub place: &'a Place,
    pub connect: &'a Connect,
    /// The address that the step named. The protocol or a redirect may lead elsewhere.
    pub address: &'a Address,
    /// Whether the user is reconnecting, so that the protocol may resume its last session.
    pub is_reconnect: bool,
}

impl Connector<'_> {
    fn thread(&self) -> &ThreadContext {
        &self.client.user.thread
    }

    fn now_us(&self) -> u64 {
        self.thread().clock.now_us()
    }

    fn record(&self, latency: LatencyId, took_us: u64) {
        self.thread().recorder.borrow_mut().audit.latencies.record(latency, took_us);
    }

    pub(crate) fn opening(
        &self,
        takes_path_as_namespace: bool,
    ) -> Outcome<(Opening, Box<dyn Protocol>)> {
        let auth =
            self.connect.auth.as_ref().map(|auth| auth.value(self.client.scope)).transpose()?;
        let namespace =
            self.connect.namespace.as_ref().map(|name| name.text(self.client.scope)).transpose()?;
        let memories = self.client.user.extras_if_any().map(|extras| extras.memories.borrow());
        let mut opening = Opening {
            subprotocols: self.connect.subprotocols.get(self.client.scope)?,
            auth: auth.as_ref().map(to_json),
            namespace: namespace.map(String::from),
            takes_path_as_namespace,
            options: self.connect.options,
            may_resume: self.client.user.group.reconnect.is_some(),
            memory: memories
                .filter(|_| self.is_reconnect)
                .and_then(|all| all.get(&self.connect.slot).cloned()),
            ..Opening::new(self.address.url.clone())
        };
        let protocol = (self.thread().shared.plan.protocol.open)(&mut opening)?;
        Ok((opening, protocol))
    }

    /// Connects, and returns the time at which the protocol's handshake finished. If no server
    /// answers at a path that may be a namespace, it tries again with the path as the namespace.
    /// The thread remembers which reading worked.
    pub(crate) async fn reach(
        &self,
        opening: Opening,
        protocol: Box<dyn Protocol>,
        progress: &mut ConnectProgress,
    ) -> Outcome<u64> {
        let (started_us, was_ambiguous) = (self.now_us(), progress.is_path_ambiguous);
        let outcome = self.establish(opening, protocol).await;
        let (connection, is_namespace) = match outcome {
            Err(Halt::Failed(failure)) if was_ambiguous && failure.kind == ErrorKind::Handshake => {
                let wrong_guess_us = self.now_us() - started_us;
                let (opening, protocol) = self.opening(true)?;
                let again = Box::pin(self.establish(opening, protocol));
                let connection = again.await.map_err(|_| Halt::Failed(failure))?;
                (progress.wrong_guess_us, progress.is_path_ambiguous) = (wrong_guess_us, false);
                (connection, true)
            }
            outcome => (outcome?, false),
        };
        // Attached before it is ready, so that a drop right after the handshake counts as a drop.
        self.client.user.attach(connection.clone());
        progress.is_open = true;
        let ready_us = connection.ready().await?;
        if was_ambiguous {
            self.thread()
                .network
                .path_is_namespace
                .borrow_mut()
                .insert(self.place.clone(), is_namespace);
        }
        Ok(ready_us)
    }

    /// Joins a shared socket if one fits. Otherwise it makes the protocol's HTTP requests, and then
    /// opens a new socket.
    async fn establish(
        &self,
        mut opening: Opening,
        mut protocol: Box<dyn Protocol>,
    ) -> Outcome<Rc<Connection>> {
        let (connect, place, new_id) = (self.connect, self.place, || self.thread().new_id());
        let key = self.share_key(&opening)?;
        if let Some(key) = key
            && let Some(socket) = self.socket_with_room_for(key)
            && let Some(halves) = protocol.split()
        {
            return Ok(socket.open_namespace(new_id(), key, connect, place, halves.guest));
        }
        let mut reply = None;
        while let Some(exchange) = protocol.prepare(&mut opening, reply.as_deref())? {
            reply = Some(Box::pin(self.before_connecting(&opening, exchange)).await?);
        }
        let (stream, user) = (self.open_transport(&opening).await?, self.client.user.clone());
        let Some((key, halves)) = key.and_then(|key| Some((key, protocol.split()?))) else {
            return Ok(Connection::open(user, new_id(), connect, place, stream, protocol));
        };
        let socket = Connection::open(user, new_id(), connect, place, stream, halves.socket);
        socket.share(key);
        Ok(socket.open_namespace(new_id(), key, connect, place, halves.guest))
    }

    /// None where the connection could never share a socket.
    fn share_key(&self, opening: &Opening) -> Outcome<Option<ShareKey>> {
        let Some(name) =
            opening.namespace.as_ref().filter(|_| self.client.user.group.connections > 1)
        else {
            return Ok(None);
        };
        let headers =
            self.client.given_headers(&self.connect.headers, self.address, self.address)?;
        let mut headers: Vec<_> = headers.iter().map(id_of).collect();
        headers.sort_unstable();
        // `polling` says only how the socket starts.
        let options = (self.connect.options.max_frame_bytes, self.connect.deflate);
        let socket = id_of((&opening.url, headers, &opening.subprotocols, options));
        Ok(Some(ShareKey { socket, namespace: id_of(name) }))
    }

    fn socket_with_room_for(&self, share_key: ShareKey) -> Option<Rc<Connection>> {
        let connections = self.client.user.connections(None);
        connections.iter().filter_map(|it| it.shared_socket()).find(|it| it.has_room_for(share_key))
    }

    /// Dials and does the carrier's handshake. As in a browser, an event stream follows redirects
    /// and a WebSocket does not.
    async fn open_transport(&self, opening: &Opening) -> Outcome<OpenStream> {
        let (thread, mut redirects) = (self.thread(), 0);
        let mut address = Address { url: opening.url.clone() };
        loop {
            let mut headers = self.opening_headers(opening, &address)?;
            if redirects > 0 && address.url.origin() != self.address.url.origin() {
                headers.remove(header::AUTHORIZATION);
            }
            self.client.user.trace(|| Event::Connecting { url: &address.url, headers: &headers });
            let Dialed { mut stream, phases, .. } =
                thread.network.dialer.dial_for(&**self.client.user, &address, false).await?;
            let dialled_us = self.now_us();
            let patience = async {
                match self.connect.options.ready_us {
                    Some(ready_us) => thread.timer().sleep_until(dialled_us + ready_us).await,
                    None => pending().await,
                }
            };
            let request = OpenRequest { address: &address, headers, opening, step: self.connect };
            match carrier::open(&mut stream, request, patience).await? {
                Opened::Open(accepted, answer) => {
                    if let Some(headers) = answer {
                        self.record(Plan::CONNECT_UPGRADE, self.now_us() - dialled_us);
                        self.client.store_cookies(&headers, &address);
                    }
                    self.record_phases(phases);
                    return Ok(OpenStream { stream, carrier: opening.carrier, accepted });
                }
                Opened::Redirect(status, _) if redirects == redirect::MAX_REDIRECTS => {
                    return Err(redirect::too_many(self.address, status).into());
                }
                Opened::Redirect(status, headers) => {
                    self.client.store_cookies(&headers, &address);
                    address = redirect::destination(&address, status, &headers)?;
                    redirects += 1;
                }
            }
        }
    }

    fn record_phases(&self, phases: Phases) {
        for (latency, took) in [
            (Plan::CONNECT_DNS, phases.dns),
            (Plan::CONNECT_TCP, Some(phases.tcp)),
            (Plan::CONNECT_TLS, phases.tls),
        ] {
            took.iter().map(Duration::as_micros).for_each(|us| self.record(latency, us as u64));
        }
    }

    async fn before_connecting(
        &self,
        opening: &Opening,
        Exchange { method, url, body }: Exchange,
    ) -> Outcome<bytes::Bytes> {
        let address = Address { url };
        let mut headers = self.opening_headers(opening, &address)?;
        headers.remove(header::SEC_WEBSOCKET_PROTOCOL);
        let content_type = (!body.is_empty()).then_some("text/plain;charset=UTF-8");
        let request =
            HttpRequest { method: method.clone(), headers, body: Body::bytes(body), content_type };
        let response = self.client.request(&address, request, true).await?;
        let (status, body) = (response.status, response.body()?);
        if status >= 300 {
            let words = format!(
                "{method} {} was answered with {status} {}",
                address.url.path(),
                excerpt(&body)
            );
            return Err(Failure::new(ErrorKind::Handshake, words.trim_end())
                .with_code(status)
                .into());
        }
        Ok(body)
    }

    fn opening_headers(&self, opening: &Opening, to: &Address) -> Outcome<HeaderMap> {
        let mut headers = self.client.headers(&self.connect.headers, self.address, to)?;
        for (name, value) in &opening.headers {
            headers.entry(name).or_insert(header_value(name, value)?);
        }
        carrier::add_headers(opening.carrier, &mut headers, self.address)?;
        Ok(headers)
    }
}
