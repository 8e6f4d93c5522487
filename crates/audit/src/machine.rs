//! One machine's audit: it adds up its threads' journals, trades news with the other machines,
//! and reports to the run.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use super::clues::{Circumstance, Clues, Example};
use super::confirmation::{Confirmation, Unseen};
use super::counter::{Bumps, CounterOutcome};
use super::followed::{Fact, Origin};
use super::integrity::Integrity;
use super::journal::Journal;
use super::news::{Drift, News, Phase};
use super::news_queue::NewsQueue;
use super::outstanding::{Missing, Outstanding};
use super::shared::Audit;
use super::stamp::{Stamp, StampId};
use super::total_order::Successions;
use chatstorm_core::result::{Delivery, Fault};

/// How often the outstanding stamps are reviewed.
const REVIEW_US: u64 = 500_000;
/// How long another machine may take to say that one of its stamps is unconfirmed.
const NEWS_DELAY_US: u64 = REVIEW_US + 200_000;

/// What one machine tells the audit of the whole run.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// For each kind, from the start of the run. `expected` is left to the run.
    pub(super) counts: Vec<Delivery>,
    /// Deliveries that are missing, but not lost, because they have had no time to arrive.
    pub(super) in_flight: u64,
    pub(super) unchecked_texts: u64,
    /// Whether any delivery is still to come, even of a stamp that may turn out unconfirmed.
    pub(super) is_owed: bool,
    /// This machine has reported its audience for every stamp sent before this time.
    pub(super) known_us: u64,
    /// The latest time at which a stamp among `facts` may have been sent.
    pub(super) at_us: u64,
    /// This field and those after it hold only what is new since the machine's last report.
    pub(super) facts: Vec<(StampId, Fact)>,
    pub(super) channels: Vec<Box<str>>,
    pub(super) successions: Successions,
    pub(super) counters: Vec<CounterOutcome>,
    pub(super) examples: Vec<Example>,
    pub(super) clues: Clues,
}

pub struct MachineAudit {
    audit: Arc<Audit>,
    outstanding: Outstanding,
    confirmation: Confirmation,
    integrity: Integrity,
    news_queue: NewsQueue,
    /// The next report, which grows as journals are added.
    report: Report,
    /// For each thread, the time up to which its journals hold the audience of every stamp.
    known_us: Vec<u64>,
    reviewed_us: u64,
    /// The next news, apart from what the outbox holds.
    news: News,
    /// The unconfirmed stamps that the other machines have been asked about.
    asked: RangeSet<StampId>,
    /// The stamps that other machines have asked about. The next news answers.
    questions: Vec<Range<StampId>>,
    /// The machines that were lost. Their stamps never count as lost, because a machine may have
    /// died between numbering a stamp and sending it.
    lost_machines: Vec<u32>,
    channels_told: usize,
    counters_told: usize,
    /// For each counter, the bumps that have been reported to the run.
    bumps_told: Vec<Bumps>,
}

impl MachineAudit {
    pub fn new(audit: Arc<Audit>) -> Self {
        let counts = vec![Delivery::default(); audit.settings.deliveries.len()];
        Self {
            outstanding: Outstanding::default(),
            confirmation: Confirmation::default(),
            integrity: Integrity::default(),
            news_queue: NewsQueue::new(audit.clone()),
            report: Report { counts, ..Report::default() },
            known_us: vec![0; audit.settings.threads],
            reviewed_us: 0,
            news: News::default(),
            asked: RangeSet::new(),
            questions: Vec::new(),
            lost_machines: Vec::new(),
            channels_told: 0,
            counters_told: 0,
            bumps_told: Vec::new(),
            audit,
        }
    }

    fn known_us(&self) -> u64 {
        self.known_us.iter().copied().min().unwrap_or(0)
    }

