//! A group's `setup`: the steps that a user runs before the clock starts.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Flow;
use chatstorm_scenario::plan::Start;
use chatstorm_scenario::step::Operation;

impl Flow {
    /// Runs the set-up, and then waits until the user is due, `after_us` into the run. `permits`
    /// limit how many users talk to the server at once. Returns false if the run will not start.
    pub(super) async fn set_up(&mut self, after_us: u64, permits: Arc<Semaphore>) -> bool {
        let (group, mut permit) = (self.user.group.clone(), self.connect_permit.take());
        for (place, step) in group.steps[..group.setup_steps].iter().enumerate() {
            if matches!(step.operation, Operation::Wait(_) | Operation::Barrier { .. }) {
                permit = None;
            } else if permit.is_none() {
                permit = permits.clone().acquire_owned().await.ok();
                self.resume_after_own_wait(self.now_us());
            }
            if self.own_step(place, false).await.is_err() {
                self.thread().recorder.borrow_mut().has_setup_failed = true;
                return false;
            }
        }
        drop(permit);
        self.break_run();
        if self.thread().recorder.borrow().has_setup_failed {
            return false;
        }
        self.thread().shared.start_barrier().count(None, self.now_us());
        let mut due_us = self.thread().started_us().await;
        match group.start {
            Start::Spread(_) => due_us += after_us,
            Start::Gentle => {
                self.thread().timer().sleep_until(due_us).await;
                self.connect_permit = permits.acquire_owned().await.ok();
                due_us = self.now_us();
            }
        }
        self.excused_us = 0;
        self.wait_until(due_us).await;
        // A named `expect` must not be timed from a request of the set-up.
        self.outgoing_us.0 = due_us;
        true
    }
}
