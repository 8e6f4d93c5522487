//! `do` and blocks. An action's steps are compiled afresh wherever it is called, so that constant
//! `args` are known before the run, and its connections can belong to the caller's device.

use indexmap::IndexMap;

use super::steps::Written;
use super::{Compiler, typed_secrets};
use crate::error::{Checked, Position};
use crate::fields::{Fields, same_key};
use crate::step::{Bind, Operation, Slot, Step};
use crate::template::{Arguments, Assignment, HeldId, words};
use crate::yaml::{MAX_DEPTH, Node, Shape};
use crate::{needs, units};

/// The actions of an API file that bring a device into a room, or out of it.
const JOINING: [&str; 5] = ["connect", "create_room", "join", "listen", "leave"];

/// What the `do` steps around the current step have set.
#[derive(Clone, Default)]
pub(crate) struct Calls {
    /// The actions being compiled, outermost first.
    names: Vec<String>,
    pub device: Option<Slot>,
    /// The timeout of steps that have none of their own.
    pub timeout_us: Option<u64>,
}

impl Calls {
    pub(super) fn is_inside(&self) -> bool {
        !self.names.is_empty()
    }

    pub(super) fn is_joining(&self) -> bool {
        self.names.iter().any(|name| JOINING.contains(&name.as_str()))
    }
}

