//! Steps for connections and their frames.

use serde_json::{Value, json};

use super::{Role, Script};
use crate::import::names::{self, looks_like};
use crate::import::structured::structured;
use crate::import::text::escape;
use crate::import::timeline::OWN_QUERY;
use crate::import::timeline::SocketId;

/// The most connections that a user may have.
const MAX_SLOTS: usize = 256;
/// A frame this soon after a step may be its answer.
const ANSWER_MS: f64 = 1000.0;
/// The fields by which protocols tell their messages apart.
const TYPE_FIELDS: [&str; 9] =
    ["type", "event", "op", "action", "kind", "cmd", "command", "method", "t"];

/// One of a user's named connections.
pub(crate) struct Slot {
    socket: SocketId,
    is_open: bool,
}

/// Describes the frames that one pattern matches: the fields of the first, and whether later ones
/// had other fields.
pub(crate) struct Kind {
    fields: Vec<String>,
    varies: bool,
}

fn slot_name(slot: usize) -> String {
    format!("socket{}", slot + 1)
}

/// A single argument is returned by itself, and several as a list.
fn content(mut arguments: Vec<Value>) -> Value {
    if arguments.len() == 1 { arguments.remove(0) } else { arguments.into() }
}

/// A Socket.IO event's name and arguments.
fn event(json: &str) -> Option<(String, Vec<Value>)> {
    let mut items = serde_json::from_str::<Vec<Value>>(json).ok()?.into_iter();
    Some((items.next()?.as_str()?.to_owned(), items.collect()))
}

fn is_type_value(value: &Value) -> bool {
    value.as_u64().is_some_and(|code| code < 1000)
        || value.as_str().is_some_and(|word| looks_like!("^[A-Za-z][A-Za-z_.:/ -]{0,40}$", word))
}

