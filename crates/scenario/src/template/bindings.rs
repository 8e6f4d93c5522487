//! Values that get a name, by `set` or as `args`, and what templates know of them before the run.

use indexmap::IndexMap;
use minijinja::Value;

use super::Template;

/// Tells apart the values of `set` and `args` that make a stamp for a later step to send.
pub type HeldId = u32;

/// One value of a `set`, which goes to a slot, or of `args`, which goes to a name.
#[derive(Clone, Debug)]
pub struct Assignment<To> {
    pub to: To,
    pub value: Template,
    /// Set if the value makes a stamp.
    pub held: Option<HeldId>,
}

#[derive(Clone)]
pub struct Arguments {
    /// Tells this call's values from those of every other, in a flow.
    pub binding: u32,
    /// Each value, and the held stamps that are in it.
    values: IndexMap<String, (Assignment<String>, Vec<HeldId>)>,
}

impl Arguments {
    pub(crate) fn new(binding: u32) -> Self {
        Self { binding, values: IndexMap::new() }
    }

    pub(crate) fn add(&mut self, value: Assignment<String>, carries: Vec<HeldId>) {
        self.values.insert(value.to.clone(), (value, carries));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Template> {
        self.values.get(name).map(|(it, _)| &it.value)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// The value of that name, or with None all of them.
    fn chosen(
        &self,
        name: Option<&str>,
    ) -> impl Iterator<Item = &(Assignment<String>, Vec<HeldId>)> {
        self.values.values().filter(move |(it, _)| name.is_none_or(|name| name == it.to))
    }

    pub(super) fn is_constant(&self, name: Option<&str>) -> bool {
        self.chosen(name).all(|(it, _)| it.value.as_constant().is_some())
    }

    pub(super) fn carried_by(&self, name: Option<&str>) -> impl Iterator<Item = HeldId> {
        self.chosen(name).flat_map(|(_, carries)| carries).copied()
    }

    /// The values that are known before the run, as a mapping.
    pub(crate) fn constants(&self) -> Value {
        let all = self.chosen(None);
        let known =
            all.filter_map(|(it, _)| Some((it.to.clone(), it.value.as_constant()?.clone())));
        Value::from_pairs(known.collect::<Vec<_>>())
    }

    pub(crate) fn computed(&self) -> impl Iterator<Item = Assignment<String>> {
        self.chosen(None).map(|(it, _)| it).filter(|it| it.value.as_constant().is_none()).cloned()
    }
}
