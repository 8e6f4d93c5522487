//! A user's saved values: taking them from replies, and keeping them out of examples.

use cookie_store::RawCookie;
use hyper::HeaderMap;
use hyper::header::SET_COOKIE;
use minijinja::Value;
use percent_encoding::percent_decode_str;

use super::User;
use crate::engine::trace::Event;
use crate::failure::{Failure, excerpt};
use crate::frame::Frame;
use crate::result::ErrorKind;
use crate::scenario::plan::Saved;
use crate::scenario::step::{Save, Source};
use crate::scenario::template::texts_in;
use crate::secrets;

fn extract(source: &Source, frame: &Frame, headers: Option<&HeaderMap>) -> Option<Value> {
    let text = |bytes| Value::from(String::from_utf8_lossy(bytes));
    match source {
        Source::Path(path) => {
            let found = path.select(frame.json()?);
            let mut values =
                found.iter().filter_map(|json| serde_json::from_str::<Value>(json).ok());
            if path.is_singular() { values.next() } else { Some(values.collect::<Vec<_>>().into()) }
        }
        Source::Header(name) => headers?.get(name).map(|value| text(value.as_bytes())),
        Source::Cookie(name) => headers?.get_all(SET_COOKIE).iter().rev().find_map(|line| {
            let cookie = RawCookie::parse(str::from_utf8(line.as_bytes()).ok()?).ok()?;
            let value = percent_decode_str(cookie.value_trimmed()).decode_utf8_lossy();
            (cookie.name() == name).then(|| value.into())
        }),
        Source::Regex(regex) => regex
            .captures(frame.bytes)
            .and_then(|found| found.get(1).or(found.get(0)))
            .map(|it| text(it.as_bytes())),
    }
}

impl User {
    pub fn saved(&self, slot: usize) -> Option<Value> {
        self.saved.borrow()[slot].clone()
    }

    pub fn set(&self, slot: usize, value: Value) {
        let Saved { name, is_secret, .. } = &self.group.saved[slot];
        // A plain number, such as an id, would mask every count and time that it happens to be in.
        if *is_secret || !value.is_number() {
            let worth = |text: &String| {
                secrets::worth_masking(name, text) && (*is_secret || text.parse::<f64>().is_err())
            };
            self.worker.remember_saved(*is_secret, || {
                texts_in(&value).into_iter().filter(worth).collect()
            });
        }
        self.trace(|| Event::Saved { name: &self.group.saved[slot].name, value: &value });
        self.saved.borrow_mut()[slot] = Some(value);
    }

    /// What these steps would save from a frame under a secret's name.
    pub fn secrets_in(
        &self,
        saves: &[&Save],
        frame: &Frame,
        headers: Option<&HeaderMap>,
    ) -> Vec<String> {
        let secret = saves.iter().filter(|save| self.group.saved[save.slot].is_secret);
        let values = secret.filter_map(|save| extract(&save.from, frame, headers));
        values.flat_map(|value| texts_in(&value)).collect()
    }

    /// Saves all that is there, so that it is masked, and fails on the first that is not.
    pub fn save(
        &self,
        saves: &[Save],
        frame: &Frame,
        headers: Option<&HeaderMap>,
    ) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for Save { slot, from, default } in saves {
            match extract(from, frame, headers).or_else(|| default.clone()) {
                Some(value) => self.set(*slot, value),
                None if outcome.is_ok() => {
                    let (name, reply) = (&self.group.saved[*slot].name, excerpt(frame.bytes));
                    outcome = Err(Failure::new(
                        ErrorKind::Check,
                        format!("nothing to save as `{name}` in: {reply}"),
                    ));
                }
                None => {}
            }
        }
        outcome
    }

    /// Hides this user's saved values and cookies in text that may become an example. What every
    /// user shares is masked at the end of the run.
    pub fn mask(&self, text: &str) -> String {
        let values = self.private_values(|_| true);
        if values.is_empty() {
            text.to_owned()
        } else {
            secrets::mask(text, values.iter().map(String::as_str))
        }
    }

    /// Its cookies, and the saved values that are `chosen`.
    pub fn private_values(&self, chosen: fn(&Saved) -> bool) -> Vec<String> {
        let mut values = Vec::new();
        for (saved, value) in self.group.saved.iter().zip(self.saved.borrow().iter()) {
            let leaves = value.iter().filter(|_| chosen(saved)).flat_map(texts_in);
            values.extend(leaves.filter(|leaf| secrets::worth_masking(&saved.name, leaf)));
        }
        if let Some(extras) = self.extras_if_any() {
            let cookies = extras.cookies.borrow();
            let worth = cookies
                .iter_any()
                .filter(|cookie| secrets::worth_masking(cookie.name(), cookie.value()));
            values.extend(worth.map(|cookie| cookie.value().to_owned()));
        }
        values
    }
}
