//! HTTP steps, and the addresses, headers and cookies that `connect` shares with them.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use minijinja::value::ValueKind;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::{Flow, Outcome, redirect};
use crate::engine::trace::Event;
use crate::engine::user::{Route, User};
use crate::failure::{Failure, excerpt};
use crate::frame::Frame;
use crate::result::ErrorKind;
use crate::scenario::step::{Body, Headers, Http, Step};
use crate::scenario::template::{Template, text_of};
use crate::transport::http::{self, Request, Response};
use crate::transport::{Address, Caller, Dialer, io_failure};

/// As many as a browser keeps for one site.
const MAX_COOKIES: usize = 180;

pub struct Outgoing {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: http::Body,
    /// For where `headers` name none.
    pub content_type: Option<&'static str>,
}

impl Caller for User {
    fn dialer(&self) -> &Dialer {
        &self.worker.dialer
    }

    /// Its place among the users of its target.
    fn turn(&self) -> usize {
        self.id as usize / (self.worker.shared.plan.more_targets.len() + 1)
    }

    fn pause(&self, length: Duration) -> impl Future<Output = ()> {
        self.worker.timer.sleep_until(self.worker.clock.now_us() + length.as_micros() as u64)
    }
}

pub fn header_value(name: &HeaderName, text: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        Failure::scenario(format!(
            "the value of the header {name} holds a line break or a control character"
        ))
    })
}

/// Adds the stored cookies to the scenario's own, but none of a name that the scenario gives.
fn add_cookies<'a>(
    headers: &mut HeaderMap,
    stored: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<(), Failure> {
    let given = headers.get(header::COOKIE).map(|given| String::from_utf8_lossy(given.as_bytes()));
    let given = given.as_deref().unwrap_or_default();
    let is_given = |name: &str| {
        given.split(';').filter_map(|pair| pair.split_once('=')).any(|(its, _)| its.trim() == name)
    };
    let added: Vec<String> = stored
        .filter(|(name, _)| !is_given(name))
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    if !added.is_empty() {
        let separator = if given.is_empty() { "" } else { "; " };
        let all = format!("{given}{separator}{}", added.join("; "));
        headers.insert(header::COOKIE, header_value(&header::COOKIE, &all)?);
    }
    Ok(())
}

impl Flow {
    /// With several targets, each user keeps to one.
    pub(super) fn address(&self, url: &Template) -> Outcome<Rc<Address>> {
        let (text, worker) = (url.url(self)?, self.worker());
        let more = &worker.shared.plan.more_targets;
        let turn = self.user.id as usize % (more.len() + 1);
        if let Some(known) = worker.addresses[turn].borrow().get(&*text) {
            return Ok(known.clone());
        }
        let target =
            if turn == 0 { worker.shared.setup.target.as_ref() } else { more.get(turn - 1) };
        let address = Rc::new(Address::resolve(target, &text)?);
        if url.as_constant().is_some() {
            worker.addresses[turn].borrow_mut().insert(text.into_owned(), address.clone());
        }
        Ok(address)
    }

    /// The scenario's headers and the user's cookies. `first` is the address that the step named,
    /// and `to` where the server has sent it since, if anywhere.
    pub(super) fn headers(
        &self,
        own: &Headers,
        first: &Address,
        to: &Address,
    ) -> Outcome<HeaderMap> {
        let mut headers = self.given_headers(own, first, to)?;
        if let Some(extras) = self.user.extras_if_any()
            && !redirect::is_another_service(&first.url, &to.url)
        {
            add_cookies(&mut headers, extras.cookies.borrow().get_request_values(&to.url))?;
        }
        Ok(headers)
    }

    /// The group's headers, and the step's over them.
    pub(super) fn given_headers(
        &self,
        own: &Headers,
        first: &Address,
        to: &Address,
    ) -> Outcome<HeaderMap> {
        let is_home = first.is_secure() == to.is_secure() && first.authority() == to.authority();
        let mut headers = HeaderMap::with_capacity(6);
        let given = self.user.group.headers.iter().chain(own);
        for (name, value) in given.filter(|(name, _)| is_home || redirect::may_leave_origin(name)) {
            headers.insert(name, header_value(name, &value.text(self)?)?);
        }
        Ok(headers)
    }

    pub(super) fn store_cookies(&self, headers: &HeaderMap, address: &Address) {
        self.user.remember_cookies(headers);
        let cookies = headers.get_all(header::SET_COOKIE).into_iter();
        for cookie in cookies.filter_map(|cookie| str::from_utf8(cookie.as_bytes()).ok()) {
            // As in a browser, a cookie that is malformed or for another site is ignored.
            let Ok(cookie) = cookie_store::Cookie::parse(cookie.to_owned(), &address.url) else {
                continue;
            };
            let mut jar = self.user.extras().cookies.borrow_mut();
            if jar.iter_unexpired().count() < MAX_COOKIES
                || jar.contains_any(&String::from(&cookie.domain), &cookie.path, cookie.name())
            {
                let _ = jar.insert(cookie, &address.url);
            }
        }
    }

    fn form(&self, form: &Template) -> Outcome<String> {
        let (fields, mut encoded) =
            (form.value(self)?, url::form_urlencoded::Serializer::new(String::new()));
        if fields.kind() != ValueKind::Map {
            return Err(Failure::scenario("`form` is not a mapping").into());
        }
        for name in fields.try_iter().into_iter().flatten() {
            let value = fields.get_item(&name).unwrap_or_default();
            let values = crate::scenario::units::list(&value).unwrap_or(vec![value]);
            values
                .iter()
                .for_each(|value| _ = encoded.append_pair(&text_of(&name), &text_of(value)));
        }
        Ok(encoded.finish())
    }

