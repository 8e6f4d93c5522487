//! `expect` and `listen`, and what a step makes of a connection that has gone.

use std::future::poll_fn;
use std::task::Poll;

use super::{Flow, Halt, Outcome, Role};
use crate::engine::connection::Ended;
use crate::engine::user::{Filter, Wish};
use crate::failure::Failure;
use crate::frame::KeptFrame;
use crate::result::ErrorKind;
use crate::scenario::step::{Expect, Listen, Slot};
use crate::scenario::template::Setting;

impl Flow {
    /// What it means for a step that its connection has gone. A drop is one error, not one more for
    /// each step after it.
    pub(super) fn gone(&self, on: Option<Slot>, what: &str) -> Halt {
        // A flow beside the main one ends with its connection, also when the user closed that.
        match self.user.has_lost(on) || matches!(self.role, Role::Background | Role::Beside) {
            true => Halt::Flow,
            false => Failure::new(ErrorKind::Closed, what).into(),
        }
    }

    /// Those that a step names, or else its `topic`.
    pub(super) fn channels(
        &self,
        named: &Setting<Vec<String>>,
        topic: Option<&str>,
    ) -> Outcome<Vec<String>> {
        let mut channels = named.get(self)?;
        if channels.is_empty() {
            channels.extend(topic.map(String::from));
        }
        Ok(channels)
    }

    pub(super) fn listen(&self, listen: &Listen, topic: Option<&str>) -> Outcome {
        let channels = self.channels(&listen.channels, topic)?;
        let pattern = listen.pattern.as_ref().map(|pattern| pattern.get(self)).transpose()?;
        let filter =
            Filter { pattern, at: listen.at.clone(), decode: listen.decode, on: listen.on };
        self.user.listen(&channels, filter);
        Ok(())
    }

    pub(super) async fn expect(&mut self, expect: &Expect) -> Outcome {
        let pattern = expect.pattern.get(self)?;
        let (asked_due_us, asked_us) = self.outgoing_us;
        let since_us = if expect.reply.latency.is_some() { asked_us } else { 0 };
        let wish = Wish { pattern: pattern.clone(), on: expect.on, since_us };
        let earlier = self.user.inbox.borrow_mut().take(
            &wish,
            &self.user.group.wants,
            self.user.wanting_from(),
        );
        let found = match earlier {
            Some(found) => Some(Ok(found)),
            None if self.user.has_lost(expect.on) => return Err(Halt::Flow),
            None => self.wait_for(wish, expect.timeout_us).await,
        };
        match found {
            Some(Ok((kept, at_us))) => {
                self.accept(&expect.reply, &kept.frame(), None, asked_due_us, at_us)
            }
            _ if expect.optional => {
                (self.due_us, self.free_us) = (self.now_us(), self.now_us());
                Ok(())
            }
            Some(Err(Ended)) => Err(self.gone(
                expect.on,
                &format!("the connection closed before a frame matched {pattern}"),
            )),
            None if since_us == 0 && self.user.inbox.borrow().overflowed => {
                let why = format!(
                    "more frames waited for `expect` than a user keeps, and one that matched {pattern} may have been dropped; fix more of the pattern's fields, or use `react`"
                );
                Err(Failure::new(ErrorKind::Generator, why).into())
            }
            None => {
                let latency = expect.reply.latency.map(|latency| (latency, asked_due_us));
                Err(self.time_out(
                    latency,
                    format!("no frame matched {pattern}"),
                    expect.timeout_us,
                ))
            }
        }
    }

    /// None after the timeout.
    async fn wait_for(
        &self,
        wish: Wish,
        timeout_us: u64,
    ) -> Option<Result<(KeptFrame, u64), Ended>> {
        let (user, id, on) = (&self.user, self.worker().new_id(), wish.on);
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let was_connected = !user.connections(on).is_empty() || user.is_recovering.get();
        user.inbox.borrow_mut().start_waiting(id, wish, self.role == Role::Recovery, waker);
        let found = poll_fn(|_| match user.inbox.borrow_mut().found(id) {
            Some(found) => Poll::Ready(Ok(found)),
            None if user.is_recovering.get() && self.role != Role::Recovery => Poll::Pending,
            None if was_connected && user.connections(on).is_empty() => Poll::Ready(Err(Ended)),
            None => Poll::Pending,
        });
        let found = user.worker.timer.within(self.now_us() + timeout_us, found).await;
        user.inbox.borrow_mut().stop_waiting(id);
        found
    }
}
