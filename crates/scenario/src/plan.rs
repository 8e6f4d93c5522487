//! A scenario with its params settled: all that the engine needs for one run.

use std::sync::Arc;

use minijinja::Value;
use url::Url;

use super::data::Table;
use super::recipe::Recipe;
pub use super::step::LatencyId;
use super::step::{Headers, Slot, Step, Steps};
use chatstorm_core::result::{Params, Unit};
use chatstorm_frame::Pattern;
use chatstorm_protocol::ProtocolSpec;
pub use chatstorm_secrets::Secrets;
use chatstorm_transport::Network;
use chatstorm_verdict::{Catalog, Gate};

#[derive(Debug)]
pub struct Plan {
    pub variant: String,
    /// The params, with secrets masked.
    pub params: Params,
    pub target: Target,
    /// Further targets. Users are spread evenly over `target` and these.
    pub more_targets: Vec<Url>,
    pub network: Arc<Network>,
    pub protocol: &'static ProtocolSpec,
    pub groups: Vec<Arc<Group>>,
    /// The plan of the one user that runs the top-level `setup` and `teardown`.
    pub setup: Option<Arc<Plan>>,
    pub latencies: Vec<String>,
    pub kinds: Vec<Measured>,
    /// The counters with a fixed name, and one entry for each family of counters that are named at
    /// run time.
    pub counters: Vec<Measured>,
    pub probes: Vec<Measured>,
    /// How many users meet at each barrier.
    pub barriers: Vec<u64>,
    pub warmup_us: u64,
    pub drain_us: u64,
    pub max_lag_us: u64,
    pub scrape: Option<Scrape>,
    pub gates: Vec<Gate>,
    pub catalog: Catalog,
    pub runs_programs: bool,
    /// Whether any `listen` has `intact`.
    pub checks_texts: bool,
    /// Whether any `react` has steps.
    pub reacts: bool,
    pub secrets: Secrets,
    pub recipe: Recipe,
}

/// A kind of stamp, a counter or a probe.
#[derive(Clone, Debug)]
pub struct Measured {
    pub name: String,
    pub latency: LatencyId,
}

#[derive(Clone, Debug)]
pub enum Target {
    Url(Url),
    /// A bundled service, to be started with these settings.
    Service {
        name: String,
        settings: Vec<(String, String)>,
    },
    /// There is no target, because every step gives a whole URL.
    None,
}

impl Target {
    pub fn url(&self) -> Option<&Url> {
        if let Self::Url(url) = self { Some(url) } else { None }
    }
}

#[derive(Debug)]
pub struct Group {
    pub name: String,
    pub users: u64,
    /// The `user.id` of its first user.
    pub first_id: u64,
    pub start: Start,
    /// How the rate of starts changes over a [`Start::Spread`]. Empty if the rate is constant.
    pub stages: Vec<Stretch>,
    pub is_poisson: bool,
    /// The group's `setup`, and then its `steps`.
    pub steps: Steps,
    /// How many of `steps` come before the clock starts.
    pub setup_steps: usize,
    /// Whether this is the user of the top-level `setup`, whose saved values everyone sees.
    pub is_setup: bool,
    pub table: Option<Arc<Table>>,
    pub headers: Headers,
    pub own_http_connections: bool,
    pub reconnect: Option<Reconnect>,
    pub driver: Option<Driver>,
    pub saved: Vec<Saved>,
    /// The barriers among its steps, in order.
    pub barriers: Vec<usize>,
    pub wants: Vec<Want>,
    /// How many connections a user opens.
    pub connections: u64,
    /// The connections' names, by slot. The unnamed connection is "".
    pub connection_names: Vec<String>,
    /// The slots of devices that have no connection, and only poll.
    pub polling_devices: Vec<Slot>,
    /// Whether any `connect` has `fail_on`.
    pub has_refusals: bool,
    /// Whether users stay connected after their last step. Those of a group with `arrive` do not.
    pub stays: bool,
    /// Whether its users are all connected at once.
    pub gathers: bool,
    /// Whether history is the only way by which messages reach its users.
    pub has_only_history: bool,
    /// Whether a `react` or a `background` contains a step that listens. Such a step may run at any
    /// time, even after the main steps.
    pub listens_beside: bool,
    pub goes_offline: bool,
    /// Whether it has an `expect`, a `react` or a `watch`.
    pub looks_into_frames: bool,
}

#[derive(Debug)]
pub struct Saved {
    pub name: String,
    pub is_secret: bool,
    /// The value of the param with the same name, which is used until something is saved.
    pub initial: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// Users start a few hundred at a time. The next is due as soon as one of those has connected,
    /// or has moved on to other work.
    Gentle,
    /// Users start evenly over this many microseconds.
    Spread(u64),
}