impl Compiler<'_> {
    /// Compiles a `do` or a block as one step. That is needed only for its `if`, `name` or `bump`.
    pub(super) fn block(&mut self, step: Written) -> Checked<Operation> {
        let latency = self.named_latency(step.fields)?;
        let steps = self.nested(|compiler, into| compiler.expand(step, into))?;
        Ok(match latency {
            Some(latency) => Operation::Timed { latency, steps },
            None => Operation::Block(steps),
        })
    }

    /// Adds the steps of a `do` or a block to a list, as if they had been written there.
    pub(super) fn expand(&mut self, step: Written, into: &mut Vec<Step>) -> Checked<()> {
        if step.keyword == "steps" {
            return self.add_steps(step.value, into);
        }
        let name = self.fixed(step.value, units::text)?;
        let Some(body) = self.actions.get(&name).cloned() else {
            return Err(step.value.at.unknown(
                "action",
                &name,
                self.actions.keys().map(|it| &**it),
            ));
        };
        let outer = self.group.calls.clone();
        if outer.names.contains(&name) {
            let cause = format!("the action `{name}` calls itself");
            return Err(step.value.error(cause, "use `repeat` for a loop"));
        }
        if outer.names.len() + self.group.depth as usize >= MAX_DEPTH {
            let cause = format!("actions and steps are nested over {MAX_DEPTH} deep");
            return Err(step.value.error(cause, "flatten them"));
        }
        let arguments = self.arguments(step.fields)?;
        let timeout = step.fields.get("timeout").map(|node| self.fixed(node, units::interval));
        self.group.calls = Calls {
            timeout_us: timeout.transpose()?.or(outer.timeout_us),
            device: self.device(step.fields.get("on"))?,
            names: [&outer.names[..], &[name]].concat(),
        };
        let outcome = self.call(step, &body, arguments, into);
        self.group.calls = outer;
        outcome
    }

    fn arguments(&mut self, fields: Fields) -> Checked<Arguments> {
        let example = r#"`args: { room: "{{ room }}" }`"#;
        let mut arguments = Arguments::new(self.new_id());
        for entry in fields.get("args").map_or(Ok(&[][..]), |node| node.map(example))? {
            let (value, carries) = self.assignment(entry.key.to_string(), &entry.value)?;
            arguments.add(value, carries);
        }
        Ok(arguments)
    }

    fn new_id(&mut self) -> u32 {
        self.ids += 1;
        self.ids
    }

    /// Reads a value of `set` or `args`. Also returns the held stamps that are in it.
    pub(super) fn assignment<To>(
        &mut self,
        to: To,
        node: &Node,
    ) -> Checked<(Assignment<To>, Vec<HeldId>)> {
        let before = self.names.carried.len();
        let value = self.names.template(node)?;
        let held = value.stamps().then(|| self.new_id());
        let carries = self.names.carried.drain(before..).chain(held).collect();
        Ok((Assignment { to, value, held }, carries))
    }

    fn call(
        &mut self,
        step: Written,
        body: &Node,
        arguments: Arguments,
        into: &mut Vec<Step>,
    ) -> Checked<()> {
        // An API may have nothing to do for an action.
        let nodes =
            if body.is_null() { &[] } else { body.list("`- post: /login`, one step to a line")? };
        let (mut stamped, plain): (Vec<_>, Vec<_>) =
            arguments.computed().partition(|it| it.held.is_some());
        // A stamp is timed from when it is made, so it is made at the first step that names it.
        let first_use = |name: &str| {
            let names_it = |node: &Node| {
                let mut is_named = false;
                node.each_scalar(&mut |text| {
                    is_named |= ["args", name].iter().all(|it| words(text).any(|word| word == *it));
                });
                is_named
            };
            nodes.iter().position(names_it).unwrap_or(0)
        };
        let (id, constants, first) = (arguments.binding, arguments.constants(), into.len());
        // A param that is passed to a password is as secret as one that is written there.
        let passed = IndexMap::from([("args".to_owned(), constants.clone())]);
        self.passed_secrets.extend(typed_secrets::in_scenario([("actions", body)], &passed));

        let mut is_first = true;
        let mut bind = |compiler: &Self, values: Vec<_>, into: &mut Vec<Step>| {
            if !values.is_empty() {
                let (is_first, constants) = (std::mem::take(&mut is_first), constants.clone());
                let bind = Bind { id, is_first, constants, values, length: 0 };
                into.push(compiler.plain_step(step, Operation::Bind(bind)));
            }
        };
        bind(self, plain, into);
        let outside = self.names.enter_action(arguments);
        let shadowed = self.see_names_of(body.at);
        for (place, node) in nodes.iter().enumerate() {
            bind(self, stamped.extract_if(.., |it| first_use(&it.to) == place).collect(), into);
            self.add_step(node, into)?;
        }
        // An action with no steps leaves its stamps here, where they are refused as never sent.
        bind(self, stamped, into);
        self.restore_names(shadowed);
        self.names.leave_action(outside);
        let length = into.len() - first;
        if let Some(Step { operation: Operation::Bind(bind), .. }) = into.get_mut(first)
            && bind.id == id
        {
            bind.length = length;
        }
        Ok(())
    }

    /// The bodies of the actions that steps in `node` call, directly or through other actions. A
    /// name that no action has is returned with None.
    pub(super) fn called_by(&mut self, node: &Node) -> IndexMap<String, Option<Node>> {
        let (mut found, mut pending) = (IndexMap::new(), vec![node.clone()]);
        while let Some(node) = pending.pop() {
            super::saved::each_option(&node, &mut |key, value| {
                if same_key(key, "do")
                    && let Ok(name) = self.fixed(value, units::text)
                    && !found.contains_key(&name)
                {
                    let body = self.actions.get(&name).cloned();
                    pending.extend(body.clone());
                    found.insert(name, body);
                }
            });
        }
        found
    }

    /// `node`, and the actions that it calls, as one list.
    pub(super) fn with_called(&mut self, node: &Node) -> Node {
        let bodies = self.called_by(node).into_values().flatten();
        Node { at: node.at, shape: Shape::List([node.clone()].into_iter().chain(bodies).collect()) }
    }

    /// Refuses a storm whose API file lacks an action, or a value that an action must save.
    pub(super) fn check_needs(&mut self, top: Fields) -> Checked<()> {
        let missing = needs::missing(top)?;
        if !missing.is_empty() {
            return Err(Position::default().error(
                format!("this storm needs actions that are missing: {}", missing.join(", ")),
                "add them under `actions`; `chatstorm init api` writes an example of each",
            ));
        }
        for (action, names) in needs::of(top)? {
            let body = self.actions[action].clone();
            let saved = super::saved::names_saved_by(&self.with_called(&body))?;
            let mut names = names.iter().filter_map(Node::scalar);
            if let Some(name) = names.find(|name| saved.iter().all(|it| it != name)) {
                return Err(body.error(
                    format!("the action `{action}` does not save `{name}`, which this storm needs"),
                    format!("add `save: {{ {name}: $.PATH }}` to the step whose reply has it"),
                ));
            }
        }
        Ok(())
    }
}
