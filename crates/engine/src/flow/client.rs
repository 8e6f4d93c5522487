//! Builds and sends one user's HTTP requests: addresses, headers, cookies, bodies and redirects.
//! Both HTTP steps and `connect` use it.

use std::rc::Rc;

use bytes::Bytes;
use hyper::Method;
use hyper::header::{self, HeaderMap, HeaderValue};
use minijinja::value::ValueKind;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::{Outcome, redirect};
use crate::headers::{add_cookies, header_value};
use crate::trace::Event;
use crate::user::User;
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_scenario::step::{Body, Headers, Http};
use chatstorm_scenario::template::{Input, Scope, Template, text_of};
use chatstorm_transport::http::{self, Request, Response};
use chatstorm_transport::{Address, io_failure};

/// As many as a browser keeps for one site.
const MAX_COOKIES: usize = 180;

pub(crate) struct HttpRequest {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: http::Body,
    /// Used only if `headers` has no content type.
    pub content_type: Option<&'static str>,
}

pub(crate) struct Client<'a> {
    pub user: &'a Rc<User>,
    /// What the request's templates are rendered with.
    pub scope: &'a dyn Scope,
}

impl Client<'_> {
    /// Resolves a step's URL. With several targets, each user always uses the same one.
    pub(crate) fn address(&self, url: &Template) -> Outcome<Rc<Address>> {
        let (text, thread) = (url.url(self.scope)?, &*self.user.thread);
        let more = &thread.shared.plan.more_targets;
        let turn = self.user.id as usize % (more.len() + 1);
        if let Some(known) = thread.network.addresses[turn].borrow().get(&*text) {
            return Ok(known.clone());
        }
        let target =
            if turn == 0 { thread.shared.config.target.as_ref() } else { more.get(turn - 1) };
        let address = Rc::new(Address::resolve(target, &text)?);
        if url.as_constant().is_some() {
            thread.network.addresses[turn].borrow_mut().insert(text.into_owned(), address.clone());
        }
        Ok(address)
    }

    /// The scenario's headers and the user's cookies. `first` is the address that the step named,
    /// and `to` where the server has sent it since, if anywhere.
    pub(crate) fn headers(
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

    /// The group's headers, overridden by the step's own.
    pub(crate) fn given_headers(
        &self,
        own: &Headers,
        first: &Address,
        to: &Address,
    ) -> Outcome<HeaderMap> {
        let is_home = first.is_secure() == to.is_secure() && first.authority() == to.authority();
        let mut headers = HeaderMap::with_capacity(6);
        let is_unsaved = |input: &Input| match input {
            Input::Saved(_) => self.scope.input(input).is_none(),
            Input::Setup => self.user.group.is_setup,
            _ => false,
        };
        for (given, may_wait) in [(&self.user.group.headers, true), (own, false)] {
            for (name, value) in
                given.iter().filter(|it| is_home || redirect::may_leave_origin(&it.0))
            {
                match value.text(self.scope) {
                    // Such as `Authorization`, in the request that logs in.
                    Err(_) if may_wait && value.uses(&is_unsaved) => {}
                    text => _ = headers.insert(name, header_value(name, &text?)?),
                }
            }
        }
        Ok(headers)
    }

    pub(crate) fn store_cookies(&self, headers: &HeaderMap, address: &Address) {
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
            (form.value(self.scope)?, url::form_urlencoded::Serializer::new(String::new()));
        if fields.kind() != ValueKind::Map {
            return Err(Failure::scenario("`form` is not a mapping").into());
        }
        for name in fields.try_iter().into_iter().flatten() {
            let value = fields.get_item(&name).unwrap_or_default();
            let values = chatstorm_scenario::units::list(&value).unwrap_or(vec![value]);
            values
                .iter()
                .for_each(|value| _ = encoded.append_pair(&text_of(&name), &text_of(value)));
        }
        Ok(encoded.finish())
    }

    /// Returns the body, its text if it has any, and its content type.
    pub(crate) async fn body(
        &self,
        body: &Body,
    ) -> Outcome<(http::Body, Bytes, Option<&'static str>)> {
        const JSON: &str = "application/json";
        const BINARY: &str = "application/octet-stream";
        let (text, content_type) = match body {
            Body::None => return Ok((http::Body::bytes(Bytes::new()), Bytes::new(), None)),
            Body::Json(json) => (json.json(self.scope)?.into_owned(), JSON),
            Body::Form(form) => (self.form(form)?, "application/x-www-form-urlencoded"),
            Body::Text(body) => {
                let (text, is_json) = body.payload(self.scope)?;
                (text.into_owned(), if is_json { JSON } else { "text/plain; charset=utf-8" })
            }
            Body::File(name, folder) => {
                let path = folder.join(&*name.text(self.scope)?);
                let file = Box::pin(http::Body::file(&path)).await;
                let file = file.map_err(|error| {
                    io_failure(ErrorKind::Scenario, &path.display().to_string(), &error)
                })?;
                return Ok((file, Bytes::new(), Some(BINARY)));
            }
            Body::RandomBytes(size) => {
                let (size, random) = (
                    size.get(self.scope)?,
                    SmallRng::from_rng(&mut *self.user.random.borrow_mut()),
                );
                return Ok((http::Body::random(size, random), Bytes::new(), Some(BINARY)));
            }
        };
        let text = Bytes::from(text);
        Ok((http::Body::bytes(text.clone()), text, Some(content_type)))
    }

    /// Sends one request, counts its traffic, and stores the cookies of the reply.
    pub(crate) async fn request(
        &self,
        address: &Address,
        HttpRequest { method, mut headers, body, content_type }: HttpRequest,
        keep_body: bool,
    ) -> Result<Response, Failure> {
        let (user, thread) = (self.user, &*self.user.thread);
        if let Some(content_type) = content_type {
            headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        }
        {
            let traffic = &mut thread.recorder.borrow_mut().counts.traffic;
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
        let keep_body = keep_body || thread.shared.tracer.is_some();
        let pool = if user.group.own_http_connections {
            &user.extras().http
        } else {
            &thread.network.http
        };
        let response =
            pool.send(&**user, Request { method, address, headers, body, keep_body }).await?;
        {
            let traffic = &mut thread.recorder.borrow_mut().counts.traffic;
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

    /// Follows redirects, starting from `response`. `text` is the first request's body, which is
    /// not rendered again because it may hold a stamp.
    pub(crate) async fn follow(
        &self,
        step: &Http,
        first: &Address,
        (text, content_type): (Bytes, Option<&'static str>),
        mut response: Response,
        keep_body: bool,
    ) -> Outcome<Response> {
        let (mut address, mut method) = (first.clone(), step.method.clone());
        let mut has_body = !matches!(step.body, Body::None);
        for _ in 0..redirect::MAX_REDIRECTS {
            let status = response.status;
            address = redirect::destination(&address, status, &response.headers)?;
            let becomes_get = status == 303 || status < 303 && method == Method::POST;
            if becomes_get {
                (method, has_body) = (Method::GET, false);
            }
            let body = match &step.body {
                _ if !has_body => http::Body::bytes(Bytes::new()),
                _ if address.url.origin() != first.url.origin() => {
                    let why =
                        "would take the body to another origin; send it there in a step of its own";
                    return Err(redirect::refuse(status, address.url.as_str(), why).into());
                }
                streamed @ (Body::File(..) | Body::RandomBytes(_)) => self.body(streamed).await?.0,
                _ => http::Body::bytes(text.clone()),
            };
            let mut headers = self.headers(&step.headers, first, &address)?;
            if !has_body {
                headers.remove(header::CONTENT_TYPE);
            }
            let request = HttpRequest {
                method: method.clone(),
                headers,
                body,
                content_type: content_type.filter(|_| has_body),
            };
            response = self.request(&address, request, keep_body).await?;
            if !redirect::is_to_follow(step, &response) {
                return Ok(response);
            }
        }
        Err(redirect::too_many(first, response.status).into())
    }
}
