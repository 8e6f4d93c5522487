//! Every machine's news, put in order of time and passed on to this machine's threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::counter_replica::Replica;
use super::news::{Drift, News, Phase, RemoteSend, Update};
use super::shared::Audit;
use super::stamp::{StampId, Stream};

/// Threads get an update only when the news of all machines has advanced by at least this much.
/// Otherwise each machine's news, ten times a second, would cause an update of its own.
const LEAST_STEP_US: u64 = 50_000;

#[derive(Clone, Default)]
struct Peer {
    until_us: u64,
    /// When its latest stamp was sent.
    last_send_us: u64,
    uncertainty_us: u64,
    phase: Phase,
    is_lost: bool,
}

pub(crate) struct NewsQueue {
    audit: Arc<Audit>,
    peers: Vec<Peer>,
    /// Other machines' sends. Each waits here until no machine can report an earlier one.
    sends: Vec<RemoteSend>,
    failed: Vec<(Stream, u32)>,
    counters: Replica,
    known_us: u64,
}

impl NewsQueue {
    pub(crate) fn new(audit: Arc<Audit>) -> Self {
        let machines = audit.settings.machines as usize;
        Self {
            peers: vec![Peer::default(); machines],
            sends: Vec::new(),
            failed: Vec::new(),
            counters: Replica::new(machines),
            known_us: 0,
            audit,
        }
    }

    fn live(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter().filter(|peer| !peer.is_lost)
    }

    pub(crate) fn have_all_reached(&self, phase: Phase) -> bool {
        self.live().all(|peer| peer.phase >= phase)
    }

    pub(crate) fn lose(&mut self, machine: u32) {
        self.peers[machine as usize].is_lost = true;
    }

    /// Returns the time, on our clock, up to which this news is complete.
    pub(crate) fn add(&mut self, news: News, ours: Drift) -> u64 {
        let (audit, origin) = (&*self.audit, news.origin);
        let is_remote = origin != audit.settings.origin;
        if is_remote {
            let shift_us = news.drift.correction_us - ours.correction_us;
            audit.shifts_us[origin as usize].store(shift_us, Relaxed);
            self.peers[origin as usize].uncertainty_us = news.drift.uncertainty_us;
        }
        let worst_us = self.peers.iter().map(|peer| peer.uncertainty_us).max().unwrap_or(0);
        let margin_us = ours.uncertainty_us + worst_us;
        audit.margin_us.store(margin_us, Relaxed);

        let peer = &mut self.peers[origin as usize];
        // A correction of the clocks must not put a stamp before one with a lower number.
        let not_before_us = peer.last_send_us;
        for range in news.ranges.iter().filter(|_| is_remote) {
            let mut sent_us = 0;
            for (number, gap_us) in (range.first_number..).zip(&range.gaps_us) {
                sent_us += gap_us;
                // Use the earliest time at which it may have been sent, so that a listener is owed
                // only the stamps that were certainly sent after it joined.
                let at_us = audit.our_time(origin, sent_us).saturating_sub(margin_us);
                peer.last_send_us = peer.last_send_us.max(at_us);
                self.sends.push(RemoteSend {
                    id: StampId { origin, stream: range.stream, number },
                    at_us: at_us.max(not_before_us),
                    is_followed: range.followed.binary_search(&number).is_ok(),
                });
            }
            self.failed.extend((range.failed > 0).then_some((range.stream, range.failed)));
        }
        self.counters.add(audit, origin, peer.until_us, news.new_counters, news.counter_events);
        peer.until_us = audit.our_time(origin, news.until_us).max(peer.until_us);
        peer.phase = news.phase;

        let until_us = peer.until_us;
        if self.told_us() >= self.known_us + margin_us + LEAST_STEP_US {
            self.pass_on(false);
        }
        until_us
    }

    /// The time up to which the news of every machine is complete, apart from lost machines.
    fn told_us(&self) -> u64 {
        self.live().map(|peer| peer.until_us).min().unwrap_or(0)
    }

    /// Gives the threads the sends up to the time for which every machine's news is complete. If
    /// `is_last`, it gives them all the sends that are waiting.
    pub(crate) fn pass_on(&mut self, is_last: bool) {
        let told_us = self.told_us();
        self.counters.enter_before(&self.audit, told_us);
        self.known_us = self.known_us.max(told_us.saturating_sub(self.audit.clock_margin_us()));
        self.sends.sort_by_key(|send| send.at_us);
        let ready = self.sends.partition_point(|send| is_last || send.at_us < self.known_us);
        let update = Arc::new(Update {
            sends: self.sends.drain(..ready).collect(),
            failed: std::mem::take(&mut self.failed),
            known_us: self.known_us,
            is_last,
        });
        for thread in &self.audit.updates {
            thread.lock().expect("never poisoned").push(update.clone());
        }
    }
}
