//! ASP.NET Core's SignalR: its JSON hub protocol, over a WebSocket that `negotiate` arranges.

use hyper::Method;

use super::heartbeat::Heartbeat;
use super::partial::Partial;
use super::{
    Exchange, Link, Opening, Packet, Protocol, ProtocolSpec, Request, Sent, Ticket, UNASKED, ended,
    invalid, login_refused, one_or_all, quoted, refused, text_field,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Content, Frame, json};
use chatstorm_transport::Address;

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "signalr",
    abilities: &["emit", "ack", "auth", "heartbeat", "skip_negotiation"],
    open,
};

const END: u8 = 0x1e;
const HEARTBEAT_US: u64 = 15_000_000;
/// The shortest timeout for a silent server. A shorter `heartbeat` does not lower it, because the
/// server pings at its own pace.
const MIN_TIMEOUT_US: u64 = 30_000_000;
const MAX_NEGOTIATIONS: u8 = 10;

struct SignalR {
    partial: Partial,
    heartbeat: Heartbeat,
    negotiations: u8,
    is_greeted: bool,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    if let [Some(token)] = opening.auth_only(["token"])? {
        opening.bear(&token);
    }
    let every_us = opening.options.heartbeat_us.unwrap_or(HEARTBEAT_US);
    let timeout_us = Heartbeat::timeout_for(every_us).max(MIN_TIMEOUT_US);
    Ok(Box::new(SignalR {
        partial: Partial::new(opening.options.max_frame_bytes),
        heartbeat: Heartbeat::two_way(Some(every_us), Some(timeout_us)),
        negotiations: 0,
        is_greeted: false,
    }))
}

fn unwrap(text: &str) -> Option<Content<'_>> {
    let json = match json::field(text, "arguments") {
        Some(arguments) => one_or_all(&json::items(arguments)?),
        None => json::field(text, "result").or(json::field(text, "item")).unwrap_or("null").into(),
    };
    Some(Content { event: text_field(text, "target"), json })
}

fn write(record: &str, link: &mut dyn Link) {
    link.write(Packet::Text(&format!("{record}\x1e")));
}

/// Applies the reply to `negotiate`. Returns true if it redirects us to negotiate with another
/// server, as Azure's service does.
fn negotiated(opening: &mut Opening, reply: &str) -> Result<bool, Failure> {
    if let Some(error) = text_field(reply, "error") {
        return Err(login_refused(&*error));
    }
    if let Some(url) = text_field(reply, "url") {
        let elsewhere = Address::resolve(None, &url).map_err(|_| invalid("a URL", &*url))?.url;
        if elsewhere.origin() != opening.url.origin() {
            opening.headers.clear();
        }
        opening.url = elsewhere;
        text_field(reply, "accessToken").inspect(|token| opening.bear(token));
        return Ok(true);
    }
    let id = text_field(reply, "connectionToken").or(text_field(reply, "connectionId"));
    let id = id.ok_or_else(|| invalid("SignalR's answer to `negotiate`", reply))?;
    match json::field(reply, "availableTransports") {
        Some(offered) if !offered.contains("\"WebSockets\"") => {
            Err(login_refused(format!("it offers no WebSockets, only {offered}")))
        }
        _ => {
            opening.default_query("id", &id);
            Ok(false)
        }
    }
}

impl SignalR {
    #[inline]
    fn first_record(
        &mut self,
        bytes: &[u8],
        link: &mut dyn Link,
    ) -> Result<Option<usize>, Failure> {
        let Some(length) = memchr::memchr(END, bytes) else { return Ok(None) };
        let record = &bytes[..length];
        // This fast path takes only calls that want no result: an `invocationId` would come before
        // `target`.
        if record.starts_with(br#"{"type":1,"target":"#) {
            link.frame(&Frame::wrapped(record, unwrap));
        } else {
            self.control(&String::from_utf8_lossy(record), link)?;
        }
        Ok(Some(length + 1))
    }

