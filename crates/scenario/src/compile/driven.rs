//! Groups whose users are driven by Goose code.

use super::{Compiler, Owner, stamps};
use crate::error::Checked;
use crate::fields::Fields;
use crate::plan::{Driver, Plan};
use crate::template::Input;
use crate::units;
use crate::yaml::Node;

pub(super) const KEYS: &[&str] = &["for", "scenarios", "actions", "latencies"];

const ACTIONS: &str = "`actions: { say: [send: hi] }`";

impl Compiler<'_> {
    /// Adds the actions that a group's `goose` has of its own to the scenario's.
    pub(super) fn add_own_actions(&mut self, goose: &Node) -> Checked<()> {
        for entry in
            Fields::of(goose, KEYS)?.get("actions").map_or(Ok(&[][..]), |it| it.map(ACTIONS))?
        {
            self.actions.insert(entry.key.to_string(), entry.value.clone());
        }
        Ok(())
    }

    pub(super) fn driver(&mut self, node: &Node) -> Checked<Driver> {
        let fields = Fields::of(node, KEYS)?;
        if self.group.arrives {
            return Err(node
                .error("Goose's users are a closed loop", "give the group `users` and a `ramp`"));
        }
        let length = fields.need("for", "30s")?;
        let length_us = self.fixed(length, units::interval)?;
        if length_us % 1_000_000 != 0 {
            return Err(length.error("Goose runs for whole seconds", "round it, as in `for: 2s`"));
        }
        let mut latencies = Vec::new();
        for node in fields.get("latencies").map_or(&[][..], Node::one_or_many) {
            let name = self.fixed(node, units::text)?;
            if Plan::BUILT_IN.contains(&&*name) && name != Plan::BUILT_IN[Plan::HTTP] {
                let mend = format!("rename the request, or gate it as `goose_{name}`");
                return Err(node.error(format!("`{name}` already names another latency"), mend));
            }
            self.latency(&name, Owner::Step, node.at)?;
            latencies.push(name);
        }
        let own = fields.get("actions").map_or(Ok(&[][..]), |node| node.map(ACTIONS))?;
        let mut actions = indexmap::IndexMap::new();
        for (name, body) in self.actions.clone() {
            let before = (self.group.clone(), self.names.clone());
            let steps = self.with_name("args", Input::Arguments(0), |compiler| {
                compiler.detached(|compiler| compiler.steps(&body))
            });
            let steps =
                steps.and_then(|it| stamps::check_held(&it, self.group.devices.len()).map(|()| it));
            // A shared action may be meant only for other groups, so it fails only if it is called.
            let steps = match steps {
                Err(error) if own.iter().all(|it| *it.key != *name) => {
                    (self.group, self.names) = before;
                    Err(error.cause().to_owned())
                }
                steps => Ok(steps?),
            };
            actions.insert(name, steps);
        }
        Ok(Driver {
            scenarios: self.fixed(fields.need("scenarios", "[Browse]")?, units::names)?,
            seconds: length_us / 1_000_000,
            params: self.params.clone(),
            actions,
            latencies,
        })
    }
}
