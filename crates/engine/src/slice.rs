//! What a thread records, and the slices in which it hands that over.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use chatstorm_audit::{Auditor, Journal};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::{
    ErrorGroup, ErrorKind, Lag, Mark, Precision, Probe, Run, Samples, Sparse, Timeline, Traffic,
};
use chatstorm_scenario::Plan;
use chatstorm_scenario::plan::LatencyId;
use chatstorm_scenario::step::Place;

/// How often each thread reports what it has measured.
pub(crate) const SLICE_US: u64 = Timeline::FIRST_INTERVAL_US;
/// How many frames of each slice are tried for an encoding, while no stamp is readable.
const DECODINGS_PER_SLICE: u32 = 4;

/// What one thread measured since its last slice.
pub(crate) struct Slice {
    pub thread: usize,
    pub figures: Figures,
    pub journal: Journal,
}

/// The measurements that are not about single stamps, and so can simply be added up.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub status: Status,
    /// Only the counts are filled in. The latencies and the timeline are empty.
    pub counts: Run,
    pub latencies: Vec<(LatencyId, Sparse)>,
    pub marks: Vec<Mark>,
    /// New saved values, to mask in examples.
    pub secrets: Vec<String>,
    /// Saved values that a failed `assert` shows, and so are not to be masked.
    pub shown: Vec<String>,
    /// Rounds of `every` whose own waits were longer than the interval.
    pub overruns: u64,
}

/// How far a thread, or a whole machine, has got.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Status {
    pub at_us: u64,
    /// Every message sent before this time, on any machine, is known here.
    pub known_us: u64,
    /// The most users that were running or connected at once during the slice.
    pub users: u64,
    /// When the set-up ended, or 0 if there is none. None while it lasts.
    pub origin_us: Option<u64>,
    pub has_setup_failed: bool,
    pub steps_ended_us: Option<u64>,
    /// When a user was last in the middle of a reaction, or of coming back.
    pub busy_us: u64,
    /// Whether a user waits for something that the audit's reports do not show. Known only during the drain.
    pub is_behind: Option<bool>,
    pub last_arrival_us: u64,
    pub last_progress_us: u64,
}

impl Status {
    /// The combined status of two threads or machines.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            at_us: self.at_us.min(other.at_us),
            known_us: self.known_us.min(other.known_us),
            users: self.users + other.users,
            origin_us: self.origin_us.or(other.origin_us),
            has_setup_failed: self.has_setup_failed || other.has_setup_failed,
            steps_ended_us: self.steps_ended_us.zip(other.steps_ended_us).map(|(a, b)| a.max(b)),
            busy_us: self.busy_us.max(other.busy_us),
            is_behind: self.is_behind.zip(other.is_behind).map(|(a, b)| a || b),
            last_arrival_us: self.last_arrival_us.max(other.last_arrival_us),
            last_progress_us: self.last_progress_us.max(other.last_progress_us),
        }
    }

    pub(crate) fn of_all(statuses: &[Self]) -> Self {
        statuses.iter().copied().reduce(Self::and).unwrap_or_default()
    }
}

pub(crate) struct Recorder {
    /// The auditor also holds the latencies of steps.
    pub audit: Auditor,
    pub counts: Run,
    pub probes: Vec<Probe>,
    pub marks: Vec<Mark>,
    pub step_lag: Samples,
    pub tick_lag: Samples,
    pub overruns: u64,
    pub decodings_left: u32,
    pub has_setup_failed: bool,
    is_in_setup: bool,
    errors_explained: FxHashSet<(Place, ErrorKind, Option<u16>)>,
}

impl Recorder {
    pub(crate) fn new(plan: &Plan, audit: Auditor) -> Self {
        Self {
            audit,
            counts: Run::default(),
            probes: vec![Probe::default(); plan.probes.len()],
            marks: Vec::new(),
            step_lag: Samples::new(Precision::Interval),
            tick_lag: Samples::new(Precision::Interval),
            overruns: 0,
            decodings_left: DECODINGS_PER_SLICE,
            has_setup_failed: false,
            is_in_setup: plan.starts_after_setup(),
            errors_explained: FxHashSet::default(),
        }
    }

    pub(crate) fn record(&mut self, name: &str, value: f64) {
        match self.counts.recorded.get_mut(name) {
            Some(figure) => figure.add(value),
            None => self.counts.recorded.entry(name.to_owned()).or_default().add(value),
        }
    }

    pub(crate) fn end_setup(&mut self) {
        self.forget_setup();
        self.is_in_setup = false;
    }

    /// The set-up gives no samples and no traffic. Its sockets still show that the target was reached.
    fn forget_setup(&mut self) {
        if self.is_in_setup {
            let _: Vec<()> = self.audit.latencies.drain(|_, _| ());
            self.counts.traffic =
                Traffic { sockets: self.counts.traffic.sockets, ..Traffic::default() };
            self.counts.recorded.clear();
            self.step_lag = Samples::new(Precision::Interval);
            self.tick_lag = Samples::new(Precision::Interval);
        }
    }

    /// `explain` turns the message into an example, for the first error of its sort only.
    pub(crate) fn error(
        &mut self,
        place: &Place,
        failure: &Failure,
        explain: impl FnOnce(&str) -> String,
    ) {
        let Failure { kind, code, ref message } = *failure;
        self.has_setup_failed |= self.is_in_setup;
        let is_first = self.errors_explained.insert((place.clone(), kind, code));
        let example = if is_first { explain(message) } else { String::new() };
        self.counts.errors.add(&ErrorGroup {
            kind,
            code,
            step: place.to_string(),
            count: 1,
            example,
        });
    }

    pub(crate) fn lag(&self) -> Lag {
        Lag { steps: self.step_lag.finish(), ticks: self.tick_lag.finish() }
    }

    pub(crate) fn take(&mut self, plan: &Plan, thread: usize, status: Status) -> Slice {
        self.forget_setup();
        let mut counts = std::mem::take(&mut self.counts);
        let names = plan.probes.iter().map(|probe| probe.name.clone());
        counts.probes = names.zip(self.probes.iter_mut().map(std::mem::take)).collect();
        self.decodings_left = DECODINGS_PER_SLICE;
        let figures = Figures {
            status: Status {
                has_setup_failed: self.has_setup_failed,
                known_us: self.audit.known_us(status.at_us),
                last_arrival_us: self.audit.last_arrival_us,
                last_progress_us: self.audit.last_progress_us,
                ..status
            },
            counts,
            latencies: self.audit.latencies.drain(|id, samples| (id, samples.sparse())),
            marks: std::mem::take(&mut self.marks),
            secrets: Vec::new(),
            shown: Vec::new(),
            overruns: std::mem::take(&mut self.overruns),
        };
        Slice { thread, figures, journal: self.audit.take_journal(status.at_us) }
    }
}
