//! Follows stamps until their last receiver has them, on whichever machine that is. This gives
//! `delivery_first`, `delivery_last`, and the lists of slowest and lost messages. A run on one
//! machine follows every stamp, and a run across machines follows a sample.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::journal::Sighting;
use super::stamp::{Stamp, StampId};
use super::{MAX_OPEN, WINDOW_US};
use chatstorm_core::result::Traces;

/// How many of the listeners that a stamp never reached are named.
const MOST_RECEIVERS: usize = 5;
const MOST_FRAMES: usize = 256;

/// What one machine knows about a followed stamp.
#[derive(Serialize, Deserialize)]
pub(crate) enum Fact {
    Sent(Origin),
    /// This many more devices are owed the stamp.
    Audience(u32),
    Seen(Sighting),
    MissedBy(u32),
    Unconfirmed,
}

/// What only the machine that sent a stamp knows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Origin {
    pub stamp: Stamp,
    pub sent_us: u64,
    /// How many times its latencies count. This is above 1 if only a sample of stamps is followed.
    pub weight: u32,
    pub frame: Option<Box<str>>,
}

/// A stamp that a report names.
#[derive(Clone)]
pub struct FollowedStamp {
    pub stamp: Stamp,
    pub audience: u32,
    pub missing: u64,
    /// Its last receiver, or some of the listeners that it never reached.
    pub receivers: Vec<u32>,
    /// The time until the stamp's last receiver had it.
    pub latency_us: Option<u64>,
    pub frame: Option<Box<str>>,
}

#[derive(Default)]
struct Open {
    origin: Option<Origin>,
    audience: u32,
    /// Whether every machine has said how many of its devices are owed it.
    is_audience_known: bool,
    is_unconfirmed: bool,
    seen: Sighting,
}

impl Open {
    fn missing(&self) -> u64 {
        self.audience.saturating_sub(self.seen.deliveries).into()
    }

