//! HTTP steps, and the URLs and headers that `connect` shares with them.

use hyper::header::HeaderName;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::{Url, form_urlencoded};

use super::{Role, Script, duration};
use crate::import::har::{Entry, Request};
use crate::import::names::{self, looks_like};
use crate::import::replies::set_cookies;
use crate::import::select::Kept;
use crate::import::structured::{MAX_KEY_BYTES, structured};
use crate::import::text::{Text, escape};
use crate::import::timeline::origin;

/// A recorded reply that took longer gets a timeout of its own.
const SLOW_MS: f64 = 5000.0;
/// A larger body is treated as an upload. Kept as text, it would leave no room in the file for
/// other steps.
const MAX_BODY_BYTES: usize = 2 << 20;
const FORM: &str = "application/x-www-form-urlencoded";

/// Whether a header is one that the connection, the cookie jar, the browser's cache or tracing adds
/// by itself.
fn is_automatic(name: &str) -> bool {
    looks_like!(
        "(?x)^(sec-|proxy-|if-(none|modified|range)|upgrade|accept|x-(b3|datadog)-)|^(host|cookie|connection\
         |keep-alive|te|dnt|content-length|transfer-encoding|user-agent|referer|cache-control|pragma\
         |priority|traceparent|tracestate|baggage|sentry-trace)$",
        name
    )
}

fn redirect(Kept { entry, url }: &Kept) -> Option<Url> {
    let location = entry.response.headers.all("location").next()?;
    url.join(location).ok().filter(|_| matches!(entry.response.status, Some(301..=303 | 307 | 308)))
}

