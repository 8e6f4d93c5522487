//! What an action's templates know of its `args` before the run.

use indexmap::IndexMap;
use minijinja::Value;

use super::Template;

#[derive(Clone)]
pub struct Arguments {
    /// Tells this call's values from those of every other, in a flow.
    pub binding: u32,
    /// Each value, and whether it has a stamp in it.
    values: IndexMap<String, (Template, bool)>,
}

impl Arguments {
    pub(crate) fn new(binding: u32) -> Self {
        Self { binding, values: IndexMap::new() }
    }

    pub(crate) fn add(&mut self, name: &str, value: Template, has_stamp: bool) {
        self.values.insert(name.to_owned(), (value, has_stamp));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Template> {
        self.values.get(name).map(|(value, _)| value)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// The value of that name, or with None all of them.
    fn chosen(&self, name: Option<&str>) -> impl Iterator<Item = &(Template, bool)> {
        let is_chosen = move |its: &str| name.is_none_or(|name| name == its);
        self.values.iter().filter(move |(its, _)| is_chosen(its)).map(|(_, value)| value)
    }

    pub(super) fn is_constant(&self, name: Option<&str>) -> bool {
        self.chosen(name).all(|(value, _)| value.as_constant().is_some())
    }

    pub(super) fn has_stamp(&self, name: Option<&str>) -> bool {
        self.chosen(name).any(|(_, has_stamp)| *has_stamp)
    }

    /// The values that are known before the run, as a mapping.
    pub(crate) fn constants(&self) -> Value {
        let all = self.values.iter();
        let known =
            all.filter_map(|(name, (it, _))| Some((name.clone(), it.as_constant()?.clone())));
        Value::from_pairs(known.collect::<Vec<_>>())
    }

    pub(crate) fn computed(&self) -> impl Iterator<Item = (String, Template)> {
        let computed = self.values.iter().filter(|(_, (value, _))| value.as_constant().is_none());
        computed.map(|(name, (value, _))| (name.clone(), value.clone()))
    }
}
