//! A result that a release stored must open, whole, in every later one. Never rewrite these files.

use chatstorm_core::result::{LoadError, Results};
use chatstorm_report as report;
use serde_json::Value;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/report/format-1.json");

/// Asserts that `now` has every field of `stored`. Later releases may add fields, but not drop any.
fn assert_holds(now: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, value)| assert_holds(&now[name], value, &format!("{path}.{name}"))),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| assert_holds(&now[index], item, &format!("{path}[{index}]"))),
        plain => assert_eq!(now, plain, "{path}"),
    }
}

#[test]
fn format_1_opens_whole() {
    let results = Results::load(FORMAT_1.as_ref()).unwrap();
    let stored = serde_json::from_slice(&std::fs::read(FORMAT_1).unwrap()).unwrap();
    assert_holds(&serde_json::to_value(&results).unwrap(), &stored, "$");
    assert!(report::html(&results).contains("never reached"));
}

#[test]
fn a_newer_format_is_refused_by_its_number() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"{ "format": 99, "runs": "changed" }"#).unwrap();
    assert!(matches!(Results::load(file.path()), Err(LoadError::Newer(99))));
}

#[test]
fn a_result_that_an_editor_gave_a_byte_order_mark_opens() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}", std::fs::read_to_string(FORMAT_1).unwrap()))
        .unwrap();
    assert_eq!(Results::load(file.path()).unwrap(), Results::load(FORMAT_1.as_ref()).unwrap());
}
