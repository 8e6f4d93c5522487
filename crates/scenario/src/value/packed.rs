//! A large list or mapping from a server. It stays JSON text, and an item becomes a value only
//! when it is used, since values take up to 60 times the memory.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use super::read;
use chatstorm_frame::JsonPath;
use chatstorm_frame::json::{self, MAX_DEPTH};

#[derive(Debug, Default)]
pub struct Packed {
    /// The JSON of the items, or of each key and then its value, joined together. `ends` has the
    /// offset at which each ends.
    text: String,
    ends: Vec<u32>,
    /// The items that are large themselves, by index. They are left out of `text`.
    large: HashMap<usize, Value>,
    /// For a mapping, the indices of its keys, sorted by key.
    keys: Option<Vec<u32>>,
}

impl Packed {
    pub const FROM_BYTES: usize = 256 << 10;

    pub fn new<'a>(
        has_keys: bool,
        children: impl Iterator<Item = (Option<&'a str>, &'a str)>,
        depth: usize,
    ) -> Option<Self> {
        let mut packed = Self::default();
        for item in children.flat_map(|(key, value)| key.into_iter().chain([value])) {
            packed.push(item, depth)?;
        }
        if has_keys {
            let mut keys: Vec<u32> = (0..packed.ends.len() as u32).step_by(2).collect();
            keys.sort_by(|a, b| packed.key(*a).cmp(&packed.key(*b)));
            packed.keys = Some(keys);
        }
        Some(packed)
    }

    /// Returns a list of all the values that `path` selects in `text`.
    pub fn selected(path: &JsonPath, text: &str) -> Option<Value> {
        let (mut list, mut is_whole) = (Self::default(), true);
        path.each(text, |item| is_whole &= list.push(item, MAX_DEPTH).is_some());
        if list.text.len() > Self::FROM_BYTES {
            return is_whole.then(|| Value::from_object(list));
        }
        let items = (0..list.ends.len()).map(|place| list.item(place));
        items.collect::<Option<Vec<_>>>().filter(|_| is_whole).map(Value::from)
    }

    fn push(&mut self, item: &str, depth: usize) -> Option<()> {
        if item.len() > Self::FROM_BYTES && item.starts_with(['[', '{']) {
            self.large.insert(self.ends.len(), read(item, depth)?);
        } else {
            self.text.push_str(item);
        }
        self.ends.push(self.text.len().try_into().ok()?);
        Some(())
    }

    fn json(&self, place: usize) -> Option<&str> {
        let end = *self.ends.get(place)? as usize;
        Some(&self.text[place.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..end])
    }

    fn key(&self, place: u32) -> Option<std::borrow::Cow<'_, str>> {
        json::text(self.json(place as usize)?)
    }

    fn item(&self, place: usize) -> Option<Value> {
        self.large.get(&place).cloned().or_else(|| read(self.json(place)?, MAX_DEPTH))
    }
}

impl Object for Packed {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.keys.is_some() { ObjectRepr::Map } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let Some(keys) = &self.keys else { return self.item(key.as_usize()?) };
        let found = keys.binary_search_by(|place| self.key(*place).as_deref().cmp(&key.as_str()));
        self.item(keys[found.ok()?] as usize + 1)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let (this, places) = (self.clone(), 0..self.ends.len());
        match self.keys {
            Some(_) => Enumerator::RevIter(Box::new(
                places.step_by(2).map(move |place| this.item(place).unwrap_or_default()),
            )),
            None => Enumerator::Seq(places.len()),
        }
    }
}
