//! Tracks how late each round of a loop starts, and how much of that delay the server caused.
//!
//! A round that the server held up would have run earlier, so each of its samples counts from that
//! much earlier. A round that the scenario's own waits held up is only late.

use super::Flow;

#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    /// How late the server has made the round under way.
    pub late_us: u64,
    /// How late the round began, for any reason. It is reset by the round's first step that is not
    /// a wait.
    pub behind_us: u64,
    /// The total time that the flow has spent in waits that were not for the server.
    pub own_us: u64,
}

/// Rounds that each have a planned time, and run one after another.
#[derive(Default)]
pub(crate) struct Rounds {
    /// When the last round would have ended, had the rounds spent no time but the server's.
    server_done_us: u64,
    /// When the round under way began, and the flow's pace before it.
    began: (u64, Pace),
}

impl Flow {
    /// The time from which the next step's samples count.
    pub(super) fn timed_from_us(&self) -> u64 {
        self.due_us.saturating_sub(self.pace.late_us)
    }

    /// Call it at `planned_us`, or as soon after as the last round allows.
    pub(super) fn begin_round(&mut self, rounds: &mut Rounds, planned_us: u64) {
        let behind_us = self.free_us.saturating_sub(planned_us);
        let late_us = rounds.server_done_us.saturating_sub(planned_us).min(behind_us);
        self.pace.own_us += planned_us.saturating_sub(self.due_us.max(self.free_us));
        self.start_at(planned_us + behind_us);
        *rounds = Rounds { server_done_us: planned_us + late_us, began: (self.due_us, self.pace) };
        self.pace = Pace { late_us: self.pace.late_us + late_us, behind_us, ..self.pace };
    }

    /// Returns how much of the round went on the scenario's own waits.
    pub(super) fn end_round(&mut self, rounds: &mut Rounds) -> u64 {
        let (began_us, before) = rounds.began;
        let own_us = self.pace.own_us - before.own_us;
        rounds.server_done_us += self.free_us.saturating_sub(began_us + own_us);
        self.pace = Pace { late_us: before.late_us, behind_us: 0, ..self.pace };
        own_us
    }

    /// A wait that a round starts with counts from the round's planned time, so being late has
    /// already used up some of it.
    pub(super) async fn wait(&mut self, length_us: u64) {
        let used_us = self.pace.behind_us.min(length_us);
        if used_us > 0 {
            self.pace.behind_us -= used_us;
            self.pace.late_us = self.pace.late_us.min(self.pace.behind_us);
        }
        self.wait_until(self.due_us + length_us - used_us).await;
    }

    /// A wait that the scenario asks for.
    pub(super) async fn wait_until(&mut self, until_us: u64) {
        self.thread().timer().sleep_until(until_us).await;
        self.resume_after_own_wait(until_us);
    }

    pub(super) fn resume_after_own_wait(&mut self, at_us: u64) {
        self.pace.own_us += at_us.saturating_sub(self.due_us.max(self.free_us));
        self.resume(at_us);
    }
}
