//! Reports what each user does to a [`Tracer`] as it happens, for `chatstorm debug`. Without a
//! tracer, each such report costs one branch.

use std::sync::Arc;

use bytes::Bytes;
use hyper::{HeaderMap, Method};
use minijinja::Value;
use url::Url;

use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;
use chatstorm_protocol::Request;
use chatstorm_scenario::step::Place;

pub enum Event<'a, 'f> {
    /// A step starts, unless its `if` rules it out.
    Step {
        place: &'a Place,
        round: Option<u64>,
        skipped: bool,
    },
    Connecting {
        url: &'a Url,
        headers: &'a HeaderMap,
    },
    Request {
        method: &'a Method,
        url: &'a Url,
        headers: &'a HeaderMap,
        body: Bytes,
    },
    Reply {
        status: u16,
        headers: &'a HeaderMap,
        body: Bytes,
    },
    Sent(Request<'a>),
    Received(&'a Frame<'f>),
    Saved {
        name: &'a str,
        value: &'a Value,
    },
    Failed {
        place: &'a Place,
        failure: &'a Failure,
    },
}

pub struct Trace<'a, 'f> {
    pub at_us: u64,
    pub group: &'a str,
    pub user_index: u64,
    pub event: Event<'a, 'f>,
    /// The user's cookies, and its secret values, also those that it has yet to save from this event.
    pub secrets: Vec<String>,
}

/// A tracer is called on the engine's threads, which wait for it.
pub type Tracer = Arc<dyn Fn(Trace) + Send + Sync>;
