//! `connect`: the protocol's own HTTP requests, the connection, and the protocol's handshake.

use std::future::pending;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::header::{self, HeaderMap};

use super::http::{Outgoing, header_value};
use super::{Flow, Halt, Outcome, Role, redirect};
use crate::engine::connection::{Berth, Carried, Connection, Reached};
use crate::engine::trace::Event;
use crate::engine::user::Seat;
use crate::failure::{Failure, excerpt};
use crate::protocol::{Carrier, Exchange, Opening, Protocol, id_of};
use crate::result::ErrorKind;
use crate::scenario::Plan;
use crate::scenario::step::{Connect, Step};
use crate::scenario::template::to_json;
use crate::transport::http::Body;
use crate::transport::{Address, Dialed, Phases};

/// How far a `connect` has got.
struct Progress {
    /// Whether the URL's path may yet turn out to be a namespace.
    is_path_in_doubt: bool,
    carrier: Carrier,
    is_open: bool,
    /// Time that went into reading the path wrongly, which is not the server's.
    wrong_guess_us: u64,
}

impl Progress {
    fn waiting_for(&self) -> &'static str {
        match self {
            Self { is_path_in_doubt: true, .. } => {
                "no connection (if the URL's path is a namespace, give it as `namespace`)"
            }
            Self { is_open: true, .. } => "the protocol's handshake did not finish",
            Self { carrier: Carrier::EventStream, .. } => {
                "no answer (if the server is silent until its first event, give `ready: 300ms`)"
            }
            _ => "no connection",
        }
    }
}

/// Browsers name the page's origin, which we take to be the server's own. An empty `Origin` in the
/// scenario leaves it out, as other clients do.
fn name_origin(headers: &mut HeaderMap, page: &Address) -> Result<(), Failure> {
    let given_host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let origin = format!("{}://{}", page.url.scheme(), given_host.unwrap_or(page.authority()));
    if headers.entry(header::ORIGIN).or_insert(header_value(&header::ORIGIN, &origin)?).is_empty() {
        headers.remove(header::ORIGIN);
    }
    Ok(())
}

impl Flow {
    pub(super) async fn connect(&mut self, step: &Step, connect: &Connect) -> Outcome {
        self.recovered().await;
        if let Seat::Taken(_) = self.user.seat(connect.slot) {
            return Err(Failure::scenario(
                "this connection is already open; `disconnect` first, or name another with `as`",
            )
            .into());
        }
        let address = self.address(&connect.url)?;
        let known = self.worker().path_is_namespace.borrow().get(&step.place).copied();
        let (opening, protocol) = self.opening(connect, &address, known == Some(true))?;
        self.announce(step, None, Address { url: opening.url.clone() }.path_and_query().as_bytes());

        let mut progress = Progress {
            is_path_in_doubt: opening.path_may_be_namespace && known.is_none(),
            carrier: opening.carrier,
            is_open: false,
            wrong_guess_us: 0,
        };
        let outcome = {
            let reach = pin!(self.reach(step, connect, &address, opening, protocol, &mut progress));
            self.worker().timer.within(self.now_us() + connect.timeout_us, reach).await
        };
        self.place = None;
        self.outgoing_us.0 += progress.wrong_guess_us;
        self.pace.own_us += progress.wrong_guess_us;
        let Some(Ok(ready_us)) = outcome else {
            self.user.close_connections(Some(connect.slot));
            return Err(match outcome {
                Some(Err(halt)) => halt,
                _ => self.time_out(
                    Some((connect.latency, self.outgoing_us.0)),
                    progress.waiting_for(),
                    connect.timeout_us,
                ),
            });
        };
        self.worker().recorder.borrow_mut().part.traffic.connections += 1;
        self.record(connect.latency, self.outgoing_us.0, ready_us);
        if self.locals.round.is_some() && !self.rare().opened.contains(&connect.slot) {
            self.rare().opened.push(connect.slot);
        }
        self.resume(ready_us);
        Ok(())
    }