impl Script<'_> {
    pub(crate) fn request(&mut self, kept @ Kept { entry, url }: &Kept) {
        let (response, leads_to) = (&entry.response, redirect(kept));
        // If the previous request was redirected here, no new step is needed: its step follows the
        // redirect, to wherever the server sends each user.
        let subject = match self.redirect.take() {
            Some((at, to, subject))
                if at == self.steps_added && to == *url && leads_to.is_none() =>
            {
                self.drafts.last_mut().expect("that step").fields.shift_remove("redirects");
                self.fill_jar(entry);
                subject
            }
            _ => self.add_request(kept),
        };
        self.drafts.last_mut().expect("its step").end_ms = entry.at_ms() + entry.length_ms.max(0.0);
        let saves = self.reply(&subject).is_some_and(|mut reply| {
            reply.headers(&response.headers);
            let text = response.content.text();
            reply.body(&text, serde_json::from_str(&text).ok().as_ref());
            reply.offered > 0
        });
        let leads_to = leads_to.filter(|to| !saves && to.origin() == url.origin());
        self.redirect = leads_to.map(|to| (self.steps_added, to, subject));
    }

    /// Adds a step for the request. Returns its subject, which is the last plain word of its path.
    fn add_request(&mut self, kept @ Kept { entry, url }: &Kept) -> String {
        let (method, response) = (entry.request.method.to_lowercase(), &entry.response);
        let mut step = json!({ &method: self.url(url, &[]) });
        // Only plain words of the path go into the name, which keeps ids and secrets out of it.
        let path = step[&method].as_str().unwrap_or_default().split('?').next().unwrap_or_default();
        let words: Vec<_> =
            path.split('/').filter(|it| looks_like!("^[A-Za-z_-]{1,20}$", it)).collect();
        let subject = words.last().copied().unwrap_or("page").to_owned();
        step["name"] = self.latency(format!("{method}_{}", names::snake(&subject))).into();

        let body = self.body(&entry.request);
        let implied = body.as_ref().map(|(key, _)| match *key {
            "json" => "application/json",
            "form" => FORM,
            _ => "",
        });
        step["headers"] = self.headers(entry, implied);
        body.into_iter().for_each(|(key, body)| step[key] = body);
        step["status"] = response.status.filter(|status| (400..1000).contains(status)).into();
        step["timeout"] =
            (entry.length_ms > SLOW_MS).then(|| duration(2.0 * entry.length_ms)).into();
        step["redirects"] = redirect(kept).map(|_| false).into();
        self.add(entry.at_ms(), Role::Does, step);
        subject
    }

    /// Returns the step's option for the body, such as `json` or `form`, and that option's value.
    fn body(&mut self, request: &Request) -> Option<(&'static str, Value)> {
        let (text, params) = (request.body.text(), &request.body.params);
        let declared =
            request.headers.all("content-type").next().unwrap_or(&request.body.mime_type);
        if text.len() > MAX_BODY_BYTES {
            return Some(("random_bytes", text.len().into()));
        }
        if let Some(json) = structured(&text) {
            return Some(("json", self.values.json("", &json)));
        }
        let mut pairs: Vec<_> = form_urlencoded::parse(text.as_bytes()).into_owned().collect();
        if text.is_empty() {
            pairs.extend(params.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        if declared.starts_with(FORM)
            && !pairs.is_empty()
            && pairs.iter().all(|it| it.0.len() <= MAX_KEY_BYTES)
        {
            let mut form = Map::new();
            for (name, value) in pairs {
                let value = self.values.text(&name, &value).into();
                match form.entry(escape(&name)).or_insert(Value::Null) {
                    field @ Value::Null => *field = value,
                    Value::Array(earlier) => earlier.push(value),
                    field => *field = json!([field, value]),
                }
            }
            return Some(("form", form.into()));
        }
        if !text.is_empty() {
            return Some(("body", self.values.text("", &text).into()));
        }
        // Browsers do not record an uploaded file.
        let length = request.headers.all("content-length").find_map(|it| it.parse::<u64>().ok());
        length.filter(|length| *length > 0).map(|length| ("random_bytes", length.into()))
    }

    /// Writes a URL as a template: a path if it is on the target, and otherwise a path after the
    /// param for its origin.
    pub(crate) fn url(&mut self, url: &Url, dropped_query: &[&str]) -> String {
        let (mut text, origin) = (Text::default(), origin(url));
        if origin != self.timeline.target {
            let name =
                || self.values.namer.fresh(&format!("{}_url", url.host_str().unwrap_or_default()));
            text.expression(self.origins.entry(origin).or_insert_with(name));
        }
        let mut before = "";
        for segment in url.path().split('/').skip(1) {
            text.literal("/");
            match self.values.segment(before, &percent_decode_str(segment).decode_utf8_lossy()) {
                Some(expression) => text.expression(expression.trim_end_matches(" | string")),
                None => text.literal(segment),
            }
            before = segment;
        }
        let mut separator = "?";
        for pair in url.query().into_iter().flat_map(|query| query.split('&')) {
            let (name, value) = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
            if dropped_query.contains(&&*name) {
                continue;
            }
            text.literal(std::mem::replace(&mut separator, "&"));
            let mut inner = Text::default();
            self.values.add(&mut inner, &name, &value);
            match pair.split_once('=').filter(|_| inner.has_expressions()) {
                Some((name, _)) => text.append_encoded(&format!("{name}="), inner),
                None => text.literal(pair),
            }
        }
        text.finish()
    }

    /// Returns the step's headers, or null if it needs none. `implied` is the content type that the
    /// body's option sets by itself.
    pub(crate) fn headers(&mut self, entry: &Entry, implied: Option<&str>) -> Value {
        let mut headers = Map::new();
        let declared = [("content-type", &*entry.request.body.mime_type)];
        for (name, value) in declared.into_iter().chain(entry.request.headers.iter()) {
            let Ok(name) = HeaderName::from_bytes(name.as_bytes()) else { continue };
            let (name, is_type) = (name.as_str(), name == "content-type");
            if is_type && implied.is_none_or(|implied| implied == value) || value.is_empty() {
                headers.shift_remove(name);
            } else if name == "accept" && value.starts_with("text/html,") {
                headers.insert(name.into(), "text/html".into());
            } else if is_type || name == "accept" && value != "*/*" || name == "origin" {
                headers.insert(name.into(), escape(value).into());
            } else if !is_automatic(name) {
                headers.insert(name.into(), self.values.text(name, value).into());
            }
        }
        headers.extend(self.older_cookies(entry).map(|cookies| ("cookie".into(), cookies.into())));
        self.fill_jar(entry);
        if headers.is_empty() { Value::Null } else { headers.into() }
    }

    fn fill_jar(&mut self, entry: &Entry) {
        self.jar.extend(set_cookies(&entry.response.headers).map(|it| it.name().to_owned()));
    }

    /// The credential cookies that were set before the recording began. No reply puts them in a
    /// user's jar, so the step must send them itself.
    fn older_cookies(&mut self, entry: &Entry) -> Option<String> {
        let sent = entry.request.headers.all("cookie").flat_map(|line| line.split(';'));
        let mut kept = Vec::new();
        for (name, value) in sent.filter_map(|cookie| cookie.trim().split_once('=')) {
            if !self.jar.contains(name) && names::is_credential(name, value) {
                kept.push(format!("{}={}", escape(name), self.values.text(name, value)));
            }
        }
        (!kept.is_empty()).then(|| kept.join("; "))
    }
}
