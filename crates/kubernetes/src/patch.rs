//! The user's changes to our pod templates.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value};

/// Partial pod templates: one for all pods, and one for each role.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PodPatch {
    all: Template,
    worker: Template,
    redis: Template,
    coordinator: Template,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Template {
    metadata: Map<String, Value>,
    spec: Map<String, Value>,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Worker,
    Redis,
    Coordinator,
}

impl Role {
    /// The role's name, which is also its container's name, its label and its key in a patch.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Redis => "redis",
            Self::Coordinator => "coordinator",
        }
    }
}

impl PodPatch {
    pub fn parse(yaml: &str) -> Result<Self> {
        // `true` is a boolean, as in kubectl, but a label value such as `y` stays text.
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        serde_saphyr::from_str_with_options(yaml, options).map_err(|error| anyhow!("{error}"))
    }

    pub(super) fn apply(&self, role: Role, template: &mut Value) {
        let own = match role {
            Role::Worker => &self.worker,
            Role::Redis => &self.redis,
            Role::Coordinator => &self.coordinator,
        };
        for patch in [&self.all, own] {
            merge(&mut template["metadata"], patch.metadata.clone().into());
            merge(&mut template["spec"], patch.spec.clone().into());
        }
    }
}

/// Merges `patch` into `target`. Maps merge by key, and null removes a key. Lists whose items all
/// have a `name` merge by name. Anything else is replaced.
pub(crate) fn merge(target: &mut Value, patch: Value) {
    let is_named = |item: &Value| item["name"].is_string();
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                match value {
                    Value::Null => drop(target.shift_remove(&key)),
                    value => merge(target.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (Value::Array(target), Value::Array(patch))
            if !patch.is_empty() && target.iter().chain(&patch).all(is_named) =>
        {
            for item in patch {
                match target.iter_mut().find(|old| old["name"] == item["name"]) {
                    Some(old) => merge(old, item),
                    None => target.push(item),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_role_gets_the_patch_for_all_and_then_its_own() {
        let patch = PodPatch::parse(
            "all: { spec: { nodeSelector: { pool: load, zone: a }, user: null } }
worker:
  spec:
    nodeSelector: { zone: y }
    containers: [{ name: worker, args: [b], env: [{ name: B, value: '007' }] }]
redis: { metadata: { labels: { only: redis } } }",
        );
        let container = json!({ "name": "worker", "args": ["a"], "env": [{ "name": "A" }] });
        let mut pod = json!({ "metadata": {}, "spec": { "user": 1, "containers": [container] } });
        patch.unwrap().apply(Role::Worker, &mut pod);

        let env = json!([{ "name": "A" }, { "name": "B", "value": "007" }]);
        let spec = json!({
            "containers": [{ "name": "worker", "args": ["b"], "env": env }],
            "nodeSelector": { "pool": "load", "zone": "y" },
        });
        assert_eq!(pod, json!({ "metadata": {}, "spec": spec }));
    }

    #[test]
    fn a_misplaced_key_is_refused_with_the_right_ones() {
        for (yaml, mend) in [("spec: {}", "worker"), ("all: { nodeSelector: {} }", "spec")] {
            let error = PodPatch::parse(yaml).unwrap_err().to_string();
            assert!(error.contains("unknown field") && error.contains(mend), "{error}");
        }
    }
}