    fn opening(
        &self,
        connect: &Connect,
        address: &Address,
        takes_path_as_namespace: bool,
    ) -> Outcome<(Opening, Box<dyn Protocol>)> {
        let auth = connect.auth.as_ref().map(|auth| auth.value(self)).transpose()?;
        let namespace = connect.namespace.as_ref().map(|name| name.text(self)).transpose()?;
        let memories = self.user.extras_if_any().map(|extras| extras.memories.borrow());
        let mut opening = Opening {
            subprotocols: connect.subprotocols.get(self)?,
            auth: auth.as_ref().map(to_json),
            namespace: namespace.map(String::from),
            takes_path_as_namespace,
            options: connect.options,
            may_resume: self.user.group.reconnect.is_some(),
            memory: memories
                .filter(|_| self.role == Role::Recovery)
                .and_then(|all| all.get(&connect.slot).cloned()),
            ..Opening::new(address.url.clone())
        };
        let protocol = (self.worker().shared.plan.protocol.open)(&mut opening)?;
        Ok((opening, protocol))
    }

    /// Returns when the protocol's handshake was done. Where no server answers at a path that may
    /// be a namespace, it tries that reading too, and the worker keeps to the one that worked.
    async fn reach(
        &self,
        step: &Step,
        connect: &Connect,
        address: &Address,
        opening: Opening,
        protocol: Box<dyn Protocol>,
        progress: &mut Progress,
    ) -> Outcome<u64> {
        let (started_us, was_in_doubt) = (self.now_us(), progress.is_path_in_doubt);
        let outcome = self.establish(step, connect, address, opening, protocol).await;
        let (connection, is_namespace) = match outcome {
            Err(Halt::Failed(failure)) if was_in_doubt && failure.kind == ErrorKind::Handshake => {
                let wrong_guess_us = self.now_us() - started_us;
                let (opening, protocol) = self.opening(connect, address, true)?;
                let again = Box::pin(self.establish(step, connect, address, opening, protocol));
                let connection = again.await.map_err(|_| Halt::Failed(failure))?;
                (progress.wrong_guess_us, progress.is_path_in_doubt) = (wrong_guess_us, false);
                (connection, true)
            }
            outcome => (outcome?, false),
        };
        // Seated at once, so that a drop right after the handshake is the user's drop.
        self.user.take_seat(connection.clone());
        progress.is_open = true;
        let ready_us = connection.ready().await?;
        if was_in_doubt {
            self.worker().path_is_namespace.borrow_mut().insert(step.place.clone(), is_namespace);
        }
        Ok(ready_us)
    }

    /// `first` is the address that the step named, from which the protocol may be sent elsewhere.
    async fn establish(
        &self,
        step: &Step,
        connect: &Connect,
        first: &Address,
        mut opening: Opening,
        mut protocol: Box<dyn Protocol>,
    ) -> Outcome<Rc<Connection>> {
        let (user, place) = (&self.user, &step.place);
        let berth = self.berth(connect, first, &opening)?;
        if let Some(berth) = berth
            && let Some(socket) = self.socket_with_room_for(berth)
            && let Some(halves) = protocol.split()
        {
            return Ok(socket.take_guest(berth, connect, place, halves.guest));
        }
        let mut reply = None;
        while let Some(exchange) = protocol.prepare(&mut opening, reply.as_deref())? {
            reply =
                Some(Box::pin(self.before_connecting(connect, first, &opening, exchange)).await?);
        }
        let carried = self.open_transport(connect, first, &opening).await?;
        let Some((berth, halves)) = berth.and_then(|berth| Some((berth, protocol.split()?))) else {
            return Ok(Connection::open(user, connect, place, carried, protocol));
        };
        let socket = Connection::open(user, connect, place, carried, halves.socket);
        socket.share(berth);
        Ok(socket.take_guest(berth, connect, place, halves.guest))
    }

