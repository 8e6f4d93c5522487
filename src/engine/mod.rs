//! Runs one plan: a single-threaded runtime per core, each with its own users and recorders.
//!
//! Workers share only [`shared::Shared`]. Ten times a second each sends a [`slice::Slice`] of what
//! it measured to the [`collector::Collector`], which builds the result and decides when to stop.

mod barrier;
mod collector;
mod connection;
mod ending;
mod examples;
mod flow;
pub mod limits;
mod notable;
mod prefetch;
pub mod remote;
mod schedule;
mod shared;
mod slice;
mod timer;
mod trace;
mod user;
mod worker;

use std::io;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::mpsc;
use url::Url;

use self::collector::Collector;
pub use self::collector::Progress;
use self::ending::Ending;
pub use self::shared::Clock;
use self::shared::Shared;
pub use self::trace::{Event, Trace, Tracer};
use crate::result::Run;
use crate::scenario::Plan;

pub struct Setup {
    pub target: Option<Url>,
    pub threads: usize,
    pub seed: u64,
}

/// A run that is ready to start.
pub struct Engine {
    shared: Arc<Shared>,
}

impl Engine {
    pub fn new(plan: Arc<Plan>, mut setup: Setup) -> Self {
        setup.threads = setup.threads.clamp(1, plan.users().max(1) as usize);
        let mut targets = setup.target.iter().chain(&plan.more_targets);
        if targets.any(|target| matches!(target.scheme(), "wss" | "https")) {
            plan.network.tls.prepare();
        }
        Self { shared: Arc::new(Shared::new(plan, setup)) }
    }

    /// A handle on each user of a group, which then waits for orders after its `steps`.
    pub fn remotes(&self, group: &crate::scenario::plan::Group) -> Vec<remote::Remote> {
        (group.first_id..group.first_id + group.users)
            .map(|id| self.shared.open_mailbox(id as u32))
            .collect()
    }

    pub fn traced(mut self, tracer: Option<Tracer>) -> Self {
        Arc::get_mut(&mut self.shared).expect("no worker has started").tracer = tracer;
        self
    }

    /// The run's time, which began when the engine was made.
    pub fn clock(&self) -> Clock {
        self.shared.clock
    }

    /// Returns what was measured, unjudged. When `interrupt` resolves it stops early, and marks the
    /// run as interrupted.
    pub async fn run(
        self,
        interrupt: impl Future<Output = ()>,
        mut show: impl FnMut(&Progress),
    ) -> io::Result<Run> {
        let shared = self.shared;
        let mut collector = Collector::new(shared.clone());
        let (sender, mut slices) = mpsc::unbounded_channel();
        let workers = (0..shared.setup.threads)
            .map(|index| worker::spawn(index, shared.clone(), sender.clone()));
        let workers = workers
            .collect::<io::Result<Vec<_>>>()
            .inspect_err(|_| shared.stop(Ending::Interrupted))?;
        drop(sender);

        let mut interrupt = pin!(interrupt);
        loop {
            let slice = tokio::select! {
                slice = slices.recv() => slice,
                () = &mut interrupt, if shared.ending().is_none() => {
                    shared.stop(Ending::Interrupted);
                    continue;
                }
            };
            match slice {
                Some(slice) => collector.add(slice).inspect(&mut show),
                None => break,
            };
        }
        for worker in workers {
            worker.join().map_err(|_| io::Error::other("a worker thread panicked"))??;
        }
        Ok(collector.finish())
    }
}