    fn control(&mut self, text: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let (frame, error) = (Frame::wrapped(text.as_bytes(), unwrap), text_field(text, "error"));
        let invocation = text_field(text, "invocationId");
        match json::field(text, "type") {
            Some(kind @ ("1" | "2")) => {
                link.frame(&frame);
                if let Some(id) = invocation.filter(|_| kind == "1") {
                    write(
                        &format!(r#"{{"type":3,"invocationId":{},"result":null}}"#, quoted(&id)),
                        link,
                    );
                }
            }
            Some("3") => {
                let id = invocation.and_then(|id| id.parse().ok()).unwrap_or(UNASKED);
                if let Some(error) = error {
                    link.acknowledged(id, Err(refused(&*error)));
                } else {
                    link.frame(&Frame::acknowledgement(frame.bytes, unwrap));
                    link.acknowledged(id, Ok(&frame));
                }
            }
            Some("7") => return Err(ended(&*error.unwrap_or_default())),
            Some(_) => {}
            None if self.is_greeted || !text.starts_with('{') => {
                return Err(invalid("a SignalR message", text));
            }
            None => {
                error.map_or(Ok(()), |error| Err(login_refused(&*error)))?;
                self.is_greeted = true;
                self.heartbeat.start(link.now_us());
                link.ready();
            }
        }
        Ok(())
    }
}

impl Protocol for SignalR {
    fn prepare(
        &mut self,
        opening: &mut Opening,
        reply: Option<&[u8]>,
    ) -> Result<Option<Exchange>, Failure> {
        let negotiates = match reply {
            Some(reply) => negotiated(opening, &String::from_utf8_lossy(reply))?,
            None => !opening.options.skip_negotiation,
        };
        if !negotiates {
            return Ok(None);
        }
        self.negotiations += 1;
        if self.negotiations > MAX_NEGOTIATIONS {
            return Err(login_refused("`negotiate` sends us on without end"));
        }
        let mut url = opening.url.clone();
        url.set_path(&format!("{}/negotiate", opening.url.path().trim_end_matches('/')));
        url.query_pairs_mut().append_pair("negotiateVersion", "1");
        Ok(Some(Exchange { method: Method::POST, url, body: String::new() }))
    }

    fn start(&mut self, link: &mut dyn Link) {
        write(r#"{"protocol":"json","version":1}"#, link);
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        let partial = std::mem::take(&mut self.partial);
        let may_end = |new: &[u8]| new.contains(&END);
        self.partial =
            partial.feed(packet.bytes(), may_end, |bytes| self.first_record(bytes, link))?;
        Ok(())
    }

    /// Every call gets an id, like the official client's `invoke`, because a hub reports no error
    /// for a call without one.
    fn send(
        &mut self,
        request: Request,
        Ticket { id, .. }: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let Request::Event { name, arguments, .. } = request else {
            unreachable!("not among its abilities")
        };
        let name = quoted(name);
        write(
            &format!(
                r#"{{"type":1,"invocationId":"{id}","target":{name},"arguments":{arguments}}}"#
            ),
            link,
        );
        Ok(Sent::AlwaysAnswered)
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())?;
        write(r#"{"type":6}"#, link);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn records_span_and_share_messages() {
        let records = [
            "{}",
            r#"{"type":1,"target":"said","arguments":["a",1]}"#,
            r#"{"type":6}"#,
            r#"{"arguments":[2],"target":"said","type":1}"#,
            r#"{"type":3,"invocationId":"4","error":"no"}"#,
            "",
        ];
        let expected = [
            "ready",
            r#"frame said ["a",1]"#,
            "frame said 2",
            "ack 4 refused: the server refused: no",
        ];
        Session::in_any_pieces(&SPEC, records.join("\x1e").as_bytes(), &expected);
    }

    #[test]
    fn our_token_stays_behind_when_negotiate_sends_us_elsewhere() {
        let Session { mut protocol, mut opening, .. } = Session::open(&SPEC, |opening| {
            opening.auth = Some(serde_json::json!({ "token": "t" }))
        });
        let next = protocol.prepare(&mut opening, Some(br#"{"url":"https://other/c/?hub=h"}"#));
        assert_eq!(
            next.unwrap().unwrap().url.as_str(),
            "https://other/c/negotiate?hub=h&negotiateVersion=1"
        );
        assert_eq!(opening.headers, []);
    }
}
