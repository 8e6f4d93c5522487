//! One run across several machines.
//!
//! A [`Coordinator`] and its workers meet through Redis' publish and subscribe, which gives all of
//! them the same messages in the same order and stores nothing. Starting the workers is left to
//! Kubernetes, Slurm or the user.

mod broker;
mod clock;
mod coordinator;
mod launch;
mod link;
mod membership;
mod message;
mod worker;

use std::time::Duration;

pub use self::broker::Broker;
pub use self::coordinator::Coordinator;
pub use self::launch::Launcher;
pub use self::worker::{WorkerOptions, work};
pub use chatstorm_kubernetes as kubernetes;

/// The limit exists because every worker receives ten messages a second from every other.
pub const MAX_WORKERS: u32 = 200;
/// A worker or coordinator that is silent for this long is considered lost. It is well above the
/// timeout for Redis, which the kernel may let run a second late, so that Redis gets the blame when
/// it is the one that has gone.
const MAX_SILENCE: Duration = Duration::from_secs(12);
