//! The top-level `setup` and `teardown`. Their user runs in a plan of its own, so that nothing it
//! does is measured.

use indexmap::IndexMap;

use super::group::Progress;
use super::{Compiler, stamps};
use crate::error::Checked;
use crate::fields::Fields;
use crate::plan::{Driver, Group};
use crate::yaml::{Node, Shape};

const PARTS: [&str; 2] = ["setup", "teardown"];

/// Both lists of steps as one, or None if the scenario has neither.
pub(super) fn steps_of(top: Fields) -> Option<Node> {
    let parts = Vec::from_iter(PARTS.iter().filter_map(|key| top.get(key)).cloned());
    Some(Node { at: parts.first()?.at, shape: Shape::List(parts.into()) })
}

impl Compiler<'_> {
    /// The group of the one user, whose `user.id` is `id`. The runner drives it.
    pub(super) fn setup_group(&mut self, top: Fields, all: &Node, id: u64) -> Checked<Group> {
        self.group = Progress { name: PARTS[0].into(), users: 1, ..Progress::default() };
        self.group.in_setup = true;
        let reached = self.with_called(all);
        let headers = self.begin_group(&reached, None)?;
        let mut actions = IndexMap::new();
        for (part, node) in PARTS.iter().filter_map(|key| Some((*key, top.get(key)?))) {
            self.group.name = part.into();
            let steps = self.detached(|compiler| compiler.steps(node))?;
            stamps::refuse_in_setup(&steps)?;
            actions.insert(part.to_owned(), Ok(steps));
        }
        self.group.name = PARTS[0].into();
        let driver = Some(Driver { actions, ..Driver::default() });
        let group = self.end_group(Vec::new().into(), headers, id)?;
        Ok(Group { driver, is_setup: true, ..group })
    }
}