    pub fn enter(&mut self, journal: Journal) {
        self.known_us[journal.thread] = journal.known_us;
        let Self { audit, outstanding, confirmation, report, .. } = self;
        report.counts.iter_mut().zip(&journal.counts).for_each(|(all, new)| all.merge(new));
        for sent in journal.sent {
            let (id, stamp, sent_us) = (audit.id(&sent.stamp), sent.stamp, sent.sent_us);
            report.counts[audit.kind(stamp.stream)].published += 1;
            if let Some(connection) = sent.unacknowledged_on {
                confirmation.sent_unacknowledged(connection, id, stamp, sent_us);
            }
            let origin = Origin { stamp, sent_us, weight: sent.weight, frame: sent.frame };
            report.facts.extend((sent.weight > 0).then_some((id, Fact::Sent(origin))));
        }
        for owed in journal.owed {
            report.at_us = report.at_us.max(owed.sent_us);
            outstanding.owe(owed, &mut report.facts);
        }
        for (id, sighting) in journal.sightings {
            confirmation.see(id.alone());
            outstanding.deliver(id, sighting, &mut report.facts);
        }
        for (stamp, is_excused) in journal.failed {
            confirmation.step_failed(Unseen { id: audit.id(&stamp), stamp, is_excused });
        }
        for (connection, cut_us) in journal.ended_connections {
            confirmation.connection_ended(connection, cut_us);
        }
        let missed = journal.missed.into_iter().filter(|(id, _)| outstanding.is_followed(id));
        report.facts.extend(missed.map(|(id, user)| (id, Fact::MissedBy(user))));
        report.successions.merge(journal.successions);
        report.counters.extend(journal.counters.into_values());
        report.examples.extend(journal.examples);
        report.clues.add(journal.clues);
        self.integrity.add_sent(journal.sent_texts, journal.known_us);
        self.integrity.add_received(journal.received_texts, journal.known_us);
    }

    /// While the run goes on, `lost` is what has been owed for longer than the drain.
    pub fn report(&mut self) -> Report {
        let known_us = self.known_us();
        if known_us / REVIEW_US > self.reviewed_us / REVIEW_US {
            self.reviewed_us = known_us;
            let delay_us = if self.audit.is_alone() { 0 } else { NEWS_DELAY_US };
            let own = self.review(self.audit.overdue_before_us(known_us.saturating_sub(delay_us)));
            let unconfirmed = ranges(&own);
            self.news.unconfirmed.extend(unconfirmed.iter().flat_map(|ids| self.asked.gaps(ids)));
            self.asked = unconfirmed;
            self.outstanding.tidy(known_us, |id| self.confirmation.is_unconfirmed(&own, id));
            self.confirmation.tidy(known_us);
        }
        self.take_report(known_us)
    }

    /// In a run that was cut short, stamps sent from `in_flight_from_us` on had no time to arrive.
    /// Other runs pass `u64::MAX`.
    pub fn last_report(&mut self, in_flight_from_us: u64) -> Report {
        let own = self.review(in_flight_from_us);
        self.compare_texts(u64::MAX);
        self.report.facts.extend(own.iter().map(|it| (it.id, Fact::Unconfirmed)));
        for kind in 0..self.report.counts.len() {
            let is_of_kind = |id: &StampId| self.audit.kind(id.stream) == kind;
            let example = |fault, stamp, circumstance| Example {
                fault,
                stamp,
                receiver: None,
                frame: None,
                circumstance,
            };
            let unconfirmed = own.iter().filter(|it| is_of_kind(&it.id) && !it.is_excused);
            let unconfirmed = unconfirmed.min_by_key(|it| it.stamp.due_us);
            let unconfirmed =
                unconfirmed.map(|it| example(Fault::Unconfirmed, it.stamp, Circumstance::Plain));
            // Across machines, the sample of followed stamps may include no lost one. So each
            // machine gives an example of its own.
            let lost = self
                .missing(&own)
                .filter(|it| is_of_kind(&it.id) && it.sent_us < in_flight_from_us);
            let lost = lost.min_by_key(|it| it.sent_us).map(|Missing { id, pairs, sent_us }| {
                let stamp = Stamp { stream: id.stream, due_us: sent_us, ..Stamp::default() };
                let machine = self.audit.settings.origin;
                example(Fault::Lost, stamp, Circumstance::MissedOn { missing: pairs, machine })
            });
            self.report.examples.extend(unconfirmed.into_iter().chain(lost));
        }
        self.take_report(u64::MAX)
    }

    fn take_report(&mut self, known_us: u64) -> Report {
        let channels = match self.audit.is_alone() {
            true => Vec::new(),
            false => self.audit.channels.names_after(self.channels_told),
        };
        self.channels_told += channels.len();
        let Report { in_flight, at_us, .. } = self.report;
        let next =
            Report { counts: self.report.counts.clone(), in_flight, at_us, ..Report::default() };
        Report {
            unchecked_texts: self.integrity.unchecked,
            is_owed: self.outstanding.missing().next().is_some(),
            known_us,
            channels,
            ..std::mem::replace(&mut self.report, next)
        }
    }

    /// The missing deliveries of stamps that the server is known to have accepted.
    fn missing(&self, own: &[Unseen]) -> impl Iterator<Item = Missing> {
        self.outstanding.missing().filter(|it| {
            !self.confirmation.is_unconfirmed(own, &it.id)
                && !self.lost_machines.contains(&it.id.origin)
        })
    }

