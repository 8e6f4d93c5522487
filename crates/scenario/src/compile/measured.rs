//! The names under which a plan reports its figures: latencies, counters and kinds of stamp.

use super::{Compiler, check_figure_name};
use crate::error::{Checked, Position};
use crate::fields::Fields;
use crate::plan::{LatencyId, Measured, Plan};
use crate::template::{Part, Setting, Template, text_of};
use crate::yaml::Node;
use crate::{DELIVERY, units};
use chatstorm_audit::MAX_KINDS;

/// The source of a latency's samples. Two different sources cannot share a name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    Engine,
    Step,
    Kind,
    Counter,
    Probe,
}

pub(crate) struct CounterUse {
    at: Position,
    watched: bool,
    /// For a family of counters whose names are computed at run time, the prefix of those names.
    prefix: Option<String>,
}

/// Names the family of counters whose names this template computes at run time. Returns the
/// family's name, which is the template's fixed words, and the prefix of the counters' names.
fn family(template: &Template) -> (String, String) {
    let parts = if let Template::Text(parts) = template { &parts[..] } else { &[] };
    let fixed = |part: &Part| match part {
        Part::Literal(text) => Some(text.clone()),
        Part::Value(value) => value.as_constant().map(|value| text_of(value).into_owned()),
    };
    let text = Vec::from_iter(parts.iter().map(|part| fixed(part).unwrap_or(" ".into()))).concat();
    let words =
        Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()));
    let name = if words.is_empty() { "counter".to_owned() } else { words.join("_") };
    (name, parts.iter().map_while(fixed).collect())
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

    /// Registers the latency that a step's `name` option asks for, if it has one.
    pub(super) fn named_latency(&mut self, fields: Fields) -> Checked<Option<LatencyId>> {
        let Some(node) = fields.get("name") else { return Ok(None) };
        let name = self.fixed(node, units::text)?;
        self.latency(&name, Owner::Step, node.at).map(Some)
    }

    /// Returns the counter that a `watch` names, and the latency that gets the watch's samples.
    pub(super) fn watched(&mut self, node: &Node) -> Checked<(Setting<String>, LatencyId)> {
        self.counter(node, true)
    }

    pub(super) fn bumped(&mut self, node: &Node) -> Checked<Setting<String>> {
        self.counter(node, false).map(|(name, _)| name)
    }

    fn counter(&mut self, node: &Node, watched: bool) -> Checked<(Setting<String>, LatencyId)> {
        let setting = self.setting(node, units::text)?;
        let (name, prefix) = match &setting {
            Setting::Fixed(name) => (name.clone(), None),
            Setting::Computed(template, _) => {
                let passed = node.scalar().and_then(|text| self.names.argument(text));
                let (name, prefix) = family(passed.unwrap_or(template));
                (name, Some(prefix))
            }
        };
        let latency = self.latency(&name, Owner::Counter, node.at)?;
        let known =
            self.counters.entry(name).or_insert(CounterUse { at: node.at, watched, prefix: None });
        known.watched |= watched;
        known.prefix = known.prefix.take().or(prefix);
        Ok((setting, latency))
    }

    pub(super) fn counters(&self) -> Checked<Vec<Measured>> {
        let may_name = |family: &CounterUse, name: &str| {
            family.prefix.as_ref().is_some_and(|it| name.starts_with(it))
        };
        let mut counters = Vec::new();
        for (name, counter) in &self.counters {
            let start = counter.prefix.as_ref().unwrap_or(name);
            // A name that is computed at run time may turn out to be a watched one, so compare
            // prefixes too.
            let mut watched = self.counters.iter().filter(|(_, other)| other.watched);
            if !watched
                .any(|(its, other)| its == name || may_name(other, start) || may_name(counter, its))
            {
                let mend = format!("add `watch: {name}` with `at` or `match`, or check the name");
                return Err(counter.at.error(format!("nobody watches `{name}`"), mend));
            }
            if counter.watched || counter.prefix.is_none() {
                let latency = self.latencies.get_index_of(name).expect("added");
                counters.push(Measured { name: name.clone(), latency });
            }
        }
        Ok(counters)
    }

    /// The known prefixes of the counters whose names are computed at run time.
    pub(super) fn counter_prefixes(&self) -> Vec<String> {
        self.counters
            .values()
            .filter_map(|it| it.prefix.clone())
            .filter(|it| !it.is_empty())
            .collect()
    }

    /// Registers each kind of stamp with three consecutive latencies: `KIND`, `KIND_first` and
    /// `KIND_last`.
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
