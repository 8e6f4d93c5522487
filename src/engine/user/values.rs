//! A user's saved values: taking them from replies, and keeping them out of examples.

use hyper::HeaderMap;
use minijinja::Value;

use super::User;
use crate::failure::{Failure, excerpt};
use crate::frame::Frame;
use crate::result::ErrorKind;
use crate::scenario::step::{Save, Source};
use crate::scenario::template::text_of;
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
        if self.group.saved[slot].is_secret {
            self.worker.remember_secret(&text_of(&value));
        }
        self.saved.borrow_mut()[slot] = Some(value);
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
        let mut values = Vec::new();
        for (saved, value) in self.group.saved.iter().zip(self.saved.borrow().iter()) {
            let leaves = value.iter().flat_map(texts_in);
            values.extend(leaves.filter(|leaf| secrets::worth_masking(&saved.name, leaf)));
        }
        if let Some(extras) = self.extras_if_any() {
            let cookies = extras.cookies.borrow();
            let worth = cookies
                .iter_any()
                .filter(|cookie| secrets::worth_masking(cookie.name(), cookie.value()));
            values.extend(worth.map(|cookie| cookie.value().to_owned()));
        }
        if values.is_empty() {
            text.to_owned()
        } else {
            secrets::mask(text, values.iter().map(String::as_str))
        }
    }
}

/// The text of a plain value, or of each one inside a list or a mapping.
fn texts_in(value: &Value) -> Vec<String> {
    use minijinja::value::ValueKind;
    let inner = value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq => inner.flat_map(|item| texts_in(&item)).collect(),
        ValueKind::Map => inner
            .filter_map(|key| value.get_item(&key).ok())
            .flat_map(|field| texts_in(&field))
            .collect(),
        ValueKind::String | ValueKind::Number => vec![text_of(value).into_owned()],
        _ => Vec::new(),
    }
}
