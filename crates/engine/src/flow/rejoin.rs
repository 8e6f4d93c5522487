//! Brings a user that comes back into the channels that it is in now, as a client would.
//!
//! The group's first steps joined the channels of that time. Since then the user may have left some,
//! and joined others inside a loop. A *join* is the last request before a `listen`, with the
//! `expect`s after it, or else a `subscribe`.

use super::{Flow, Locals, Outcome, Role};
use crate::user::Join;
use chatstorm_audit::Standing;
use chatstorm_scenario::step::{Operation, Slot, Step, any_step};

/// The places of the steps that join for the `listen` or `subscribe` at `place`.
fn join_for(steps: &[Step], place: usize) -> Vec<usize> {
    if matches!(steps[place].operation, Operation::Subscribe(_)) {
        return vec![place];
    }
    let mut join = Vec::new();
    for (place, step) in steps[..place].iter().enumerate().rev() {
        match step.operation {
            Operation::Send(_) | Operation::Http(_) if !step.stamps && step.bump.is_none() => {
                join.insert(0, place);
                return join;
            }
            Operation::Expect(_) => join.insert(0, place),
            Operation::Wait(_)
            | Operation::Barrier { .. }
            | Operation::Set(_)
            | Operation::Bind(_)
            | Operation::Assert(_)
            | Operation::Record(_) => {}
            _ => break,
        }
    }
    Vec::new()
}

impl Flow {
    /// Runs the steps of one attempt to come back. `are_default` says that they are the group's own.
    pub(super) async fn restore(&mut self, steps: &[Step], are_default: bool) -> Outcome {
        let leaves = |step: &Step| {
            matches!(
                step.operation,
                Operation::Unlisten { .. } | Operation::Unsubscribe(_) | Operation::Disconnect(_)
            )
        };
        let attempt = &mut self.rare().attempt;
        attempt.only_restores = !any_step(steps, &leaves);
        attempt.skips_channels_left = attempt.only_restores && are_default;
        self.run(steps).await?;
        let joins = self.user.absence().joins.borrow().clone();
        for join in joins {
            if self.is_in_force(&join) {
                let Join { round, item, arguments, .. } = join;
                self.locals = Locals { round, item, arguments, ..Locals::default() };
                let outcome = self.run(&join.steps).await;
                self.locals = Locals::default();
                outcome?;
            }
        }
        Ok(())
    }

    fn is_in_force(&self, Join { channels, on, .. }: &Join) -> bool {
        channels.iter().any(|it| self.user.standing(it, *on) != Some(Standing::Left))
    }

    /// The channels that a step listens on, and its device.
    fn listened_by(&self, step: &Step) -> Option<(Vec<String>, Option<Slot>)> {
        let listen = step.operation.listen()?;
        let topic = match &step.operation {
            Operation::Subscribe(subscribe) => Some(subscribe.topic.text(self).ok()?),
            _ => None,
        };
        Some((self.channels(&listen.channels, topic.as_deref()).ok()?, listen.on))
    }

    /// Call it after the step at `place`, which is inside another step, has succeeded.
    pub(super) fn remember_join(&self, steps: &[Step], place: usize) {
        let user = &self.user;
        let Some(reconnect) = user.group.reconnect.as_ref().filter(|it| !it.ends.is_empty()) else {
            return;
        };
        let is_repeated = self.role == Role::Recovery
            || self.role == Role::Main
                && reconnect.ends.iter().any(|(end, _)| end + 1 == user.steps_started.get());
        if is_repeated {
            return;
        }
        let Some((channels, on)) = self.listened_by(&steps[place]) else { return };
        let steps = join_for(steps, place).into_iter().map(|it| steps[it].clone()).collect();
        let mut joins = user.absence().joins.borrow_mut();
        joins.retain(|it| (&it.channels, it.on) != (&channels, on) && self.is_in_force(it));
        let Locals { round, item, arguments, .. } = self.locals.clone();
        joins.push(Join { channels, on, steps, round, item, arguments });
    }

    /// Whether the step at `place` joins or listens for channels that the user has left since.
    pub(super) fn joins_channels_left(&mut self, steps: &[Step], place: usize) -> bool {
        if !self.rare.as_ref().is_some_and(|rare| rare.attempt.skips_channels_left) {
            return false;
        }
        let next = (place..steps.len()).find(|it| steps[*it].operation.listen().is_some());
        let next = next.filter(|next| *next == place || join_for(steps, *next).contains(&place));
        // The `listen` may be in another action, whose `args` have not been worked out yet.
        for step in &steps[place..next.unwrap_or(place)] {
            if let Operation::Bind(bind) = &step.operation
                && step.operation.held().is_empty()
            {
                let _ = self.bind(bind);
            }
        }
        next.and_then(|next| self.listened_by(&steps[next])).is_some_and(|(channels, on)| {
            let is_left = |it: &String| self.user.standing(it, on) == Some(Standing::Left);
            !channels.is_empty() && channels.iter().all(is_left)
        })
    }
}