    /// Updates the counts that no single listener can make. Returns this machine's unconfirmed
    /// stamps.
    fn review(&mut self, in_flight_from_us: u64) -> Vec<Unseen> {
        let own = self.confirmation.review();
        let (mut counts, mut in_flight) = (std::mem::take(&mut self.report.counts), 0);
        counts.iter_mut().for_each(|kind| (kind.lost, kind.unconfirmed) = (0, 0));
        for Missing { id, pairs, sent_us } in self.missing(&own) {
            match sent_us < in_flight_from_us {
                true => counts[self.audit.kind(id.stream)].lost += pairs,
                false => in_flight += pairs,
            }
        }
        for unseen in own.iter().filter(|it| !it.is_excused) {
            counts[self.audit.kind(unseen.id.stream)].unconfirmed += 1;
        }
        (self.report.counts, self.report.in_flight) = (counts, in_flight);
        self.compare_texts(self.known_us().saturating_sub(NEWS_DELAY_US));

        self.report.counters.extend(self.audit.tallies.changed_outcomes(&mut self.bumps_told));
        own
    }

    fn compare_texts(&mut self, given_up_us: u64) {
        for altered in self.integrity.compare(given_up_us) {
            let counts = &mut self.report.counts[self.audit.kind(altered.example.stamp.stream)];
            self.report.examples.extend((counts.altered == 0).then_some(altered.example));
            counts.altered += altered.devices;
        }
    }

    pub fn set_drift(&mut self, drift: Drift) {
        self.news.drift = drift;
    }

    /// What to send to every machine, this one included. Call it ten times a second.
    pub fn news(&mut self, now_us: u64) -> News {
        let done = self.audit.outbox().map(|mut outbox| outbox.take(now_us)).unwrap_or_default();
        // This comes after emptying the outbox, so that every counter in its events has been named.
        let new_counters = self.audit.tallies.names_after(self.counters_told);
        self.counters_told += new_counters.len();
        let questions = std::mem::take(&mut self.questions);
        News {
            origin: self.audit.settings.origin,
            drift: self.news.drift,
            phase: self.news.phase,
            unconfirmed: std::mem::take(&mut self.news.unconfirmed),
            seen: questions.iter().flat_map(|ids| self.confirmation.seen_among(ids)).collect(),
            new_counters,
            ..done
        }
    }

    /// Returns the time, on this machine's clock, up to which this news is complete.
    pub fn read_news(&mut self, mut news: News) -> u64 {
        news.seen.drain(..).for_each(|ids| self.confirmation.see(ids));
        if news.origin != self.audit.settings.origin {
            let (unconfirmed, is_final) =
                (std::mem::take(&mut news.unconfirmed), news.phase == Phase::Concluding);
            self.questions.extend(unconfirmed.iter().filter(|_| !is_final).cloned());
            self.confirmation.add_remote(news.origin, unconfirmed, is_final);
            self.integrity.add_sent(std::mem::take(&mut news.digests), self.known_us());
        }
        self.news_queue.add(news, self.news.drift)
    }

    /// Call it when the run is stopping, before the threads are told. It gives them all the news
    /// that has come, so that they can judge the events that were waiting for more. `lost` lists
    /// the machines that were lost.
    pub fn stop(&mut self, lost: &[u32]) {
        lost.iter().for_each(|machine| self.news_queue.lose(*machine));
        self.lost_machines = lost.to_vec();
        self.news_queue.pass_on(true);
    }

    /// Moves to the next of the closing phases, in which the machines agree on which stamps nobody
    /// saw. Call it once this machine's threads have ended. Each time that it returns true, send
    /// [`Self::news`], and read the other machines' news until [`Self::are_all_in_step`].
    pub fn begin_closing_step(&mut self) -> bool {
        self.news.phase = match self.news.phase {
            Phase::Running => Phase::Asking,
            Phase::Asking => Phase::Answering,
            Phase::Answering => Phase::Concluding,
            Phase::Concluding => return false,
        };
        if self.news.phase != Phase::Answering {
            self.news.unconfirmed = ranges(&self.confirmation.review()).into_iter().collect();
        }
        true
    }

    pub fn are_all_in_step(&self) -> bool {
        self.news_queue.have_all_reached(self.news.phase)
    }
}

fn ranges(stamps: &[Unseen]) -> RangeSet<StampId> {
    stamps.iter().map(|it| it.id.alone()).collect()
}
