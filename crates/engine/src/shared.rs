//! All that the threads of a run have in common. Times are microseconds since the run began.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Instant, SystemTime};

use super::Config;
use super::barrier::Barrier;
use super::clock::Clock;
use super::ending::Ending;
use super::part::Part;
use super::remote::{self, Mailbox, Remote};
use super::trace::Tracer;
use chatstorm_audit::{Audit, Settings, Stamp};
use chatstorm_frame::Decode;
use chatstorm_scenario::Plan;
use chatstorm_scenario::step::{Step, any_step};

/// When schedules start in a run across machines: every machine's threads are up by then.
const AGREED_START_US: u64 = 50_000;

pub(crate) struct Shared {
    pub plan: Arc<Plan>,
    pub config: Config,
    pub clock: Clock,
    /// The time of day at which the clock stood at 0.
    pub began: SystemTime,
    /// Which of the run's users this machine runs.
    pub part: Part,
    pub audit: Arc<Audit>,
    /// Each `decode` that any `listen` has.
    pub decodings: Vec<Decode>,
    /// Those of the plan, and then the one that users reach at the end of their `setup`.
    pub barriers: Vec<Barrier>,
    pub tracer: Option<Tracer>,
    origin_us: OnceLock<u64>,
    started_us: OnceLock<u64>,
    mailboxes: Mutex<HashMap<u32, Mailbox>>,
    draining: AtomicBool,
    ending: OnceLock<(Ending, u64)>,
}

impl Shared {
    pub(crate) fn new(plan: Arc<Plan>, config: Config) -> Self {
        // The identity never comes from the seed: a repeated run must not mistake the previous
        // run's messages for its own.
        Self::of_part(plan, config, Part::WHOLE, rand::random(), false).begun()
    }

    /// For a run across machines, which agree on its identity and on when it begins.
    pub(crate) fn agreed(
        plan: Arc<Plan>,
        config: Config,
        part: Part,
        identity: u64,
        begins: Instant,
    ) -> Self {
        Self {
            clock: Clock(begins),
            began: SystemTime::now() + begins.saturating_duration_since(Instant::now()),
            started_us: AGREED_START_US.into(),
            ..Self::of_part(plan, config, part, identity, true)
        }
        .begun()
    }

    fn begun(self) -> Self {
        if !self.plan.starts_after_setup() {
            self.set_origin(0);
        }
        self
    }

    fn of_part(
        plan: Arc<Plan>,
        config: Config,
        part: Part,
        identity: u64,
        is_distributed: bool,
    ) -> Self {
        let mut meeting = vec![0; plan.barriers.len() + 1];
        for group in &plan.groups {
            meeting[plan.barriers.len()] +=
                if group.setup_steps > 0 { part.users_of(group) } else { 0 };
            group.barriers.iter().for_each(|barrier| meeting[*barrier] += part.users_of(group));
        }
        let is_used = |decode: &Decode| {
            let uses =
                |step: &Step| step.operation.listen().is_some_and(|it| it.decode == Some(*decode));
            plan.groups.iter().any(|group| any_step(&group.steps, &uses))
        };
        let settings = Settings {
            identity,
            origin: part.index,
            machines: part.count,
            threads: config.threads,
            drain_us: plan.drain_us,
            warmup_us: plan.warmup_us,
            latencies: plan.latencies.len(),
            deliveries: plan.kinds.iter().map(|kind| kind.latency).collect(),
            echo: Plan::ECHO,
            catch_up: Plan::CATCH_UP,
            outage: plan.reconnects().then_some(Plan::OUTAGE),
        };
        Self {
            audit: Audit::new(settings),
            decodings: Decode::named().map(|(_, decode)| decode).filter(is_used).collect(),
            barriers: meeting
                .into_iter()
                .map(|users| Barrier::new(users, is_distributed))
                .collect(),
            tracer: None,
            origin_us: OnceLock::new(),
            started_us: OnceLock::new(),
            mailboxes: Mutex::default(),
            draining: AtomicBool::new(false),
            ending: OnceLock::new(),
            clock: Clock(Instant::now()),
            began: SystemTime::now(),
            part,
            plan,
            config,
        }
    }

    pub(crate) fn kind_name(&self, stamp: &Stamp) -> &str {
        &self.plan.kinds[self.audit.kind(stamp.stream)].name
    }

    pub(crate) fn start_barrier(&self) -> &Barrier {
        &self.barriers[self.plan.barriers.len()]
    }

    /// The time from which the result counts: 0, or the end of the set-up. None until that is known.
    pub(crate) fn origin_us(&self) -> Option<u64> {
        self.origin_us.get().copied()
    }

    /// Turns a time on the engine's clock into one of the result, which leaves out the set-up.
    pub(crate) fn elapsed_us(&self, at_us: u64) -> u64 {
        self.origin_us().map_or(0, |origin_us| at_us.saturating_sub(origin_us))
    }

    /// Only the first call counts. Returns the origin.
    pub(crate) fn set_origin(&self, at_us: u64) -> u64 {
        *self.origin_us.get_or_init(|| {
            self.audit.start_warmup_at(at_us);
            let _ = self.config.started.set(self.clock.from(at_us));
            at_us
        })
    }

    /// When schedules start in a run with no set-up: a moment after the first thread is ready, so that the others are too.
    pub(crate) fn started_us(&self) -> u64 {
        *self.started_us.get_or_init(|| self.clock.now_us() + 2000)
    }

    pub(crate) fn open_mailbox(&self, user: u32) -> Remote {
        let (remote, mailbox) = remote::pair();
        self.mailboxes.lock().expect("never poisoned").insert(user, mailbox);
        remote
    }

    pub(crate) fn take_mailbox(&self, user: u32) -> Option<Mailbox> {
        self.mailboxes.lock().expect("never poisoned").remove(&user)
    }

    /// Whether every user's own steps have ended.
    pub(crate) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub(crate) fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Only the first call counts.
    pub(crate) fn stop(&self, why: Ending) {
        self.ending.get_or_init(|| (why, self.clock.now_us()));
    }

    /// Why the run stopped, and when.
    pub(crate) fn ending(&self) -> Option<(Ending, u64)> {
        self.ending.get().copied()
    }

    pub(crate) fn has_lost_a_machine(&self) -> bool {
        matches!(self.ending(), Some((Ending::Broken, _)))
    }

    /// Messages due from this time on had no fair chance to arrive when the run was cut short.
    pub(crate) fn in_flight_from_us(&self) -> u64 {
        match self.ending() {
            None | Some((Ending::Complete | Ending::Silence, _)) => u64::MAX,
            Some((_, at_us)) => self.audit.overdue_before_us(at_us),
        }
    }
}
