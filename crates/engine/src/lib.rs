//! Runs one plan: a single-threaded runtime per core, each with its own users and recorders.
//!
//! Threads share only [`shared::Shared`]. Ten times a second each sends a [`slice::Slice`] of what
//! it measured to the [`collector::Collector`], which builds the result and decides when to stop. A
//! run may also be [`distributed`] over machines.
//!
//! Within a thread, each of these layers uses only the ones below it:
//!
//! | Layer | Job |
//! |---|---|
//! | [`thread`] | Starts users when they are due, and reports what they measure |
//! | [`flow`] | Runs a sequence of one user's steps |
//! | [`user`] | Holds a user's values and connections, and gives its frames to the audit |
//! | [`context`] | The services that a thread's users share |
//! | [`connection`] | Reads and writes one connection, and reports to a trait of its own |

mod activity;
mod advice;
mod barrier;
mod clock;
mod collector;
mod connection;
mod context;
pub mod distributed;
mod ending;
mod examples;
mod findings;
mod flow;
mod headers;
pub mod limits;
mod message_traces;
mod part;
pub mod remote;
mod schedule;
mod setup_values;
mod shared;
mod slice;
mod thread;
mod threads;
mod timer;
mod trace;
mod user;

use std::io;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::SetOnce;
use url::Url;

pub use self::clock::Clock;
use self::collector::Collector;
pub use self::collector::{Progress, setup_failure};
pub use self::ending::Ending;
use self::limits::Usage;
pub use self::part::Part;
pub use self::setup_values::SetupValues;
use self::shared::Shared;
use self::threads::Threads;
pub use self::trace::{Event, Trace, Tracer};
use chatstorm_audit::MachineAudit;
use chatstorm_core::result::Run;
use chatstorm_scenario::Plan;

#[derive(Clone, Default)]
pub struct Config {
    pub target: Option<Url>,
    pub threads: usize,
    pub seed: u64,
    /// What templates see as `run.id`.
    pub run_id: String,
    pub setup: SetupValues,
    /// Gets the clock of the result, which starts when the groups' `setup` has ended.
    pub started: Arc<SetOnce<Clock>>,
}

impl Config {
    /// Limits the threads to the number of users, and prepares TLS now so that no thread stalls on
    /// that during the run.
    pub fn prepared(mut self, plan: &Plan, users: u64) -> Self {
        self.threads = self.threads.clamp(1, users.max(1) as usize);
        let mut targets = self.target.iter().chain(&plan.more_targets);
        if targets.any(|target| matches!(target.scheme(), "wss" | "https")) {
            plan.network.tls.prepare();
        }
        self
    }
}

/// A run that is ready to start.
pub struct Engine {
    shared: Arc<Shared>,
}

impl Engine {
    pub fn new(plan: Arc<Plan>, config: Config) -> Self {
        let config = config.prepared(&plan, plan.users());
        Self { shared: Arc::new(Shared::new(plan, config)) }
    }

    /// A handle on each user of a group, which then waits for orders after its `steps`.
    pub fn remotes(&self, group: &chatstorm_scenario::plan::Group) -> Vec<remote::Remote> {
        (group.first_id..group.first_id + group.users)
            .map(|id| self.shared.open_mailbox(id as u32))
            .collect()
    }

    pub fn traced(mut self, tracer: Option<Tracer>) -> Self {
        Arc::get_mut(&mut self.shared).expect("no thread has started").tracer = tracer;
        self
    }

    /// Returns what was measured, unjudged. When `interrupt` resolves it stops early, and marks the
    /// run as interrupted.
    pub async fn run(
        self,
        interrupt: impl Future<Output = ()>,
        mut show: impl FnMut(&Progress),
    ) -> io::Result<Run> {
        let (shared, usage_before) = (self.shared, Usage::so_far());
        let mut collector = Collector::new(shared.clone(), shared.config.threads);
        let mut audit = MachineAudit::new(shared.audit.clone());
        let mut threads = Threads::start(&shared)?;
        let mut interrupt = pin!(interrupt);
        loop {
            let slice = tokio::select! {
                slice = threads.next_slice() => slice,
                () = &mut interrupt, if shared.ending().is_none() => {
                    shared.stop(Ending::Interrupted);
                    continue;
                }
            };
            let Some(slice) = slice else { break };
            audit.enter(slice.journal);
            collector.add(slice.thread, slice.figures, (0, audit.report())).inspect(&mut show);
        }
        threads.join()?;
        collector.add_audit(0, audit.last_report(shared.in_flight_from_us()));
        let (mut run, usage) = (collector.finish(), Usage::so_far());
        run.generator.cpu_us = usage.cpu_us - usage_before.cpu_us;
        run.generator.peak_rss_bytes = usage.peak_rss_bytes;
        Ok(run)
    }
}
