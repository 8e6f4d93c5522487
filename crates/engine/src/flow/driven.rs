//! Runs the steps that Goose code asks a user to take, in place of a fixed list.

use super::{Flow, Halt};
use crate::remote::{Command, Mailbox, Report};
use chatstorm_core::result::Timeline;
use chatstorm_scenario::Plan;
use chatstorm_scenario::template::to_json;

impl Flow {
    /// Runs what the code orders, until the code is done with this user.
    pub(super) async fn serve(&mut self, mut mailbox: Mailbox) {
        self.connect_permit = None;
        loop {
            let next_look_us = self.now_us() + Timeline::FIRST_INTERVAL_US;
            let command = self.thread().timer().within(next_look_us, mailbox.commands.recv()).await;
            mailbox.take_reports().into_iter().for_each(|report| self.book(report));
            match command {
                None => {}
                Some(None) => return,
                Some(Some(command)) => self.obey(command).await,
            }
        }
    }

    async fn obey(&mut self, Command { steps, arguments, mut answer }: Command) {
        // The code is a closed loop, so its steps are due when it asks.
        (self.due_us, self.free_us) = (self.now_us(), self.now_us());
        self.locals.bind(0, arguments);
        self.break_run();
        // After Ctrl-C nobody waits for the set-up any more, and the tear-down must not either.
        let is_setup = self.user.group.is_setup;
        let outcome = tokio::select! {
            outcome = self.run(&steps) => outcome,
            () = answer.closed(), if is_setup => Err(Halt::Flow),
        };
        let saved = self.user.group.saved.iter().enumerate();
        let saved = saved.filter_map(|(slot, saved)| {
            Some((saved.name.clone(), to_json(&self.user.saved(slot, None)?)))
        });
        let _ = answer.send(outcome.ok().map(|()| saved.collect()));
    }

    fn book(&self, Report { is_request, latency_us, failure }: Report) {
        self.thread().recorder.borrow_mut().counts.traffic.requests += u64::from(is_request);
        if let Some(us) = latency_us {
            self.record(Plan::HTTP, 0, us);
        }
        if let Some((place, failure)) = failure {
            self.user.error(&format!("{}: {place}", self.user.group.name).into(), &failure);
        }
    }
}
