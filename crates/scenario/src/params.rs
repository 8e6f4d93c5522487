//! Works out the params' values. A variant overrides the defaults, and `--set` overrides both.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::ValueKind;

use super::error::{Checked, Position};
use super::template::{Env, Input, Names, NoUser, text_of, to_json};
use super::units;
use super::yaml::{self, Entry};
use chatstorm_core::result::Params;
use chatstorm_secrets::{MASK, is_secret_name};

/// Names that the language gives a meaning, and that neither a param nor a saved value may take.
const TAKEN: [&str; 8] = ["user", "row", "rows", "env", "round", "item", "shared", "probe"];
/// Limits the params' size. Each may be built from those above it, so they could grow
/// exponentially.
const MAX_BYTES: usize = 16 << 20;

pub(crate) fn check_name(name: &str, at: Position) -> Checked<()> {
    let plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if TAKEN.contains(&name) {
        Err(at.error(
            format!("`{name}` has a meaning of its own in templates"),
            "choose another name",
        ))
    } else if !plain || name.starts_with(|first: char| first.is_ascii_digit()) {
        Err(at.error(
            format!("a template cannot name `{name}`"),
            "use letters, digits and `_`, and start with a letter",
        ))
    } else {
        Ok(())
    }
}

pub(crate) struct Settled {
    pub values: IndexMap<String, Value>,
    pub names: Names,
    /// The params whose value would differ if worked out again, such as one that calls `now()`.
    pub varied: Params,
}

/// Works out every param. A value may use `env` and the params above it. On a worker, `varied` has
/// the coordinator's values for [`Settled::varied`].
pub(crate) fn settle(
    defaults: &[Entry],
    variant: &[Entry],
    set: &[(String, String)],
    varied: Option<&Params>,
    env: &Arc<Env>,
) -> Checked<Settled> {
    let given = variant.iter().map(|entry| (&*entry.key, entry.at));
    for (name, at) in given.chain(set.iter().map(|(name, _)| (name.as_str(), Position::default())))
    {
        if !defaults.iter().any(|default| &*default.key == name) {
            return Err(at.unknown("param", name, defaults.iter().map(|default| &*default.key)));
        }
    }
    let mut settled =
        Settled { values: IndexMap::new(), names: Names::new(env), varied: Params::new() };
    for default in defaults {
        check_name(&default.key, default.at)?;
        let node = &variant.iter().find(|entry| entry.key == default.key).unwrap_or(default).value;
        let declared = |settled: &mut Settled| {
            let template = settled.names.template(node)?;
            let value = template.value(&NoUser);
            let value =
                value.map_err(|cause| node.error(cause, "a param is the same for every user"))?;
            if template.as_constant().is_some() {
                return Checked::Ok(value);
            }
            let theirs = varied.and_then(|varied| varied.get(&*default.key));
            let value = theirs.map_or(value, |theirs| minijinja::value::Serde(theirs).into());
            settled.varied.insert(default.key.to_string(), to_json(&value));
            Ok(value)
        };
        let value = match set.iter().rfind(|(name, _)| **name == *default.key) {
            Some((_, text)) => {
                // A default that is worked out from other params has the type of its value.
                let is_computed = |it: &&str| it.contains("{{") && !it.contains("env");
                let computed = node.scalar().filter(is_computed).and_then(|_| {
                    settled.names.template(node).ok()?.as_constant().map(Value::kind)
                });
                from_command_line(text, node, computed)
            }
            None => declared(&mut settled)?,
        };
        if text_of(&value).len() > MAX_BYTES {
            let cause = format!("this param is larger than {} MiB", MAX_BYTES >> 20);
            return Err(
                node.error(cause, "make large payloads in a step, with `text()` or `random_bytes`")
            );
        }
        settled.names.define(&default.key, Input::Constant(value.clone()));
        settled.values.insert(default.key.to_string(), value);
    }
    Ok(settled)
}

/// Reads a `--set` value. It stays text if the default is text, so that a password of `1.10` does
/// not become a number.
fn from_command_line(text: &str, default: &yaml::Node, computed: Option<ValueKind>) -> Value {
    match &default.shape {
        yaml::Shape::Scalar { text: default, quoted } => {
            let is_text =
                !default.contains("{{") && (*quoted || yaml::typed(default).as_str().is_some());
            let (typed, like) =
                (yaml::typed(text), computed.unwrap_or(yaml::typed(default).kind()));
            match (units::flag(&typed), units::count(&typed)) {
                _ if is_text || text.is_empty() => text.into(),
                (Ok(flag), _) if like == ValueKind::Bool => flag.into(),
                (_, Ok(count)) if like == ValueKind::Number && typed.as_str().is_some() => {
                    count.into()
                }
                _ => typed,
            }
        }
        shape => {
            let is_bare_list = matches!(shape, yaml::Shape::List(_)) && !text.starts_with('[');
            let tree =
                yaml::parse(&if is_bare_list { format!("[{text}]") } else { text.to_owned() });
            let template = tree.and_then(|tree| Names::default().template(&tree)).ok();
            template.and_then(|template| template.as_constant().cloned()).unwrap_or(text.into())
        }
    }
}

impl Settled {
    /// The values of params, and of fields inside them, that are named like a secret.
    pub(crate) fn secret_values(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (name, value) in &self.values {
            each_leaf(name, &mut to_json(value), &mut |name, leaf| {
                if is_secret_name(name) && !leaf.is_boolean() && !leaf.is_null() {
                    found.push(text_of(&minijinja::value::Serde(&*leaf).into()).into_owned());
                }
            });
        }
        found
    }

    /// The params as a result stores them, with secrets masked.
    pub(crate) fn masked(&self, mask: impl Fn(&str) -> String) -> Params {
        let mut params = Params::new();
        for (name, value) in &self.values {
            let mut value = to_json(value);
            each_leaf(name, &mut value, &mut |name, leaf| {
                let text = leaf.as_str().map_or_else(|| leaf.to_string(), str::to_owned);
                if is_secret_name(name) && !leaf.is_boolean() && !text.is_empty() {
                    *leaf = MASK.into();
                } else if mask(&text) != text {
                    *leaf = mask(&text).into();
                }
            });
            params.insert(name.clone(), value);
        }
        params
    }
}

/// Visits each plain value with the name of its field. If an enclosing field is named like a
/// secret, that name is given instead.
fn each_leaf(
    name: &str,
    value: &mut serde_json::Value,
    visit: &mut impl FnMut(&str, &mut serde_json::Value),
) {
    match value {
        serde_json::Value::Array(items) => {
            items.iter_mut().for_each(|item| each_leaf(name, item, visit))
        }
        serde_json::Value::Object(fields) => {
            for (field, value) in fields {
                each_leaf(if is_secret_name(name) { name } else { field }, value, visit);
            }
        }
        leaf => visit(name, leaf),
    }
}
