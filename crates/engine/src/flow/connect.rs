//! The `connect` step: its timeout and its latency.

use std::pin::pin;

use super::connector::{ConnectProgress, Connector};
use super::{Flow, Outcome, Role};
use crate::user::SlotState;
use chatstorm_core::failure::Failure;
use chatstorm_scenario::step::{Connect, Step};
use chatstorm_transport::Address;

impl Flow {
    pub(super) async fn connect(&mut self, step: &Step, connect: &Connect) -> Outcome {
        self.recovered().await;
        if let SlotState::Connected(_) = self.user.slot_state(connect.slot) {
            return Err(Failure::scenario(
                "this connection is already open; `disconnect` first, or name another with `as`",
            )
            .into());
        }
        if self.user.group.has_refusals {
            let pattern = connect.fail_on.as_ref().map(|it| it.get(self)).transpose()?;
            self.user.fail_on(connect.slot, pattern, &step.place);
        }
        let address = self.client().address(&connect.url)?;
        let known = self.thread().network.path_is_namespace.borrow().get(&step.place).copied();
        let (opening, protocol) =
            self.connector(step, connect, &address).opening(known == Some(true))?;
        self.announce(step, None, Address { url: opening.url.clone() }.path_and_query().as_bytes());

        let mut progress = ConnectProgress::new(&opening, known.is_some());
        let outcome = {
            let connector = self.connector(step, connect, &address);
            let reach = pin!(connector.reach(opening, protocol, &mut progress));
            self.thread().timer().within(self.now_us() + connect.timeout_us, reach).await
        };
        self.connect_permit = None;
        self.outgoing_us.0 += progress.wrong_guess_us;
        self.pace.own_us += progress.wrong_guess_us;
        let Some(Ok(ready_us)) = outcome else {
            self.user.close_connections(Some(connect.slot));
            return Err(match outcome {
                Some(Err(halt)) => halt,
                _ => self.time_out(
                    Some((connect.latency, self.outgoing_us.0)),
                    progress.waiting_for(),
                    connect.timeout_us,
                ),
            });
        };
        self.thread().recorder.borrow_mut().counts.traffic.connections += 1;
        self.record(connect.latency, self.outgoing_us.0, ready_us);
        if self.locals.round.is_some() && !self.rare().opened.contains(&connect.slot) {
            self.rare().opened.push(connect.slot);
        }
        self.resume(ready_us);
        Ok(())
    }

    fn connector<'a>(
        &'a self,
        step: &'a Step,
        connect: &'a Connect,
        address: &'a Address,
    ) -> Connector<'a> {
        let is_reconnect = self.role == Role::Recovery;
        Connector { client: self.client(), place: &step.place, connect, address, is_reconnect }
    }
}