/// A time over which users start at a rate that is steady, or changes steadily.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub length_us: u64,
    pub users: f64,
    /// The slope of the rate: 0 if it is constant, 1 if it rises from zero, and -1 if it falls to
    /// zero.
    pub rise: f64,
}

/// Frames that a later `expect` or `watch` may ask for, and so must be kept.
#[derive(Clone, Debug)]
pub struct Want {
    /// The part of the step's pattern that is known before the run.
    pub sieve: Arc<Pattern>,
    /// The frames are kept while fewer than this many of the user's top-level steps have started.
    pub before_step: u32,
    /// Whether to keep a frame even after an `expect` has taken it. A `watch` needs that, because
    /// it starts from the last value so far.
    pub even_if_taken: bool,
}

/// How users come back, from a drop or from `offline`.
#[derive(Debug)]
pub struct Reconnect {
    /// Whether users reconnect after a drop. If false, they only come back from `offline`.
    pub after_drop: bool,
    /// The first and the longest pause between attempts.
    pub backoff_us: (u64, u64),
    pub attempts: u64,
    pub steps: Steps,
    /// Used when `steps` were copied from the group's own. For each step that connects, listens or
    /// watches, this has its index in the group's steps, and the length of the part of `steps` that
    /// ends with it.
    pub ends: Vec<(u32, usize)>,
}

impl Reconnect {
    /// The steps that restore a user's state, given how many of its top-level steps had started.
    pub fn steps_after(&self, started: u32) -> &[Step] {
        let done = self.ends.iter().rfind(|(place, _)| *place < started);
        done.map_or(&self.steps, |(_, length)| &self.steps[..*length])
    }
}

/// The code that drives a group's users once their `steps` are done.
#[derive(Debug, Default)]
pub struct Driver {
    /// The names of Goose scenarios.
    pub scenarios: Vec<String>,
    pub seconds: u64,
    /// The actions that the code may have its user run, or why one cannot be run so.
    pub actions: indexmap::IndexMap<String, Result<Steps, String>>,
    /// The names of Goose requests that gates may use.
    pub latencies: Vec<String>,
    /// The params, with secrets not masked.
    pub params: Params,
}

#[derive(Clone, Debug)]
pub struct Scrape {
    pub urls: Vec<String>,
    pub every_us: u64,
    pub series: Vec<Selector>,
}

#[derive(Clone, Debug)]
pub struct Selector {
    pub name: String,
    /// The selector as it was written in the scenario.
    pub source: String,
    pub metric: String,
    pub labels: Vec<(String, String)>,
    pub by: Option<String>,
    pub unit: Unit,
}

impl Plan {
    pub const CONNECT: LatencyId = 0;
    pub const HTTP: LatencyId = 1;
    pub const ECHO: LatencyId = 2;
    pub const RECOVERY: LatencyId = 3;
    pub const OUTAGE: LatencyId = 4;
    pub const CONNECT_DNS: LatencyId = 5;
    pub const CONNECT_TCP: LatencyId = 6;
    pub const CONNECT_TLS: LatencyId = 7;
    pub const CONNECT_UPGRADE: LatencyId = 8;
    pub const CATCH_UP: LatencyId = 9;
    pub const BUILT_IN: [&str; 10] = [
        "connect",
        "http",
        "echo",
        "recovery",
        "outage",
        "connect_dns",
        "connect_tcp",
        "connect_tls",
        "connect_upgrade",
        "catch_up",
    ];

    pub fn users(&self) -> u64 {
        self.groups.iter().map(|group| group.users).sum()
    }

    pub fn group_of(&self, user: u32) -> &Group {
        let group = self.groups.iter().rfind(|group| group.first_id <= u64::from(user));
        group.expect("the first group starts at 0")
    }

    /// Whether any users come back after a drop.
    pub fn reconnects(&self) -> bool {
        self.groups.iter().any(|group| group.reconnects())
    }

    /// Whether any users have a `setup`, so that the clock starts only when they are done.
    pub fn starts_after_setup(&self) -> bool {
        self.groups.iter().any(|group| group.users > 0 && group.setup_steps > 0)
    }

    pub fn goes_offline(&self) -> bool {
        self.groups.iter().any(|group| group.goes_offline)
    }
}

impl Group {
    /// Whether its users come back after a drop.
    pub fn reconnects(&self) -> bool {
        self.reconnect.as_ref().is_some_and(|reconnect| reconnect.after_drop)
    }
}
