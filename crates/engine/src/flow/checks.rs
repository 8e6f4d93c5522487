//! `assert` and `record`.

use super::{Flow, Outcome};
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;
use chatstorm_scenario::step::Assert;
use chatstorm_scenario::template::{Setting, is_true};

impl Flow {
    pub(super) fn assert(&self, assert: &Assert) -> Outcome {
        if is_true(&assert.condition.value(self)?) {
            return Ok(());
        }
        let mut words = match &assert.message {
            Some(message) => message.text(self)?.into_owned(),
            None => format!("`{}` is false", assert.source),
        };
        let values = assert.operands.iter().filter_map(|(source, operand)| {
            Some(format!("`{source}` is {}", excerpt(operand.json(self).ok()?.as_bytes())))
        });
        let values = Vec::from_iter(values);
        if !values.is_empty() {
            words = format!("{words}: {}", values.join(", "));
        }
        self.user.show_values_in(&words);
        Err(Failure::new(ErrorKind::Check, words).into())
    }

    pub(super) fn record_figures(&self, figures: &[(String, Setting<f64>)]) -> Outcome {
        for (name, value) in figures {
            let value = value.get(self)?;
            self.thread().recorder.borrow_mut().record(name, value);
        }
        Ok(())
    }
}
