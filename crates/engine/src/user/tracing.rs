//! Reports what a user does to the run's tracer, together with the secrets to mask in each event.

use super::User;
use crate::trace::{Event, Trace, Tracer};
use chatstorm_frame::Frame;
use chatstorm_scenario::step::{Operation, Ready, Save, Step};
use chatstorm_secrets::Private;

impl User {
    #[inline]
    pub(crate) fn trace<'a, 'f: 'a>(&self, event: impl FnOnce() -> Event<'a, 'f>) {
        if let Some(tracer) = &self.thread.shared.tracer {
            self.tell(tracer, event());
        }
    }

    #[cold]
    #[inline(never)]
    fn tell(&self, tracer: &Tracer, event: Event) {
        let mut saves = Vec::new();
        collect_saves(&self.group.steps, &mut saves);
        self.group.reconnect.iter().for_each(|again| collect_saves(&again.steps, &mut saves));
        let actions = self.group.driver.iter().flat_map(|driver| driver.actions.values().flatten());
        actions.for_each(|steps| collect_saves(steps, &mut saves));
        let mut secrets = self.private_values(|saved| saved.is_secret);
        secrets.extend(
            self.thread
                .shared
                .config
                .setup
                .private()
                .into_iter()
                .filter(|it| Private::unpacked(it).is_credential),
        );
        secrets.extend(match &event {
            Event::Received(frame) => self.secrets_in(&saves, frame, None),
            Event::Reply { body, headers, .. } => {
                self.secrets_in(&saves, &Frame::bare(body), Some(headers))
            }
            _ => Vec::new(),
        });
        let (at_us, group) = (self.thread.clock.now_us(), &self.group.name);
        tracer(Trace { at_us, group, user_index: self.index(), event, secrets });
    }
}

fn collect_saves<'a>(steps: &'a [Step], saves: &mut Vec<&'a Save>) {
    for Step { operation, .. } in steps {
        match operation {
            Operation::Send(send) => saves.extend(send.ack.iter().flat_map(|reply| &reply.save)),
            Operation::Expect(expect) => saves.extend(&expect.reply.save),
            Operation::Subscribe(subscribe) => {
                saves.extend(&subscribe.reply.save);
                if let Some(Ready::Frame(expect)) = &subscribe.ready {
                    saves.extend(&expect.reply.save);
                }
            }
            Operation::Http(http) => saves.extend(&http.reply.save),
            Operation::React(react) => saves.extend(&react.save),
            _ => {}
        }
        operation.inner().into_iter().for_each(|steps| collect_saves(steps, saves));
    }
}
