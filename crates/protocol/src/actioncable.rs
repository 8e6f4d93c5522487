//! Rails's Action Cable, in JSON.

use serde_json::{Map, Value, json};

use super::heartbeat::Heartbeat;
use super::{
    LINGER_US, Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket,
    UNASKED, ended, invalid, login_refused, not_subscribed, refused, text_field,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Content, Frame, json};

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "actioncable",
    abilities: &["subscribe", "subscribe.data", "publish", "event", "emit", "auth", "heartbeat"],
    open,
};

/// How often Rails pings.
const HEARTBEAT_US: u64 = 3_000_000;
/// An action's text confirms that it has run only if it is at least this long. A shorter one could
/// be in another user's message too.
const MIN_CONFIRMING_BYTES: usize = 32;

struct ActionCable {
    /// In the order in which they were made.
    subscriptions: Vec<Subscription>,
    heartbeat: Heartbeat,
    is_welcome: bool,
    unconfirmed: Option<Box<Action>>,
}

/// The last action sent, kept while Rails may not have run it yet.
struct Action {
    until_us: u64,
    /// The longest string in the action's data. A message that repeats it shows that the action has
    /// run.
    text: Option<String>,
}

impl Action {
    fn new(data: Option<Payload>, now_us: u64) -> Self {
        let data = data.and_then(|data| serde_json::from_slice(data.bytes()).ok());
        let text =
            data.as_ref().map(longest_text).filter(|text| text.len() >= MIN_CONFIRMING_BYTES);
        Self { until_us: now_us + LINGER_US, text: text.map(str::to_owned) }
    }
}

fn longest_text(value: &Value) -> &str {
    let longest = match value {
        Value::Array(items) => items.iter().map(longest_text).max_by_key(|text| text.len()),
        Value::Object(fields) => fields.values().map(longest_text).max_by_key(|text| text.len()),
        other => other.as_str(),
    };
    longest.unwrap_or_default()
}

struct Subscription {
    channel: Box<str>,
    identifier: Box<str>,
    /// The id of the request that is waiting for this subscription to be confirmed.
    awaited: Option<u64>,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.default_path("/cable");
    opening.offer("actioncable-v1-json");
    opening.auth_in_query()?;
    let timeout_us = Heartbeat::timeout_for(opening.options.heartbeat_us.unwrap_or(HEARTBEAT_US));
    let heartbeat = Heartbeat::two_way(None, Some(timeout_us));
    Ok(Box::new(ActionCable {
        subscriptions: Vec::new(),
        heartbeat,
        is_welcome: false,
        unconfirmed: None,
    }))
}

fn unwrap(text: &str) -> Option<Content<'_>> {
    Some(Content { event: None, json: json::field(text, "message")?.into() })
}

