//! What all of one user's subscriptions share.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::auditor::Auditor;
use super::clues::Example;
use super::leaks::{Asking, Unexcused};
use super::outage::Outage;
use super::stamp::{Stamp, Stream};
use chatstorm_core::result::Fault;

/// How many recent echoes are remembered, so that a late echo can be told from a repeated one.
const RECENT_ECHOES: usize = 32;

/// What a user has sent on one stream by one connection.
#[derive(Default)]
pub(crate) struct Sending {
    pub latest: Option<u32>,
    /// The tag of the subscription that counts as the sender.
    pub tag: u8,
    /// Stamps with lower numbers give no `echo` sample: they have come back already, or can come
    /// back only as a replay.
    echo_from: u32,
    /// The numbers from `echo_from` on that have come back, in order.
    echoed: VecDeque<u32>,
}

impl Sending {
    /// Returns whether this is the first time that the number has come back.
    pub(crate) fn echo(&mut self, number: u32) -> bool {
        let Err(place) = self.echoed.binary_search(&number) else { return false };
        if number < self.echo_from {
            return false;
        }
        self.echoed.insert(place, number);
        if self.echoed.len() == RECENT_ECHOES {
            self.echo_from = self.echoed.pop_front().map_or(0, |oldest| oldest + 1);
        }
        true
    }

    pub(crate) fn expect_no_echo(&mut self) {
        self.echo_from = self.latest.map_or(0, |latest| latest + 1);
    }
}

/// One offline period, kept until all that the device missed has come.
pub(crate) struct CatchUp {
    /// When the offline period began, which also identifies it.
    pub offline_since_us: u64,
    /// None while the device is still offline.
    pub returned_us: Option<u64>,
    pub last_arrival_us: Option<u64>,
}

/// State that a user who only listens never needs, so it is allocated on first use.
#[derive(Default)]
pub(crate) struct Rare {
    /// By stream, and by the stamp's `device`.
    pub sending: FxHashMap<(Stream, u8), Sending>,
    /// How many stamps the user has sent on streams where it listens, less those whose step failed.
    pub own_accepted: i64,
    pub unexcused: Unexcused,
    pub catch_ups: Vec<CatchUp>,
}

pub(crate) struct UserState {
    pub id: u32,
    /// For each of the user's flows that may still listen, its latest run of steps.
    pub asking: SmallVec<[Asking; 1]>,
    pub last_delivery_us: u64,
    pub outage: Option<Box<Outage>>,
    pub rare: Option<Box<Rare>>,
}

impl UserState {
    pub(crate) fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// The latest run of steps that had begun by then.
    pub(crate) fn asking_at(&self, at_us: u64) -> Option<Asking> {
        self.asking.iter().copied().filter(|asking| asking.0 <= at_us).max()
    }

    /// Counts a fault. If it happened `during` a run of steps that may be a request to join, it is
    /// held back instead, because a later `listen` would excuse it.
    pub(crate) fn fault_unless_asking(
        &mut self,
        auditor: &mut Auditor,
        (fault, stamp): (Fault, &Stamp),
        during: Option<Asking>,
        example: impl FnOnce(bool) -> Example,
    ) {
        match during {
            Some(during) => {
                let is_wanted = auditor.wants_example(fault, stamp);
                self.rare()
                    .unexcused
                    .add((fault, stamp), during, |has_room| example(has_room && is_wanted));
            }
            None => auditor.fault(fault, stamp, 1, || example(true)),
        }
    }
}
