//! Adds Socket.IO sessions to the timeline as sockets and events. A session may start with polling
//! and move to a WebSocket.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::{Timeline, What};
use crate::import::LeftOut;
use crate::import::har::BINARY;
use crate::import::select::{Kept, query};
use crate::import::structured::structured;
use chatstorm_frame::json;
use chatstorm_protocol::socketio_offset;

/// The query parameters that Socket.IO adds to a URL by itself.
pub(crate) const OWN_QUERY: [&str; 5] = ["EIO", "transport", "sid", "t", "b64"];

/// A packet's time, whether the browser sent it, and its text.
type Packet = (f64, bool, String);

fn packets(Kept { entry, .. }: &Kept) -> Vec<Packet> {
    if entry.is_websocket() {
        let frames = entry.frames().filter(|(_, frame)| frame.opcode != Some(BINARY));
        return frames.map(|(at_ms, frame)| (at_ms, frame.is_sent(), frame.data.clone())).collect();
    }
    let sent = entry.request.method.eq_ignore_ascii_case("post");
    let (at_ms, body) = match sent {
        true => (entry.at_ms(), &entry.request.body),
        false => (entry.started_ms + entry.length_ms.max(0.0), &entry.response.content),
    };
    body.text().split('\x1e').map(|text| (at_ms, sent, text.to_owned())).collect()
}

pub(crate) fn add<'a>(timeline: &mut Timeline<'a>, entries: &[Kept<'a>], left_out: &mut LeftOut) {
    let (mut sessions, mut by_id) = (Vec::<(&Kept, Vec<Packet>)>::new(), HashMap::new());
    for kept in entries {
        let (id, packets) = (query(&kept.url, "sid"), packets(kept));
        if id.is_none() || sessions.is_empty() {
            sessions.push((kept, Vec::new()));
        }
        let opening = packets.first().and_then(|(.., text)| text.strip_prefix('0'));
        let given = opening.and_then(|terms| serde_json::from_str::<Value>(terms).ok());
        let id = id.or_else(|| Some(given?["sid"].as_str()?.to_owned()));
        // If the handshake's reply was not recorded, an unknown id is assumed to belong to the
        // latest session.
        let latest = sessions.len() - 1;
        sessions[id.map_or(latest, |id| *by_id.entry(id).or_insert(latest))].1.extend(packets);
    }
    for (first, mut packets) in sessions {
        packets.sort_by(|a, b| a.0.total_cmp(&b.0));
        add_session(timeline, first, &packets, left_out);
    }
}

fn add_session<'a>(
    timeline: &mut Timeline<'a>,
    first: &Kept<'a>,
    packets: &[Packet],
    left_out: &mut LeftOut,
) {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^4([0-6])(?:[0-9]+-)?(?:(/[^,]*),?)?([0-9]*)").expect("valid")
    });
    let (mut sockets, mut unanswered) = (HashMap::new(), HashMap::new());
    let (earlier_sockets, mut has_recovery) = (timeline.sockets.len(), false);
    for (at_ms, sent, text) in packets {
        let Some(head) = MESSAGE.captures(text) else { continue };
        let (namespace, ack) = (head.get(2).map_or("", |it| it.as_str()), head[3].to_owned());
        let (kind, json) = (&head[1], text[head[0].len()..].to_owned());
        if !matches!((kind, sent), ("0", true) | ("2", _)) && !sockets.contains_key(namespace) {
            continue;
        }
        // A recording that starts late has events with no opening before them.
        let on = *sockets.entry(namespace).or_insert_with(|| {
            let on = timeline.open(*at_ms, first.entry, first.url.clone());
            timeline.sockets[on].namespace = namespace.to_owned();
            on
        });
        match (kind, sent) {
            ("0", true) => {
                has_recovery |= json::field(&json, "pid").is_some();
                timeline.sockets[on].auth = without_recovery(json);
            }
            ("0", false) => has_recovery |= json::field(&json, "pid").is_some(),
            ("1", true) => {
                timeline.add(*at_ms, What::Close(sockets.remove(namespace).unwrap_or(on)))
            }
            ("2", true) if structured(&json).is_none() => {
                left_out.add("events that a scenario cannot spell exactly");
            }
            ("2", true) => {
                unanswered.insert((on, ack), timeline.events.len());
                timeline.add(*at_ms, What::Emit { on, event: json, answer: None });
            }
            ("2", false) => {
                let offset = socketio_offset(json.as_bytes(), *at_ms as u64);
                let event = match offset.filter(|_| has_recovery) {
                    Some(offset) => format!("{}]", &json[..json.len() - offset.len() - 4]),
                    None => json,
                };
                timeline.add(*at_ms, What::Receive(on, event.into()));
            }
            ("3", false) => {
                let asked = unanswered.remove(&(on, ack)).map(|at| &mut timeline.events[at].what);
                if let Some(What::Emit { answer, .. }) = asked {
                    *answer = Some(json);
                }
            }
            ("5", true) => left_out.add("events with binary attachments"),
            _ => {}
        }
    }
    // Some recorders keep no frames, and the socket is still part of the visit.
    if timeline.sockets.len() == earlier_sockets {
        let (entry, status) = (first.entry, first.entry.response.status);
        if status.is_some_and(|status| status >= 300 || status <= 0 && !entry.is_websocket()) {
            left_out.add("Socket.IO sessions that did not open");
        } else {
            timeline.open(entry.at_ms(), entry, first.url.clone());
        }
    }
}

/// The recorded session's `pid` and `offset` are of no use to another user.
fn without_recovery(auth: String) -> String {
    match serde_json::from_str::<Map<String, Value>>(&auth) {
        Ok(mut fields) if fields.contains_key("pid") && fields.contains_key("offset") => {
            fields.retain(|key, _| key != "pid" && key != "offset");
            if fields.is_empty() { String::new() } else { Value::Object(fields).to_string() }
        }
        _ => auth,
    }
}
