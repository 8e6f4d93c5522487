//! A mapping whose keys belong to the language, so that any other key is an error.

use super::error::{Checked, Position};
use super::yaml::{Entry, Node};

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub at: Position,
    entries: &'a [Entry],
}

/// Keys are taken as people type them: `POST` is `post`, and `may-close` is `may_close`.
pub(crate) fn same_key(typed: &str, key: &str) -> bool {
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    typed.bytes().map(plain).eq(key.bytes().map(plain))
}

impl<'a> Fields<'a> {
    pub(crate) fn of(node: &'a Node, known: &[&str]) -> Checked<Self> {
        let entries = node.map(&format!("`{}: …`", known[0]))?;
        for (index, entry) in entries.iter().enumerate() {
            if !known.iter().any(|key| same_key(&entry.key, key)) {
                return Err(entry.at.unknown("key", &entry.key, known.iter().copied()));
            }
            if entries[..index].iter().any(|earlier| same_key(&earlier.key, &entry.key)) {
                return Err(entry
                    .at
                    .error(format!("`{}` is given twice", entry.key), "remove one"));
            }
        }
        Ok(Self { at: node.at, entries })
    }

    pub(crate) fn none(at: Position) -> Self {
        Self { at, entries: &[] }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a Node> {
        self.entries.iter().find(|entry| same_key(&entry.key, key)).map(|entry| &entry.value)
    }

    pub(crate) fn need(&self, key: &str, example: &str) -> Checked<&'a Node> {
        let missing =
            || self.at.error(format!("`{key}` is missing"), format!("add `{key}: {example}`"));
        self.get(key).ok_or_else(missing)
    }

    /// Returns whichever of `keys` is present. It is an error if several are.
    pub(crate) fn one_of(
        &self,
        keys: &[&'static str],
    ) -> Checked<Option<(&'static str, &'a Node)>> {
        let mut given = keys.iter().filter_map(|key| Some((*key, self.get(key)?)));
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, node))) => {
                Err(node.error(format!("`{first}` and `{second}` cannot go together"), "keep one"))
            }
            (first, _) => Ok(first),
        }
    }
}
