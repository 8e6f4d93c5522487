//! A group's devices: the connections that `as` names, and the devices that `do` names with `on`.

use super::Compiler;
use super::steps::Written;
use crate::error::Checked;
use crate::step::Slot;
use crate::units;
use crate::yaml::Node;

/// What one slot of a user stands for.
#[derive(Clone)]
pub(crate) struct Device {
    /// Empty for the unnamed connection.
    pub name: String,
    /// What the first `connect` in this slot has as its `as`. None for a device that only polls.
    pub opened_as: Option<String>,
}

impl Compiler<'_> {
    pub(super) fn has_connection(&self) -> bool {
        self.group.devices.iter().any(|it| it.opened_as.is_some())
    }

    fn find_slot(&self, name: &str) -> Option<Slot> {
        self.group.devices.iter().position(|it| it.name == name).map(|slot| slot as Slot)
    }

    fn find_or_add_slot(&mut self, name: String, node: &Node) -> Checked<Slot> {
        if let Some(slot) = self.find_slot(&name) {
            return Ok(slot);
        }
        let too_many = |_| node.error("a user has at most 256 connections", "use more users");
        let slot = self.group.devices.len().try_into().map_err(too_many)?;
        self.group.devices.push(Device { name, opened_as: None });
        Ok(slot)
    }

    /// The name of the slot that steps mean by `name`. Under a device, the first connection that
    /// its actions open is the device itself, and any other is named after both.
    fn full_name(&self, name: String) -> String {
        let Some(slot) = self.group.calls.device else { return name };
        let device = &self.group.devices[usize::from(slot)];
        match &device.opened_as {
            Some(first) if *first != name && device.name != name && !name.is_empty() => {
                format!("{}.{name}", device.name)
            }
            _ => device.name.clone(),
        }
    }

    /// The slot that a `connect` opens.
    pub(super) fn opened_slot(&mut self, step: Written) -> Checked<Slot> {
        let name = self.fixed_or(step.fields.get("as"), units::text, String::new())?;
        let slot = self.find_or_add_slot(self.full_name(name.clone()), step.value)?;
        self.group.devices[usize::from(slot)].opened_as.get_or_insert(name);
        Ok(slot)
    }

    /// The device that a `do` runs under. It need not have a connection yet, or ever.
    pub(super) fn device(&mut self, on: Option<&Node>) -> Checked<Option<Slot>> {
        let Some(node) = on else { return Ok(self.group.calls.device) };
        let name = self.fixed(node, units::text)?;
        self.find_or_add_slot(name, node).map(Some)
    }

    /// The connection that `on` names, or without it the device that the step runs under.
    pub(super) fn slot(&mut self, on: Option<&Node>) -> Checked<Option<Slot>> {
        let Some(node) = on else { return Ok(self.group.calls.device) };
        let name = self.fixed(node, units::text)?;
        let found = self.find_slot(&self.full_name(name.clone())).or(self.find_slot(&name));
        let known = self.group.devices.iter().map(|it| &*it.name).filter(|it| !it.is_empty());
        found.map(Some).ok_or_else(|| node.at.unknown("connection", &name, known))
    }

    /// The connection that a step sends on: by default the unnamed one, or else the first.
    pub(super) fn sending_slot(&mut self, step: Written) -> Checked<Slot> {
        let devices = &self.group.devices;
        let first = devices.iter().position(|it| it.opened_as.is_some()).map(|it| it as Slot);
        let usual = self.find_slot("").or(first);
        let slot = if usual.is_some() { self.slot(step.fields.get("on"))?.or(usual) } else { None };
        slot.filter(|slot| self.group.devices[usize::from(*slot)].opened_as.is_some()).ok_or_else(
            || {
                let cause = format!("`{}` needs a connection", step.keyword);
                step.fields.at.error(cause, "put a `connect` step above it")
            },
        )
    }

    /// The connection that a step reads from. None means all of the user's connections.
    pub(super) fn reading_slot(&mut self, step: Written) -> Checked<Option<Slot>> {
        self.group.reads_frames.get_or_insert(step.fields.at);
        self.slot(step.fields.get("on"))
    }
}
