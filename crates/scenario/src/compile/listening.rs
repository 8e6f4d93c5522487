//! `listen`, `unlisten` and `watch`: the steps that say which messages a user should receive.

use std::sync::Arc;

use super::Compiler;
use super::steps::Written;
use crate::error::Checked;
use crate::fields::same_key;
use crate::step::{History, Listen, Operation, Watch};
use crate::template::Setting;
use crate::units;
use crate::yaml::Node;
use chatstorm_audit::Order;
use chatstorm_frame::{Decode, JsonPath};

const ORDERS: &[(&str, Order)] =
    &[("sender", Order::Sender), ("total", Order::Total), ("none", Order::None)];

impl Compiler<'_> {
    pub(super) fn listen(&mut self, step: Written) -> Checked<Operation> {
        let channels = self.setting(step.value, units::names)?;
        self.listening(step, channels).map(Operation::Listen)
    }

    pub(super) fn listening(
        &mut self,
        step: Written,
        channels: Setting<Vec<String>>,
    ) -> Checked<Listen> {
        let fields = step.fields;
        self.group.gathers = true;
        let intact = self.fixed_or(fields.get("intact"), units::flag, false)?;
        if let Some(node) = fields.get("intact").filter(|_| intact && fields.get("at").is_none()) {
            let mend = "add `at`, with the path to the message's text, such as `at: $.text`";
            return Err(node.error("`intact` does not know where the text is", mend));
        }
        self.checks_texts |= intact;
        let order = fields.get("order").map(|node| self.choice(node, "order", ORDERS));
        Ok(Listen {
            channels,
            pattern: self.optional_pattern(fields.get("match"))?,
            at: fields.get("at").map(|node| self.json_path(node)).transpose()?.map(Arc::new),
            decode: fields.get("decode").map(|node| self.decode(node)).transpose()?,
            on: self.reading_slot(step)?,
            history: fields.get("history").map(|node| self.history(node)).transpose()?,
            own: self.fixed_or(fields.get("own"), units::flag, false)?,
            intact,
            order: order.transpose()?.unwrap_or_default(),
        })
    }

    /// A JSON path that may differ from user to user.
    fn computed_path(&mut self, node: &Node) -> Checked<Setting<Arc<JsonPath>>> {
        match self.unsent_template(node)?.as_constant() {
            Some(_) => Ok(Setting::Fixed(Arc::new(self.json_path(node)?))),
            None => self.setting(node, units::json_path),
        }
    }

    fn decode(&mut self, node: &Node) -> Checked<Decode> {
        self.choice(node, "encoding", &Vec::from_iter(Decode::named()))
    }

    fn history(&mut self, node: &Node) -> Checked<History> {
        let template = self.unsent_template(node)?;
        match template.as_constant() {
            Some(word) if word.as_str().is_some_and(|it| same_key(it, "on_join")) => {
                Ok(History::OnJoin)
            }
            Some(flag) if units::flag(flag).is_ok() => Err(node.error(
                "this does not say which frames are history",
                "write `history: on_join`, or a pattern such as `history: { type: history }`",
            )),
            _ => self.pattern(node).map(History::Frames),
        }
    }

    pub(super) fn unlisten(&mut self, step: Written) -> Checked<Operation> {
        let channels = self.setting(step.value, units::names)?;
        Ok(Operation::Unlisten { channels, on: self.slot(step.fields.get("on"))? })
    }

    pub(super) fn watch(&mut self, step: Written) -> Checked<Operation> {
        let fields = step.fields;
        self.group.gathers = true;
        fields.one_of(&["at", "count"])?;
        let counted = fields.get("match").or(fields.get("count"));
        match (fields.get("at"), counted, fields.get("from"), fields.get("own")) {
            (None, None, ..) => {
                let mend = "add `at: $.total` to follow a number, or `match` to count frames";
                return Err(fields.at.error("this `watch` has neither `at` nor `match`", mend));
            }
            (None, _, Some(from), _) => {
                return Err(from.error(
                    "frames are counted from 0",
                    "remove `from`, or add `at` to follow a number",
                ));
            }
            (Some(_), _, _, Some(own)) => {
                return Err(
                    own.error("a number always counts the user's own bumps", "remove `own`")
                );
            }
            _ => {}
        }
        let pattern = self.optional_pattern(fields.get("match"))?;
        self.want(pattern.as_ref(), self.this_step(), true);
        let (counter, latency) = self.watched(step.value)?;
        let (name, _) = self.latencies.get_index(latency).expect("just added");
        self.recorded
            .extend([Watch::FRAME_RATE, Watch::FRAME_GROWTH].map(|it| format!("{name}{it}")));
        Ok(Operation::Watch(Arc::new(Watch {
            counter,
            latency,
            at: fields.get("at").map(|node| self.computed_path(node)).transpose()?,
            count: fields.get("count").map(|node| self.computed_path(node)).transpose()?,
            from: self.optional(fields.get("from"), units::integer)?,
            own: self.fixed_or(fields.get("own"), units::flag, false)?,
            on: self.reading_slot(step)?,
            pattern,
        })))
    }
}
