//! Reads a pattern, and refuses a mistake in it even if other parts are known only at run time.

use std::sync::Arc;

use minijinja::Value;

use super::Compiler;
use crate::error::Checked;
use crate::template::{Setting, Template, text_of};
use crate::units;
use crate::yaml::Node;
use chatstorm_frame::Pattern;

impl Compiler<'_> {
    pub(super) fn pattern(&mut self, node: &Node) -> Checked<Setting<Arc<Pattern>>> {
        let pattern = self.setting(node, units::pattern)?;
        if let Setting::Computed(template, _) = &pattern {
            for part in constant_parts(template) {
                // Inside a list, any value is read as a field's value would be.
                units::pattern(&vec![part.clone()].into()).map_err(|wanted| {
                    let cause = format!("`{}` cannot be used here", text_of(&part));
                    node.error(cause, format!("write {wanted}"))
                })?;
            }
        }
        Ok(pattern)
    }

    pub(super) fn optional_pattern(
        &mut self,
        node: Option<&Node>,
    ) -> Checked<Option<Setting<Arc<Pattern>>>> {
        node.map(|node| self.pattern(node)).transpose()
    }
}

/// Each constant item, and each constant entry as a mapping of its own.
fn constant_parts(template: &Template) -> Vec<Value> {
    let of_entry = |(key, value): &(Template, Template)| {
        let constant = key.as_constant().cloned().zip(value.as_constant().cloned());
        constant.map_or_else(|| constant_parts(value), |entry| vec![Value::from_pairs([entry])])
    };
    match template {
        Template::Constant(value, _) => vec![value.clone()],
        Template::List(items) => items.iter().flat_map(constant_parts).collect(),
        Template::Map(entries) => entries.iter().flat_map(of_entry).collect(),
        Template::Expression(_) | Template::Text(_) => Vec::new(),
    }
}