    /// The body, its text if it has any, and its type.
    pub(super) async fn body(
        &self,
        body: &Body,
    ) -> Outcome<(http::Body, Bytes, Option<&'static str>)> {
        const JSON: &str = "application/json";
        const BINARY: &str = "application/octet-stream";
        let (text, content_type) = match body {
            Body::None => return Ok((http::Body::bytes(Bytes::new()), Bytes::new(), None)),
            Body::Json(json) => (json.json(self)?.into_owned(), JSON),
            Body::Form(form) => (self.form(form)?, "application/x-www-form-urlencoded"),
            Body::Text(body) => {
                let (text, is_json) = body.payload(self)?;
                (text.into_owned(), if is_json { JSON } else { "text/plain; charset=utf-8" })
            }
            Body::File(name, folder) => {
                let path = folder.join(&*name.text(self)?);
                let file = Box::pin(http::Body::file(&path)).await;
                let file = file.map_err(|error| {
                    io_failure(ErrorKind::Scenario, &path.display().to_string(), &error)
                })?;
                return Ok((file, Bytes::new(), Some(BINARY)));
            }
            Body::RandomBytes(size) => {
                let (size, random) =
                    (size.get(self)?, SmallRng::from_rng(&mut *self.user.random.borrow_mut()));
                return Ok((http::Body::random(size, random), Bytes::new(), Some(BINARY)));
            }
        };
        let text = Bytes::from(text);
        Ok((http::Body::bytes(text.clone()), text, Some(content_type)))
    }

    /// One request and its reply, counted, and with its cookies kept.
    pub(super) async fn request(
        &self,
        address: &Address,
        Outgoing { method, mut headers, body, content_type }: Outgoing,
        keep_body: bool,
    ) -> Result<Response, Failure> {
        let (user, worker) = (&self.user, self.worker());
        if let Some(content_type) = content_type {
            headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        }
        {
            let traffic = &mut worker.recorder.borrow_mut().part.traffic;
            traffic.requests += 1;
            traffic.bytes_out += body.length;
        }
        let url = &address.url;
        user.trace(|| Event::Request {
            method: &method,
            url,
            headers: &headers,
            body: body.in_memory(),
        });
        let keep_body = keep_body || worker.tracer.is_some();
        let pool = if user.group.own_http_connections { &user.extras().http } else { &worker.http };
        let response =
            pool.send(&**user, Request { method, address, headers, body, keep_body }).await?;
        {
            let traffic = &mut worker.recorder.borrow_mut().part.traffic;
            traffic.requests += u64::from(response.resends);
            traffic.bytes_in += response.body_length;
        }
        self.store_cookies(&response.headers, address);
        user.trace(|| Event::Reply {
            status: response.status,
            headers: &response.headers,
            body: response.body().unwrap_or_default(),
        });
        Ok(response)
    }

    pub(super) async fn http(&mut self, step: &Step, http: &Http) -> Outcome {
        // The body comes first: it may wait for a file, and a stamp in the URL must not.
        let (body, text, content_type) = self.body(&http.body).await?;
        let address = self.address(&http.url)?;
        let headers = self.headers(&http.headers, &address, &address)?;
        self.announce(
            step,
            None,
            if text.is_empty() { address.path_and_query().as_bytes() } else { &text },
        );

        let (user, reply) = (&self.user, &http.reply);
        let worker = &*user.worker;
        let keep_body = http.audit.is_some()
            || reply.check.is_some()
            || !reply.save.is_empty()
            || self.locals.sought.is_some();
        let exchange = async {
            let outgoing = Outgoing { method: http.method.clone(), headers, body, content_type };
            let response = self.request(&address, outgoing, keep_body).await?;
            if !redirect::is_to_follow(http, &response) {
                return Ok(response);
            }
            Box::pin(self.follow(http, &address, (text, content_type), response, keep_body)).await
        };
        // Pinned here, so that this large future is not copied about.
        let response =
            worker.timer.within(self.outgoing_us.1 + http.timeout_us, pin!(exchange)).await;
        let what = || format!("{} {}", http.method, address.url.path());
        let Some(response) = response else {
            let latency = reply.latency.map(|latency| (latency, self.outgoing_us.0));
            return Err(self.time_out(
                latency,
                format!("{}: no whole reply", what()),
                http.timeout_us,
            ));
        };
        let (response, at_us) = (response?, worker.clock.now_us());

        let status = response.status;
        if if http.statuses.is_empty() { status >= 400 } else { !http.statuses.contains(&status) } {
            let body = excerpt(&response.body().unwrap_or_default());
            let words = format!("{} was answered with {status} {body}", what());
            return Err(Failure::new(ErrorKind::Status, words.trim_end()).with_code(status).into());
        }
        let body = if keep_body { response.body()? } else { Bytes::new() };
        let frame = Frame::bare(&body);
        if let Some(source) = http.audit {
            user.receive(&frame, Route { from: http.on, is_reply: true, source, at_us });
        }
        if user.group.connections == 0 {
            self.place = None;
        }
        self.accept(
            reply,
            &frame,
            Some((&response.headers, &address.url)),
            self.outgoing_us.0,
            at_us,
        )
    }
}
