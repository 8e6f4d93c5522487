//! The names that a plan measures under: its latencies, counters and kinds of stamp.

use super::{Compiler, check_figure_name};
use crate::measure::MAX_KINDS;
use crate::scenario::error::{Checked, Position};
use crate::scenario::fields::Fields;
use crate::scenario::plan::{LatencyId, Measured, Plan};
use crate::scenario::yaml::Node;
use crate::scenario::{DELIVERY, units};

/// Who gives a latency its samples. One name cannot serve two of these.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Engine,
    Step,
    Kind,
    Counter,
    Probe,
}

pub struct CounterUse {
    at: Position,
    watched: bool,
}

impl Compiler<'_> {
    pub(super) fn latency(&mut self, name: &str, owner: Owner, at: Position) -> Checked<LatencyId> {
        if name != DELIVERY || owner != Owner::Kind {
            check_figure_name(name, at)?;
        }
        let entry = self.latencies.entry(name.to_owned());
        let id = entry.index();
        match *entry.or_insert(owner) {
            first if first == owner => Ok(id),
            Owner::Engine if owner == Owner::Step && id < Plan::BUILT_IN.len() => {
                self.borrowed_names.push((id, at));
                Ok(id)
            }
            _ => Err(
                at.error(format!("`{name}` already names another latency"), "choose another name")
            ),
        }
    }

    /// The latency that a step's `name` gives it.
    pub(super) fn named_latency(&mut self, fields: Fields) -> Checked<Option<LatencyId>> {
        let Some(node) = fields.get("name") else { return Ok(None) };
        let name = self.fixed(node, units::text)?;
        self.latency(&name, Owner::Step, node.at).map(Some)
    }

    pub(super) fn counter(&mut self, node: &Node, watched: bool) -> Checked<usize> {
        let name = self.fixed(node, units::text)?;
        self.latency(&name, Owner::Counter, node.at)?;
        let entry = self.counters.entry(name);
        let index = entry.index();
        entry.or_insert(CounterUse { at: node.at, watched }).watched |= watched;
        Ok(index)
    }

    pub(super) fn counters(&self) -> Checked<Vec<Measured>> {
        let counter = |(name, CounterUse { at, watched }): (&String, &CounterUse)| match watched {
            true => Ok(Measured {
                name: name.clone(),
                latency: self.latencies.get_index_of(name).expect("added"),
            }),
            false => Err(at.error(
                format!("nobody watches `{name}`"),
                format!("add `watch: {name}` with `at`, or check the name"),
            )),
        };
        self.counters.iter().map(counter).collect()
    }

    /// Each kind owns three latencies in a row: its own, `_first` and `_last`.
    pub(super) fn kinds(&mut self, at: Position) -> Checked<Vec<Measured>> {
        let names: indexmap::IndexSet<String> =
            std::mem::take(&mut self.names.kinds).into_iter().collect();
        if names.len() > MAX_KINDS {
            return Err(at.error(format!("there are over {MAX_KINDS} kinds of stamp"), "use fewer"));
        }
        let kind = |name: String| {
            let latency = self.latency(&name, Owner::Kind, at)?;
            for suffix in ["first", "last"] {
                self.latency(&format!("{name}_{suffix}"), Owner::Engine, at)?;
            }
            Ok(Measured { name, latency })
        };
        names.into_iter().map(kind).collect()
    }
}
