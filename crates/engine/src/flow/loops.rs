//! The steps that run a list of other steps: `every`, `repeat`, `for_each`, `pick` and `timed`.

use minijinja::Value;
use rand::RngExt;
use tokio::task::coop;

use super::pace::Rounds;
use super::{Flow, Halt, Outcome, Role};
use crate::schedule;
use chatstorm_scenario::plan::LatencyId;
use chatstorm_scenario::step::{Every, Limit, Repeat, Step, Steps};
use chatstorm_scenario::template::{Setting, is_true};

/// A loop with no count pauses after a failed round, so that a dead server is not spun on.
const RETRY_PAUSE_US: u64 = 100_000;
/// `until` may never come true while every round fails.
const MAX_FAILED_IN_A_ROW: u64 = 50;

impl Flow {
    /// Returns whether the round succeeded.
    async fn round(&mut self, round: Option<u64>, steps: &[Step]) -> Outcome<bool> {
        // Rounds that never wait must still let the connections be read.
        coop::consume_budget().await;
        let outer = (self.locals.round, self.locals.device);
        self.locals.round = round.or(outer.0);
        let opened_outside = self.rare.as_mut().map(|rare| std::mem::take(&mut rare.opened));
        let held = self.held_stamps();
        let outcome = self.run(steps).await;
        self.discard_held_stamps(held);
        (self.locals.round, self.locals.device) = outer;
        let outside = opened_outside.unwrap_or_default();
        let opened = self
            .rare
            .as_mut()
            .map(|rare| std::mem::replace(&mut rare.opened, outside))
            .unwrap_or_default();
        // A failure ends an attempt to reconnect, and the top-level set-up, at once.
        let is_strict =
            self.role == Role::Recovery || self.role == Role::Main && self.user.group.is_setup;
        let goes_on =
            !is_strict && !self.user.has_left.get() && self.thread().shared.ending().is_none();
        match outcome {
            // The next round connects afresh, so this one's connections end with it.
            Err(ref halt)
                if goes_on
                    && opened.iter().any(|slot| {
                        matches!(halt, Halt::Round) || self.user.has_lost(Some(*slot))
                    }) =>
            {
                for slot in opened {
                    Box::pin(self.disconnect(Some(slot))).await;
                }
                Ok(false)
            }
            Err(Halt::Round) if !is_strict => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub(super) async fn every(&mut self, every: &Every) -> Outcome {
        let interval_us = every.interval_us.get(self)?;
        let offset_us = if every.together {
            0
        } else {
            self.user.random.borrow_mut().random_range(0..interval_us)
        };
        let rounds = match &every.limit {
            Limit::Times(times) => times.get(self)?,
            Limit::For(length) => schedule::rounds(length.get(self)?, interval_us, offset_us),
            Limit::None => u64::MAX,
        };
        let (first_us, mut timing) = (self.due_us + offset_us, Rounds::default());
        for round in 0..rounds {
            let planned_us = first_us.saturating_add(round.saturating_mul(interval_us));
            self.thread().timer().sleep_until(planned_us).await;
            self.begin_round(&mut timing, planned_us);
            let outcome = self.round(Some(round), &every.steps).await;
            if self.end_round(&mut timing) > interval_us && round + 1 < rounds {
                self.thread().recorder.borrow_mut().overruns += 1;
            }
            self.break_run();
            outcome?;
        }
        Ok(())
    }

    pub(super) async fn repeat(&mut self, repeat: &Repeat) -> Outcome {
        let (rounds, end_us) = match &repeat.limit {
            Limit::Times(times) => (times.get(self)?, u64::MAX),
            Limit::For(length) => (u64::MAX, self.due_us + length.get(self)?),
            Limit::None => (u64::MAX, u64::MAX),
        };
        let mut failed_in_a_row = 0;
        for round in 0..rounds {
            if end_us != u64::MAX && self.now_us() >= end_us {
                break;
            }
            let has_succeeded = self.round(Some(round), &repeat.steps).await?;
            self.finish_leaving();
            if has_succeeded {
                failed_in_a_row = 0;
                let outer = self.locals.round.replace(round);
                let until = repeat.until.as_ref().map(|until| until.value(self)).transpose();
                self.locals.round = outer;
                if until?.is_some_and(|until| is_true(&until)) {
                    break;
                }
            } else if rounds == u64::MAX {
                failed_in_a_row += 1;
                if failed_in_a_row == MAX_FAILED_IN_A_ROW
                    && end_us == u64::MAX
                    && self.role == Role::Main
                {
                    return Err(Halt::Round);
                }
                self.wait_until(self.now_us() + RETRY_PAUSE_US).await;
            }
        }
        Ok(())
    }

    pub(super) async fn for_each(
        &mut self,
        list: &Setting<Vec<Value>>,
        steps: &[Step],
        counts_rounds: bool,
    ) -> Outcome {
        for (index, item) in (0..).zip(list.get(self)?) {
            let outer = self.locals.item.replace(item);
            let outcome = self.round(counts_rounds.then_some(index), steps).await;
            self.locals.item = outer;
            outcome?;
        }
        Ok(())
    }

    pub(super) async fn pick(&mut self, branches: &[(f64, Steps)]) -> Outcome {
        let total: f64 = branches.iter().map(|(weight, _)| weight).sum();
        let mut left = self.user.random.borrow_mut().random_range(0.0..total);
        let passes = |(weight, _): &&(f64, Steps)| {
            left -= weight;
            left < 0.0
        };
        let (_, steps) = branches.iter().find(passes).unwrap_or(&branches[branches.len() - 1]);
        self.run(steps).await
    }

    pub(super) async fn timed(&mut self, latency: LatencyId, steps: &[Step]) -> Outcome {
        let (since_us, excused_us) = (self.timed_from_us(), self.excused_us);
        self.timed_out = false;
        let outcome = self.run(steps).await;
        if outcome.is_ok() || self.timed_out {
            self.record(
                latency,
                since_us + self.excused_us.saturating_sub(excused_us),
                self.due_us,
            );
        }
        outcome
    }
}
