//! All that the workers of a run have in common. Times are microseconds since it began.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Instant, SystemTime};

use super::Setup;
use super::barrier::Barrier;
use super::ending::Ending;
use super::remote::{self, Mailbox, Remote};
use super::spread::{Part, Spread};
use super::trace::Tracer;
use crate::measure::{Ledger, Stamp, Stamper, Tally};
use crate::scenario::Plan;

#[derive(Clone, Copy)]
pub struct Clock(pub(super) Instant);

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
    /// On a machine that runs only a part of the users.
    pub spread: Option<Spread>,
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
            barriers: plan.barriers.iter().map(|users| Barrier::new(*users, false)).collect(),
            tracer: None,
            spread: None,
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

    /// For a run across machines, which agree on its identity and on when it begins.
    pub fn agreed(plan: Arc<Plan>, setup: Setup, identity: u64, begins: Instant) -> Self {
        Self {
            stamper: Stamper::new(identity),
            ledger: Ledger::spread(plan.kinds.len()),
            clock: Clock(begins),
            began: SystemTime::now() + begins.saturating_duration_since(Instant::now()),
            started_us: Spread::STARTS_US.into(),
            ..Self::new(plan, setup)
        }
    }

    pub fn for_part(self, part: Part) -> Self {
        let mut meeting = vec![0; self.barriers.len()];
        for group in &self.plan.groups {
            group.barriers.iter().for_each(|barrier| meeting[*barrier] += part.users_of(group));
        }
        Self {
            tallies: self.tallies.iter().map(|_| Tally::told_later()).collect(),
            barriers: meeting.into_iter().map(|users| Barrier::new(users, true)).collect(),
            spread: Some(Spread::new(part, self.setup.threads, self.tallies.len())),
            ..self
        }
    }

    pub fn part(&self) -> Part {
        self.spread.as_ref().map_or(Part::WHOLE, |spread| spread.part)
    }

    /// The text of one of this machine's stamps.
    pub fn write(&self, stamp: &Stamp) -> String {
        self.stamper.write(&stamp.on(self.ledger.name(stamp.stream)))
    }

    /// Call it before the bump leaves. Returns what [`Self::withdraw`] needs.
    pub fn bump(&self, counter: usize, due_us: u64) -> usize {
        match &self.spread {
            Some(spread) => spread.bump(counter, due_us, self.clock),
            None => self.tallies[counter].bump(due_us, self.clock.now_us()),
        }
    }

    pub fn withdraw(&self, counter: usize, bump: usize) {
        match &self.spread {
            Some(spread) => spread.withdraw(counter, bump, self.clock),
            None => self.tallies[counter].withdraw(bump),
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
            None | Some((Ending::Complete | Ending::Silence, _)) => u64::MAX,
            Some((_, at_us)) => at_us.saturating_sub(self.plan.drain_us),
        }
    }
}
