//! `publish`, `subscribe` and `unsubscribe`, and the options that only some protocols have.

use super::Compiler;
use super::steps::Written;
use crate::error::Checked;
use crate::fields::{Fields, same_key};
use crate::step::{Expect, Message, Operation, Ready, Reply, Send, Subscribe, Unsubscribe};
use crate::template::{Setting, Template, is_true};
use crate::units;
use crate::yaml::Node;
use chatstorm_frame::Encode;
use chatstorm_protocol::PROTOCOLS;

impl Compiler<'_> {
    pub(super) fn need_ability(&self, ability: &str, node: &Node) -> Checked<()> {
        if self.protocol.abilities.contains(&ability) || self.group.ruled_out {
            return Ok(());
        }
        let able = PROTOCOLS.iter().filter(|spec| spec.abilities.contains(&ability));
        let able: Vec<&str> = able.map(|spec| spec.name).collect();
        Err(node.error(
            format!("the {} protocol has no `{ability}`", self.protocol.name),
            format!("remove it, or set `protocol` to one that has: {}", able.join(", ")),
        ))
    }

    /// Reads an option that only some protocols have. An empty, false or zero value counts as
    /// absent, so that one scenario with params can serve several protocols.
    pub(super) fn special<'a>(
        &mut self,
        fields: Fields<'a>,
        ability: &str,
    ) -> Checked<Option<&'a Node>> {
        let key = ability.rsplit('.').next().unwrap_or(ability);
        let Some(node) = fields.get(key) else { return Ok(None) };
        if self.unsent_template(node)?.as_constant().is_some_and(|value| !is_true(value)) {
            return Ok(None);
        }
        self.need_ability(ability, node).map(|()| Some(node))
    }

    pub(super) fn special_flag(&mut self, fields: Fields, ability: &str) -> Checked<bool> {
        let node = self.special(fields, ability)?;
        self.fixed_or(node, units::flag, false)
    }

    pub(super) fn special_template(
        &mut self,
        fields: Fields,
        ability: &str,
    ) -> Checked<Option<Template>> {
        self.special(fields, ability)?.map(|node| self.unsent_template(node)).transpose()
    }

    pub(super) fn binary(&mut self, fields: Fields) -> Checked<Option<Encode>> {
        let Some(node) = self.special(fields, "binary")? else { return Ok(None) };
        let name = self.fixed(node, units::text)?;
        match Encode::named().find(|(known, _)| same_key(&name, known)) {
            Some((_, encode)) => Ok(Some(encode)),
            None if units::flag(&name.as_str().into()).is_ok() => Ok(Some(Encode::UTF8)),
            None => {
                let known =
                    Vec::from_iter(["true"].into_iter().chain(Encode::named().map(|it| it.0)));
                Err(node.at.unknown("encoding", &name, known))
            }
        }
    }

    fn qos(&mut self, fields: Fields) -> Checked<u8> {
        let Some(node) = self.special(fields, "qos")? else { return Ok(0) };
        match self.fixed(node, units::count)? {
            1 => Ok(1),
            other => Err(node.error(format!("QoS {other} is not supported"), "use 0 or 1")),
        }
    }

    /// What to do with the acknowledgement, if the step waits for one.
    pub(super) fn ack(&mut self, fields: Fields) -> Checked<Option<Reply>> {
        if self.special_flag(fields, "ack")? | (self.qos(fields)? == 1) {
            return self.reply(fields, false).map(Some);
        }
        refuse_reply(fields, "add `ack: true`").map(|()| None)
    }

    pub(super) fn publish(&mut self, step: Written) -> Checked<Operation> {
        let Written { value, fields, .. } = step;
        self.need_ability("publish", value)?;
        Ok(Operation::Send(Send {
            on: self.sending_slot(step)?,
            message: Message::Publish {
                topic: self.topic(value)?,
                event: self.special_template(fields, "event")?,
                data: fields.get("data").map(|node| self.payload(node)).transpose()?,
            },
            binary: self.binary(fields)?,
            timeout_us: self.timeout(fields)?,
            ack: self.ack(fields)?,
        }))
    }

    fn topic(&mut self, node: &Node) -> Checked<Template> {
        if node.scalar().is_none_or(|text| text.trim().is_empty()) {
            let mend = "name one topic, and put the step's options beside it, not under it";
            return Err(node.error("this is not a topic", mend));
        }
        let topic = self.payload(node)?;
        super::refuse_stamps(&topic, node).map(|()| topic)
    }

    fn is_shared_subscription(&mut self, topic: &Node) -> bool {
        let fixed = self.fixed(topic, units::text).ok();
        let start = fixed.as_deref().or(topic.scalar()).unwrap_or_default();
        self.protocol.name == "mqtt"
            && ["$share/", "$queue/"].iter().any(|it| start.starts_with(it))
    }

    fn channels(&mut self, fields: Fields) -> Checked<Setting<Vec<String>>> {
        Ok(self
            .optional(fields.get("channel"), units::names)?
            .unwrap_or(Setting::Fixed(Vec::new())))
    }

    pub(super) fn unsubscribe(&mut self, step: Written) -> Checked<Operation> {
        self.need_ability("subscribe", step.value)?;
        Ok(Operation::Unsubscribe(Box::new(Unsubscribe {
            on: self.sending_slot(step)?,
            topic: self.topic(step.value)?,
            data: self.special_template(step.fields, "subscribe.data")?,
            channels: self.channels(step.fields)?,
        })))
    }

    pub(super) fn subscribe(&mut self, step: Written) -> Checked<Operation> {
        let Written { value, fields, .. } = step;
        self.need_ability("subscribe", value)?;
        let (on, timeout_us) = (self.sending_slot(step)?, self.timeout(fields)?);
        let ready = match fields.get("ready") {
            None => None,
            // A `ready` that a param has left empty counts as absent.
            Some(node) if self.unsent_template(node)?.as_constant() == Some(&"".into()) => None,
            Some(node) => {
                refuse_reply(fields, "remove `ready`, which takes its place")?;
                let delay_us = self.unsent_template(node)?.as_constant().map(units::duration);
                Some(match delay_us {
                    Some(Ok(delay_us)) => Ready::After(delay_us),
                    _ => Ready::Frame(Expect {
                        pattern: self.expected(node)?,
                        on: Some(on),
                        timeout_us,
                        optional: false,
                        reply: self.reply(fields, false)?,
                    }),
                })
            }
        };
        if let Some(node) = fields.get("channel").filter(|_| self.is_shared_subscription(value)) {
            return Err(node.error(
                "a shared subscription gives each message to only one of its users, and the audit would owe it to them all",
                "remove `channel` and send no stamps there, or subscribe to the topic without `$share/GROUP/`",
            ));
        }
        let channels = self.channels(fields)?;
        Ok(Operation::Subscribe(Box::new(Subscribe {
            topic: self.topic(value)?,
            data: self.special_template(fields, "subscribe.data")?,
            qos: self.qos(fields)?,
            reply: self.reply(fields, false)?,
            listen: self.listening(step, channels)?,
            on,
            timeout_us,
            ready,
        })))
    }
}

fn refuse_reply(fields: Fields, mend: &str) -> Checked<()> {
    let node = ["name", "check", "save"].iter().find_map(|key| fields.get(key));
    node.map_or(Ok(()), |node| {
        Err(node.error("with no acknowledgement there is no reply to use", mend))
    })
}
