//! What a flow's templates see.

use std::cell::RefMut;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, merge_maps};
use minijinja::{Value, context};
use rand::rngs::Xoshiro256PlusPlus;

use super::Flow;
use chatstorm_scenario::template::{Input, Rendered, Scope};

/// The template variable `user`. An object is quicker to make than a mapping.
#[derive(Debug)]
struct Who {
    index: u64,
    id: u32,
}

impl Object for Who {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match key {
            "index" => Some(self.index.into()),
            "id" => Some(self.id.into()),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["index", "id"])
    }
}

impl Scope for Flow {
    fn input(&self, input: &Input) -> Option<Value> {
        let user = &self.user;
        match input {
            Input::Constant(value) => Some(value.clone()),
            Input::Saved(slot) => user.saved(*slot, self.locals.device),
            Input::User => Some(Value::from_object(Who { index: user.index(), id: user.id })),
            Input::Row => user
                .group
                .table
                .as_ref()
                .map(|table| table.row(user.index() as usize % table.row_count())),
            Input::Round => self.locals.round.map(Value::from),
            Input::Arguments(id) => self.locals.arguments(*id),
            Input::Setup => Some(self.thread().shared.config.setup.mapping()),
            Input::Run => {
                let shared = &self.thread().shared;
                let elapsed_us = shared.elapsed_us(self.now_us());
                Some(context! { id => &shared.config.run_id, seconds => elapsed_us as f64 / 1e6 })
            }
            Input::Item => self.locals.item.clone(),
            Input::Probe => {
                self.locals.probe_word.as_ref().map(|probe_word| probe_word.word.as_str().into())
            }
            Input::Shared => {
                let releases =
                    self.thread().shared.barriers.iter().filter_map(|barrier| barrier.release());
                Some(merge_maps(releases.map(|release| release.shared.clone()).collect::<Vec<_>>()))
            }
        }
    }

    fn stamp(&self, channel: &str, kind: &str) -> Rendered<Value> {
        let shared = &self.thread().shared;
        let kind = shared.plan.kinds.iter().position(|known| known.name == kind);
        let kind = kind.ok_or("write a stamp's kind as `kind='typing'`")?;
        let (sending, due_us) = (&mut *self.sending.borrow_mut(), self.timed_from_us());
        let outgoing = self.user.audit(|member, auditor, now_us| {
            member.stamp(auditor, (channel, kind), sending.via, due_us, now_us)
        });
        sending.stamps.push(outgoing);
        Ok(shared.audit.stamper.write(&outgoing.stamp).into())
    }

    fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>> {
        Some(self.user.random.borrow_mut())
    }
}
