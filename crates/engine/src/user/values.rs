//! A user's saved values: taking them from replies, and keeping them out of examples.

use cookie_store::{CookieStore, RawCookie};
use hyper::HeaderMap;
use hyper::header::SET_COOKIE;
use minijinja::Value;
use percent_encoding::percent_decode_str;
use url::Url;

use super::User;
use crate::trace::Event;
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::Frame;
use chatstorm_scenario::plan::Saved;
use chatstorm_scenario::step::{Save, Slot, Source};
use chatstorm_scenario::template::{Packed, from_json};
use chatstorm_secrets::{self as secrets, Private, is_secret_name, looks_random};

const LEAST_PRIVATE_NUMBER: i64 = 100_000_000;
/// How many of its former cookies a user goes on masking.
const MAX_FORMER_COOKIES: usize = 4;
/// A longer cookie is masked only in its own user's examples, which bounds a thread's memory.
const MAX_SHARED_COOKIE_BYTES: usize = 1024;

/// Text where it is UTF-8, and otherwise the bytes as they came.
fn text_or_bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| Value::from_bytes(bytes.to_vec()), Value::from)
}

fn is_short_number(value: &Value) -> bool {
    value.is_number() && *value < Value::from(LEAST_PRIVATE_NUMBER)
}

fn cookie_value(cookie: &RawCookie) -> Value {
    text_or_bytes(&Vec::from_iter(percent_decode_str(cookie.value_trimmed())))
}

fn cookies_set_by(headers: &HeaderMap) -> impl Iterator<Item = RawCookie<'_>> {
    let lines = headers.get_all(SET_COOKIE).iter();
    lines.filter_map(|line| RawCookie::parse(str::from_utf8(line.as_bytes()).ok()?).ok())
}

fn extract(source: &Source, frame: &Frame, headers: Option<&HeaderMap>) -> Option<Value> {
    match source {
        // Of several lines of JSON the last one counts, as if each had come alone.
        Source::Path(path) if path.is_singular() => from_json(path.last(frame.json()?)?),
        Source::Path(path) => Packed::selected(path, frame.json()?),
        Source::Header(name) => headers?.get(name).map(|value| text_or_bytes(value.as_bytes())),
        Source::Cookie(name) => cookies_set_by(headers?)
            .filter(|it| it.name() == name)
            .last()
            .map(|it| cookie_value(&it)),
        Source::Regex(regex) => regex
            .captures(frame.bytes)
            .and_then(|found| found.get(1).or(found.get(0)))
            .map(|it| text_or_bytes(it.as_bytes())),
    }
}

/// Finds a cookie by name. Among several it prefers one that would be sent to `url`, and then the
/// one with the longest path.
fn from_jar(jar: &CookieStore, name: &str, url: Option<&Url>) -> Option<Value> {
    let named = jar.iter_unexpired().filter(|cookie| cookie.name() == name);
    let best = named.max_by_key(|cookie| {
        let fit = url.map(|url| (cookie.matches(url), cookie.domain.matches(url)));
        (fit, cookie.path.len())
    });
    best.map(|cookie| cookie_value(cookie))
}

impl User {
    /// Under a device, what that device saved comes first.
    pub(crate) fn saved(&self, slot: usize, device: Option<Slot>) -> Option<Value> {
        let own = || self.extras_if_any()?.device_values.borrow().get(&(device?, slot)).cloned();
        own().or_else(|| self.saved.borrow()[slot].clone())
    }

    /// A value that is saved under no device replaces those of all devices.
    pub(crate) fn set(&self, slot: usize, device: Option<Slot>, value: Value) {
        let Saved { name, is_secret, .. } = &self.group.saved[slot];
        // A short number, such as an id, would mask every count and time that it happens to be in.
        let is_no_id = |packed: &String| {
            let Private { text, is_credential } = Private::unpacked(packed);
            let is_short = |number: f64| number < LEAST_PRIVATE_NUMBER as f64;
            is_credential || !text.parse().is_ok_and(is_short)
        };
        let private =
            || secrets::values_in(&value, *is_secret).into_iter().filter(is_no_id).collect();
        if *is_secret || !is_short_number(&value) {
            self.thread.saved_values.remember(*is_secret, private);
        }
        if self.group.is_setup {
            self.thread.shared.config.setup.set(name, value.clone(), private());
        }
        self.trace(|| Event::Saved { name, value: &value });
        if let Some(device) = device {
            self.extras().device_values.borrow_mut().insert((device, slot), value.clone());
        } else if let Some(extras) = self.extras_if_any() {
            extras.device_values.borrow_mut().retain(|(_, its), _| *its != slot);
        }
        self.saved.borrow_mut()[slot] = Some(value);
    }

    /// Leaves unmasked the saved values that a failed `assert` quotes, unless they are named like a
    /// secret or look like one.
    pub(crate) fn show_values_in(&self, text: &str) {
        let is_plain = |packed: &String| {
            let value = Private::unpacked(packed);
            !value.is_credential
                && text.contains(value.text)
                && !looks_random(value.text.as_bytes())
        };
        let saved = self
            .saved_values(|_| true)
            .into_iter()
            .chain(self.thread.shared.config.setup.private());
        self.thread.saved_values.show(saved.filter(is_plain));
    }

