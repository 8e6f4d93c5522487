//! Driving a user from code on another thread. The user stays on its own thread, and keeps reading.

use std::sync::{Arc, Mutex};

use minijinja::Value;
use tokio::sync::{mpsc, oneshot};

use chatstorm_core::failure::Failure;
use chatstorm_scenario::step::Steps;

/// Steps to run. The answer is the user's saved values, or None if a step failed.
pub struct Command {
    pub steps: Steps,
    pub arguments: Value,
    pub answer: oneshot::Sender<Option<serde_json::Value>>,
}

/// Something that the code did by itself, to be booked with the user's own figures.
pub struct Report {
    pub is_request: bool,
    pub latency_us: Option<u64>,
    /// With where it happened.
    pub failure: Option<(String, Failure)>,
}

/// The user's steps end when the last clone is dropped.
#[derive(Clone)]
pub struct Remote {
    commands: mpsc::UnboundedSender<Command>,
    reports: Arc<Mutex<Vec<Report>>>,
}

/// The user's end of a [`Remote`].
pub struct Mailbox {
    pub commands: mpsc::UnboundedReceiver<Command>,
    reports: Arc<Mutex<Vec<Report>>>,
}

pub fn pair() -> (Remote, Mailbox) {
    let ((sender, commands), reports) = (mpsc::unbounded_channel(), Arc::default());
    (Remote { commands: sender, reports: Arc::clone(&reports) }, Mailbox { commands, reports })
}

impl Remote {
    /// Waits for the user's own `steps` first. None if any step failed, which has been counted.
    pub async fn run(&self, steps: Steps, arguments: Value) -> Option<serde_json::Value> {
        let (answer, answered) = oneshot::channel();
        self.commands.send(Command { steps, arguments, answer }).ok()?;
        answered.await.ok().flatten()
    }

    /// Whether the user's steps have ended, by a failure or with the run.
    pub fn is_gone(&self) -> bool {
        self.commands.is_closed()
    }

    /// Queues reports without waking the user, which collects them ten times a second.
    pub fn report(&self, reports: impl IntoIterator<Item = Report>) {
        self.reports.lock().expect("never poisoned").extend(reports);
    }
}

impl Mailbox {
    pub fn take_reports(&self) -> Vec<Report> {
        std::mem::take(&mut self.reports.lock().expect("never poisoned"))
    }
}
