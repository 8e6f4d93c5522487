//! One worker's part in a run across machines.

use serde::{Deserialize, Serialize};

use super::Machine;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub index: u32,
    pub host: String,
    pub machine: Machine,
    /// How many of the run's users this worker ran.
    pub users: u64,
    pub threads: usize,
    pub cpu_us: u64,
    pub peak_rss_bytes: u64,
    /// How far the worker's wall clock was ahead of Redis' clock before the run.
    pub clock_offset_us: i64,
    /// How much the worker's clock gained on Redis' during the run. Latencies are corrected for
    /// both the offset and this drift.
    pub clock_drift_us: i64,
    /// The largest possible error of that correction.
    pub clock_uncertainty_us: u64,
    /// Why the worker did not finish, if it did not. The run keeps what it had reported until then.
    pub lost: Option<String>,
}