impl Script<'_> {
    fn slot_of(&self, socket: SocketId) -> Option<usize> {
        self.slots.iter().position(|slot| slot.socket == socket && slot.is_open)
    }

    /// Finds a slot for a new connection. A page that connects again, as after a reload, reuses the
    /// slot of its old connection.
    fn take_slot(&mut self, at_ms: f64, socket: SocketId) -> usize {
        let sockets = &self.timeline.sockets;
        let purpose = |id: SocketId| (sockets[id].url.path(), &sockets[id].namespace);
        let last_ms = |slot: &usize| sockets[self.slots[*slot].socket].last_ms;
        let mut slots = 0..self.slots.len();
        let stalest = slots.clone().min_by(|a, b| last_ms(a).total_cmp(&last_ms(b)));
        let same = slots
            .find(|it| last_ms(it) <= at_ms && purpose(self.slots[*it].socket) == purpose(socket));
        let Some(slot) = same.or(stalest.filter(|_| self.slots.len() == MAX_SLOTS)) else {
            self.slots.push(Slot { socket, is_open: true });
            return self.slots.len() - 1;
        };
        self.close(at_ms, self.slots[slot].socket);
        self.slots[slot] = Slot { socket, is_open: true };
        slot
    }

    pub(crate) fn open(&mut self, at_ms: f64, id: SocketId) {
        let (slot, socket) = (self.take_slot(at_ms, id), &self.timeline.sockets[id]);
        let offered = socket.entry.request.headers.all("sec-websocket-protocol");
        let offered = offered.flat_map(|list| list.split(','));
        let offered: Vec<_> = offered.map(|name| self.values.text("", name.trim())).collect();
        let step = json!({
            "connect": self.url(&socket.url, if self.timeline.is_socketio { &OWN_QUERY } else { &[] }),
            "as": slot_name(slot),
            "namespace": (!socket.namespace.is_empty()).then(|| self.values.text("", &socket.namespace)),
            "auth": structured(&socket.auth).map(|auth| self.values.json("", &auth)),
            "subprotocols": (!offered.is_empty()).then_some(offered),
            "headers": self.headers(socket.entry, None),
        });
        self.add(at_ms, Role::Does, step);
    }

    pub(crate) fn close(&mut self, at_ms: f64, socket: SocketId) {
        let Some(slot) = self.slot_of(socket) else { return };
        self.slots[slot].is_open = false;
        self.add(at_ms, Role::Does, json!({ "disconnect": slot_name(slot) }));
    }

    pub(crate) fn send(&mut self, at_ms: f64, on: SocketId, text: &str) {
        let Some(slot) = self.slot_of(on) else { return };
        let frame = match structured(text) {
            Some(json) => self.values.json("", &json),
            None => self.values.text("", text).into(),
        };
        self.add(at_ms, Role::Does, json!({ "send": frame, "on": slot_name(slot) }));
    }

    pub(crate) fn send_binary(&mut self, at_ms: f64, on: SocketId, base64: &str) {
        let Some(slot) = self.slot_of(on) else { return };
        let step = json!({ "send": escape(base64), "binary": "base64", "on": slot_name(slot) });
        self.add(at_ms, Role::Does, step);
    }

    pub(crate) fn emit(&mut self, at_ms: f64, on: SocketId, json: &str, answer: Option<&str>) {
        let Some((slot, (name, arguments))) = self.slot_of(on).zip(event(json)) else { return };
        let (mut step, count) = (json!({ "emit": escape(&name) }), arguments.len());
        match self.values.json(&name, &arguments.into()) {
            mut arguments if count == 1 => step["data"] = arguments[0].take(),
            arguments if count > 1 => step["args"] = arguments,
            _ => {}
        }
        if answer.is_some() {
            step["ack"] = true.into();
            step["name"] = self.latency(format!("emit_{}", names::snake(&name))).into();
        }
        step["on"] = slot_name(slot).into();
        self.add(at_ms, Role::Does, step);
        let words = names::snake(&name);
        let subject = words.rsplit('_').next().unwrap_or_default();
        if let Some((answer, mut reply)) = answer.zip(self.reply(subject)) {
            reply.body(answer, serde_json::from_str(answer).ok().map(content).as_ref());
        }
    }

    pub(crate) fn receive(&mut self, at_ms: f64, on: SocketId, text: &str) {
        let Some(slot) = self.slot_of(on).filter(|_| self.values.is_second_pass) else { return };
        let (pattern, json) = match self.timeline.is_socketio.then(|| event(text)).flatten() {
            Some((name, arguments)) => {
                (Some(("event", escape(&name).into())), Some(content(arguments)))
            }
            None => {
                let json = serde_json::from_str::<Value>(text).ok();
                let telling = |key: &&'static str| {
                    Some((*key, json.as_ref()?.get(key).filter(|it| is_type_value(it))?.clone()))
                };
                (TYPE_FIELDS.iter().find_map(telling), json)
            }
        };
        let words = names::snake(pattern.as_ref().and_then(|it| it.1.as_str()).unwrap_or_default());
        let pattern = pattern.map(|(key, value)| json!({ key: value }));

        let follows_a_step = self.drafts.last().is_some_and(|last| {
            let names_seat = |key| last.fields.get(key).is_some_and(|it| *it == slot_name(slot));
            last.role == Role::Does
                && at_ms < last.start_ms + ANSWER_MS
                && !last.fields.contains_key("ack")
                && (names_seat("on") || names_seat("as"))
        });
        let role = if follows_a_step && pattern.is_some() { Role::Suggests } else { Role::Awaits };
        self.add(
            at_ms,
            role,
            json!({ "expect": pattern.clone().unwrap_or("".into()), "on": slot_name(slot) }),
        );

        let pattern = pattern.filter(|pattern| self.is_uniform(on, pattern, json.as_ref()));
        let mut reply = self
            .reply(words.split('_').next().unwrap_or_default())
            .expect("this is the second pass");
        reply.frame = Some(pattern);
        reply.body(text, json.as_ref());
        if reply.offered == 0 && role == Role::Awaits {
            self.drafts.pop();
        }
    }

    /// Whether all frames so far that match the pattern have had the same fields. If so, the value
    /// to save is in whichever of them an `expect` takes.
    fn is_uniform(&mut self, on: SocketId, pattern: &Value, json: Option<&Value>) -> bool {
        let fields = json.and_then(Value::as_object).into_iter().flat_map(|it| it.keys());
        let first = || Kind { fields: fields.clone().cloned().collect(), varies: false };
        let kind = self.kinds.entry((on, pattern.to_string())).or_insert_with(first);
        kind.varies |= !kind.fields.iter().eq(fields);
        !kind.varies
    }
}
