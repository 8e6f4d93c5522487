//! Writes the scenario as YAML that a person can edit. Every value is written so that it is read
//! back unchanged.

use serde_json::Value;

use super::LeftOut;
use super::names::looks_like;
use super::script::Script;
use super::structured::MAX_KEY_BYTES;
use super::text::escape;
use super::timeline::Timeline;
use crate::{self as scenario, yaml};
use chatstorm_core::format::is_hidden;

/// How much of the size limit is left free for the params and for later edits.
const SPARE_BYTES: usize = 1 << 20;
const INDENT: &str = "      ";

fn scalar(text: &str, out: &mut String) {
    if looks_like!(r"^[A-Za-z/$_][A-Za-z0-9_./$-]*( [A-Za-z0-9]+)*$|^[0-9.]+m?s$", text)
        && !looks_like!("(?i-u)^(true|false|null|yes|no|off)$", text)
    {
        return out.push_str(text);
    }
    out.push('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(letter.escape_default()),
            _ if is_hidden(letter) => out.push_str(&format!("\\u{:04x}", u32::from(letter))),
            _ => out.push(letter),
        }
    }
    out.push('"');
}

/// Writes the value on one line, in YAML's flow style, and returns how many values it holds.
fn flow(value: &Value, out: &mut String) -> usize {
    let mut values = 2;
    match value {
        Value::String(text) => scalar(text, out),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                values += flow(item, out);
            }
            out.push(']');
        }
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, field)) in fields.iter().enumerate() {
                out.push_str(if index == 0 { "{ " } else { ", " });
                // YAML looks only a limited way ahead for a key's colon, so a long key must be
                // marked with `?`.
                out.push_str(if key.len() > MAX_KEY_BYTES { "? " } else { "" });
                scalar(key, out);
                out.push_str(": ");
                values += 1 + flow(field, out);
            }
            out.push_str(" }");
        }
        // Without a decimal point, `1e-7` would be read back as text.
        Value::Number(number) if !number.to_string().contains('.') => {
            out.push_str(&number.to_string().replace('e', ".0e"));
        }
        other => out.push_str(&other.to_string()),
    }
    values
}

fn line(start: &str, value: &Value, out: &mut String) -> usize {
    out.push_str(start);
    let values = flow(value, out);
    out.push('\n');
    values
}

fn step(step: &Value, margin: &str, out: &mut String) -> usize {
    let Value::Object(fields) = step else { return line(&format!("{margin}- "), step, out) };
    let option = |(index, (key, value))| {
        let dash = if index == 0 { '-' } else { ' ' };
        2 + line(&format!("{margin}{dash} {key}: "), value, out)
    };
    fields.iter().enumerate().map(option).sum()
}

pub(crate) fn scenario(
    name: &str,
    timeline: &Timeline,
    script: &Script,
    left_out: &mut LeftOut,
) -> String {
    let mut out = String::new();
    line("name: ", &name.into(), &mut out);
    out += "about: One recorded visit, replayed by each user.\nparams:\n  users: 1\n  ramp: 1s\n";
    for (origin, param) in &script.origins {
        line(&format!("  {param}: "), &escape(origin).into(), &mut out);
    }
    line("target: ", &escape(&timeline.target).into(), &mut out);
    out += if timeline.is_socketio { "protocol: socketio\n" } else { "" };
    out += "groups:\n  visitors:\n    users: \"{{ users }}\"\n    ramp: \"{{ ramp }}\"\n";
    out += "    http_connections: per_user\n    steps:\n";

    let (mut values, mut is_full) = (0, false);
    for (next, is_suggestion) in script.steps() {
        let length = out.len();
        if !is_full {
            values += step(
                &next,
                &format!("{INDENT}{}", if is_suggestion { "# " } else { "" }),
                &mut out,
            );
            is_full = out.len() + SPARE_BYTES > scenario::MAX_BYTES as usize
                || out.len() + SPARE_BYTES + values * yaml::VALUE_WEIGHT > yaml::MAX_WEIGHT;
        }
        if is_full {
            out.truncate(length);
            left_out.add("the last steps, which a scenario file has no room for");
        }
    }
    out
}
