//! One machine's part in a run that several shared.

use serde::{Deserialize, Serialize};

use super::Machine;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub index: u32,
    pub host: String,
    pub machine: Machine,
    /// Its share of the users.
    pub users: u64,
    pub threads: usize,
    pub cpu_us: u64,
    pub peak_rss_bytes: u64,
    /// How far its time of day was ahead of Redis' before the run.
    pub clock_offset_us: i64,
    /// How much its clock had gained by the end. Latencies are corrected for both.
    pub clock_drift_us: i64,
    /// The most that the correction may have been wrong by.
    pub clock_uncertainty_us: u64,
    /// Why it did not finish. The run has what it had reported by then.
    pub lost: Option<String>,
}
