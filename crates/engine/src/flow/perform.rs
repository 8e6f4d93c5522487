//! Dispatches each step to the method that performs it.

use std::borrow::Cow;

use super::sending::Sending;
use super::{Flow, Halt, Outcome, Role};
use crate::user::{FrameQuery, WatchSettings};
use chatstorm_audit::{Auditor, CounterId};
use chatstorm_core::result::Mark;
use chatstorm_scenario::step::{Operation, Step};
use chatstorm_scenario::template::Setting;

impl Flow {
    /// Does one step. Steps with large futures are boxed, so that a waiting user holds little
    /// memory.
    pub(super) async fn perform(&mut self, step: &Step) -> Outcome {
        // What a background flow sent now could only keep the drain going, or be cut off as lost.
        if self.role == Role::Background
            && (step.stamps || step.bump.is_some())
            && self.thread().shared.is_draining()
        {
            return Err(Halt::Flow);
        }
        if self.role == Role::Recovery
            && self.rare.get_or_insert_default().attempt.skips(&self.user, step)
        {
            self.trace_step(step, true);
            return Ok(());
        }
        self.trace_step(step, false);
        self.follow_run(step);
        if step.stamps || step.bump.is_some() {
            let counter = step.bump.as_ref().map(|name| self.counter(name)).transpose()?;
            *self.sending.get_mut() = Sending::new(step, counter);
        }
        if !matches!(
            step.operation,
            Operation::Connect(_)
                | Operation::Http(_)
                | Operation::Set(_)
                | Operation::Bind(_)
                | Operation::Block(_)
                | Operation::Timed { .. }
                | Operation::Listen(_)
        ) {
            self.connect_permit = None;
        }
        match &step.operation {
            Operation::Connect(connect) => {
                self.until_online(Some(connect.slot)).await;
                Box::pin(self.connect(step, connect)).await?
            }
            Operation::Send(send) => Box::pin(self.send(step, send)).await?,
            Operation::Subscribe(subscribe) => Box::pin(self.subscribe(step, subscribe)).await?,
            Operation::Unsubscribe(from) => Box::pin(self.unsubscribe(step, from)).await?,
            Operation::Expect(expect) => {
                // The server was working on this answer during our wait, so that wait delayed nothing.
                if self.outgoing_us.1 < self.excused_at_us {
                    self.excused_us = 0;
                }
                Box::pin(self.expect(expect)).await?
            }
            Operation::Http(http) if self.user.group.goes_offline => {
                Box::pin(self.http_while_online(step, http)).await?
            }
            Operation::Http(http) => Box::pin(self.http(step, http)).await?,
            Operation::Every(every) => Box::pin(self.every(every)).await?,
            Operation::Repeat(repeat) => Box::pin(self.repeat(repeat)).await?,
            Operation::ForEach { list, steps, counts_rounds } => {
                Box::pin(self.for_each(list, steps, *counts_rounds)).await?
            }
            Operation::Pick(branches) => Box::pin(self.pick(branches)).await?,
            Operation::Probe(probe) => Box::pin(self.probe(step, probe)).await?,
            Operation::Disconnect(on) => Box::pin(self.disconnect(*on)).await,
            Operation::Unlisten { channels, on } => {
                let channels = channels.get(self)?;
                Box::pin(self.unlisten(&channels, *on)).await
            }
            Operation::Offline { length, on } => {
                let length_us = self.draw_us(length)?;
                Box::pin(self.offline(step, length_us, *on)).await?
            }
            Operation::Exec { command, timeout_us } => {
                Box::pin(self.exec(command, *timeout_us)).await?
            }
            Operation::Timed { latency, steps } => {
                Box::pin(self.block(steps, Some(*latency))).await?
            }
            Operation::Block(steps) => Box::pin(self.block(steps, None)).await?,
            Operation::Assert(assert) => self.assert(assert)?,
            Operation::Record(figures) => self.record_figures(figures)?,
            Operation::Bind(bind) => self.bind(bind)?,
            Operation::Wait(range) => self.wait(self.draw_us(range)?).await,
            Operation::Barrier { index, share } => {
                let share = share.as_ref().map(|share| share.value(self)).transpose()?;
                let barrier = &self.user.thread.shared.barriers[*index];
                barrier.count(share.map(|share| (self.user.id, share)), self.now_us());
                let released_us = barrier.wait().await.at_us;
                self.excused_us = 0;
                self.wait_until(released_us).await;
            }
            Operation::PauseReading { length, on } => {
                let length_us = self.draw_us(length)?;
                Box::pin(self.pause_reading(length_us, *on)).await?
            }
            Operation::Listen(listen) => self.listen(listen, None)?,
            Operation::Watch(watch) => {
                let pattern =
                    watch.pattern.as_ref().map(|pattern| pattern.get(self)).transpose()?;
                let path = watch.at.as_ref().or(watch.count.as_ref());
                let path = path.map(|path| path.get(self)).transpose()?;
                self.user.watch(
                    watch,
                    self.counter(&watch.counter)?,
                    WatchSettings { pattern, path },
                    watch.from.as_ref().map(|from| from.get(self)).transpose()?,
                );
            }
            Operation::React(react) => {
                let query = FrameQuery {
                    pattern: react.pattern.get(self)?,
                    on: react.on,
                    since_us: self.due_us,
                };
                let arguments = react.arguments.as_ref().map(|it| it.value(self)).transpose()?;
                self.start_reacting(react, query, arguments);
            }
            Operation::Background { steps, feed } => {
                let feed = feed.as_ref().map(|args| args.value(self)).transpose()?;
                self.start_background(steps, feed.map(|args| (step.at, step.device, args)))
            }
            Operation::Mark(text) => {
                let mark = Mark { at_us: self.now_us(), text: self.user.mask(&text.text(self)?) };
                self.thread().recorder.borrow_mut().marks.push(mark);
            }
            Operation::Set(values) => {
                for assignment in values {
                    let value = self.evaluate(assignment)?;
                    self.user.set(assignment.to, step.device, value);
                }
            }
        }
        Ok(())
    }

    fn counter(&self, name: &Setting<String>) -> Outcome<CounterId> {
        let name = match name.fixed() {
            Some(name) => Cow::Borrowed(name),
            None => Cow::Owned(name.get(self)?),
        };
        let counter = self.thread().recorder.borrow_mut().audit.counter(&name);
        let too_many =
            || format!("a run has at most {} counters; name fewer", Auditor::MAX_COUNTERS);
        Ok(counter.ok_or_else(too_many)?)
    }
}
