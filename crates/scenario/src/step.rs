//! The steps of the language, checked and ready to run.

use std::path::PathBuf;
use std::sync::Arc;

use hyper::Method;
use hyper::header::HeaderName;
use minijinja::Value;
use regex::bytes::Regex;

use super::error::Position;
use super::template::{Assignment, HeldId, Setting, Template};
use chatstorm_audit::{Order, Source as Audited};
use chatstorm_frame::{Decode, Encode, JsonPath, Pattern};
use chatstorm_protocol::Options;

/// An index into [`Plan::latencies`](super::Plan::latencies).
pub type LatencyId = usize;
pub type Steps = Arc<[Step]>;
pub type Headers = Vec<(HeaderName, Template)>;
/// The index of one of a user's connections, in the order in which the group names them.
pub type Slot = u8;
/// Where a step is in the scenario, for errors: "voters: connect (line 12)".
pub type Place = Arc<str>;

#[derive(Clone, Debug)]
pub struct Step {
    pub place: Place,
    pub at: Position,
    /// The device that the step runs under, by the `on` of a `do` or a `set`.
    pub device: Option<Slot>,
    /// Whether it is part of an action that joins or leaves, which counts as one request to the
    /// server even if it waits.
    pub is_joining: bool,
    pub condition: Option<Template>,
    pub operation: Operation,
    /// Whether the step sends a stamp.
    pub stamps: bool,
    /// The stamps that it sends, of those that an earlier `set` or `args` has made.
    pub carries: Box<[HeldId]>,
    /// The counter that the step increments.
    pub bump: Option<Setting<String>>,
    /// Whether the step listens, or contains a step that does.
    pub listens: bool,
}

/// Whether `test` holds for any of the steps, or of those inside them.
pub fn any_step(steps: &[Step], test: &impl Fn(&Step) -> bool) -> bool {
    steps
        .iter()
        .any(|step| test(step) || step.operation.inner().iter().any(|it| any_step(it, test)))
}

#[derive(Clone, Debug)]
pub enum Operation {
    Connect(Connect),
    Send(Send),
    Subscribe(Box<Subscribe>),
    Unsubscribe(Box<Unsubscribe>),
    Expect(Expect),
    Http(Http),
    Listen(Listen),
    Unlisten {
        channels: Setting<Vec<String>>,
        on: Option<Slot>,
    },
    Watch(Arc<Watch>),
    Barrier {
        index: usize,
        share: Option<Template>,
    },
    Wait(Setting<(u64, u64)>),
    Every(Every),
    Repeat(Repeat),
    ForEach {
        list: Setting<Vec<Value>>,
        steps: Steps,
        counts_rounds: bool,
    },
    Pick(Vec<(f64, Steps)>),
    Timed {
        latency: LatencyId,
        steps: Steps,
    },
    Block(Steps),
    Bind(Bind),
    Assert(Box<Assert>),
    Record(Vec<(String, Setting<f64>)>),
    /// `feed` is set where the steps stand in for a connection, as the long poll of an API's
    /// `connect` does. It renders as the `args`, which tell one feed of a device from another.
    Background {
        steps: Steps,
        feed: Option<Template>,
    },
    React(Arc<React>),
    Probe(Arc<Probe>),
    Disconnect(Option<Slot>),
    PauseReading {
        length: Setting<(u64, u64)>,
        on: Option<Slot>,
    },
    Offline {
        length: Setting<(u64, u64)>,
        on: Option<Slot>,
    },
    Mark(Template),
    Set(Vec<Assignment<usize>>),
    Exec {
        command: Vec<Template>,
        timeout_us: u64,
    },
}

impl Operation {
    /// How the operation listens, if it does so itself.
    pub fn listen(&self) -> Option<&Listen> {
        match self {
            Self::Listen(listen) => Some(listen),
            Self::Subscribe(subscribe) => Some(&subscribe.listen),
            _ => None,
        }
    }

