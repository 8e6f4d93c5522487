//! Compiles waits, loops, `pick`, `timed`, `background` and `barrier`, and also `probe`, `set`,
//! `mark` and `exec`.

use std::sync::Arc;

use super::steps::Written;
use super::{Compiler, Owner};
use crate::error::Checked;
use crate::fields::{Fields, same_key};
use crate::plan::Measured;
use crate::step::{Every, Limit, Operation, Probe, Repeat, Steps};
use crate::template::Input;
use crate::units;
use crate::yaml::Node;

pub(super) const CHOICE_KEYS: &[&str] = &["weight", "steps"];
const STEPS_EXAMPLE: &str = "[send: hello]";

impl Compiler<'_> {
    pub(super) fn wait(&mut self, step: Written) -> Checked<Operation> {
        self.setting(step.value, units::duration_range).map(Operation::Wait)
    }

    fn loop_steps(&mut self, fields: Fields) -> Checked<Steps> {
        let node = fields.need("steps", STEPS_EXAMPLE)?;
        let before = std::mem::replace(&mut self.group.in_loop, true);
        let steps = self.with_name("round", Input::Round, |compiler| compiler.steps(node));
        self.group.in_loop = before;
        steps
    }

    fn endless(&self, step: Written, mend: &str) -> Checked<Limit> {
        match self.group.in_background {
            true => Ok(Limit::None),
            false => Err(step.fields.at.error(
                "this loop would never end",
                format!("{mend}, or put it inside `background`"),
            )),
        }
    }

    pub(super) fn every(&mut self, step: Written) -> Checked<Operation> {
        let limit = match step.fields.one_of(&["times", "for"])? {
            Some(("times", node)) => Limit::Times(self.setting(node, units::count)?),
            Some((_, node)) => Limit::For(self.setting(node, units::duration)?),
            None => self.endless(step, "add `times` or `for`")?,
        };
        Ok(Operation::Every(Every {
            interval_us: self.setting(step.value, units::interval)?,
            together: self.fixed_or(step.fields.get("together"), units::flag, false)?,
            steps: self.loop_steps(step.fields)?,
            limit,
        }))
    }

    pub(super) fn repeat(&mut self, step: Written) -> Checked<Operation> {
        let until = step.fields.get("until");
        let until = self.with_name("round", Input::Round, |compiler| {
            until.map(|node| compiler.condition(node))
        });
        let forever = step.value.scalar().is_some_and(|text| same_key(text, "forever"));
        let limit = match (forever, step.fields.get("for")) {
            (true, Some(node)) => Limit::For(self.setting(node, units::duration)?),
            (true, None) if until.is_some() => Limit::None,
            (true, None) => self.endless(step, "add `until` or `for`")?,
            (false, None) => Limit::Times(self.setting(step.value, units::count)?),
            (false, Some(node)) => {
                return Err(
                    node.error("this loop has two lengths", "write `repeat: forever` with `for`")
                );
            }
        };
        Ok(Operation::Repeat(Repeat {
            limit,
            until: until.transpose()?,
            steps: self.loop_steps(step.fields)?,
        }))
    }

    pub(super) fn for_each(&mut self, step: Written) -> Checked<Operation> {
        Ok(Operation::ForEach {
            list: self.setting(step.value, units::list)?,
            counts_rounds: !self.group.in_loop,
            steps: self
                .with_name("item", Input::Item, |compiler| compiler.loop_steps(step.fields))?,
        })
    }

    pub(super) fn pick(&mut self, step: Written) -> Checked<Operation> {
        let mut branches = Vec::new();
        for node in step.value.list("`- { weight: 3, steps: … }`")? {
            let fields = Fields::of(node, CHOICE_KEYS)?;
            let weight = self.fixed_or(fields.get("weight"), units::weight, 1.0)?;
            let steps = fields.need("steps", STEPS_EXAMPLE)?;
            let idle = steps.list("").is_ok_and(<[Node]>::is_empty);
            branches.push((weight, if idle { Arc::from([]) } else { self.steps(steps)? }));
        }
        branches.retain(|(weight, _)| *weight > 0.0);
        match branches.is_empty() {
            true => Err(step
                .value
                .error("there is nothing to pick", "give a choice a `weight` above zero")),
            false => Ok(Operation::Pick(branches)),
        }
    }

    pub(super) fn timed(&mut self, step: Written) -> Checked<Operation> {
        let name = self.fixed(step.value, units::text)?;
        Ok(Operation::Timed {
            latency: self.latency(&name, Owner::Step, step.value.at)?,
            steps: self.steps(step.fields.need("steps", STEPS_EXAMPLE)?)?,
        })
    }

    pub(super) fn background(&mut self, step: Written) -> Checked<Operation> {
        let before = std::mem::replace(&mut self.group.in_background, true);
        let steps = self.beside(|compiler| compiler.steps(step.value));
        self.group.in_background = before;
        let is_feed = self.group.calls.is_joining();
        let feed = is_feed.then(|| self.names.text("{{ args }}", step.value.at)).transpose()?;
        Ok(Operation::Background { steps: steps?, feed })
    }

    pub(super) fn barrier(&mut self, Written { value, fields, .. }: Written) -> Checked<Operation> {
        if self.group.ruled_out {
            return Ok(Operation::Set(Vec::new()));
        }
        let unknowable = "nobody can know how many users meet here";
        if self.group.depth > 1 || self.group.detached {
            return Err(value.error(
                format!("inside another step, {unknowable}"),
                "move it out to the group's own steps",
            ));
        }
        if self.group.arrives {
            return Err(value.error(
                format!("among arrivals, {unknowable}"),
                "give the group `users` and a `ramp`",
            ));
        }
        let name = self.fixed(value, units::text)?;
        if *self.barriers_in_setup.entry(name.clone()).or_insert(self.group.in_setup)
            != self.group.in_setup
        {
            let cause = format!("`{name}` is both before and after the start of the clock");
            return Err(value.error(cause, "name it in every group's `setup`, or in none"));
        }
        let entry = self.barriers.entry(name.clone());
        let index = entry.index();
        *entry.or_default() += self.group.users;
        if let Some(&before) = self.group.barriers.last() {
            if self.comes_no_later(index, before) {
                let cause = format!("users would wait at `{name}` for ever");
                return Err(value
                    .error(cause, "name each barrier once, and in the same order in every group"));
            }
            self.barrier_order.push((before, index));
        }
        self.group.barriers.push(index);
        self.group.gathers = true;
        if let Some(node) = fields.get("share") {
            node.map(r#"`share: { poll: "{{ poll }}" }`"#)?;
        }
        let share = fields.get("share").map(|node| self.unsent_template(node)).transpose()?;
        Ok(Operation::Barrier { index, share })
    }

    /// Whether the steps compiled so far require barrier `first` to be passed no later than
    /// `second`.
    fn comes_no_later(&self, first: usize, second: usize) -> bool {
        let mut reached = indexmap::IndexSet::from([first]);
        let mut next = 0;
        while let Some(&barrier) = reached.get_index(next) {
            reached.extend(
                self.barrier_order.iter().filter(|(from, _)| *from == barrier).map(|(_, to)| to),
            );
            next += 1;
        }
        reached.contains(&second)
    }

    pub(super) fn probe(&mut self, Written { value, fields, .. }: Written) -> Checked<Operation> {
        let name = self.fixed(value, units::text)?;
        let latency = self.latency(&name, Owner::Probe, value.at)?;
        let index = self.probes.iter().position(|probe| probe.name == name).unwrap_or_else(|| {
            self.probes.push(Measured { name, latency });
            self.probes.len() - 1
        });
        let write = fields.need("write", r#"[{ post: /notes, json: { text: "{{ probe }}" } }]"#)?;
        let read = fields.need("read", r#"[get: "/search?q={{ probe }}"]"#)?;
        let (write, read) = self.with_name("probe", Input::Probe, |compiler| {
            Ok((compiler.steps(write)?, compiler.detached(|compiler| compiler.steps(read))?))
        })?;
        Ok(Operation::Probe(Arc::new(Probe {
            at: fields.get("at").map(|node| self.json_path(node)).transpose()?,
            interval_us: self.fixed_or(fields.get("interval"), units::interval, 100_000)?,
            timeout_us: self.fixed_or(fields.get("timeout"), units::interval, 30_000_000)?,
            index,
            write,
            read,
        })))
    }

    pub(super) fn set(&mut self, step: Written) -> Checked<Operation> {
        let mut values = Vec::new();
        for entry in step.value.map("`set: { name: value }`")? {
            let (value, carries) = self.assignment(self.saved_slot(&entry.key), &entry.value)?;
            // Another branch may have given the name a stamp too.
            let known = self.names.stamped.entry(entry.key.to_string()).or_default();
            if carries.is_empty() {
                known.clear()
            } else {
                known.extend(carries)
            }
            values.push(value);
        }
        Ok(Operation::Set(values))
    }

    pub(super) fn mark(&mut self, step: Written) -> Checked<Operation> {
        self.unsent_template(step.value).map(Operation::Mark)
    }

    pub(super) fn exec(&mut self, step: Written) -> Checked<Operation> {
        let example = "`exec: [docker, restart, chat-1]`: it runs with no shell";
        let words = step.value.list(example)?;
        if words.is_empty() {
            return Err(step
                .value
                .error("there is no program to run", format!("write it like {example}")));
        }
        let mut command = Vec::new();
        for word in words {
            command.push(self.payload(word)?);
            super::refuse_stamps(&command[command.len() - 1], word)?;
        }
        self.runs_programs = true;
        Ok(Operation::Exec { command, timeout_us: self.timeout(step.fields)? })
    }
}
