//! A Goose user's chat connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ::goose::prelude::TransactionError;
use minijinja::value::Serde;
use serde::Serialize;

use chatstorm_engine::remote::Remote;
use chatstorm_scenario::plan::{Driver, Group};

tokio::task_local! {
    pub(super) static CURRENT: Chat;
}

/// A handle on the chatstorm user behind a Goose user. That user holds the connections, and reads
/// and audits them all the time, also between transactions. The handle may be kept in session data.
#[derive(Clone)]
pub struct Chat(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub remote: Remote,
    pub group: Arc<Group>,
    pub index: u64,
    /// Whether an action has failed in this transaction. If so, the engine has counted its error,
    /// and it must not be counted again.
    pub has_failed: AtomicBool,
}

impl Chat {
    /// Returns the handle of the user whose transaction is running.
    ///
    /// # Panics
    /// Panics outside a transaction of a scenario that was registered with a [`Test`](super::Test).
    pub fn current() -> Self {
        CURRENT.with(Self::clone)
    }

    fn driver(&self) -> &Driver {
        self.0.group.driver.as_ref().expect("only driven groups have a handle")
    }

    /// `user.id`, as the scenario's templates see it.
    pub fn user_id(&self) -> u64 {
        self.0.group.first_id + self.0.index
    }

    /// A param of the scenario, after its variant and `--set`.
    pub fn param(&self, name: &str) -> Option<&serde_json::Value> {
        self.driver().params.get(name)
    }

    /// Runs one of the group's `actions`, whose templates see `arguments` as `args`, and returns all
    /// of the user's saved values. A step that fails is counted as it would be in any scenario.
    pub async fn run(
        &self,
        action: &str,
        arguments: impl Serialize,
    ) -> Result<serde_json::Value, Box<TransactionError>> {
        let refuse = |why: String| Box::new(TransactionError::Custom(why));
        let steps = self
            .driver()
            .actions
            .get(action)
            .ok_or_else(|| refuse(format!("the group has no action `{action}`")))?
            .as_ref()
            .map_err(|why| {
                refuse(format!("the action `{action}` cannot be run from code: {why}"))
            })?;
        let arguments = Serde(arguments).into();
        self.0.remote.run(steps.clone(), arguments).await.ok_or_else(|| {
            self.0.has_failed.store(true, Ordering::Relaxed);
            refuse(format!("the action `{action}` failed"))
        })
    }
}
