//! GraphQL over WebSocket, as the `graphql-ws` library defines it (`graphql-transport-ws`).

use serde_json::json;

use super::heartbeat::Heartbeat;
use super::{
    Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, UNASKED,
    channel_ended, id_of, invalid, not_subscribed, quoted, refused, text_field,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Content, Frame, json};

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "graphql-ws",
    abilities: &["subscribe", "subscribe.data", "publish", "ack", "auth", "heartbeat"],
    open,
};

/// The prefix of a subscription's id. It separates a subscription's results from the replies that
/// steps wait for.
const STREAM: &str = "s";

struct GraphQl {
    /// The `connection_init` message, until it is sent.
    greeting: Option<Box<str>>,
    subscriptions: Vec<Subscription>,
    heartbeat: Heartbeat,
}

struct Subscription {
    /// The [`id_of`] of the subscription's query and variables.
    key: u64,
    id: u64,
    /// Whether a result has had errors. If so, they already explain why the subscription ends.
    has_failed: bool,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.offer("graphql-transport-ws");
    let greeting = json!({ "type": "connection_init", "payload": opening.auth_fields()? });
    let heartbeat = opening.options.heartbeat_us.map_or(Heartbeat::NONE, Heartbeat::asking);
    Ok(Box::new(GraphQl {
        greeting: Some(greeting.to_string().into()),
        subscriptions: Vec::new(),
        heartbeat,
    }))
}

fn unwrap(text: &str) -> Option<Content<'_>> {
    Some(Content { event: None, json: json::field(text, "payload")?.into() })
}

/// A fast check: whether the text starts the way that most servers start a subscription's result,
/// and has no errors.
#[inline]
fn is_plainly_a_result(text: &str) -> bool {
    let id = text.strip_prefix(r#"{"id":"s"#).or(text.strip_prefix(r#"{"type":"next","id":"s"#));
    let rest = id.map(|id| id.trim_start_matches(|it: char| it.is_ascii_digit()));
    rest.is_some_and(|rest| {
        rest.starts_with(r#"","type":"next","#) || rest.starts_with(r#"","payload":{"#)
    }) && !text.contains("\"errors\"")
}

impl GraphQl {
    fn control(&mut self, text: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let name = text_field(text, "id").unwrap_or_default();
        let id = name.trim_start_matches(STREAM).parse().unwrap_or_default();
        let payload = json::field(text, "payload").unwrap_or_default();
        match text_field(text, "type").as_deref() {
            Some("connection_ack") => {
                self.heartbeat.start(link.now_us());
                link.ready();
            }
            Some("next") => {
                let (frame, is_stream) =
                    (Frame::wrapped(text.as_bytes(), unwrap), name.starts_with(STREAM));
                let errors =
                    json::field(payload, "errors").filter(|it| !matches!(*it, "null" | "[]"));
                // A subscription's result may have data beside its errors.
                if errors.is_none() || is_stream {
                    link.frame(&frame);
                }
                if let Some(subscription) = self.subscriptions.iter_mut().find(|it| it.id == id) {
                    subscription.has_failed |= errors.is_some();
                }
                match errors {
                    Some(errors) => link.acknowledged(id, Err(refused(errors))),
                    None if is_stream => {}
                    None => link.acknowledged(id, Ok(&frame)),
                }
            }
            Some("error") => link.acknowledged(id, Err(refused(payload))),
            Some("ping") => link.write(Packet::Text(r#"{"type":"pong"}"#)),
            Some("complete") => {
                if self.subscriptions.iter().any(|it| it.id == id && !it.has_failed) {
                    let failure = channel_ended("completed the subscription", "");
                    link.acknowledged(UNASKED, Err(failure));
                }
            }
            Some("pong") => {}
            _ => return Err(invalid("a graphql-ws message", text)),
        }
        Ok(())
    }
}

impl Protocol for GraphQl {
    fn start(&mut self, link: &mut dyn Link) {
        self.greeting.take().inspect(|greeting| link.write(Packet::Text(greeting)));
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        match packet {
            Packet::Text(text) if is_plainly_a_result(text) => {
                link.frame(&Frame::wrapped(text.as_bytes(), unwrap));
                Ok(())
            }
            other => self.control(&String::from_utf8_lossy(other.bytes()), link),
        }
    }

    fn send(
        &mut self,
        request: Request,
        Ticket { id, .. }: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let key =
            |query: &str, variables: Option<Payload>| id_of((query, variables.map(Payload::bytes)));
        let (prefix, query, variables) = match request {
            Request::Subscribe { topic, data, .. } => {
                self.subscriptions.reserve_exact(1);
                self.subscriptions.push(Subscription {
                    key: key(topic, data),
                    id,
                    has_failed: false,
                });
                (STREAM, topic, data)
            }
            Request::Unsubscribe { topic, data } => {
                let known = self.subscriptions.iter().rposition(|it| it.key == key(topic, data));
                let id = self.subscriptions.remove(known.ok_or_else(not_subscribed)?).id;
                link.write(Packet::Text(&format!(r#"{{"id":"{STREAM}{id}","type":"complete"}}"#)));
                return Ok(Sent::AsAsked);
            }
            Request::Publish { topic, data, .. } => ("", topic, data),
            _ => unreachable!("not among its abilities"),
        };
        let (query, variables) = (quoted(query), variables.map_or("{}".into(), Payload::json));
        if !variables.starts_with('{') {
            return Err(Failure::scenario("GraphQL's `data` is a mapping of the variables"));
        }
        let payload = format!(r#"{{"query":{query},"variables":{variables}}}"#);
        link.write(Packet::Text(&format!(
            r#"{{"id":"{prefix}{id}","type":"subscribe","payload":{payload}}}"#
        )));
        Ok(if prefix == STREAM { Sent::Refusable(id) } else { Sent::AlwaysAnswered })
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())?;
        link.write(Packet::Text(r#"{"type":"ping"}"#));
        Ok(())
    }

    fn leave(&mut self, _: &mut dyn Link) -> Option<u64> {
        self.subscriptions.clear();
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn results_and_errors_are_told_apart_in_any_order_of_fields() {
        let mut session = Session::open(&SPEC, |_| {});
        session.hear(&[
            r#"{"id":"s1","type":"next","payload":{"data":1}}"#,
            r#"{"payload":{"data":2},"id":"s1","type":"next"}"#,
            r#"{"id":"s1","payload":[{"message":"no"}],"type":"error"}"#,
            r#"{"id":"2","type":"next","payload":{"data":null,"errors":[3]}}"#,
            r#"{"type":"ping"}"#,
        ]);
        session.shows(&[
            r#"write {"type":"connection_init","payload":{}}"#,
            r#"frame {"data":1}"#,
            r#"frame {"data":2}"#,
            r#"ack 1 refused: the server refused: [{"message":"no"}]"#,
            "ack 2 refused: the server refused: [3]",
            r#"write {"type":"pong"}"#,
        ]);
    }
}
