//! `needs`: the actions that a storm calls, and the values that they must save.

use super::error::Checked;
use super::fields::Fields;
use super::yaml::{Entry, Node};

/// An action's name, and the names that it must save.
pub(crate) type Need<'a> = (&'a str, &'a [Node]);

pub(crate) fn of(top: Fields<'_>) -> Checked<Vec<Need<'_>>> {
    let example = "`needs: [login, { create_room: room }]`";
    let mut needs = Vec::new();
    for node in top.get("needs").map_or(Ok(&[][..]), |node| node.list(example))? {
        match node.scalar() {
            Some(name) => needs.push((name, &[][..])),
            None => {
                needs.extend(node.map(example)?.iter().map(|it| (&*it.key, it.value.one_or_many())))
            }
        }
    }
    Ok(needs)
}

pub(crate) fn actions(top: Fields<'_>) -> Checked<&[Entry]> {
    top.get("actions").map_or(Ok(&[]), |node| node.map("`actions: { login: [post: /login] }`"))
}

/// The actions that are needed, and that no file defines.
pub(crate) fn missing(top: Fields) -> Checked<Vec<String>> {
    let actions = actions(top)?;
    let names = of(top)?.into_iter().map(|(name, _)| name);
    Ok(names.filter(|name| actions.iter().all(|it| &*it.key != *name)).map(String::from).collect())
}
