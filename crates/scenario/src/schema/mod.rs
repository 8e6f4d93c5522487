//! A JSON Schema of scenario files, for editors.
//!
//! Every key comes from the compiler's own tables. `hints.yaml` only adds what a key means and what
//! its value looks like. A key with no hint accepts any value.

use serde_json::{Map, Value, json};

use super::template::{Names, NoUser, to_json};
use super::{compile, document, suite, yaml};
use chatstorm_protocol::PROTOCOLS;

struct Hints(Value);

impl Hints {
    fn load() -> Self {
        let tree = yaml::parse(include_str!("hints.yaml")).expect("valid YAML");
        let template = Names::default().template(&tree).expect("no expressions");
        Self(to_json(&template.value(&NoUser).expect("a constant")))
    }

    /// A hint is a description, and maybe the name of a shape.
    fn property(&self, section: &str, key: &str) -> (String, Value) {
        let (hint, mut schema) = (&self.0[section][key], json!({}));
        if let Some(description) = hint.get(0) {
            schema["description"] = description.clone();
        }
        if let Some(shape) = hint[1].as_str() {
            schema["allOf"] = json!([{ "$ref": format!("#/definitions/{shape}") }]);
        }
        (key.to_owned(), schema)
    }

    fn mapping(&self, section: &str, keys: &[&str], required: &[&str]) -> Value {
        let properties: Map<_, _> = keys.iter().map(|key| self.property(section, key)).collect();
        json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        })
    }

    fn step(&self, keyword: &str, options: &[&str]) -> Value {
        let mut step = self.mapping("option", &[&["if"], options].concat(), &[keyword]);
        step["properties"][keyword] = self.property("step", keyword).1;
        if keyword == "do" {
            step["properties"]["args"] = self.property("do", "args").1;
        }
        step["title"] = keyword.into();
        step
    }
}

pub fn schema() -> Value {
    let hints = Hints::load();
    let mut shapes = hints.0["shapes"].clone();
    let steps = compile::step_keys().map(|(keyword, options)| hints.step(keyword, options));
    let steps: Vec<Value> = steps.chain([json!({ "const": "disconnect" })]).collect();
    shapes["step"] = json!({ "anyOf": steps });
    shapes["protocol_name"] =
        json!({ "enum": PROTOCOLS.iter().map(|spec| spec.name).collect::<Vec<_>>() });
    for (name, keys, required) in compile::MAPPINGS {
        shapes[name] = hints.mapping(name, keys, required);
    }

    shapes["budget"] = hints.mapping("budget", suite::BUDGET_KEYS, &["gate"]);

    let mut schema = hints.mapping("scenario", &document::KEYS, &[]);
    schema["anyOf"] = json!([{ "required": ["groups"] }, { "required": ["actions"] }]);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "chatstorm scenario".into();
    schema["definitions"] = shapes;
    schema
}
