//! What a worker records, and the slices in which it hands that over.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::measure::foreign::Notes;
use crate::measure::{Journal, Latencies};
use crate::result::{
    Counter, Delivery, ErrorGroup, ErrorKind, Fault, FaultExample, Lag, Mark, Precision, Probe,
    Run, Samples, Sparse,
};
use crate::scenario::Plan;
use crate::scenario::plan::{LatencyId, Measured};
use crate::scenario::step::Place;

/// What one worker measured since its last slice.
pub struct Slice {
    pub worker: usize,
    pub figures: Figures,
    pub journal: Journal,
    pub foreign: Notes,
}

/// All that is not about single stamps, and so can be added up.
#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    pub standing: Standing,
    /// The counts; its latencies and its timeline are empty.
    pub part: Run,
    pub latencies: Vec<(LatencyId, Sparse)>,
    pub marks: Vec<Mark>,
    /// New saved values, to mask in examples.
    pub secrets: Vec<String>,
}

/// Where a worker stands.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Standing {
    pub at_us: u64,
    /// It knows of all that was sent before this time.
    pub heard_us: u64,
    /// The most users that were running or connected at once during the slice.
    pub users: u64,
    pub steps_ended_us: Option<u64>,
    /// Whether a watcher is behind, or a user is reconnecting. Known only during the drain.
    pub is_behind: Option<bool>,
    pub last_arrival_us: u64,
    pub last_progress_us: u64,
}

impl Standing {
    /// Where two stand together.
    pub fn and(self, other: Self) -> Self {
        Self {
            at_us: self.at_us.min(other.at_us),
            heard_us: self.heard_us.min(other.heard_us),
            users: self.users + other.users,
            steps_ended_us: self.steps_ended_us.zip(other.steps_ended_us).map(|(a, b)| a.max(b)),
            is_behind: self.is_behind.zip(other.is_behind).map(|(a, b)| a || b),
            last_arrival_us: self.last_arrival_us.max(other.last_arrival_us),
            last_progress_us: self.last_progress_us.max(other.last_progress_us),
        }
    }

    pub fn of_all(standings: &[Self]) -> Self {
        standings.iter().copied().reduce(Self::and).unwrap_or_default()
    }
}

pub struct Recorder {
    pub latencies: Latencies,
    pub part: Run,
    pub kinds: Vec<Delivery>,
    pub counters: Vec<Counter>,
    pub probes: Vec<Probe>,
    pub journal: Journal,
    pub marks: Vec<Mark>,
    pub step_lag: Samples,
    pub tick_lag: Samples,
    pub last_arrival_us: u64,
    pub last_progress_us: u64,
    errors_explained: FxHashSet<(Place, ErrorKind, Option<u16>)>,
    faults_explained: Vec<(Fault, String)>,
}

impl Recorder {
    pub fn new(plan: &Plan) -> Self {
        Self {
            latencies: Latencies::new(plan.latencies.len(), Precision::Run),
            part: Run::default(),
            kinds: vec![Delivery::default(); plan.kinds.len()],
            counters: vec![Counter::default(); plan.counters.len()],
            probes: vec![Probe::default(); plan.probes.len()],
            journal: Journal::default(),
            marks: Vec::new(),
            step_lag: Samples::new(Precision::Interval),
            tick_lag: Samples::new(Precision::Interval),
            last_arrival_us: 0,
            last_progress_us: 0,
            errors_explained: FxHashSet::default(),
            faults_explained: Vec::new(),
        }
    }

    /// `explain` turns the message into an example, for the first error of its sort only.
    pub fn error(
        &mut self,
        place: &Place,
        failure: &Failure,
        explain: impl FnOnce(&str) -> String,
    ) {
        let Failure { kind, code, ref message } = *failure;
        let is_first = self.errors_explained.insert((place.clone(), kind, code));
        let example = if is_first { explain(message) } else { String::new() };
        self.part.errors.add(&ErrorGroup {
            kind,
            code,
            step: place.to_string(),
            count: 1,
            example,
        });
    }

    /// `example` is called for the first fault of its sort only.
    #[cold]
    pub fn fault(&mut self, fault: Fault, of: &str, example: impl FnOnce() -> FaultExample) {
        if !self.faults_explained.iter().any(|(known, name)| (*known, name.as_str()) == (fault, of))
        {
            self.faults_explained.push((fault, of.to_owned()));
            self.part.faults.push(example());
        }
    }

    pub fn lag(&self) -> Lag {
        Lag { steps: self.step_lag.finish(), ticks: self.tick_lag.finish() }
    }

    pub fn take(&mut self, plan: &Plan, worker: usize, standing: Standing) -> Slice {
        fn named<T: Default, All: FromIterator<(String, T)>>(
            names: &[Measured],
            counts: &mut [T],
        ) -> All {
            names
                .iter()
                .zip(counts)
                .map(|(it, counts)| (it.name.clone(), std::mem::take(counts)))
                .collect()
        }
        let mut part = std::mem::take(&mut self.part);
        part.kinds = named(&plan.kinds, &mut self.kinds);
        part.counters = named(&plan.counters, &mut self.counters);
        part.probes = named(&plan.probes, &mut self.probes);
        let figures = Figures {
            standing: Standing {
                last_arrival_us: self.last_arrival_us,
                last_progress_us: self.last_progress_us,
                ..standing
            },
            part,
            latencies: self.latencies.drain(|id, samples| (id, samples.sparse())),
            marks: std::mem::take(&mut self.marks),
            secrets: Vec::new(),
        };
        let journal = std::mem::take(&mut self.journal);
        Slice { worker, figures, journal, foreign: Notes::default() }
    }
}
