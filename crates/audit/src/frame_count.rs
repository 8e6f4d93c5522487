//! Matches frames to bumps, for a watcher that counts frames.
//!
//! Such frames all look alike, so they are matched in order: the first frame to the first bump for
//! which the watcher is owed one, and so on. That is wrong if the server also sends frames for
//! bumps from just before the watcher began, or for the user's own bumps. The only sign of this is
//! that more frames arrive than were owed, which shows only later. So while such extra frames are
//! possible, the matching is *in doubt*: the frames' times are kept, and they are matched when the
//! doubt ends.

use smallvec::SmallVec;

use super::counter::{Bump, Tally};

/// The doubt ends after this many frames, so that the kept times take bounded memory.
const MOST_IN_DOUBT: usize = 1024;

/// Bumps, by index, each with the time at which its frame came.
pub(crate) type Matches = SmallVec<[(usize, u64); 1]>;

#[derive(Clone, Copy, Default)]
struct Position {
    /// The index of the next bump to be matched.
    next: usize,
    matched: u64,
    /// How many frames arrived when no bump was waiting for one.
    surplus: u64,
    /// How much of a surplus can be explained by bumps for which the watcher is owed no frame.
    spare: u64,
    /// The user's own bumps that were passed over, since no frame was expected for them.
    own_passed: u64,
}

pub(crate) struct FrameCount {
    user: u32,
    /// Whether the user's own bumps send it a frame too.
    own: bool,
    /// How far the clocks of the run's machines may disagree.
    margin_us: u64,
    at: Position,
    /// Frames for earlier bumps may have been on their way when counting began.
    began_in_flight: bool,
    is_trusted: bool,
    /// The position when doubt began, and the time of each frame since.
    in_doubt: Option<(Position, Vec<u64>)>,
    /// Whether the watcher has left. After that, a surplus is not taken as proof that the server
    /// sends frames for the user's own bumps.
    pub has_left: bool,
}

impl FrameCount {
    pub(crate) fn new(user: u32, own: bool) -> Self {
        Self {
            user,
            own,
            margin_us: 0,
            at: Position::default(),
            began_in_flight: false,
            is_trusted: false,
            in_doubt: None,
            has_left: false,
        }
    }

    /// Starts counting at the bump with index `first`, because frames for earlier bumps are owed
    /// only to those who watched then. `in_flight` is how many of the earlier bumps are so recent
    /// that their frames may still arrive.
    pub(crate) fn begin_at(&mut self, first: usize, in_flight: usize) {
        self.at.spare += first.saturating_sub(self.at.next) as u64;
        self.at.next = self.at.next.max(first);
        (self.began_in_flight, self.is_trusted) = (in_flight > 0, false);
    }

    /// Counts a frame, and returns the matches that are now certain.
    pub(crate) fn count(&mut self, tally: &Tally, at_us: u64, margin_us: u64) -> Matches {
        self.margin_us = margin_us;
        let (before, bump) = (self.at, self.advance(tally, at_us));
        let is_doubtful = !self.is_trusted && (self.began_in_flight || self.at.own_passed > 0);
        let mut matches = Matches::new();
        if is_doubtful || self.in_doubt.is_some() {
            let (_, times_us) = self.in_doubt.get_or_insert((before, Vec::new()));
            times_us.push(at_us);
            self.is_trusted = times_us.len() == MOST_IN_DOUBT;
        } else {
            matches.extend(bump.map(|bump| (bump, at_us)));
        }
        // Nothing else explains the surplus, so the server must send users a frame for their own
        // bumps too.
        let Position { surplus, spare, own_passed, .. } = self.at;
        if own_passed > 0 && surplus > spare && !self.has_left {
            self.own = true;
            match self.in_doubt.take() {
                Some(kept) => {
                    self.replay(tally, &kept, 0);
                    self.in_doubt = Some(kept);
                }
                None => (self.at.matched, self.at.surplus) = (self.at.matched + 1, spare),
            }
            self.at.spare += std::mem::take(&mut self.at.own_passed);
            self.is_trusted |= !self.began_in_flight;
        }
        if self.is_trusted {
            matches.extend(self.end_doubt(tally));
        }
        matches
    }

    /// Ends the doubt, and matches the frames that were kept. If frames for earlier bumps were in
    /// flight when counting began, any surplus is assumed to be those, and so to have come first.
    pub(crate) fn end_doubt(&mut self, tally: &Tally) -> Matches {
        let Some(kept) = self.in_doubt.take() else { return Matches::new() };
        let (counted, surplus) = (self.at, self.at.surplus - kept.0.surplus);
        let matches = self.replay(tally, &kept, if self.began_in_flight { surplus } else { 0 });
        self.at = counted;
        matches
    }

    fn replay(&mut self, tally: &Tally, kept: &(Position, Vec<u64>), skipped: u64) -> Matches {
        self.at = kept.0;
        let times_us = kept.1.iter().skip(skipped as usize);
        times_us.filter_map(|at_us| Some((self.advance(tally, *at_us)?, *at_us))).collect()
    }

    /// Gives a frame to the earliest bump that is owed one, and had been sent by then.
    fn advance(&mut self, tally: &Tally, at_us: u64) -> Option<usize> {
        let was_sent = |it: &&Bump| it.sent_us <= at_us + self.margin_us;
        while let Some(bump) = tally.bumps.get(self.at.next).filter(was_sent) {
            self.at.next += 1;
            if self.is_owed_a_frame_for(bump) {
                self.at.matched += 1;
                return Some(self.at.next - 1);
            }
            *if bump.is_withdrawn() { &mut self.at.spare } else { &mut self.at.own_passed } += 1;
        }
        self.at.surplus += 1;
        None
    }

    fn is_owed_a_frame_for(&self, bump: &Bump) -> bool {
        (self.own || bump.user != self.user) && !bump.is_withdrawn()
    }

    /// The bumps among the first `owed` whose frame should come and has not.
    fn missing(&self, tally: &Tally, owed: usize) -> impl Iterator<Item = usize> {
        (self.at.next..owed)
            .filter(|index| tally.bumps.get(*index).is_some_and(|it| self.is_owed_a_frame_for(it)))
    }

    pub(crate) fn is_behind(&self, tally: &Tally, owed: usize) -> bool {
        self.missing(tally, owed).next().is_some()
    }

    pub(crate) fn should_be(&self, tally: &Tally, owed: usize) -> i64 {
        self.at.matched as i64 + self.missing(tally, owed).count() as i64
    }
}
