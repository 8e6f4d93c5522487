//! The top-level `setup` and `teardown`. Their user runs in a plan of its own, so that nothing it
//! does is measured.

use indexmap::IndexMap;

use super::Compiler;
use super::group::Progress;
use crate::error::Checked;
use crate::fields::Fields;
use crate::plan::{Driver, Group};
use crate::step::{Step, any_step};
use crate::yaml::{Node, Shape};

/// The timeout of a set-up step that has none. Nothing times it, and many users log in at once.
pub(super) const TIMEOUT_US: u64 = 60_000_000;
const PARTS: [&str; 2] = ["setup", "teardown"];

/// Both lists of steps as one, or None if the scenario has neither.
pub(super) fn steps_of(top: Fields) -> Option<Node> {
    let parts = Vec::from_iter(PARTS.iter().filter_map(|key| top.get(key)).cloned());
    Some(Node { at: parts.first()?.at, shape: Shape::List(parts.into()) })
}

/// Refuses stamps and bumps, which belong to the measured part of a run.
pub(super) fn refuse_audited(steps: &[Step]) -> Checked<()> {
    let is_audited = |step: &Step| step.stamps || step.bump.is_some();
    match steps.iter().find(|step| any_step(std::slice::from_ref(step), &is_audited)) {
        Some(step) => Err(step.at.error(
            "set-up is not measured, so it cannot send a stamp or a bump",
            "send plain text here, or move this to a group's `steps`",
        )),
        None => Ok(()),
    }
}

impl Compiler<'_> {
    /// The group of the one user, whose `user.id` is `id`. The runner drives it.
    pub(super) fn setup_group(&mut self, top: Fields, all: &Node, id: u64) -> Checked<Group> {
        self.group = Progress { name: PARTS[0].into(), users: 1, ..Progress::default() };
        self.group.calls.timeout_us = Some(TIMEOUT_US);
        let reached = self.with_called(all);
        let headers = self.begin_group(&reached, None)?;
        let mut actions = IndexMap::new();
        for (part, node) in PARTS.iter().filter_map(|key| Some((*key, top.get(key)?))) {
            self.group.name = part.into();
            let steps = self.detached(|compiler| compiler.steps(node))?;
            refuse_audited(&steps)?;
            actions.insert(part.to_owned(), Ok(steps));
        }
        self.group.name = PARTS[0].into();
        let driver = Some(Driver { actions, ..Driver::default() });
        let group = self.end_group(Vec::new().into(), headers, id)?;
        Ok(Group { driver, is_setup: true, ..group })
    }
}
