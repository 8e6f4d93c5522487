//! The state of one attempt to reconnect.

use crate::user::{SlotState, User};
use chatstorm_core::failure::Failure;
use chatstorm_scenario::step::{Http, Operation, Slot};

#[derive(Default)]
pub(crate) struct Attempt {
    /// Why the last step failed.
    pub last_failure: Option<Failure>,
    /// The steps leave no channel, so they must not undo the user's leaving one elsewhere.
    pub only_restores: bool,
    /// The steps are the group's own, which may join channels that the user has left since.
    pub skips_channels_left: bool,
    /// The connections that do not need to be reopened.
    untouched: Vec<Slot>,
    /// Whether the last step that talks to the server was skipped.
    has_skipped: bool,
}

impl Attempt {
    pub(crate) fn restart(&mut self, user: &User) {
        let polling = user.group.polling_devices.iter().copied();
        self.untouched = polling.filter(|slot| !user.is_returning(*slot)).collect();
    }

    /// Reconnecting repeats the steps of all the user's connections. Returns whether this step
    /// belongs to a connection that does not need to be reopened.
    pub(crate) fn skips(&mut self, user: &User, operation: &Operation) -> bool {
        let slot = match operation {
            Operation::Connect(connect) => {
                let is_settled = matches!(
                    user.slot_state(connect.slot),
                    SlotState::Connected(_) | SlotState::Closed
                );
                let is_untouched = is_settled || user.stays_offline(connect.slot);
                self.untouched.extend(is_untouched.then_some(connect.slot));
                connect.slot
            }
            Operation::Send(send) => send.on,
            Operation::Subscribe(subscribe) => subscribe.on,
            Operation::Http(Http { on: Some(slot), .. }) => *slot,
            Operation::Expect(expect) => match expect.on {
                Some(slot) => slot,
                // It waits for the answer to the step before.
                None => return self.has_skipped,
            },
            Operation::Listen(listen) => {
                return listen.on.is_some_and(|slot| self.untouched.contains(&slot));
            }
            Operation::Watch(watch) => {
                return watch.on.is_some_and(|slot| self.untouched.contains(&slot));
            }
            _ => return false,
        };
        self.has_skipped = self.untouched.contains(&slot);
        self.has_skipped
    }
}
