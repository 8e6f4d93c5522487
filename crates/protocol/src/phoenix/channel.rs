//! One joined topic, and joining it again after its process on the server has crashed.

use std::collections::VecDeque;

use super::binary;
use crate::{Link, Packet, Payload, quoted, refused};
use chatstorm_core::failure::Failure;

/// The official client's pauses before each attempt to rejoin. The last is repeated.
const PAUSES_US: [u64; 4] = [1_000_000, 2_000_000, 5_000_000, 10_000_000];
/// How long the official client waits for the reply to a join, and how long it holds a push back.
const TIMEOUT_US: u64 = 10_000_000;
const MAX_HELD_BYTES: usize = 1 << 20;

pub(crate) struct Channel {
    pub topic: Box<str>,
    /// The `join_ref` of its latest join.
    pub join: u64,
    /// The params of the join, as JSON.
    params: Box<str>,
    outage: Option<Box<Outage>>,
}

#[derive(Default)]
struct Outage {
    attempts: usize,
    next_attempt_us: u64,
    /// Pushes that wait for the rejoin, oldest first.
    held: VecDeque<Held>,
    held_bytes: usize,
}

struct Held {
    id: u64,
    since_us: u64,
    event: Box<str>,
    payload: Body,
}

enum Body {
    Json(Box<str>),
    Bytes(Box<[u8]>),
}

impl Outage {
    fn pause(&mut self, from_us: u64) {
        self.next_attempt_us = from_us + PAUSES_US[self.attempts.min(PAUSES_US.len() - 1)];
    }
}

impl Channel {
    pub(crate) fn join(topic: &str, params: Option<Payload>, id: u64, link: &mut dyn Link) -> Self {
        let params = params.map_or("{}".into(), Payload::json).into();
        let channel = Self { topic: topic.into(), join: id, params, outage: None };
        channel.write_text(id, "phx_join", &channel.params, link);
        channel
    }

    pub(crate) fn write_text(&self, id: u64, event: &str, json: &str, link: &mut dyn Link) {
        let (join, topic, event) = (self.join, quoted(&self.topic), quoted(event));
        link.write(Packet::Text(&format!(r#"["{join}","{id}",{topic},{event},{json}]"#)));
    }

    /// Sends a push, or holds it back until the channel has been joined again.
    pub(crate) fn push(
        &mut self,
        id: u64,
        event: &str,
        data: Option<Payload>,
        link: &mut dyn Link,
    ) -> Result<(), Failure> {
        let Some(outage) = &mut self.outage else {
            match data {
                Some(Payload::Bytes(bytes)) => {
                    let texts = [&*self.join.to_string(), &id.to_string(), &self.topic, event];
                    link.write(Packet::Binary(&binary::push(texts, bytes)?));
                }
                _ => self.write_text(id, event, &data.map_or("{}".into(), Payload::json), link),
            }
            return Ok(());
        };
        if outage.held_bytes > MAX_HELD_BYTES {
            return Err(refused("its channel is down, and too many pushes wait for it"));
        }
        let payload = match data {
            Some(Payload::Bytes(bytes)) => Body::Bytes(bytes.into()),
            _ => Body::Json(data.map_or("{}".into(), Payload::json).into()),
        };
        outage.held_bytes += size_of::<Held>() + data.map_or(0, |data| data.bytes().len());
        outage.held.push_back(Held { id, since_us: link.now_us(), event: event.into(), payload });
        Ok(())
    }

    /// Schedules a rejoin, after the channel has crashed or an attempt to rejoin was refused.
    pub(crate) fn fail(&mut self, now_us: u64) {
        self.outage.get_or_insert_default().pause(now_us);
    }

    pub(crate) fn is_down(&self) -> bool {
        self.outage.is_some()
    }

    pub(crate) fn next_attempt_us(&self) -> Option<u64> {
        self.outage.as_ref().map(|outage| outage.next_attempt_us)
    }

    pub(crate) fn rejoin(&mut self, id: u64, link: &mut dyn Link) {
        if let Some(outage) = &mut self.outage {
            outage.attempts += 1;
            outage.pause(link.now_us() + TIMEOUT_US);
        }
        self.join = id;
        self.write_text(id, "phx_join", &self.params, link);
    }

    pub(crate) fn rejoined(&mut self, link: &mut dyn Link) {
        let held = self.outage.take().into_iter().flat_map(|outage| outage.held);
        for Held { id, since_us, event, payload } in held {
            let data = match &payload {
                Body::Json(json) => Payload::Json(json),
                Body::Bytes(bytes) => Payload::Bytes(bytes),
            };
            let outcome = match link.now_us() < since_us + TIMEOUT_US {
                true => self.push(id, &event, Some(data), link),
                false => Err(refused("its channel was down for over 10 s")),
            };
            if let Err(failure) = outcome {
                link.acknowledged(id, Err(failure));
            }
        }
    }
}
