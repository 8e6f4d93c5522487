//! The audit of a whole run: the sum of its machines' reports.

use std::sync::Arc;

use indexmap::IndexMap;

use super::clues::{Circumstance, Clues, Example};
use super::counter::CounterOutcome;
use super::followed::{Followed, FollowedStamp, Origin};
use super::journal::Sighting;
use super::machine::Report;
use super::shared::Audit;
use super::total_order::Successions;
use chatstorm_core::result::{Delivery, Fault, Traces};

/// Before a stamp's audience counts as complete, every machine's reports must reach this far past
/// its sending, because the machines' clocks may differ.
const CLOCK_ALLOWANCE_US: u64 = 200_000;

/// What the audit has found, when the run is over.
pub struct Findings {
    pub kinds: Vec<Delivery>,
    /// Deliveries that had no time to arrive before the run was cut short. They are not `expected`.
    pub in_flight: u64,
    /// Deliveries whose text `intact` could not compare with what was sent.
    pub unchecked_texts: u64,
    pub counters: Vec<CounterOutcome>,
    /// One for each fault and kind.
    pub examples: Vec<Example>,
    pub slowest: Vec<FollowedStamp>,
    pub lost: Vec<FollowedStamp>,
    /// How many stamps `slowest`, `lost`, and the first and last receiver's latencies come from.
    pub followed: u64,
    pub clues: Clues,
}

pub struct RunAudit {
    audit: Arc<Audit>,
    /// Each machine's latest report, without the parts that are sent only once.
    reports: Vec<Report>,
    lost_machines: Vec<usize>,
    followed: Followed,
    successions: Successions,
    /// For each kind, the `diverged` count of the successions that have been retired.
    diverged: Vec<u64>,
    counters: IndexMap<String, CounterOutcome>,
    examples: Vec<Example>,
    clues: Clues,
}

/// Takes a latency's id, a sample, how many times it counts, and when it ended.
pub trait Sampler: FnMut(usize, u64, u64, u64) {}
impl<F: FnMut(usize, u64, u64, u64)> Sampler for F {}

fn first_and_last(audit: &Audit, mut sample: impl Sampler) -> impl FnMut(&Origin, Sighting) {
    move |origin, seen| {
        let delivery = audit.settings.deliveries[audit.kind(origin.stamp.stream)];
        for (latency, us) in (delivery + 1..).zip([seen.first_us, seen.last_us]) {
            sample(latency, us, origin.weight.into(), origin.stamp.due_us + us);
        }
    }
}

impl RunAudit {
    pub fn new(audit: Arc<Audit>) -> Self {
        let settings = &audit.settings;
        Self {
            reports: (0..settings.machines).map(|_| Report::default()).collect(),
            lost_machines: Vec::new(),
            followed: Followed::default(),
            successions: Successions::default(),
            diverged: vec![0; settings.deliveries.len()],
            counters: IndexMap::new(),
            examples: Vec::new(),
            clues: Clues::default(),
            audit,
        }
    }

    /// `sample` gets the first and the last receiver's latency of each stamp that has now reached
    /// everyone.
    pub fn add(&mut self, machine: u32, mut report: Report, sample: impl Sampler) {
        report.channels.drain(..).for_each(|name| _ = self.audit.channels.open(&name));
        self.clues.add(std::mem::take(&mut report.clues));
        report.examples.drain(..).for_each(|example| self.add_example(example));
        for new in report.counters.drain(..) {
            match self.counters.get_mut(&new.name) {
                Some(known) => known.add(new),
                None => _ = self.counters.insert(new.name.clone(), new),
            }
        }
        self.successions.merge(std::mem::take(&mut report.successions));
        let facts = std::mem::take(&mut report.facts);
        // On a single machine, a stamp's whole audience is reported together with the stamp.
        let known_by_us = if self.audit.is_alone() { 0 } else { report.at_us + CLOCK_ALLOWANCE_US };
        self.reports[machine as usize] = report;

        let known_us = self.reports.iter().map(|it| it.known_us).min().unwrap_or(0);
        let mut complete = first_and_last(&self.audit, sample);
        self.followed.warm_us = self.audit.warm_us();
        self.followed.add(facts, known_by_us, &mut complete);
        self.followed.advance(known_us, complete);
        if known_us < u64::MAX {
            self.followed.tidy(known_us);
            let retired = self.successions.retire(known_us);
            self.count_diverged(&retired);
        }
    }

