//! Credentials that are typed into a scenario's steps, which a server may repeat.

use crate::scenario::fields::same_key;
use crate::scenario::yaml::{Node, Shape};
use crate::secrets::{is_secret_name, worth_masking};

/// The keys whose values go to the server.
const SENT: [&str; 7] = ["headers", "json", "form", "auth", "send", "data", "args"];

/// The fixed values of headers and fields that are named like a secret.
pub fn in_steps(groups: &Node) -> Vec<String> {
    let mut found = Vec::new();
    gather(groups, false, &mut found);
    found
}

fn gather(node: &Node, is_sent: bool, found: &mut Vec<String>) {
    match &node.shape {
        Shape::Scalar { .. } => {}
        Shape::List(items) => items.iter().for_each(|item| gather(item, is_sent, found)),
        Shape::Map(entries) => {
            for entry in entries.iter() {
                let text = entry.value.scalar().filter(|_| is_sent && is_secret_name(&entry.key));
                let fixed = text.filter(|text| {
                    !text.contains("{{") && !matches!(*text, "true" | "false" | "null")
                });
                // Each cookie too, and a token without its scheme.
                let parts = fixed.into_iter().flat_map(|text| {
                    text.split(';')
                        .filter_map(|part| part.rsplit([' ', '=']).find(|word| !word.is_empty()))
                });
                found.extend(
                    fixed
                        .into_iter()
                        .chain(parts)
                        .filter(|it| worth_masking("", it))
                        .map(str::to_owned),
                );
                gather(
                    &entry.value,
                    is_sent || SENT.iter().any(|key| same_key(&entry.key, key)),
                    found,
                );
            }
        }
    }
}
