//! The pipeline's threads. One that dies is restarted, and keeps nothing but its checkpoint.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use prometheus_client::metrics::counter::Counter;

/// How often an idle thread checks whether it has work.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// [`Threads::wait_for`] gives up after this many failures. Kills on request do not count.
const TOLERATED_FAILURES: u64 = 3;

#[derive(Debug, thiserror::Error)]
#[error("killed on request")]
struct Killed;

#[derive(Clone)]
pub(crate) struct Threads {
    restart: Duration,
    pending_kills: Arc<AtomicU64>,
    kills: Counter,
    failures: Counter,
    last_failure: Arc<Mutex<String>>,
}

impl Threads {
    pub(crate) fn new(restart: Duration, kills: Counter, failures: Counter) -> Self {
        Self {
            restart,
            kills,
            failures,
            pending_kills: Arc::default(),
            last_failure: Arc::default(),
        }
    }

    /// Runs `work` on a new thread, and again whenever it fails. The variables that `work` captures
    /// survive a restart, and so are its checkpoint. Its local variables do not.
    pub(crate) fn keep_running(
        &self,
        name: &str,
        mut work: impl FnMut() -> Result<Infallible> + Send + 'static,
    ) -> Result<()> {
        let (threads, name) = (self.clone(), name.to_owned());
        thread::Builder::new().name(name.clone()).spawn(move || {
            loop {
                let Err(death) = work();
                if death.is::<Killed>() {
                    threads.kills.inc();
                } else {
                    *threads.last_failure.lock().expect("never poisoned") =
                        format!("{name}: {death:#}");
                    threads.failures.inc();
                }
                thread::sleep(threads.restart);
            }
        })?;
        Ok(())
    }

    /// Makes the next builder that has work in hand die, when it calls [`Self::die_if_requested`].
    pub(crate) fn kill_a_builder(&self) {
        self.pending_kills.fetch_add(1, SeqCst);
    }

    pub(crate) fn die_if_requested(&self) -> Result<()> {
        match self.pending_kills.try_update(SeqCst, SeqCst, |kills| kills.checked_sub(1)) {
            Ok(_) => Err(Killed.into()),
            Err(_) => Ok(()),
        }
    }

    /// Waits until `done` returns true, or fails if the threads keep failing.
    pub(crate) fn wait_for(&self, done: impl Fn() -> bool) -> Result<()> {
        let limit = self.failures.get() + TOLERATED_FAILURES;
        idle_until(|| done() || self.failures.get() >= limit);
        if !done() {
            bail!(
                "the pipeline keeps failing: {}",
                self.last_failure.lock().expect("never poisoned")
            );
        }
        Ok(())
    }
}

pub(crate) fn idle_until(ready: impl Fn() -> bool) {
    while !ready() {
        thread::sleep(POLL_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_with_the_cause_when_a_thread_keeps_failing() {
        let threads =
            Threads::new(Duration::from_millis(20), Counter::default(), Counter::default());
        threads.keep_running("reader", || bail!("no broker")).unwrap();
        let error = threads.wait_for(|| false).unwrap_err();
        assert_eq!(error.to_string(), "the pipeline keeps failing: reader: no broker");
    }
}