    fn add_example(&mut self, new: Example) {
        let sort = |it: &Example| (it.fault, self.audit.kind(it.stamp.stream));
        match self.examples.iter().position(|old| sort(old) == sort(&new)) {
            Some(old) if self.examples[old].frame.is_none() && new.frame.is_some() => {
                self.examples[old] = new
            }
            Some(_) => {}
            None => self.examples.push(new),
        }
    }

    fn count_diverged(&mut self, successions: &Successions) {
        for contrary in successions.contrary() {
            self.diverged[self.audit.kind(contrary.stamp().stream)] += contrary.devices;
            self.add_example(contrary.example());
        }
    }

    /// Marks a machine as lost. Its reports are kept, but nothing that it was still owed counts as
    /// lost.
    pub fn lose(&mut self, machine: u32) {
        self.lost_machines.push(machine as usize);
    }

    pub fn is_owed(&self) -> bool {
        self.reports.iter().any(|report| report.is_owed)
    }

    /// Each kind's counts so far. `lost` is what has been owed for longer than the drain.
    pub fn counts(&self) -> Vec<Delivery> {
        let mut kinds = Vec::from_iter(
            self.diverged.iter().map(|&diverged| Delivery { diverged, ..Delivery::default() }),
        );
        for (machine, report) in self.reports.iter().enumerate() {
            for (all, part) in kinds.iter_mut().zip(&report.counts) {
                let is_lost = self.lost_machines.contains(&machine);
                all.merge(&if is_lost {
                    Delivery { lost: 0, unconfirmed: 0, ..*part }
                } else {
                    *part
                });
            }
        }
        for contrary in self.successions.contrary() {
            kinds[self.audit.kind(contrary.stamp().stream)].diverged += contrary.devices;
        }
        kinds.iter_mut().for_each(|kind| kind.expected = kind.delivered + kind.lost);
        kinds
    }

    /// Call it after every machine's last report, with the `in_flight_from_us` of those.
    pub fn finish(mut self, in_flight_from_us: u64) -> Findings {
        let successions = std::mem::take(&mut self.successions);
        self.count_diverged(&successions);
        let (kinds, audit) = (self.counts(), &self.audit);
        // If a machine was lost, list no lost messages: a stamp may look lost only because that
        // machine never reported its deliveries.
        let until_us = if self.lost_machines.is_empty() { in_flight_from_us } else { 0 };
        let mut lost = self.followed.lost(until_us, |stamp| audit.kind(stamp.stream));
        lost.retain(|it| kinds[audit.kind(it.stamp.stream)].lost > 0);
        for example in &mut self.examples {
            let kind = audit.kind(example.stamp.stream);
            let first = lost.iter().find(|it| audit.kind(it.stamp.stream) == kind);
            match (example.fault, first) {
                (Fault::Lost, Some(first)) => {
                    let FollowedStamp { stamp, audience, missing, .. } = *first;
                    (example.stamp, example.frame) = (stamp, first.frame.clone());
                    example.circumstance = Circumstance::Missed { missing, audience };
                }
                (Fault::Unconfirmed, _) => {
                    example.frame = self.followed.frame(&audit.id(&example.stamp))
                }
                _ => {}
            }
        }
        lost.truncate(Traces::MOST);
        Findings {
            kinds,
            in_flight: self.reports.iter().map(|it| it.in_flight).sum(),
            unchecked_texts: self.reports.iter().map(|it| it.unchecked_texts).sum(),
            counters: self.counters.into_values().collect(),
            examples: self.examples,
            lost,
            followed: self.followed.count,
            slowest: self.followed.into_slowest(),
            clues: self.clues,
        }
    }
}
