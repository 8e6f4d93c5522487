//! `assert` and `record`: what a scenario checks and measures by itself.

use super::Compiler;
use super::steps::Written;
use crate::error::Checked;
use crate::step::{Assert, Operation};
use crate::units;

impl Compiler<'_> {
    pub(super) fn assert(&mut self, Written { value, fields, .. }: Written) -> Checked<Operation> {
        let condition = self.condition(value)?;
        let source = value.scalar().unwrap_or_default().trim();
        let source =
            source.strip_prefix("{{").and_then(|it| it.strip_suffix("}}")).unwrap_or(source);
        Ok(Operation::Assert(Box::new(Assert {
            source: source.trim().to_owned(),
            operands: self.names.operands(source, value.at),
            message: fields.get("message").map(|node| self.unsent_template(node)).transpose()?,
            condition,
        })))
    }

    pub(super) fn record(&mut self, step: Written) -> Checked<Operation> {
        let mut figures = Vec::new();
        for entry in step.value.map(r#"`record: { unread: "{{ count }}" }`"#)? {
            self.recorded.insert(entry.key.to_string());
            figures.push((entry.key.to_string(), self.setting(&entry.value, units::figure)?));
        }
        Ok(Operation::Record(figures))
    }
}