    /// None where the connection could never share a socket.
    fn berth(&self, connect: &Connect, to: &Address, opening: &Opening) -> Outcome<Option<Berth>> {
        let Some(name) = opening.namespace.as_ref().filter(|_| self.user.group.connections > 1)
        else {
            return Ok(None);
        };
        let headers = self.given_headers(&connect.headers, to, to)?;
        let mut headers: Vec<_> = headers.iter().map(id_of).collect();
        headers.sort_unstable();
        // `polling` says only how the socket starts.
        let options = (connect.options.max_frame_bytes, connect.deflate);
        let socket = id_of((&opening.url, headers, &opening.subprotocols, options));
        Ok(Some(Berth { socket, namespace: id_of(name) }))
    }

    fn socket_with_room_for(&self, berth: Berth) -> Option<Rc<Connection>> {
        let connections = self.user.connections(None);
        connections.iter().filter_map(|it| it.shared_socket()).find(|it| it.has_room_for(berth))
    }

    /// Opens the WebSocket or the event stream. As in a browser, only the latter follows redirects.
    async fn open_transport(
        &self,
        connect: &Connect,
        first: &Address,
        opening: &Opening,
    ) -> Outcome<Carried> {
        let (worker, mut redirects) = (self.worker(), 0);
        let mut address = Address { url: opening.url.clone() };
        loop {
            let mut headers = self.opening_headers(connect, first, opening, &address)?;
            if redirects > 0 && address.url.origin() != first.url.origin() {
                headers.remove(header::AUTHORIZATION);
            }
            self.user.trace(|| Event::Connecting { url: &address.url, headers: &headers });
            let Dialed { stream, phases, .. } =
                worker.dialer.dial_for(&*self.user, &address, false).await?;
            let dialled_us = self.now_us();
            let patience = async {
                match connect.options.ready_us {
                    Some(ready_us) => worker.timer.sleep_until(dialled_us + ready_us).await,
                    None => pending().await,
                }
            };
            match Carried::over(stream, &address, headers, opening, connect, patience).await? {
                Reached::Open(carried, answer) => {
                    if let Some(headers) = answer {
                        self.record(Plan::CONNECT_UPGRADE, dialled_us, self.now_us());
                        self.store_cookies(&headers, &address);
                    }
                    self.record_phases(phases);
                    return Ok(carried);
                }
                Reached::Redirect(status, _) if redirects == redirect::MAX_REDIRECTS => {
                    return Err(redirect::too_many(first, status).into());
                }
                Reached::Redirect(status, headers) => {
                    self.store_cookies(&headers, &address);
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
            took.iter().map(Duration::as_micros).for_each(|us| self.record(latency, 0, us as u64));
        }
    }

    async fn before_connecting(
        &self,
        connect: &Connect,
        first: &Address,
        opening: &Opening,
        Exchange { method, url, body }: Exchange,
    ) -> Outcome<bytes::Bytes> {
        let address = Address { url };
        let mut headers = self.opening_headers(connect, first, opening, &address)?;
        headers.remove(header::SEC_WEBSOCKET_PROTOCOL);
        let content_type = (!body.is_empty()).then_some("text/plain;charset=UTF-8");
        let outgoing =
            Outgoing { method: method.clone(), headers, body: Body::bytes(body), content_type };
        let response = self.request(&address, outgoing, true).await?;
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

    fn opening_headers(
        &self,
        connect: &Connect,
        first: &Address,
        opening: &Opening,
        to: &Address,
    ) -> Outcome<HeaderMap> {
        let mut headers = self.headers(&connect.headers, first, to)?;
        for (name, value) in &opening.headers {
            headers.entry(name).or_insert(header_value(name, value)?);
        }
        if opening.carrier == Carrier::WebSocket {
            name_origin(&mut headers, first)?;
        }
        Ok(headers)
    }
}
