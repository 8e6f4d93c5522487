//! Other machines that send the load in this one's place.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::{Interrupt, Options};
use crate::engine::{Clock, Progress, Setup};
use crate::result::Run;
use crate::scenario::Plan;

pub trait Cluster {
    /// Has them start a run, and returns its clock. After an error, no load has been sent.
    fn begin<'a>(
        &'a self,
        plan: &'a Arc<Plan>,
        setup: Setup,
        options: &'a Options,
    ) -> LocalBoxFuture<'a, Result<Clock>>;

    /// Returns what they measured in the run that has begun, unjudged.
    fn follow<'a>(
        &'a self,
        interrupt: &'a Interrupt,
        show: &'a mut dyn FnMut(&Progress),
    ) -> LocalBoxFuture<'a, Run>;

    /// Ends them, and removes whatever was made for them.
    fn dismiss(&self) -> LocalBoxFuture<'_, Result<()>>;
}
