//! The user of the top-level `setup` and `teardown`. It runs on an engine of its own, on this
//! machine, from before the load until after it. So it keeps its cookies and its connections, and
//! nothing that it does is measured.

use std::io;
use std::sync::Arc;

use tokio::task::{JoinHandle, spawn_local};

use super::Interrupt;
use chatstorm_core::result::{ErrorGroup, Run};
use chatstorm_engine::remote::Remote;
use chatstorm_engine::{Config, Engine, Tracer, setup_failure};
use chatstorm_scenario::Plan;

pub(crate) struct SetupUser {
    plan: Arc<Plan>,
    remote: Remote,
    engine: JoinHandle<io::Result<Run>>,
    has_setup_failed: bool,
}

/// What went wrong for the user, if anything.
pub(crate) struct Report {
    has_setup_failed: bool,
    has_teardown_failed: bool,
    errors: Vec<ErrorGroup>,
}

impl SetupUser {
    /// `config` is that of the load, whose users will read the values that this one saves.
    pub(crate) fn start(plan: &Arc<Plan>, config: &Config, tracer: Option<Tracer>) -> Self {
        let config = Config { started: Arc::default(), ..config.clone() };
        let engine = Engine::new(plan.clone(), config).traced(tracer);
        let remote = engine.remotes(&plan.groups[0]).remove(0);
        let engine = spawn_local(engine.run(std::future::pending(), |_| {}));
        Self { plan: plan.clone(), remote, engine, has_setup_failed: false }
    }

    /// Returns whether the steps succeeded, or there are none.
    async fn run(&self, part: &str) -> bool {
        let actions = &self.plan.groups[0].driver.as_ref().expect("this code drives it").actions;
        match actions.get(part) {
            Some(Ok(steps)) => self.remote.run(steps.clone(), Default::default()).await.is_some(),
            _ => true,
        }
    }

    /// Returns whether the load may start.
    pub(crate) async fn set_up(&mut self, interrupt: &Interrupt) -> bool {
        self.has_setup_failed = tokio::select! {
            has_succeeded = self.run("setup") => !has_succeeded,
            _ = interrupt.wait() => true,
        };
        !self.has_setup_failed
    }

    pub(crate) async fn tear_down(self) -> io::Result<Report> {
        let has_teardown_failed = !self.run("teardown").await;
        drop(self.remote);
        let errors = self.engine.await??.errors.groups;
        Ok(Report { has_setup_failed: self.has_setup_failed, has_teardown_failed, errors })
    }
}

impl Report {
    pub(crate) fn add_to(self, run: &mut Run) {
        let first = |part: &str| self.errors.iter().find(|error| error.step.starts_with(part));
        if self.has_setup_failed {
            run.setup_failure = Some(setup_failure("set-up", first("setup")));
            return;
        }
        if self.has_teardown_failed {
            let failure = setup_failure("tear-down", first("teardown").or(first("setup")));
            run.setup_failure.get_or_insert(failure);
        }
        if let Some(ErrorGroup { step, example, .. }) = first("setup") {
            run.notes.push(format!(
                "The set-up's user had an error during the run, at {step}: {example}"
            ));
        }
    }
}
