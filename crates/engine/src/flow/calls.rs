//! What a `do` needs at run time: its `args`, its `bump`, and the stamps made for a later step.

use minijinja::Value;
use minijinja::value::merge_maps;

use super::sending::Sending;
use super::{Flow, Outcome};
use chatstorm_scenario::plan::LatencyId;
use chatstorm_scenario::step::{Bind, Step};

impl Flow {
    pub(super) fn bind(&mut self, bind: &Bind) -> Outcome {
        let values = bind.values.iter().map(|(name, it)| Ok((name.clone(), it.value(self)?)));
        let values = Value::from_pairs(values.collect::<Outcome<Vec<_>>>()?);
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

    /// Keeps the stamps that the step under way has made, for the step that sends them.
    pub(super) fn hold_stamps(&mut self) {
        if !self.sending.get_mut().stamps.is_empty() {
            let stamps = std::mem::take(&mut self.sending.get_mut().stamps);
            self.rare().held.extend(stamps);
        }
    }

    /// Makes the held stamps that are in `payload` the sending step's own. If it shows none, they
    /// are encoded or signed, and it takes them all.
    pub(super) fn send_held_stamps(&mut self, payload: &[u8]) {
        let Some(rare) = self.rare.as_mut().filter(|rare| !rare.held.is_empty()) else { return };
        let mut shown = Vec::new();
        self.user.thread.shared.audit.stamper.find(payload, |stamp| shown.push(stamp));
        let sent = rare.held.extract_if(.., |it| shown.is_empty() || shown.contains(&it.stamp));
        self.sending.get_mut().stamps.extend(sent);
    }

    /// Tells the audit that the held stamps will not be sent.
    pub(super) fn withdraw_held_stamps(&mut self) {
        if let Some(rare) = self.rare.as_mut().filter(|rare| !rare.held.is_empty()) {
            let mut sending = Sending::default();
            sending.stamps = std::mem::take(&mut rare.held);
            sending.settle(&self.user, false);
        }
    }
}
