//! Options that hold one value. A constant is read and checked before the run, and any other at run
//! time.

use super::Compiler;
use crate::error::{Checked, ScenarioError};
use crate::fields::{Fields, same_key};
use crate::template::{Setting, Template, text_of};
use crate::units::{self, Reader};
use crate::yaml::Node;

const DEFAULT_TIMEOUT_US: u64 = 10_000_000;
/// The default in a set-up. Nothing times those steps, and many users log in at once.
const SETUP_TIMEOUT_US: u64 = 60_000_000;

fn unreadable(node: &Node, found: &str, wanted: &str) -> ScenarioError {
    node.error(format!("`{found}` cannot be used here"), format!("write {wanted}"))
}

impl Compiler<'_> {
    pub(super) fn setting<T>(&mut self, node: &Node, read: Reader<T>) -> Checked<Setting<T>> {
        let template = self.unsent_template(node)?;
        match template.as_constant() {
            Some(value) => read(value)
                .map(Setting::Fixed)
                .map_err(|wanted| unreadable(node, &text_of(value), wanted)),
            None => Ok(Setting::Computed(Box::new(template), read)),
        }
    }

    pub(super) fn optional<T>(
        &mut self,
        node: Option<&Node>,
        read: Reader<T>,
    ) -> Checked<Option<Setting<T>>> {
        node.map(|node| self.setting(node, read)).transpose()
    }

    /// Reads a value that must be known before the run, and so is the same for every user.
    pub(super) fn fixed<T>(&mut self, node: &Node, read: Reader<T>) -> Checked<T> {
        match self.setting(node, read)? {
            Setting::Fixed(value) => Ok(value),
            Setting::Computed(..) => {
                Err(node
                    .error("this must be known before the run", "use only params and `env` here"))
            }
        }
    }

    pub(super) fn fixed_or<T>(
        &mut self,
        node: Option<&Node>,
        read: Reader<T>,
        default: T,
    ) -> Checked<T> {
        node.map_or(Ok(default), |node| self.fixed(node, read))
    }

    /// Reads a value that must be one of `words`, and returns what that word stands for.
    pub(super) fn choice<T: Copy>(
        &mut self,
        node: &Node,
        what: &str,
        words: &[(&str, T)],
    ) -> Checked<T> {
        let given = self.fixed(node, units::text)?;
        let found = words.iter().find(|(word, _)| same_key(&given, word));
        let unknown = || node.at.unknown(what, &given, words.iter().map(|(word, _)| *word));
        found.map(|(_, meaning)| *meaning).ok_or_else(unknown)
    }

    pub(super) fn timeout(&mut self, fields: Fields) -> Checked<u64> {
        let usual_us = if self.group.in_setup { SETUP_TIMEOUT_US } else { DEFAULT_TIMEOUT_US };
        let usual_us = self.group.calls.timeout_us.unwrap_or(usual_us);
        self.fixed_or(fields.get("timeout"), units::interval, usual_us)
    }

    /// Parses a template whose value is never sent. A stamp in it is refused, because it would
    /// count as lost.
    pub(super) fn unsent_template(&mut self, node: &Node) -> Checked<Template> {
        let template = self.names.template(node)?;
        refuse_stamps(&template, node)?;
        Ok(template)
    }
}

pub(crate) fn refuse_stamps(template: &Template, node: &Node) -> Checked<()> {
    match template.stamps() {
        true => Err(node.error(
            "a stamp here would never be sent",
            "stamp what `send`, `emit`, `publish` or an HTTP step sends",
        )),
        false => Ok(()),
    }
}
