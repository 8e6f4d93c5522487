//! The environment variables that a scenario reads.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::Object;

use super::looks::typed_credentials;
use super::names::is_secret_name;
use super::private::Private;

/// The `env` value of templates. It remembers which variables were read, so that their values can
/// be masked.
#[derive(Debug, Default)]
pub struct Env {
    /// On a worker, the coordinator's variables, which replace this machine's.
    given: Option<IndexMap<String, String>>,
    read: Mutex<IndexMap<String, String>>,
    /// Whether a step uses `env` other than as `env.NAME`, so that the variables it reads are known
    /// only at run time.
    pub is_open_ended: AtomicBool,
}

const KEY: &str = "key ";

impl Env {
    pub fn new(given: Option<IndexMap<String, String>>) -> Self {
        Self { given, ..Self::default() }
    }

    /// Records a signing key, so that it is masked like a variable's value wherever it came from.
    pub fn remember_key(&self, key: &str) {
        self.read.lock().expect("never poisoned").insert(format!("{KEY}{key}"), key.to_owned());
    }

    pub fn read_so_far(&self) -> IndexMap<String, String> {
        self.read.lock().expect("never poisoned").clone()
    }

    /// The variables that have been read, without the signing keys.
    pub fn variables(&self) -> IndexMap<String, String> {
        self.read_so_far().into_iter().filter(|(name, _)| !name.starts_with(KEY)).collect()
    }
}

impl Object for Env {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let value = match &self.given {
            Some(given) => given.get(name)?.clone(),
            None => std::env::var(name).ok()?,
        };
        self.read.lock().expect("never poisoned").insert(name.to_owned(), value.clone());
        Some(value.into())
    }
}

pub(super) fn each_variable(env: &Env, each: &mut dyn FnMut(Private)) {
    for (name, text) in &env.read_so_far() {
        each(Private { text, is_credential: is_secret_name(name) });
        typed_credentials(text).for_each(|inner| each(Private::credential(inner)));
    }
}