    /// What these steps would save from a frame under a secret's name.
    pub(crate) fn secrets_in(
        &self,
        saves: &[&Save],
        frame: &Frame,
        headers: Option<&HeaderMap>,
    ) -> Vec<String> {
        let secret = saves.iter().filter(|save| self.group.saved[save.slot].is_secret);
        let mut found = Vec::new();
        frame.each_message(|frame| {
            let values = secret.clone().filter_map(|save| extract(&save.from, frame, headers));
            found.extend(values.flat_map(|value| secrets::values_in(&value, true)));
        });
        found
    }

    /// Saves every value that is found, so that each is masked, and reports the first one that is
    /// missing. `reply` has the headers of an HTTP reply, and the URL that the step asked for.
    pub(crate) fn save(
        &self,
        saves: &[Save],
        device: Option<Slot>,
        frame: &Frame,
        reply: Option<(&HeaderMap, &Url)>,
    ) -> Result<(), Failure> {
        let (mut outcome, (headers, url)) = (Ok(()), reply.unzip());
        for Save { slot, from, default } in saves {
            let kept = || match from {
                Source::Cookie(name) => {
                    from_jar(&self.extras_if_any()?.cookies.borrow(), name, url)
                }
                _ => None,
            };
            match extract(from, frame, headers).or_else(kept).or_else(|| default.clone()) {
                Some(value) => self.set(*slot, device, value),
                None if outcome.is_ok() => {
                    let name = &self.group.saved[*slot].name;
                    let why = match from {
                        Source::Cookie(cookie) => {
                            format!("as `{name}`: there is no cookie `{cookie}`")
                        }
                        Source::Header(header) => {
                            format!("as `{name}`: the reply has no header `{header}`")
                        }
                        _ => format!("as `{name}` in: {}", excerpt(frame.bytes)),
                    };
                    outcome = Err(Failure::new(ErrorKind::Check, format!("nothing to save {why}")));
                }
                None => {}
            }
        }
        outcome
    }

    /// Call it before a reply's cookies are stored. A server that ends a session may name it in
    /// the same reply, so the value that is replaced stays masked.
    pub(crate) fn remember_cookies(&self, headers: &HeaderMap) {
        for new in cookies_set_by(headers) {
            self.thread.saved_values.remember(false, || {
                let value = Private {
                    text: new.value_trimmed(),
                    is_credential: is_secret_name(new.name()),
                };
                let fits = value.text.len() <= MAX_SHARED_COOKIE_BYTES;
                Vec::from_iter(
                    (fits && looks_random(value.text.as_bytes())).then(|| value.packed()),
                )
            });
            let extras = self.extras();
            let (jar, mut former) = (extras.cookies.borrow(), extras.former_cookies.borrow_mut());
            let old =
                jar.iter_any().filter(|old| old.name() == new.name() && old.value() != new.value());
            former.extend(old.filter_map(|old| private_cookie(old)));
            let surplus = former.len().saturating_sub(MAX_FORMER_COOKIES);
            former.drain(..surplus);
        }
    }

    /// Hides this user's saved values and cookies in text that may become an example. What every
    /// user shares is masked at the end of the run.
    pub(crate) fn mask(&self, text: &str) -> String {
        let mut values = self.private_values(|_| true);
        values.retain(|value| !self.thread.saved_values.is_shown(value));
        if values.is_empty() {
            text.to_owned()
        } else {
            secrets::mask(text, values.iter().map(String::as_str))
        }
    }

    fn saved_values(&self, chosen: fn(&Saved) -> bool) -> Vec<String> {
        let of_devices = self.extras_if_any().map(|extras| extras.device_values.borrow());
        let of_devices =
            of_devices.iter().flat_map(|it| it.iter()).map(|((_, slot), it)| (*slot, it));
        let own = self.saved.borrow();
        let all = own.iter().enumerate().filter_map(|(slot, it)| Some((slot, it.as_ref()?)));
        let all = all.chain(of_devices).map(|(slot, value)| (&self.group.saved[slot], value));
        let all = all.filter(|(saved, _)| chosen(saved));
        all.flat_map(|(saved, value)| secrets::values_in(value, saved.is_secret)).collect()
    }

    /// The user's cookies and its `chosen` saved values, each [packed](Private::packed).
    pub(crate) fn private_values(&self, chosen: fn(&Saved) -> bool) -> Vec<String> {
        let mut values = self.saved_values(chosen);
        if let Some(extras) = self.extras_if_any() {
            values.extend(extras.cookies.borrow().iter_any().filter_map(|it| private_cookie(it)));
            values.extend(extras.former_cookies.borrow().iter().cloned());
        }
        values
    }
}

/// A session's cookie may have any name, so each that is not very short counts as a credential.
fn private_cookie(cookie: &RawCookie) -> Option<String> {
    let text = cookie.value_trimmed();
    let value = Private { text, is_credential: is_secret_name(cookie.name()) };
    value.is_worth_masking().then(|| text.to_owned())
}
