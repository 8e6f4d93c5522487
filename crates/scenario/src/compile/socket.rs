//! Steps that use a connection or its frames.

use std::sync::Arc;

use minijinja::Value;

use super::Compiler;
use super::steps::Written;
use crate::error::Checked;
use crate::fields::{Fields, same_key};
use crate::plan::{Plan, Want};
use crate::step::{Connect, Expect, Message, Operation, React, Send, Step, any_step};
use crate::template::{Setting, Template};
use crate::units;
use crate::yaml::Node;
use chatstorm_frame::Pattern;
use chatstorm_protocol::Options;

impl Compiler<'_> {
    pub(super) fn connect(&mut self, step: Written) -> Checked<Operation> {
        let (Written { value, fields, .. }, slot) = (step, self.opened_slot(step)?);
        self.group.has_refusals |= fields.get("fail_on").is_some();
        if self.protocol.name == "sse"
            && !self.group.ruled_out
            && let Some((key, node)) = fields.one_of(&["deflate", "subprotocols"])?
        {
            return Err(node.error(format!("the sse protocol has no `{key}`"), "leave it out"));
        }
        Ok(Operation::Connect(Connect {
            auth: self.special_template(fields, "auth")?,
            namespace: self.special_template(fields, "namespace")?,
            slot,
            url: self.url(value)?,
            headers: self.headers(fields.get("headers"))?,
            subprotocols: self
                .optional(fields.get("subprotocols"), units::names)?
                .unwrap_or(Setting::Fixed(Vec::new())),
            latency: self.named_latency(fields)?.unwrap_or(Plan::CONNECT),
            timeout_us: self.timeout(fields)?,
            options: self.protocol_options(fields)?,
            deflate: self.fixed_or(fields.get("deflate"), units::flag, false)?,
            fail_on: self.optional_pattern(fields.get("fail_on"))?,
            may_close: self.fixed_or(fields.get("may_close"), units::flag, false)?,
        }))
    }

    fn protocol_options(&mut self, fields: Fields) -> Checked<Options> {
        let is_5 = |version: &Value| match units::text(version)?.as_str() {
            "5" | "5.0" => Ok(true),
            "3.1.1" => Ok(false),
            _ => Err("3.1.1 or 5"),
        };
        let (version, heartbeat) =
            (self.special(fields, "version")?, self.special(fields, "heartbeat")?);
        let ready = self.special(fields, "connect.ready")?;
        let usual = Options::default();
        Ok(Options {
            max_frame_bytes: self.fixed_or(
                fields.get("max_frame"),
                units::size,
                usual.max_frame_bytes,
            )?,
            heartbeat_us: heartbeat.map(|node| self.fixed(node, units::interval)).transpose()?,
            ready_us: ready.map(|node| self.fixed(node, units::duration)).transpose()?,
            is_mqtt_5: self.fixed_or(version, is_5, usual.is_mqtt_5)?,
            polling: self.special_flag(fields, "polling")?,
            skip_negotiation: self.special_flag(fields, "skip_negotiation")?,
        })
    }

    pub(super) fn send(&mut self, step: Written) -> Checked<Operation> {
        self.need_ability("send", step.value)?;
        Ok(Operation::Send(Send {
            on: self.sending_slot(step)?,
            message: Message::Frame(self.payload(step.value)?),
            binary: self.binary(step.fields)?,
            timeout_us: self.timeout(step.fields)?,
            ack: None,
        }))
    }

    /// Parses what a step sends. A scalar is sent as it was typed, even if it looks like a number
    /// or a boolean.
    pub(super) fn payload(&mut self, node: &Node) -> Checked<Template> {
        match node.scalar() {
            Some(text) => self.names.text(text, node.at),
            None => self.names.template(node),
        }
    }

    pub(super) fn emit(&mut self, step: Written) -> Checked<Operation> {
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
        Ok(Operation::Send(Send {
            on: self.sending_slot(step)?,
            message: Message::Event { name: self.unsent_template(value)?, arguments },
            timeout_us: self.timeout(fields)?,
            binary: self.binary(fields)?,
            ack: self.ack(fields)?,
        }))
    }

    /// The value of [`Want::before_step`] for the current step. A top-level step stops needing
    /// frames kept once it has started. A nested step may run again, so it needs them until the
    /// next top-level step starts.
    pub(super) fn this_step(&self) -> u32 {
        self.group.top_step + self.group.depth.min(2)
    }

    /// Makes users keep the frames that may match `pattern`, so that a later step can still find
    /// them.
    pub(super) fn want(
        &mut self,
        pattern: Option<&Setting<Arc<Pattern>>>,
        before_step: u32,
        even_if_taken: bool,
    ) {
        let sieve = match pattern {
            Some(Setting::Fixed(pattern)) => Some(pattern.clone()),
            Some(Setting::Computed(template, read)) => {
                template.fixed_part().and_then(|fixed| read(&fixed).ok())
            }
            None => None,
        };
        let sieve = sieve.unwrap_or(Arc::new(Pattern::ANY));
        self.group.wants.push(Want { sieve, before_step, even_if_taken });
    }

    /// Reads the pattern that this step waits for, and makes users keep the frames that may match
    /// it.
    pub(super) fn expected(&mut self, node: &Node) -> Checked<Setting<Arc<Pattern>>> {
        let pattern = self.pattern(node)?;
        self.want(
            Some(&pattern),
            if self.group.detached { u32::MAX } else { self.this_step() },
            false,
        );
        Ok(pattern)
    }

    pub(super) fn expect(&mut self, step: Written) -> Checked<Operation> {
        Ok(Operation::Expect(Expect {
            pattern: self.expected(step.value)?,
            on: self.reading_slot(step)?,
            timeout_us: self.timeout(step.fields)?,
            optional: self.fixed_or(step.fields.get("optional"), units::flag, false)?,
            reply: self.reply(step.fields, false)?,
        }))
    }

    pub(super) fn react(&mut self, step: Written) -> Checked<Operation> {
        let steps = match (step.fields.get("steps"), step.fields.get("save")) {
            (Some(node), _) => self.beside(|compiler| compiler.steps(node))?,
            (None, Some(_)) => Arc::from([]),
            (None, None) => {
                return Err(step
                    .fields
                    .at
                    .error("this `react` does nothing", "give it `save` or `steps`"));
            }
        };
        let pattern = self.pattern(step.value)?;
        self.want(Some(&pattern), self.this_step(), false);
        self.reacts |= !steps.is_empty();
        let is_called = self.group.calls.is_inside();
        let arguments =
            is_called.then(|| self.names.text("{{ args }}", step.value.at)).transpose()?;
        Ok(Operation::React(Arc::new(React {
            is_audited: any_step(&steps, &|step: &Step| step.stamps || step.bump.is_some()),
            place: self.place(step),
            at: step.fields.at,
            device: self.group.calls.device,
            arguments,
            pattern,
            on: self.reading_slot(step)?,
            save: self.reply(step.fields, false)?.save,
            steps,
        })))
    }

    pub(super) fn disconnect(&mut self, step: Written) -> Checked<Operation> {
        let all =
            step.value.is_null() || step.value.scalar().is_some_and(|text| same_key(text, "true"));
        self.slot(Some(step.value).filter(|_| !all)).map(Operation::Disconnect)
    }

    pub(super) fn offline(&mut self, step: Written) -> Checked<Operation> {
        self.group.goes_offline.get_or_insert(step.fields.at);
        let length = self.setting(step.value, units::duration_range)?;
        Ok(Operation::Offline { length, on: self.slot(step.fields.get("on"))? })
    }

    pub(super) fn pause_reading(&mut self, step: Written) -> Checked<Operation> {
        self.sending_slot(step)?;
        let length = self.setting(step.value, units::duration_range)?;
        Ok(Operation::PauseReading { length, on: self.slot(step.fields.get("on"))? })
    }
}
