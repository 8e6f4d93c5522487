//! The interface to workers on other machines, which send the load in place of this process.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::{Interrupt, Options};
use chatstorm_core::result::Run;
use chatstorm_engine::{Config, Progress};
use chatstorm_scenario::Plan;

pub trait Cluster {
    /// Starts a run on the workers. After an error, no load has been
    /// sent.
    fn begin<'a>(
        &'a self,
        plan: &'a Arc<Plan>,
        config: Config,
        options: &'a Options,
    ) -> LocalBoxFuture<'a, Result<()>>;

    /// Waits for the run to end, and returns the workers' merged measurements, not yet judged.
    fn follow<'a>(
        &'a self,
        interrupt: &'a Interrupt,
        show: &'a mut dyn FnMut(&Progress),
    ) -> LocalBoxFuture<'a, Run>;

    /// Stops the workers, and removes whatever was created for them.
    fn dismiss(&self) -> LocalBoxFuture<'_, Result<()>>;
}
