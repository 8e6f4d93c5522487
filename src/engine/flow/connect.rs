//! `connect`: the protocol's own HTTP requests, the connection, and the protocol's handshake.

use std::rc::Rc;
use std::time::Duration;

use hyper::header::{self, HeaderMap, HeaderValue};

use super::http::Outgoing;
use super::{Flow, Outcome, Role};
use crate::engine::connection::{Carried, Connection};
use crate::engine::trace::Event;
use crate::engine::user::Seat;
use crate::failure::{Failure, excerpt};
use crate::protocol::{Exchange, Opening, Protocol};
use crate::result::ErrorKind;
use crate::scenario::Plan;
use crate::scenario::step::{Connect, Step};
use crate::scenario::template::to_json;
use crate::transport::Address;
use crate::transport::http::Body;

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
        let mut opening = self.opening(connect, &address)?;
        let protocol = (self.worker().shared.plan.protocol.open)(&mut opening)?;
        self.announce(step, None, Address { url: opening.url.clone() }.path_and_query().as_bytes());

        let mut opened = None;
        let establish = async {
            let connection = self.establish(step, connect, &address, opening, protocol).await?;
            Outcome::Ok(opened.insert(connection).ready().await?)
        };
        let outcome =
            self.worker().timer.within(self.now_us() + connect.timeout_us, establish).await;
        self.place = None;
        let Some(Ok(ready_us)) = outcome else {
            self.user.close_connections(Some(connect.slot));
            let waiting_for = if opened.is_some() {
                "the protocol's handshake did not finish"
            } else {
                "no connection"
            };
            return Err(match outcome {
                Some(Err(halt)) => halt,
                _ => self.time_out(
                    Some((connect.latency, self.outgoing_us.0)),
                    waiting_for,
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

    fn opening(&self, connect: &Connect, address: &Address) -> Outcome<Opening> {
        let auth = connect.auth.as_ref().map(|auth| auth.value(self)).transpose()?;
        let namespace = connect.namespace.as_ref().map(|name| name.text(self)).transpose()?;
        let memories = self.user.extras_if_any().map(|extras| extras.memories.borrow());
        Ok(Opening {
            subprotocols: connect.subprotocols.get(self)?,
            auth: auth.as_ref().map(to_json),
            namespace: namespace.map(String::from),
            options: connect.options,
            may_resume: self.user.group.reconnect.is_some(),
            memory: memories
                .filter(|_| self.role == Role::Recovery)
                .and_then(|all| all.get(&connect.slot).cloned()),
            ..Opening::new(address.url.clone())
        })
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
        let mut reply = None;
        while let Some(exchange) = protocol.prepare(&mut opening, reply.as_deref())? {
            reply =
                Some(Box::pin(self.before_connecting(connect, first, &opening, exchange)).await?);
        }
        let address = Address { url: opening.url.clone() };
        let headers = self.opening_headers(connect, first, &opening, &address)?;
        self.user.trace(|| Event::Connecting { url: &address.url, headers: &headers });
        let (stream, phases) = self.worker().dialer.dial(&address).await?;
        let dialled_us = self.now_us();
        let carried = Carried::over(stream, &address, headers, opening, connect).await?;
        self.record(Plan::CONNECT_UPGRADE, dialled_us, self.now_us());
        for (latency, took) in [
            (Plan::CONNECT_DNS, phases.dns),
            (Plan::CONNECT_TCP, Some(phases.tcp)),
            (Plan::CONNECT_TLS, phases.tls),
        ] {
            took.iter().map(Duration::as_micros).for_each(|us| self.record(latency, 0, us as u64));
        }
        self.store_cookies(&carried.headers, &address);
        let connection = Connection::open(&self.user, connect, &step.place, carried, protocol);
        // Seated at once, so that a drop right after the handshake is the user's drop.
        self.user.take_seat(connection.clone());
        Ok(connection)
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
            let unfit =
                |_| Failure::scenario(format!("the value for {name} holds a control character"));
            headers
                .entry(name)
                .or_insert(HeaderValue::from_bytes(value.as_bytes()).map_err(unfit)?);
        }
        Ok(headers)
    }
}
