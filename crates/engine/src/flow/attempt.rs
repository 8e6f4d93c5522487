//! The state of one attempt to reconnect.

use crate::user::{SlotState, User};
use chatstorm_core::failure::Failure;
use chatstorm_scenario::step::{Http, Operation, Slot, Step};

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
    /// The devices that are not coming back, so that all steps under them are skipped.
    idle_devices: Vec<Slot>,
    /// Whether the last step that talks to the server was skipped.
    has_skipped: bool,
}

fn is_untouched(user: &User, slot: Slot) -> bool {
    matches!(user.slot_state(slot), SlotState::Connected(_) | SlotState::Closed)
        || user.stays_offline(slot)
}

impl Attempt {
    pub(crate) fn restart(&mut self, user: &User) {
        let names = &user.group.connection_names;
        let is_idle = |slot: usize| match user.group.polling_devices.contains(&(slot as Slot)) {
            true => !user.is_returning(slot as Slot),
            false => is_untouched(user, slot as Slot),
        };
        // A device's further connections have its name and a dot before their own.
        let is_whole_idle = |device: &usize| {
            let is_its = |name: &str| {
                name.strip_prefix(&names[*device]).is_some_and(|it| it.starts_with('.'))
            };
            is_idle(*device) && (0..names.len()).filter(|it| is_its(&names[*it])).all(is_idle)
        };
        self.idle_devices = (0..names.len()).filter(is_whole_idle).map(|it| it as Slot).collect();
        self.untouched.clear();
    }

    /// Whether the step runs under a device that is not coming back.
    pub(crate) fn is_idle(&mut self, step: &Step) -> bool {
        let idle = step.device.filter(|device| self.idle_devices.contains(device));
        self.untouched.extend(idle.filter(|it| !self.untouched.contains(it)));
        self.has_skipped |= idle.is_some();
        idle.is_some()
    }

    /// Reconnecting repeats the steps of all the user's connections. Returns whether this step
    /// belongs to a connection that does not need to be reopened.
    pub(crate) fn skips(&mut self, user: &User, step: &Step) -> bool {
        let slot = match &step.operation {
            Operation::Connect(connect) => {
                self.untouched.extend(is_untouched(user, connect.slot).then_some(connect.slot));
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
