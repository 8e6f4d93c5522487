//! Steps that use a connection or its frames.

use std::sync::Arc;

use minijinja::Value;

use super::Compiler;
use super::steps::Written;
use crate::frame::{Decode, Pattern};
use crate::scenario::error::Checked;
use crate::scenario::fields::same_key;
use crate::scenario::plan::{Plan, Want};
use crate::scenario::step::{Action, Connect, Expect, Listen, Message, React, Send, Slot, Watch};
use crate::scenario::template::{Setting, Template};
use crate::scenario::units;
use crate::scenario::yaml::Node;

const DEFAULT_MAX_FRAME_BYTES: u64 = 16 << 20;

impl Compiler<'_> {
    pub(super) fn connect(&mut self, Written { value, fields, .. }: Written) -> Checked<Action> {
        for option in ["auth", "namespace"] {
            if let Some(node) = fields.get(option) {
                self.need_ability(option, node)?;
            }
        }
        let name = self.fixed_or(fields.get("as"), units::text, String::new())?;
        let known = &mut self.group.connections;
        let slot = known.iter().position(|other| *other == name).unwrap_or_else(|| {
            known.push(name);
            known.len() - 1
        });
        let too_many = |_| value.error("a user has at most 256 connections", "use more users");
        let mut quiet = |key| fields.get(key).map(|node| self.quiet_template(node)).transpose();
        Ok(Action::Connect(Connect {
            auth: quiet("auth")?,
            namespace: quiet("namespace")?,
            slot: slot.try_into().map_err(too_many)?,
            url: self.url(value)?,
            headers: self.headers(fields.get("headers"))?,
            subprotocols: self
                .optional(fields.get("subprotocols"), units::names)?
                .unwrap_or(Setting::Fixed(Vec::new())),
            latency: self.named_latency(fields)?.unwrap_or(Plan::CONNECT),
            timeout_us: self.timeout(fields)?,
            max_frame_bytes: self.fixed_or(
                fields.get("max_frame"),
                units::size,
                DEFAULT_MAX_FRAME_BYTES,
            )?,
            may_close: self.fixed_or(fields.get("may_close"), units::flag, false)?,
        }))
    }

    fn need_ability(&self, ability: &str, node: &Node) -> Checked<()> {
        if self.protocol.abilities.contains(&ability) {
            return Ok(());
        }
        let able =
            crate::protocol::PROTOCOLS.iter().filter(|spec| spec.abilities.contains(&ability));
        let able: Vec<&str> = able.map(|spec| spec.name).collect();
        Err(node.error(
            format!("the {} protocol has no `{ability}`", self.protocol.name),
            format!("remove it, or set `protocol` to one that has: {}", able.join(", ")),
        ))
    }

    /// The connection that `on` names.
    fn slot(&mut self, on: Option<&Node>) -> Checked<Option<Slot>> {
        let Some(node) = on else { return Ok(None) };
        let name = self.fixed(node, units::text)?;
        let known = self.group.connections.iter().map(String::as_str);
        let slot = known.clone().position(|other| other == name).map(|slot| Some(slot as Slot));
        slot.ok_or_else(|| {
            node.at.unknown("connection", &name, known.filter(|name| !name.is_empty()))
        })
    }

    /// The connection that a step sends on: by default the unnamed one, or else the first.
    fn sending_slot(&mut self, step: Written) -> Checked<Slot> {
        if self.group.connections.is_empty() {
            let cause = format!("`{}` needs a connection", step.keyword);
            return Err(step.fields.at.error(cause, "put a `connect` step above it"));
        }
        let unnamed = self.group.connections.iter().position(String::is_empty).unwrap_or(0);
        Ok(self.slot(step.fields.get("on"))?.unwrap_or(unnamed as Slot))
    }

    /// The connection that a step reads from, where None is any.
    fn reading_slot(&mut self, step: Written) -> Checked<Option<Slot>> {
        self.group.reads_frames.get_or_insert(step.fields.at);
        self.slot(step.fields.get("on"))
    }

    pub(super) fn send(&mut self, step: Written) -> Checked<Action> {
        self.need_ability("send", step.value)?;
        Ok(Action::Send(Send {
            on: self.sending_slot(step)?,
            message: Message::Frame(self.payload(step.value)?),
            timeout_us: self.timeout(step.fields)?,
            ack: None,
        }))
    }

    /// A scalar goes out as it was typed, whatever it looks like.
    pub(super) fn payload(&mut self, node: &Node) -> Checked<Template> {
        match node.scalar() {
            Some(text) => self.names.text(text, node.at),
            None => self.names.template(node),
        }
    }

    pub(super) fn emit(&mut self, step: Written) -> Checked<Action> {
        let Written { value, fields, .. } = step;
        self.need_ability("emit", value)?;
        let arguments = match fields.one_of(&["data", "args"])? {
            Some(("data", node)) => Template::List(vec![self.names.template(node)?]),
            Some((_, node)) => match self.names.template(node)? {
                list @ (Template::List(_) | Template::Expression(_)) => list,
                list if list.as_constant().is_some_and(|value| units::list(value).is_ok()) => list,
                _ => return Err(node.error("`args` must be a list", "use `data` for one argument")),
            },
            None => Template::constant(Vec::<Value>::new().into()),
        };
        let ack = self.fixed_or(fields.get("ack"), units::flag, false)?;
        if let Some(node) =
            ["name", "check", "save"].iter().find_map(|key| fields.get(key)).filter(|_| !ack)
        {
            return Err(
                node.error("with no acknowledgement there is no reply to use", "add `ack: true`")
            );
        }
        Ok(Action::Send(Send {
            on: self.sending_slot(step)?,
            message: Message::Event { name: self.quiet_template(value)?, arguments },
            timeout_us: self.timeout(fields)?,
            ack: if ack { Some(self.reply(fields, false)?) } else { None },
        }))
    }

    /// How many top-level steps have started once this step has, or, inside another, can no more.
    fn this_step(&self) -> u32 {
        self.group.top_step + self.group.depth.min(2)
    }

    /// Has frames kept for a step that may come to want them.
    fn want(
        &mut self,
        pattern: Option<&Setting<Arc<Pattern>>>,
        before_step: u32,
        even_if_taken: bool,
    ) {
        let sieve = match pattern {
            Some(Setting::Fixed(pattern)) => Some(pattern.clone()),
            Some(Setting::Computed(template, read)) => {
                template.fixed_entries().and_then(|fixed| read(&fixed).ok())
            }
            None => None,
        };
        let sieve = sieve.unwrap_or(Arc::new(Pattern::ANY));
        self.group.wants.push(Want { sieve, before_step, even_if_taken });
    }

    pub(super) fn expect(&mut self, step: Written) -> Checked<Action> {
        let pattern = self.setting(step.value, units::pattern)?;
        self.want(
            Some(&pattern),
            if self.group.detached { u32::MAX } else { self.this_step() },
            false,
        );
        Ok(Action::Expect(Expect {
            pattern,
            on: self.reading_slot(step)?,
            timeout_us: self.timeout(step.fields)?,
            optional: self.fixed_or(step.fields.get("optional"), units::flag, false)?,
            reply: self.reply(step.fields, false)?,
        }))
    }

    pub(super) fn listen(&mut self, step: Written) -> Checked<Action> {
        self.group.gathers = true;
        Ok(Action::Listen(Listen {
            channels: self.setting(step.value, units::names)?,
            pattern: self.optional(step.fields.get("match"), units::pattern)?,
            at: step.fields.get("at").map(|node| self.json_path(node)).transpose()?.map(Arc::new),
            decode: step.fields.get("decode").map(|node| self.decode(node)).transpose()?,
            on: self.reading_slot(step)?,
        }))
    }

    fn decode(&mut self, node: &Node) -> Checked<Decode> {
        match self.fixed(node, units::text)? {
            name if same_key(&name, "base64") => Ok(Decode::Base64),
            name if same_key(&name, "gzip") => Ok(Decode::Gzip),
            name => Err(node.at.unknown("encoding", &name, ["base64", "gzip"])),
        }
    }

    pub(super) fn unlisten(&mut self, step: Written) -> Checked<Action> {
        self.setting(step.value, units::names).map(Action::Unlisten)
    }

    pub(super) fn watch(&mut self, step: Written) -> Checked<Action> {
        self.group.gathers = true;
        let pattern = self.optional(step.fields.get("match"), units::pattern)?;
        self.want(pattern.as_ref(), self.this_step(), true);
        Ok(Action::Watch(Arc::new(Watch {
            counter: self.counter(step.value, true)?,
            at: self.json_path(step.fields.need("at", "$.total")?)?,
            from: self.optional(step.fields.get("from"), units::integer)?,
            on: self.reading_slot(step)?,
            pattern,
        })))
    }

    pub(super) fn react(&mut self, step: Written) -> Checked<Action> {
        let steps = match (step.fields.get("steps"), step.fields.get("save")) {
            (Some(node), _) => self.detached(|compiler| compiler.steps(node))?,
            (None, Some(_)) => Arc::from([]),
            (None, None) => {
                return Err(step
                    .fields
                    .at
                    .error("this `react` does nothing", "give it `save` or `steps`"));
            }
        };
        let pattern = self.setting(step.value, units::pattern)?;
        self.want(Some(&pattern), self.this_step(), false);
        Ok(Action::React(Arc::new(React {
            place: self.place(step),
            pattern,
            on: self.reading_slot(step)?,
            save: self.reply(step.fields, false)?.save,
            steps,
        })))
    }

    pub(super) fn disconnect(&mut self, step: Written) -> Checked<Action> {
        let all =
            step.value.is_null() || step.value.scalar().is_some_and(|text| same_key(text, "true"));
        self.slot(Some(step.value).filter(|_| !all)).map(Action::Disconnect)
    }

    pub(super) fn pause_reading(&mut self, step: Written) -> Checked<Action> {
        self.sending_slot(step)?;
        let length = self.setting(step.value, units::duration_range)?;
        Ok(Action::PauseReading { length, on: self.slot(step.fields.get("on"))? })
    }
}
