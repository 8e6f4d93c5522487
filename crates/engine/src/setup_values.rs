//! What the user of the top-level `setup` has saved, which every other user reads as `setup.NAME`.
//! It may save again during the run, such as to refresh a token for everyone.

use std::sync::{Arc, RwLock};

use indexmap::{IndexMap, IndexSet};
use minijinja::Value;
use minijinja::value::Serde;

use chatstorm_scenario::template::to_json;

/// Bounds the memory of a set-up that saves without end.
const MAX_PRIVATE: usize = 1 << 16;

#[derive(Clone, Default)]
pub struct SetupValues(Arc<RwLock<Values>>);

#[derive(Default)]
struct Values {
    by_name: IndexMap<String, Value>,
    /// `by_name` as one value, which is cheap to clone.
    mapping: Value,
    private: IndexSet<String>,
    changes: u64,
}

impl SetupValues {
    /// `private` has what must be masked of the value.
    pub(crate) fn set(&self, name: &str, value: Value, private: Vec<String>) {
        let values = &mut *self.0.write().expect("never poisoned");
        values.by_name.insert(name.to_owned(), value);
        values.mapping = Value::from_pairs(values.by_name.clone());
        values.private.extend(private);
        values.private.drain(..values.private.len().saturating_sub(MAX_PRIVATE));
        values.changes += 1;
    }

    pub(crate) fn mapping(&self) -> Value {
        self.0.read().expect("never poisoned").mapping.clone()
    }

    pub(crate) fn private(&self) -> Vec<String> {
        self.0.read().expect("never poisoned").private.iter().cloned().collect()
    }

    pub(crate) fn changes(&self) -> u64 {
        self.0.read().expect("never poisoned").changes
    }

    pub fn to_json(&self) -> serde_json::Value {
        to_json(&self.mapping())
    }

    /// Takes the values that a coordinator has sent. It does the masking itself.
    pub fn replace(&self, json: &serde_json::Value) {
        self.0.write().expect("never poisoned").mapping = Serde(json).into();
    }
}