    /// The connection that it sends on, or the device that makes its request.
    pub fn via(&self) -> Option<Slot> {
        match self {
            Self::Send(send) => Some(send.on),
            Self::Connect(connect) => Some(connect.slot),
            Self::Http(http) => http.on,
            _ => None,
        }
    }

    /// The stamps that it makes for a later step to send.
    pub fn held(&self) -> Vec<HeldId> {
        match self {
            Self::Set(values) => values.iter().filter_map(|it| it.held).collect(),
            Self::Bind(bind) => bind.values.iter().filter_map(|it| it.held).collect(),
            _ => Vec::new(),
        }
    }

    /// The lists of steps nested in it.
    pub fn inner(&self) -> Vec<&Steps> {
        match self {
            Self::Every(Every { steps, .. })
            | Self::Repeat(Repeat { steps, .. })
            | Self::ForEach { steps, .. }
            | Self::Timed { steps, .. }
            | Self::Block(steps)
            | Self::Background { steps, .. } => vec![steps],
            Self::Pick(branches) => branches.iter().map(|(_, steps)| steps).collect(),
            Self::React(react) => vec![&react.steps],
            Self::Probe(probe) => vec![&probe.write, &probe.read],
            _ => Vec::new(),
        }
    }
}

/// Works out the `args` of a `do`, for the steps after it.
#[derive(Clone, Debug)]
pub struct Bind {
    pub id: u32,
    /// If false, the values are added to those that an earlier step of the same call has bound.
    pub is_first: bool,
    pub constants: Value,
    pub values: Vec<Assignment<String>>,
    /// How many steps of the list belong to the call, from this one on.
    pub length: usize,
}

#[derive(Clone, Debug)]
pub struct Assert {
    pub condition: Template,
    pub source: String,
    /// What the condition compares, each with its text.
    pub operands: Vec<(String, Template)>,
    pub message: Option<Template>,
}

#[derive(Clone, Debug)]
pub struct Connect {
    pub url: Template,
    pub slot: Slot,
    pub headers: Headers,
    pub subprotocols: Setting<Vec<String>>,
    pub auth: Option<Template>,
    pub namespace: Option<Template>,
    pub latency: LatencyId,
    pub timeout_us: u64,
    pub options: Options,
    /// Whether it offers permessage-deflate.
    pub deflate: bool,
    pub may_close: bool,
    pub fail_on: Option<Setting<Arc<Pattern>>>,
}

#[derive(Clone, Debug)]
pub struct Send {
    pub on: Slot,
    pub message: Message,
    pub binary: Option<Encode>,
    pub timeout_us: u64,
    /// What to do with the acknowledgement, if the step waits for one.
    pub ack: Option<Reply>,
}

#[derive(Clone, Debug)]
pub enum Message {
    Frame(Template),
    /// `arguments` renders as a list.
    Event {
        name: Template,
        arguments: Template,
    },
    Publish {
        topic: Template,
        event: Option<Template>,
        data: Option<Template>,
    },
}

#[derive(Clone, Debug)]
pub struct Subscribe {
    pub on: Slot,
    pub topic: Template,
    pub data: Option<Template>,
    pub qos: u8,
    /// What to wait for in place of the protocol's acknowledgement.
    pub ready: Option<Ready>,
    pub timeout_us: u64,
    pub reply: Reply,
    /// If this names no channels, the user listens on the channel that has the topic's name.
    pub listen: Listen,
}

#[derive(Clone, Debug)]
pub struct Unsubscribe {
    pub on: Slot,
    pub topic: Template,
    pub data: Option<Template>,
    /// The channels to stop listening on. If empty, the one that has the topic's name.
    pub channels: Setting<Vec<String>>,
}

#[derive(Clone, Debug)]
pub enum Ready {
    After(u64),
    Frame(Expect),
}

/// What a step does with the reply that it waited for.
#[derive(Clone, Debug)]
pub struct Reply {
    pub latency: Option<LatencyId>,
    pub check: Option<Setting<Arc<Pattern>>>,
    pub save: Vec<Save>,
}

