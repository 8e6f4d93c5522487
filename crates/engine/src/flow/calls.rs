//! What a `do` needs at run time: its `args`, its `bump`, and the stamps made for a later step.

use minijinja::Value;
use minijinja::value::merge_maps;

use super::sending::Sending;
use super::{Flow, Outcome};
use chatstorm_scenario::plan::LatencyId;
use chatstorm_scenario::step::{Bind, Step};
use chatstorm_scenario::template::{Assignment, HeldId};

impl Flow {
    pub(super) fn bind(&mut self, bind: &Bind) -> Outcome {
        let mut values = Vec::new();
        for assignment in &bind.values {
            values.push((assignment.to.clone(), self.evaluate(assignment)?));
        }
        let values = Value::from_pairs(values);
        let earlier = self.locals.arguments(bind.id).filter(|_| !bind.is_first);
        let all = merge_maps([earlier.unwrap_or(bind.constants.clone()), values]);
        self.locals.bind(bind.id, all);
        Ok(())
    }

    /// Runs a block, timed if it has a latency. Its bump counts from its start, and is withdrawn if
    /// any of its steps fails.
    pub(super) async fn block(&mut self, steps: &[Step], latency: Option<LatencyId>) -> Outcome {
        let mut sending = std::mem::take(self.sending.get_mut());
        sending.announce_bump(&self.user, self.timed_from_us(), self.now_us());
        let outcome = match latency {
            Some(latency) => self.timed(latency, steps).await,
            None => self.run(steps).await,
        };
        *self.sending.get_mut() = sending;
        outcome
    }

    /// Works out a value of `set` or `args`, and holds its stamps for the step that sends them.
    pub(super) fn evaluate<To>(&mut self, assignment: &Assignment<To>) -> Outcome<Value> {
        self.sending.get_mut().via = self.locals.device;
        let value = assignment.value.value(self)?;
        if let Some(id) = assignment.held {
            let stamps = std::mem::take(&mut self.sending.get_mut().stamps);
            self.rare().held.extend(stamps.into_iter().map(|stamp| (id, stamp)));
        }
        Ok(value)
    }

    /// Makes the held stamps that a step sends its own.
    pub(super) fn send_held_stamps(&mut self, ids: &[HeldId]) {
        let Some(rare) = self.rare.as_mut() else { return };
        let sent = rare.held.extract_if(.., |(id, _)| ids.contains(id));
        self.sending.get_mut().stamps.extend(sent.map(|(_, stamp)| stamp));
    }

    pub(super) fn held_stamps(&self) -> usize {
        self.rare.as_ref().map_or(0, |rare| rare.held.len())
    }

    /// Tells the audit that the held stamps, after the first `kept`, will not be sent.
    pub(super) fn discard_held_stamps(&mut self, kept: usize) {
        if self.held_stamps() > kept {
            let stamps = self.rare().held.drain(kept..).map(|(_, stamp)| stamp).collect();
            Sending::discard(stamps, &self.user);
        }
    }
}