    fn named(&self, origin: &Origin, receivers: Vec<u32>) -> FollowedStamp {
        FollowedStamp {
            stamp: origin.stamp,
            audience: self.audience,
            missing: self.missing(),
            receivers,
            latency_us: self.seen.is_timed().then_some(self.seen.last_us),
            frame: origin.frame.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Followed {
    open: FxHashMap<StampId, Open>,
    /// Stamps whose audience some machine may not have reported yet, oldest first. Each has the
    /// time that every machine's reports must reach for its audience to be complete.
    gathering: VecDeque<(u64, StampId)>,
    missed_by: FxHashMap<StampId, Vec<u32>>,
    /// Slowest first.
    slowest: Vec<FollowedStamp>,
    frames: usize,
    tidy_at: usize,
    /// Stamps that last arrive before this time are not among the slowest.
    pub warm_us: u64,
    /// How many stamps it has followed.
    pub count: u64,
}

impl Followed {
    /// Adds the facts of one machine's report. The audience of a new stamp among them is complete
    /// once every machine's reports reach `known_by_us`. `complete` is called with each stamp that
    /// has now reached everyone.
    pub(crate) fn add(
        &mut self,
        facts: Vec<(StampId, Fact)>,
        known_by_us: u64,
        mut complete: impl FnMut(&Origin, Sighting),
    ) {
        for (id, fact) in facts {
            let is_about_the_end = matches!(fact, Fact::MissedBy(_) | Fact::Unconfirmed);
            if is_about_the_end && !self.open.contains_key(&id) {
                continue;
            }
            let open = self.open.entry(id).or_insert_with(|| {
                self.gathering.push_back((known_by_us, id));
                Open::default()
            });
            match fact {
                Fact::Sent(mut origin) => {
                    origin.frame.take_if(|_| self.frames == MOST_FRAMES);
                    self.frames += usize::from(origin.frame.is_some());
                    self.count += 1;
                    open.origin = Some(origin);
                }
                Fact::Audience(more) => open.audience += more,
                Fact::Seen(sighting) => open.seen.add(sighting),
                Fact::Unconfirmed => open.is_unconfirmed = true,
                Fact::MissedBy(user) => {
                    let users = self.missed_by.entry(id).or_default();
                    users.extend(
                        (users.len() < MOST_RECEIVERS && !users.contains(&user)).then_some(user),
                    );
                }
            }
            if open.is_audience_known && open.missing() == 0 {
                self.close(id, &mut complete);
            }
        }
    }

    /// Call it once every machine has reported the audience of all stamps sent before `known_us`.
    /// `complete` is called with each stamp that is now known to have reached everyone.
    pub(crate) fn advance(&mut self, known_us: u64, mut complete: impl FnMut(&Origin, Sighting)) {
        while let Some((_, id)) = self.gathering.pop_front_if(|(by_us, _)| *by_us <= known_us) {
            let Some(open) = self.open.get_mut(&id) else { continue };
            open.is_audience_known = true;
            // An entry with no origin comes from a late delivery of a stamp that is no longer
            // followed, so it is dropped.
            if open.missing() == 0 || open.origin.is_none() {
                self.close(id, &mut complete);
            }
        }
    }

    fn close(&mut self, id: StampId, complete: &mut impl FnMut(&Origin, Sighting)) {
        let Some(open) = self.open.remove(&id) else { return };
        self.missed_by.remove(&id);
        let Some(origin) = &open.origin else { return };
        self.frames -= usize::from(origin.frame.is_some());
        if open.seen.is_timed() {
            if open.missing() == 0 {
                complete(origin, open.seen);
            }
            self.offer_as_slowest(origin, &open);
        }
    }

    fn offer_as_slowest(&mut self, origin: &Origin, open: &Open) {
        let last_us = open.seen.last_us;
        let place = self.slowest.partition_point(|kept| kept.latency_us >= Some(last_us));
        if place < Traces::MOST && origin.stamp.due_us + last_us >= self.warm_us {
            self.slowest.insert(place, open.named(origin, vec![open.seen.last_receiver]));
            self.slowest.truncate(Traces::MOST);
        }
    }

    /// Stops following old stamps, once there are many.
    pub(crate) fn tidy(&mut self, now_us: u64) {
        if self.open.len() >= self.tidy_at.max(MAX_OPEN) {
            let is_old =
                |it: &Open| it.origin.as_ref().is_some_and(|it| it.sent_us + WINDOW_US <= now_us);
            let old = self.open.iter().filter(|(_, open)| is_old(open)).map(|(id, _)| *id);
            old.collect::<Vec<_>>().into_iter().for_each(|id| self.close(id, &mut |_, _| {}));
            self.tidy_at = 2 * self.open.len();
        }
    }

    /// The stamps sent before `until_us` that some listener never had, earliest first. There are
    /// at most [`Traces::MOST`] for each kind.
    pub(crate) fn lost(&self, until_us: u64, kind: impl Fn(&Stamp) -> usize) -> Vec<FollowedStamp> {
        let with_origin =
            self.open.iter().filter_map(|(id, it)| Some((id, it, it.origin.as_ref()?)));
        let mut lost: Vec<_> = with_origin
            .filter(|(_, it, origin)| {
                it.missing() > 0 && !it.is_unconfirmed && origin.sent_us < until_us
            })
            .collect();
        lost.sort_by_key(|(id, _, origin)| (origin.stamp.due_us, **id));
        let mut of_kind = [0; super::MAX_KINDS];
        lost.retain(|(.., origin)| {
            of_kind[kind(&origin.stamp)] += 1;
            of_kind[kind(&origin.stamp)] <= Traces::MOST
        });
        let receivers = |id| self.missed_by.get(id).cloned().unwrap_or_default();
        lost.into_iter().map(|(id, open, origin)| open.named(origin, receivers(id))).collect()
    }

    /// The frame that a stamp was sent in, if it was kept.
    pub(crate) fn frame(&self, id: &StampId) -> Option<Box<str>> {
        self.open.get(id)?.origin.as_ref()?.frame.clone()
    }

    pub(crate) fn into_slowest(mut self) -> Vec<FollowedStamp> {
        let open: Vec<StampId> = self.open.keys().copied().collect();
        open.into_iter().for_each(|id| self.close(id, &mut |_, _| {}));
        self.slowest.sort_by_key(|it| (Reverse(it.latency_us), it.stamp.due_us));
        self.slowest
    }
}
