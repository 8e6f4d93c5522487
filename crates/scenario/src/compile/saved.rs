//! The values that a group's users keep. Each name under `save` or `set` gets a slot.

use super::Compiler;
use crate::error::{Checked, Position};
use crate::fields::same_key;
use crate::params;
use crate::template::Input;
use crate::yaml::{Entry, Node, Shape};

/// Names with their earlier meanings, for [`Compiler::restore_names`].
pub(super) type Shadowed = Vec<(String, Option<Input>)>;

/// Calls `visit` with each key and value of every step in `node`, at any depth. It does not look
/// into what the steps send.
pub(super) fn each_option(node: &Node, visit: &mut impl FnMut(&str, &Node)) {
    const HOLD_STEPS: [&str; 8] =
        ["steps", "setup", "background", "pick", "reconnect", "write", "read", "goose"];
    match &node.shape {
        Shape::Scalar { .. } => {}
        Shape::List(items) => items.iter().for_each(|item| each_option(item, visit)),
        Shape::Map(entries) => {
            for Entry { key, value, .. } in entries.iter() {
                visit(key, value);
                if same_key(key, "actions") {
                    let actions = value.map("").unwrap_or_default();
                    actions.iter().for_each(|action| each_option(&action.value, visit));
                } else if HOLD_STEPS.iter().any(|holder| same_key(key, holder)) {
                    each_option(value, visit);
                }
            }
        }
    }
}

fn saves_in(node: &Node) -> Checked<Vec<Entry>> {
    let mut lists = Vec::new();
    each_option(node, &mut |key, value| {
        lists.extend((same_key(key, "save") || same_key(key, "set")).then(|| value.clone()));
    });
    let lists = lists.iter().map(|list| list.map("`save: { token: $.token }`"));
    Ok(lists.collect::<Checked<Vec<_>>>()?.concat())
}

pub(super) fn names_saved_by(node: &Node) -> Checked<Vec<String>> {
    Ok(saves_in(node)?.iter().map(|entry| entry.key.to_string()).collect())
}

impl Compiler<'_> {
    /// Declares every `save` and `set` before the steps are compiled, because in a loop a value may
    /// be used above the step that saves it.
    pub(super) fn declare_saved(&mut self, node: &Node) -> Checked<()> {
        saves_in(node)?.iter().try_for_each(|saved| self.declare(&saved.key, saved.at))
    }

    pub(super) fn declare(&mut self, name: &str, at: Position) -> Checked<()> {
        params::check_name(name, at)?;
        let is_private =
            self.tables.is_from_api(at) && self.storm_params.iter().any(|it| it == name);
        let slot = self.group.saved.entry(name.to_owned());
        let input = Input::Saved(slot.index());
        if is_private {
            slot.or_default();
            self.group.api_names.push((name.to_owned(), input));
            return Ok(());
        }
        let param = match self.names.define(name, input) {
            Some(Input::Constant(param)) if self.params.contains_key(name) => Some(param),
            _ => None,
        };
        slot.or_insert(param);
        Ok(())
    }

    /// The author of an API file does not know a storm's params, and may save a value under the
    /// name of one. Only the API file's own templates then see that value.
    pub(super) fn see_names_of(&mut self, at: Position) -> Shadowed {
        let own = self.group.api_names.iter().filter(|_| self.tables.is_from_api(at));
        own.map(|(name, input)| (name.clone(), self.names.define(name, input.clone()))).collect()
    }

    pub(super) fn restore_names(&mut self, shadowed: Shadowed) {
        shadowed.into_iter().rev().for_each(|(name, before)| self.names.restore(&name, before));
    }

    pub(super) fn saved_slot(&self, name: &str) -> usize {
        self.group.saved.get_index_of(name).expect("declared before the steps are read")
    }
}
