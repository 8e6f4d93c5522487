//! Telling a [`Tracer`] what each user does, as it happens. A run with none pays one branch a hook.

use std::sync::Arc;

use bytes::Bytes;
use hyper::{HeaderMap, Method};
use minijinja::Value;
use url::Url;

use super::user::User;
use crate::failure::Failure;
use crate::frame::Frame;
use crate::protocol::Request;
use crate::scenario::step::{Action, Place, Ready, Save, Step};

pub enum Event<'a, 'f> {
    /// A step starts, unless its `if` rules it out.
    Step {
        place: &'a Place,
        round: Option<u64>,
        skipped: bool,
    },
    Connecting {
        url: &'a Url,
        headers: &'a HeaderMap,
    },
    Request {
        method: &'a Method,
        url: &'a Url,
        headers: &'a HeaderMap,
        body: Bytes,
    },
    Reply {
        status: u16,
        headers: &'a HeaderMap,
        body: Bytes,
    },
    Sent(Request<'a>),
    Received(&'a Frame<'f>),
    Saved {
        name: &'a str,
        value: &'a Value,
    },
    Failed {
        place: &'a Place,
        failure: &'a Failure,
    },
}

pub struct Trace<'a, 'f> {
    pub at_us: u64,
    pub group: &'a str,
    pub user_index: u64,
    pub event: Event<'a, 'f>,
    /// The user's cookies, and its secret values, also those that it has yet to save from this event.
    pub secrets: Vec<String>,
}

/// It is called on the workers' threads, which wait for it.
pub type Tracer = Arc<dyn Fn(Trace) + Send + Sync>;

impl User {
    #[inline]
    pub(super) fn trace<'a, 'f: 'a>(&self, event: impl FnOnce() -> Event<'a, 'f>) {
        if let Some(tracer) = &self.worker.tracer {
            self.tell(tracer, event());
        }
    }

    #[cold]
    #[inline(never)]
    fn tell(&self, tracer: &Tracer, event: Event) {
        let mut saves = Vec::new();
        collect_saves(&self.group.steps, &mut saves);
        self.group.reconnect.iter().for_each(|again| collect_saves(&again.steps, &mut saves));
        let actions = self.group.driver.iter().flat_map(|driver| driver.actions.values());
        actions.for_each(|steps| collect_saves(steps, &mut saves));
        let mut secrets = self.private_values(|saved| saved.is_secret);
        secrets.extend(match &event {
            Event::Received(frame) => self.secrets_in(&saves, frame, None),
            Event::Reply { body, headers, .. } => {
                self.secrets_in(&saves, &Frame::bare(body), Some(headers))
            }
            _ => Vec::new(),
        });
        let (at_us, group) = (self.worker.clock.now_us(), &self.group.name);
        tracer(Trace { at_us, group, user_index: self.index(), event, secrets });
    }
}

fn collect_saves<'a>(steps: &'a [Step], saves: &mut Vec<&'a Save>) {
    for Step { action, .. } in steps {
        match action {
            Action::Send(send) => saves.extend(send.ack.iter().flat_map(|reply| &reply.save)),
            Action::Expect(expect) => saves.extend(&expect.reply.save),
            Action::Subscribe(subscribe) => {
                saves.extend(&subscribe.reply.save);
                if let Some(Ready::Frame(expect)) = &subscribe.ready {
                    saves.extend(&expect.reply.save);
                }
            }
            Action::Http(http) => saves.extend(&http.reply.save),
            Action::React(react) => saves.extend(&react.save),
            _ => {}
        }
        action.inner().into_iter().for_each(|steps| collect_saves(steps, saves));
    }
}
