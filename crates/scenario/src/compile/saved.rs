//! The values that a group's users keep. Each name under `save` or `set` gets a slot.

use super::Compiler;
use crate::error::Checked;
use crate::fields::same_key;
use crate::params;
use crate::template::Input;
use crate::yaml::{Entry, Node, Shape};

impl Compiler<'_> {
    /// Declares every `save` and `set` before the steps are compiled, because in a loop a value may
    /// be used above the step that saves it.
    pub(super) fn declare_saved(&mut self, node: &Node) -> Checked<()> {
        const HOLD_STEPS: [&str; 7] =
            ["steps", "background", "pick", "reconnect", "write", "read", "goose"];
        let entries = match &node.shape {
            Shape::Scalar { .. } => return Ok(()),
            Shape::List(items) => {
                return items.iter().try_for_each(|item| self.declare_saved(item));
            }
            Shape::Map(entries) => entries,
        };
        for Entry { key, value, .. } in entries.iter() {
            if same_key(key, "save") || same_key(key, "set") {
                for saved in value.map("`save: { token: $.token }`")? {
                    params::check_name(&saved.key, saved.at)?;
                    let slot = self.group.saved.entry(saved.key.to_string());
                    let param = match self.names.define(&saved.key, Input::Saved(slot.index())) {
                        Some(Input::Constant(param)) => Some(param),
                        _ => None,
                    };
                    slot.or_insert(param);
                }
            } else if same_key(key, "actions") {
                value
                    .map("")
                    .unwrap_or_default()
                    .iter()
                    .try_for_each(|action| self.declare_saved(&action.value))?;
            } else if HOLD_STEPS.iter().any(|holder| same_key(key, holder)) {
                self.declare_saved(value)?;
            }
        }
        Ok(())
    }

    pub(super) fn saved_slot(&self, name: &str) -> usize {
        self.group.saved.get_index_of(name).expect("declared before the steps are read")
    }
}
