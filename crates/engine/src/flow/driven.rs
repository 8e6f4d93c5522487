//! A user that takes its next steps from code.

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

    async fn obey(&mut self, Command { steps, arguments, answer }: Command) {
        // The code is a closed loop, so its steps are due when it asks.
        (self.due_us, self.free_us) = (self.now_us(), self.now_us());
        self.locals.arguments = Some(arguments);
        self.break_run();
        let outcome: Result<(), Halt> = self.run(&steps).await;
        let saved = self.user.group.saved.iter().enumerate();
        let saved = saved.filter_map(|(slot, saved)| {
            Some((saved.name.clone(), to_json(&self.user.saved(slot)?)))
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
