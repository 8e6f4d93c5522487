//! The request that opens a connection. A `connect` step fills it in, and the protocol then adds
//! its own path, query, headers and subprotocols.

use std::any::Any;
use std::rc::Rc;

use hyper::Method;
use hyper::header::HeaderName;
use serde_json::{Map, Value};
use url::Url;

use chatstorm_core::failure::Failure;

/// What a protocol hands from a connection that dropped to the one that replaces it.
pub type Memory = Rc<dyn Any>;

pub struct Opening {
    pub url: Url,
    pub subprotocols: Vec<String>,
    /// The headers that the protocol adds. The scenario's headers override them.
    pub headers: Vec<(HeaderName, String)>,
    pub carrier: Carrier,
    pub auth: Option<Value>,
    /// A protocol that has namespaces always sets this.
    pub namespace: Option<String>,
    /// Set by the protocol if the URL's path is ambiguous: it may be where the server listens, or a
    /// namespace as in `io("http://host/admin")`.
    pub path_may_be_namespace: bool,
    /// Tells the protocol to treat an ambiguous path as a namespace.
    pub takes_path_as_namespace: bool,
    pub options: Options,
    /// Whether the user reconnects, so that it is worth keeping a [`Memory`].
    pub may_resume: bool,
    pub memory: Option<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carrier {
    WebSocket,
    /// Server-sent events: a GET whose reply never ends.
    EventStream,
}

/// The options of `connect` that are the same for every user.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub max_frame_bytes: u64,
    pub heartbeat_us: Option<u64>,
    /// How long to wait for an event stream's headers before going on without them.
    pub ready_us: Option<u64>,
    pub is_mqtt_5: bool,
    pub polling: bool,
    pub skip_negotiation: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_frame_bytes: 16 << 20,
            heartbeat_us: None,
            ready_us: None,
            is_mqtt_5: false,
            polling: false,
            skip_negotiation: false,
        }
    }
}

/// An HTTP request that comes before the connection.
pub struct Exchange {
    pub method: Method,
    pub url: Url,
    pub body: String,
}

impl Opening {
    pub fn new(url: Url) -> Self {
        Self {
            url,
            subprotocols: Vec::new(),
            headers: Vec::new(),
            carrier: Carrier::WebSocket,
            auth: None,
            namespace: None,
            path_may_be_namespace: false,
            takes_path_as_namespace: false,
            options: Options::default(),
            may_resume: false,
            memory: None,
        }
    }

    /// Sets the path to the protocol's usual one, if the URL has none.
    pub(super) fn default_path(&mut self, path: &str) {
        if self.url.path() == "/" {
            self.url.set_path(path);
        }
    }

    pub(super) fn default_query(&mut self, key: &str, value: &str) {
        if !self.url.query_pairs().any(|(given, _)| given == key) {
            self.url.query_pairs_mut().append_pair(key, value);
        }
    }

    pub(super) fn offer(&mut self, subprotocol: &str) {
        if !self.subprotocols.iter().any(|given| given == subprotocol) {
            self.subprotocols.push(subprotocol.to_owned());
        }
    }

    /// Takes the fields of `auth`. There are none if the step has no `auth`.
    pub(super) fn auth_fields(&mut self) -> Result<Map<String, Value>, Failure> {
        match self.auth.take() {
            None => Ok(Map::new()),
            Some(Value::Object(fields)) => Ok(fields),
            Some(_) => Err(Failure::scenario("`auth` is a mapping, such as `{ token: … }`")),
        }
    }

    /// Takes the fields of `auth`, with each value as text.
    pub(super) fn auth_texts(&mut self) -> Result<Vec<(String, String)>, Failure> {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(self.auth_fields()?.into_iter().map(|(key, value)| (key, text(value))).collect())
    }

    /// Takes the value of each of `keys` from `auth`. Any other key is an error.
    pub(super) fn auth_only<const N: usize>(
        &mut self,
        keys: [&str; N],
    ) -> Result<[Option<String>; N], Failure> {
        let mut values = [const { None }; N];
        for (key, value) in self.auth_texts()? {
            let unknown =
                || Failure::scenario(format!("`auth` has no `{key}`; use {}", keys.join(", ")));
            values[keys.iter().position(|known| *known == key).ok_or_else(unknown)?] = Some(value);
        }
        Ok(values)
    }

    pub(super) fn auth_in_query(&mut self) -> Result<(), Failure> {
        for (key, value) in self.auth_texts()? {
            self.url.query_pairs_mut().append_pair(&key, &value);
        }
        Ok(())
    }

    pub(super) fn bear(&mut self, token: &str) {
        self.headers.retain(|(name, _)| name != hyper::header::AUTHORIZATION);
        self.headers.push((hyper::header::AUTHORIZATION, format!("Bearer {token}")));
    }

    pub(super) fn recall<T: Clone + 'static>(&mut self) -> Option<T> {
        self.memory.take()?.downcast_ref().cloned()
    }
}
