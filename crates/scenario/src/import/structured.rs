//! Decides which recorded JSON the scenario can hold as YAML mappings and lists.

use serde_json::Value;

use crate::yaml;

/// How deeply a step's value may nest, leaving room for the levels of the scenario around it.
const MAX_DEPTH: usize = yaml::MAX_DEPTH - 12;

/// YAML limits a key to 1,024 characters, and escaping may turn one byte into ten.
pub(crate) const MAX_KEY_BYTES: usize = 100;

/// Larger JSON is kept as text, because it could exceed a scenario's limit on the number of values.
const MAX_STRUCTURED_BYTES: usize = 256 << 10;

/// Parses `text` if it is JSON that the scenario can hold as a mapping or a list, and send
/// unchanged.
pub(crate) fn structured(text: &str) -> Option<Value> {
    let json = (text.len() <= MAX_STRUCTURED_BYTES).then(|| serde_json::from_str(text).ok())?;
    json.filter(|json: &Value| (json.is_object() || json.is_array()) && is_faithful(json, 0))
}

fn is_faithful(value: &Value, depth: usize) -> bool {
    let inner = |value| depth < MAX_DEPTH && is_faithful(value, depth + 1);
    match value {
        Value::Array(items) => items.iter().all(inner),
        Value::Object(fields) => {
            fields.iter().all(|(key, it)| key.len() <= MAX_KEY_BYTES && inner(it))
        }
        // An integer of over 64 bits was parsed as a float, and has lost digits.
        Value::Number(number) => {
            !number.is_f64() || number.as_f64().is_some_and(|it| it.abs() < 1e18)
        }
        _ => true,
    }
}
