//! What a coordinator and its workers say.

use serde::{Deserialize, Serialize};

use crate::engine::distributed::{News, Order, Report};
use crate::result::Worker;
use crate::scenario::Portable;
use crate::transport::Trust;

#[derive(Serialize, Deserialize)]
pub enum ToWorkers {
    /// The coordinator is there. Its number tells it from one that was started in its place.
    Heartbeat {
        process: u64,
    },
    /// This process is not one of the run's.
    Refuse {
        process: u64,
        why: String,
    },
    /// An [`Assignment`] has been posted, for these processes.
    Prepare {
        processes: Vec<u64>,
    },
    /// On Redis' clock.
    Begin {
        at_us: i64,
    },
    Order(Order),
    /// From a worker.
    News(Box<News>),
    Dismiss,
}

#[derive(Serialize, Deserialize)]
pub struct ToCoordinator {
    pub index: u32,
    /// Random: it tells a worker from one that was started again in its place.
    pub process: u64,
    pub message: WorkerMessage,
}

#[derive(Serialize, Deserialize)]
pub enum WorkerMessage {
    Heartbeat,
    Ready {
        worker: Box<Worker>,
        warnings: Vec<String>,
    },
    Report(Box<Report>),
    Finished(Box<(Report, Worker)>),
    /// It is ending, for this reason.
    Failed(String),
}

/// One run, for workers that have none of the coordinator's files.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub scenario: Portable,
    pub trust: Trust,
    pub http2: bool,
    pub threads: Option<usize>,
    pub seed: u64,
    pub identity: u64,
}
