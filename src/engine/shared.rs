//! All that the workers of a run have in common. Times are microseconds since it began.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Instant, SystemTime};

use super::Setup;
use super::barrier::Barrier;
use super::ending::Ending;
use super::remote::{self, Mailbox, Remote};
use super::trace::Tracer;
use crate::measure::{Ledger, Stamper, Tally};
use crate::scenario::Plan;

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    #[inline]
    pub fn now_us(self) -> u64 {
        let elapsed = self.0.elapsed();
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
    }
}

pub struct Shared {
    pub plan: Arc<Plan>,
    pub setup: Setup,
    pub clock: Clock,
    /// The time of day at which the clock stood at 0.
    pub began: SystemTime,
    pub stamper: Stamper,
    pub ledger: Ledger,
    pub tallies: Vec<Tally>,
    pub barriers: Vec<Barrier>,
    pub tracer: Option<Tracer>,
    started_us: OnceLock<u64>,
    mailboxes: Mutex<HashMap<u32, Mailbox>>,
    draining: AtomicBool,
    ending: OnceLock<(Ending, u64)>,
}

impl Shared {
    pub fn new(plan: Arc<Plan>, setup: Setup) -> Self {
        Self {
            // Never from the seed: a repeated run must not mistake the last one's messages for its own.
            stamper: Stamper::new(rand::random()),
            ledger: Ledger::new(plan.kinds.len()),
            tallies: plan.counters.iter().map(|_| Tally::default()).collect(),
            barriers: plan.barriers.iter().map(|users| Barrier::new(*users)).collect(),
            tracer: None,
            started_us: OnceLock::new(),
            mailboxes: Mutex::default(),
            draining: AtomicBool::new(false),
            ending: OnceLock::new(),
            clock: Clock(Instant::now()),
            began: SystemTime::now(),
            plan,
            setup,
        }
    }

    /// Where schedules start: a moment after the first worker is ready, when the others are too.
    pub fn started_us(&self) -> u64 {
        *self.started_us.get_or_init(|| self.clock.now_us() + 2000)
    }

    pub fn open_mailbox(&self, user: u32) -> Remote {
        let (remote, mailbox) = remote::pair();
        self.mailboxes.lock().expect("never poisoned").insert(user, mailbox);
        remote
    }

    pub fn take_mailbox(&self, user: u32) -> Option<Mailbox> {
        self.mailboxes.lock().expect("never poisoned").remove(&user)
    }

    /// Whether every user's own steps have ended.
    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Only the first call counts.
    pub fn stop(&self, why: Ending) {
        self.ending.get_or_init(|| (why, self.clock.now_us()));
    }

    /// Why the run stopped, and when.
    pub fn ending(&self) -> Option<(Ending, u64)> {
        self.ending.get().copied()
    }

    /// What was due from this time on had no fair chance to arrive.
    pub fn in_flight_from_us(&self) -> u64 {
        match self.ending() {
            Some((Ending::Interrupted | Ending::Stopped | Ending::OutOfTime, at_us)) => {
                at_us.saturating_sub(self.plan.drain_us)
            }
            _ => u64::MAX,
        }
    }
}
