//! Formats a user's events as lines that are safe for a terminal and hold no secret.

use std::sync::Mutex;

use hyper::HeaderMap;
use indexmap::IndexSet;

use chatstorm_core::format;
use chatstorm_engine::{Event, Trace};
use chatstorm_protocol::{Payload, Request};
use chatstorm_report::visible;
use chatstorm_scenario::Plan;
use chatstorm_scenario::plan::Secrets;
use chatstorm_scenario::template::to_json;
use chatstorm_secrets::{MASK, is_secret_name};

const MAX_CHARS: usize = 1000;
const ROUTINE: [&str; 5] =
    ["date", "connection", "keep-alive", "content-length", "transfer-encoding"];

pub struct Lines {
    /// The secrets to mask: the plan's, and those of every user so far, since one user's secret may
    /// reach another. None with `--show-secrets`.
    secrets: Option<(Secrets, Mutex<IndexSet<String>>)>,
    whole: bool,
    name_width: usize,
}

impl Lines {
    pub fn new(plan: &Plan, show_secrets: bool, whole: bool) -> Self {
        let widths = plan.groups.iter().map(|it| format!("{}#{}", it.name, it.users).len());
        Self {
            secrets: (!show_secrets).then(|| (plan.secrets.clone(), Mutex::default())),
            name_width: widths.max().unwrap_or(0),
            whole,
        }
    }

    pub fn of(&self, Trace { at_us, group, user_index, event, secrets }: Trace) -> Vec<String> {
        if let Some((_, seen)) = &self.secrets {
            seen.lock().expect("never poisoned").extend(secrets);
        }
        let (seconds, width) = (at_us as f64 / 1e6, self.name_width);
        let user = visible(&format!("{group}#{user_index}"));
        let line = |(sign, text): (&str, String)| {
            format!("{seconds:7.3} {user:width$} {sign}{}", self.fit(&text))
        };
        self.describe(event, group).into_iter().map(line).collect()
    }

    fn describe(&self, event: Event, group: &str) -> Vec<(&'static str, String)> {
        let step = |place: &str| place.strip_prefix(group).unwrap_or(place).replacen(": ", "", 1);
        let exchange = |sign, first: String, headers, body: &[u8]| {
            let body = (!body.is_empty()).then(|| readable(body));
            let rest = self.headers(headers).chain(body).map(|line| ("      ", line));
            [(sign, first)].into_iter().chain(rest).collect()
        };
        let only = match event {
            Event::Connecting { url, headers } => {
                return exchange("  > ", format!("CONNECT {url}"), headers, &[]);
            }
            Event::Request { method, url, headers, body } => {
                return exchange("  > ", format!("{method} {url}"), headers, &body);
            }
            Event::Reply { status, headers, body } => {
                return exchange("  < ", status.to_string(), headers, &body);
            }
            Event::Step { place, round, skipped } => {
                let round = round.map(|round| format!(", round {round}")).unwrap_or_default();
                ("", format!("{}{round}{}", step(place), if skipped { ", skipped" } else { "" }))
            }
            Event::Sent(request) => ("  > ", sent(request)),
            Event::Received(frame) => ("  < ", readable(frame.bytes)),
            Event::Saved { name, .. } if self.hides(name) => ("  = ", format!("{name}: {MASK}")),
            Event::Saved { name, value } => ("  = ", format!("{name}: {}", to_json(value))),
            Event::Failed { place, failure } => {
                ("  ! ", format!("{} in {}: {}", failure.kind, step(place), failure.message))
            }
        };
        vec![only]
    }

    fn hides(&self, name: &str) -> bool {
        self.secrets.is_some() && is_secret_name(name)
    }

    fn headers(&self, headers: &HeaderMap) -> impl Iterator<Item = String> {
        let shown =
            headers.iter().filter(|(name, _)| self.whole || !ROUTINE.contains(&name.as_str()));
        let lines = shown.map(|(name, value)| match self.hides(name.as_str()) {
            true => format!("{name}: {MASK}"),
            false => format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())),
        });
        lines.collect::<Vec<_>>().into_iter()
    }

    /// Masks secrets and then shortens the text. In the other order, half of a secret could be left
    /// visible.
    fn fit(&self, text: &str) -> String {
        let mut shown = match &self.secrets {
            Some((known, seen)) => {
                known.mask_credentials(text, seen.lock().expect("never poisoned").iter())
            }
            None => text.to_owned(),
        };
        if let Some((end, _)) = shown.char_indices().nth(MAX_CHARS).filter(|_| !self.whole) {
            shown.replace_range(end.., &format!("… ({})", format::bytes(text.len() as u64)));
        }
        visible(&shown)
    }
}

fn sent(request: Request) -> String {
    let bytes = |data: Option<Payload>| data.map(|data| readable(data.bytes()));
    let text = |text: &str| Some(text.to_owned());
    let parts = match request {
        Request::Frame(data) => [bytes(Some(data)), None, None],
        Request::Event { name, arguments, attachment } => {
            [text(name), text(arguments), attachment.map(readable)]
        }
        Request::Subscribe { topic, data, .. } => [text("SUBSCRIBE"), text(topic), bytes(data)],
        Request::Unsubscribe { topic, data } => [text("UNSUBSCRIBE"), text(topic), bytes(data)],
        Request::Publish { topic, event, data } => [text(topic), event.and_then(text), bytes(data)],
    };
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Escapes only the bytes that are not UTF-8, so that a secret inside a binary payload can still be
/// found and masked.
fn readable(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