#[derive(Clone, Debug)]
pub struct Save {
    pub slot: usize,
    pub from: Source,
    pub default: Option<Value>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Path(JsonPath),
    Header(HeaderName),
    Cookie(String),
    Regex(Regex),
}

#[derive(Clone, Debug)]
pub struct Expect {
    pub pattern: Setting<Arc<Pattern>>,
    pub on: Option<Slot>,
    pub timeout_us: u64,
    pub optional: bool,
    pub reply: Reply,
}

#[derive(Clone, Debug)]
pub struct Http {
    pub method: Method,
    pub url: Template,
    pub headers: Headers,
    pub body: Body,
    /// The accepted statuses. If empty, any status below 400 is accepted.
    pub statuses: Vec<u16>,
    pub timeout_us: u64,
    /// Whether the audit treats the reply as live messages or as history. None if the reply is not
    /// audited.
    pub audit: Option<Audited>,
    /// The connection whose device the audit credits with this request.
    pub on: Option<Slot>,
    pub follows_redirects: bool,
    pub reply: Reply,
}

#[derive(Clone, Debug)]
pub enum Body {
    None,
    Json(Template),
    Form(Template),
    Text(Template),
    /// A path, and the folder that it is relative to.
    File(Template, PathBuf),
    RandomBytes(Setting<u64>),
}

#[derive(Clone, Debug)]
pub struct Listen {
    pub channels: Setting<Vec<String>>,
    pub pattern: Option<Setting<Arc<Pattern>>>,
    pub at: Option<Arc<JsonPath>>,
    pub decode: Option<Decode>,
    pub on: Option<Slot>,
    pub history: Option<History>,
    pub own: bool,
    pub intact: bool,
    pub order: Order,
}

/// Which frames are history.
#[derive(Clone, Debug)]
pub enum History {
    OnJoin,
    Frames(Setting<Arc<Pattern>>),
}

impl Watch {
    /// What the figures that describe a counter's frames have after its name.
    pub const FRAME_RATE: &str = "_frame_rate";
    pub const FRAME_GROWTH: &str = "_frame_growth";
}

#[derive(Debug)]
pub struct Watch {
    pub counter: Setting<String>,
    /// The counter's latency, or its family's if the counter is named at run time.
    pub latency: LatencyId,
    /// Where a frame holds the counter's value. If None, the matching frames are counted.
    pub at: Option<Setting<Arc<JsonPath>>>,
    /// Where a frame holds the events to count, if it may hold several.
    pub count: Option<Setting<Arc<JsonPath>>>,
    pub pattern: Option<Setting<Arc<Pattern>>>,
    pub from: Option<Setting<i64>>,
    pub own: bool,
    pub on: Option<Slot>,
}

#[derive(Clone, Debug)]
pub struct Every {
    pub interval_us: Setting<u64>,
    pub limit: Limit,
    pub together: bool,
    pub steps: Steps,
}

#[derive(Clone, Debug)]
pub struct Repeat {
    pub limit: Limit,
    pub until: Option<Template>,
    pub steps: Steps,
}

#[derive(Clone, Debug)]
pub enum Limit {
    Times(Setting<u64>),
    For(Setting<u64>),
    None,
}

#[derive(Debug)]
pub struct React {
    /// An action is compiled once for each call, and this tells that two calls have the same step.
    pub at: Position,
    pub device: Option<Slot>,
    /// Inside an action, renders as its `args`.
    pub arguments: Option<Template>,
    pub place: Place,
    pub pattern: Setting<Arc<Pattern>>,
    pub on: Option<Slot>,
    pub save: Vec<Save>,
    pub steps: Steps,
    /// Whether its steps send a stamp or a bump.
    pub is_audited: bool,
}

/// Measures how long a write takes to become visible: runs `write` with a unique word, then repeats
/// `read` until the word appears.
#[derive(Debug)]
pub struct Probe {
    pub index: usize,
    pub write: Steps,
    pub read: Steps,
    pub at: Option<JsonPath>,
    pub interval_us: u64,
    pub timeout_us: u64,
}
