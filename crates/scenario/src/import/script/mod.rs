//! The recording's events as steps, with the pauses between them.

mod requests;
mod sockets;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use url::Url;

use self::sockets::{Kind, Slot};
use super::replies::Reply;
use super::timeline::{SocketId, Timeline, What};
use super::values::Values;

/// A pause shorter than this gets no `wait` step of its own, and is added to the next pause.
const SHORTEST_WAIT_MS: f64 = 20.0;
/// A reply that takes this long is assumed to have been held back by the server, as in long
/// polling.
const HELD_MS: f64 = 1000.0;
/// The most named latencies. Each takes a histogram and a row of the report.
const MAX_LATENCIES: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Does,
    /// An `expect` that is kept only if something is saved from it.
    Awaits,
    /// Like `Awaits`, but if nothing is saved it is written as a comment, because the frame may or
    /// may not answer the step before.
    Suggests,
}

pub(crate) struct Draft {
    pub start_ms: f64,
    pub end_ms: f64,
    pub role: Role,
    pub fields: Map<String, Value>,
}

pub(crate) struct Script<'a> {
    pub timeline: &'a Timeline<'a>,
    pub values: Values,
    /// The param for each origin other than the target.
    pub origins: IndexMap<String, String>,
    pub drafts: Vec<Draft>,
    /// The names of the cookies that a user's jar holds by now.
    pub jar: HashSet<String>,
    pub steps_added: usize,
    /// Set after a request that was redirected: `steps_added` at that point, the redirect's URL,
    /// and the request's subject.
    pub redirect: Option<(usize, Url, String)>,
    pub slots: Vec<Slot>,
    pub kinds: HashMap<(SocketId, String), Kind>,
    latencies: HashSet<String>,
}

impl<'a> Script<'a> {
    pub(crate) fn of(timeline: &'a Timeline, values: Values) -> Self {
        let (origins, drafts, jar, slots, kinds, latencies) = Default::default();
        let mut script = Self {
            timeline,
            values,
            origins,
            drafts,
            jar,
            steps_added: 0,
            redirect: None,
            slots,
            kinds,
            latencies,
        };
        for (index, event) in timeline.events.iter().enumerate() {
            script.values.now = index;
            match &event.what {
                What::Request(kept) => script.request(kept),
                What::Open(socket) => script.open(event.at_ms, *socket),
                What::Send(on, text) => script.send(event.at_ms, *on, text),
                What::SendBinary(on, base64) => script.send_binary(event.at_ms, *on, base64),
                What::Emit { on, event: json, answer } => {
                    script.emit(event.at_ms, *on, json, answer.as_deref())
                }
                What::Receive(on, text) => script.receive(event.at_ms, *on, text),
                What::Close(on) => script.close(event.at_ms, *on),
            }
        }
        for (name, offer) in script.values.saved() {
            let draft = &mut script.drafts[offer.step];
            if let Some(pattern) =
                offer.pattern.as_ref().filter(|_| !draft.fields.contains_key("save"))
            {
                draft.fields["expect"] = pattern.clone();
            }
            draft.fields.entry("save").or_insert(json!({}))[name] = offer.source.clone();
        }
        script
    }

    pub(crate) fn add(&mut self, start_ms: f64, role: Role, step: Value) {
        let to_make = self.values.to_make.drain(..).map(|name| (name, "{{ uuid() }}".into()));
        let made: Map<_, _> = to_make.collect();
        for step in (!made.is_empty()).then(|| json!({ "set": made })).into_iter().chain([step]) {
            let Value::Object(mut fields) = step else { unreachable!("a step is a mapping") };
            // A null stands for an absent option, except in `data`, where null is a value to send.
            fields.retain(|key, value| !value.is_null() || key == "data");
            if !self.values.is_second_pass {
                self.drafts.clear();
            }
            self.steps_added += 1;
            self.drafts.push(Draft { start_ms, end_ms: start_ms, role, fields });
        }
    }

    /// Starts looking for values in the reply to the last step added. Returns None in the first
    /// pass.
    pub(crate) fn reply<'b>(&'b mut self, subject: &'b str) -> Option<Reply<'b>> {
        let (values, step) = (&mut self.values, self.drafts.len() - 1);
        values.is_second_pass.then_some(Reply { values, step, subject, frame: None, offered: 0 })
    }

    pub(crate) fn latency(&mut self, name: String) -> Option<String> {
        if self.latencies.len() < MAX_LATENCIES {
            self.latencies.insert(name.clone());
        }
        self.latencies.contains(&name).then_some(name)
    }

    /// Each step, and whether it is only a suggestion.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (Value, bool)> {
        let starts = self.drafts.iter().skip(1).map(|draft| draft.start_ms).chain([f64::MAX]);
        let last_ms = self.timeline.events.last().map_or(0.0, |event| event.at_ms);
        let mut clock_ms = self.drafts.first().map_or(0.0, |draft| draft.start_ms);
        let drafts = self.drafts.iter().zip(starts).map(Some).chain([None]);
        drafts
            .flat_map(move |next| {
                let mut wait = |until_ms: f64, least_ms: f64| {
                    let pause_ms =
                        Some((until_ms - clock_ms).round()).filter(|ms| *ms >= least_ms)?;
                    clock_ms = until_ms;
                    Some((json!({ "wait": duration(pause_ms) }), false))
                };
                // After the last step, the user waits for as long as frames kept coming in the
                // recording.
                let Some((draft, next_ms)) = next else {
                    return [wait(last_ms, SHORTEST_WAIT_MS), None];
                };
                let (step, saves) = (self.finished(draft), draft.fields.contains_key("save"));
                let pause = match draft.role {
                    Role::Does => wait(draft.start_ms, SHORTEST_WAIT_MS),
                    _ if saves => wait(draft.start_ms, HELD_MS),
                    role => return [None, (role == Role::Suggests).then_some((step, true))],
                };
                if !saves && draft.end_ms > next_ms.max(draft.start_ms) + HELD_MS {
                    return [pause, Some((json!({ "background": [step] }), false))];
                }
                if draft.end_ms > draft.start_ms || draft.role != Role::Does {
                    clock_ms = clock_ms.max(draft.end_ms);
                }
                [pause, Some((step, false))]
            })
            .flatten()
    }

    /// Returns a draft's final step. If the user has only one connection, its name is removed.
    fn finished(&self, draft: &Draft) -> Value {
        let mut fields = draft.fields.clone();
        if self.slots.len() == 1 {
            fields.retain(|key, _| key != "as" && key != "on");
            if fields.contains_key("disconnect") {
                return "disconnect".into();
            }
        }
        fields.into()
    }
}

pub(crate) fn duration(ms: f64) -> String {
    const DAY_MS: f64 = 86_400_000.0;
    if ms < 1000.0 {
        format!("{ms}ms")
    } else {
        format!("{}s", (ms.min(DAY_MS) / 10.0).round() / 100.0)
    }
}
