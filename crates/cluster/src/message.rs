//! The messages between a coordinator and its workers.

use serde::{Deserialize, Serialize};

use chatstorm_core::result::Worker;
use chatstorm_engine::distributed::{News, Order, Report};
use chatstorm_scenario::Portable;
use chatstorm_transport::Trust;

#[derive(Serialize, Deserialize)]
pub(crate) enum ToWorkers {
    /// The coordinator is alive. `process` is a random id, by which workers notice if another
    /// coordinator has replaced it.
    Heartbeat {
        process: u64,
    },
    /// Tells the worker with this process id that it has no place in the run.
    Refuse {
        process: u64,
        why: String,
    },
    /// An [`Assignment`] has been posted, for these processes.
    Prepare {
        processes: Vec<u64>,
    },
    /// Start the run at this time on Redis' clock.
    Begin {
        at_us: i64,
    },
    Order(Order),
    /// News that one worker sends to all the others.
    News(Box<News>),
    Dismiss,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ToCoordinator {
    pub index: u32,
    /// A random id, which tells a worker from one that was restarted with the same index.
    pub process: u64,
    pub message: WorkerMessage,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerMessage {
    Heartbeat,
    Ready {
        worker: Box<Worker>,
        warnings: Vec<String>,
    },
    Report(Box<Report>),
    Finished(Box<(Report, Worker)>),
    /// The worker is exiting, for this reason.
    Failed(String),
}

/// Everything that a worker needs for one run, since it has none of the coordinator's files.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub scenario: Portable,
    pub trust: Trust,
    pub http2: bool,
    pub threads: Option<usize>,
    pub seed: u64,
    pub run_id: String,
    /// What the top-level `setup` has saved.
    pub setup: serde_json::Value,
    pub identity: u64,
}