/// A fast check: whether the text starts the way that Rails and AnyCable start a channel's message.
#[inline]
fn is_plainly_a_message(text: &str) -> bool {
    let after = text.strip_prefix(r#"{"identifier":"#).and_then(json::after_string);
    after.is_some_and(|rest| rest.starts_with(r#","message":"#))
}

/// Builds a JSON object from the field `first`, if given, followed by the fields of `data`.
fn fields(first: Option<(&str, &str)>, data: Option<Payload>) -> Result<String, Failure> {
    let mut all: Map<_, _> =
        first.map(|(key, value)| (key.into(), value.into())).into_iter().collect();
    if let Some(data) = data {
        let given: Result<Map<_, _>, _> = serde_json::from_str(&data.json());
        all.extend(given.map_err(|_| Failure::scenario("Action Cable's `data` is a mapping"))?);
    }
    Ok(Value::Object(all).to_string())
}

impl ActionCable {
    #[inline]
    fn message(&mut self, text: &str, link: &mut dyn Link) {
        link.frame(&Frame::wrapped(text.as_bytes(), unwrap));
        let is_over = |action: &mut Box<Action>| {
            action.until_us <= link.now_us()
                || action.text.as_ref().is_some_and(|it| text.contains(it))
        };
        if self.unconfirmed.take_if(is_over).is_some() {
            link.hang_up();
        }
    }

    fn control(&mut self, text: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let identifier = text_field(text, "identifier").unwrap_or_default();
        let known = self.subscriptions.iter().position(|it| *it.identifier == *identifier);
        match text_field(text, "type").as_deref() {
            Some("welcome") => {
                self.is_welcome = true;
                self.heartbeat.start(link.now_us());
                link.ready();
            }
            Some("confirm_subscription") => {
                if let Some(id) = known.and_then(|index| self.subscriptions[index].awaited.take()) {
                    link.acknowledged(id, Ok(&Frame::bare(text.as_bytes())));
                }
            }
            Some("reject_subscription") => {
                let id = known.and_then(|index| self.subscriptions.remove(index).awaited);
                let words = format!("reject_subscription {identifier}");
                link.acknowledged(id.unwrap_or(UNASKED), Err(refused(words)));
            }
            Some("disconnect") => {
                let reason = text_field(text, "reason").unwrap_or_default();
                return Err(if self.is_welcome {
                    ended(&*reason)
                } else {
                    login_refused(&*reason)
                });
            }
            Some(_) => {}
            None if identifier.is_empty() => return Err(invalid("an Action Cable message", text)),
            None => self.message(text, link),
        }
        Ok(())
    }

    fn subscribe(&mut self, channel: &str, identifier: String, id: u64, link: &mut dyn Link) {
        let known = self.subscriptions.iter().find(|it| *it.identifier == identifier);
        // Rails does not answer a repeated subscription, so acknowledge it here.
        if known.is_some_and(|it| it.awaited.is_none()) {
            return link.acknowledged(id, Ok(&Frame::bare(b"")));
        }
        let command = json!({ "command": "subscribe", "identifier": identifier });
        link.write(Packet::Text(&command.to_string()));
        self.subscriptions.retain(|it| *it.identifier != identifier);
        self.subscriptions.reserve_exact(1);
        let (channel, identifier) = (channel.into(), identifier.into());
        self.subscriptions.push(Subscription { channel, identifier, awaited: Some(id) });
    }
}

impl Protocol for ActionCable {
    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        match packet {
            Packet::Text(text) if is_plainly_a_message(text) => {
                self.message(text, link);
                Ok(())
            }
            Packet::Text(text) => self.control(text, link),
            Packet::Binary(bytes) => Err(invalid("Action Cable's JSON", bytes)),
        }
    }

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let (channel, action, data) = match request {
            Request::Subscribe { topic, data, .. } => {
                self.subscribe(topic, fields(Some(("channel", topic)), data)?, ticket.id, link);
                return Ok(Sent::AsAsked);
            }
            Request::Unsubscribe { topic, data } => {
                let identifier = fields(Some(("channel", topic)), data)?;
                let known = self.subscriptions.iter().position(|it| *it.identifier == identifier);
                self.subscriptions.remove(known.ok_or_else(not_subscribed)?);
                link.write(Packet::Text(
                    &json!({ "command": "unsubscribe", "identifier": identifier }).to_string(),
                ));
                return Ok(Sent::AsAsked);
            }
            Request::Publish { topic, event, data } => (Some(topic), event, data),
            Request::Event { name, arguments, .. } => {
                let data = &arguments[1..arguments.len() - 1];
                (None, Some(name), (!data.is_empty()).then_some(Payload::Json(data)))
            }
            Request::Frame(_) => unreachable!("not among its abilities"),
        };
        let latest =
            self.subscriptions.iter().rfind(|it| channel.is_none_or(|name| *it.channel == *name));
        let command = json!({
            "command": "message",
            "identifier": latest.ok_or_else(not_subscribed)?.identifier,
            "data": fields(action.map(|action| ("action", action)), data)?,
        });
        link.write(Packet::Text(&command.to_string()));
        self.unconfirmed = Some(Box::new(Action::new(data, link.now_us())));
        Ok(Sent::AsAsked)
    }

    /// Waits for the last action, because Rails queues actions for a thread that ignores them if
    /// the socket has closed.
    fn leave(&mut self, link: &mut dyn Link) -> Option<u64> {
        self.unconfirmed.as_ref().map(|action| action.until_us).filter(|us| link.now_us() < *us)
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn a_user_stays_after_an_action_until_its_text_comes_back() {
        let mut session = Session::open(&SPEC, |_| {});
        session.ask(Request::Subscribe { topic: "Chat", data: None, qos: 0 });
        assert_eq!(session.leave(), None);
        let text = "x".repeat(MIN_CONFIRMING_BYTES);
        let arguments = &format!(r#"[{{"to":"a","body":["{text}"]}}]"#);
        session.ask(Request::Event { name: "speak", arguments, attachment: None });
        session.hear(&[r#"{"identifier":"i","message":"a"}"#]);
        assert_eq!(session.leave(), Some(LINGER_US));
        session.hear(&[&format!(r#"{{"identifier":"i","message":"<p>{text}</p>"}}"#)]);
        assert_eq!(session.leave(), None);
    }

    #[test]
    fn messages_are_told_from_control_whatever_their_order_and_their_text() {
        let mut session = Session::open(&SPEC, |_| {});
        let subscribe = Request::Subscribe { topic: "Chat", data: None, qos: 0 };
        session.ask(subscribe);
        session.hear(&[
            r#"{"type":"ping","message":1}"#,
            r#"{"identifier":"{\"channel\":\"Chat\"}","type":"confirm_subscription"}"#,
            r#"{"identifier":"{\"channel\":\"Chat\"}","message":{"type":"disconnect"}}"#,
            r#"{"message":2, "identifier":"x"}"#,
        ]);
        session.ask(subscribe);
        session.shows(&[
            r#"write {"command":"subscribe","identifier":"{\"channel\":\"Chat\"}"}"#,
            r#"ack 1 {"identifier":"{\"channel\":\"Chat\"}","type":"confirm_subscription"}"#,
            r#"frame {"type":"disconnect"}"#,
            "frame 2",
            "ack 2",
        ]);
    }
}
