//! Converts a browser's HAR recording into a scenario.
//!
//! `har` parses the file, `select` keeps the application's own requests, and `timeline` orders
//! them. `script` turns them into steps, with `values` linking replies to later requests, and
//! `write` produces the YAML.

mod har;
mod names;
mod replies;
mod script;
mod select;
mod structured;
mod text;
mod timeline;
mod values;
mod write;

use std::path::Path;

use indexmap::IndexMap;

use self::script::Script;
use self::timeline::{Timeline, What};
use self::values::Values;
use super::error::{Checked, Position};
use super::text_file;
use chatstorm_core::format::count;

const MAX_BYTES: u64 = 2 << 30;
const MOST_LISTED: usize = 20;

pub struct Imported {
    pub scenario: String,
    /// What the user should know before running the scenario.
    pub notes: Vec<String>,
}

/// Counts what was left out of the scenario, by kind.
#[derive(Default)]
struct LeftOut(IndexMap<String, u64>);

impl LeftOut {
    fn add(&mut self, what: impl Into<String>) {
        *self.0.entry(what.into()).or_default() += 1;
    }
}

/// Requests to `hosts` are kept, in addition to those to the page's own site.
pub fn import(path: &Path, hosts: &[String]) -> Checked<Imported> {
    let text = text_file::read(path, MAX_BYTES)?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    // A recording is full of credentials, so its line is not quoted.
    convert(&text, &name, hosts).map_err(|error| error.in_file(&path.display().to_string(), None))
}

fn convert(text: &str, name: &str, hosts: &[String]) -> Checked<Imported> {
    let (entries, mut left_out) = (har::parse(text)?, LeftOut::default());
    let timeline = Timeline::of(select::own(&entries, hosts, &mut left_out), &mut left_out);
    if timeline.events.is_empty() {
        return Err(Position::default().error(
            "the recording holds no request or WebSocket to replay",
            "open the network panel first, then load the page and use it",
        ));
    }
    // A first pass learns every value that the browser sent, so that the second saves only those
    // from the replies.
    let first_pass = Script::of(&timeline, Values::default());
    let script = Script::of(&timeline, first_pass.values.into_second_pass());
    let scenario = write::scenario(name, &timeline, &script, &mut left_out);

    let mut notes = Vec::new();
    left_out.0.sort_by(|_, few, _, many| many.cmp(few));
    let kinds =
        left_out.0.iter().map(|(what, number)| format!("Left out: {what} ({})", count(*number)));
    notes.extend(kinds.take(MOST_LISTED));
    if !entries.iter().any(har::Entry::shows_credentials) {
        notes.push("The recording has no Cookie or Authorization header. If the site needs one, export it again \"with sensitive data\".".into());
    }
    if timeline.events.iter().any(|event| matches!(event.what, What::SendBinary(..))) {
        notes.push(
            "Binary frames are sent as they were recorded, with any credential in them.".into(),
        );
    }
    for (origin, param) in &script.origins {
        notes.push(format!("{origin} is the param `{param}`, which --target does not change."));
    }
    let variables: Vec<&str> = script.values.variables().collect();
    if !variables.is_empty() {
        notes.push(format!("Set in the environment: {}", variables.join(", ")));
    }
    Ok(Imported { scenario, notes })
}

#[cfg(test)]
mod tests;
