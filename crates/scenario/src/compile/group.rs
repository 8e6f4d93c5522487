//! Groups: who the users are, and what all their steps share.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;

use super::actions::Calls;
use super::devices::Device;
use super::{Compiler, stamps};
use crate::error::{Checked, Position};
use crate::fields::Fields;
use crate::plan::{Group, Saved, Start, Want};
use crate::step::{Headers, Operation, Slot, Step, Steps, any_step};
use crate::template::{Input, words};
use crate::yaml::{Entry, Node, Shape};
use chatstorm_secrets::is_secret_name;

pub(super) const KEYS: [&str; 14] = [
    "steps",
    "setup",
    "users",
    "ramp",
    "arrive",
    "for",
    "stages",
    "spacing",
    "data",
    "cycle",
    "headers",
    "http_connections",
    "reconnect",
    "goose",
];
/// A stamp holds its sender in 32 bits.
const MAX_USERS: u64 = u32::MAX as u64;

/// What is known so far of the group whose steps are being read.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub name: String,
    pub users: u64,
    pub arrives: bool,
    pub saved: IndexMap<String, Option<Value>>,
    /// The saved values that only the API file's templates see.
    pub api_names: Vec<(String, Input)>,
    pub devices: Vec<Device>,
    pub calls: Calls,
    pub in_setup: bool,
    pub has_refusals: bool,
    pub barriers: Vec<usize>,
    pub wants: Vec<Want>,
    pub gathers: bool,
    pub audits_replies: bool,
    pub fetches_history: bool,
    /// Where the group's first `offline` step is.
    pub goes_offline: Option<Position>,
    /// Where the first step that reads frames is.
    pub reads_frames: Option<Position>,
    /// The index of the top-level step being compiled, and how deeply nested the current step is.
    pub top_step: u32,
    pub depth: u32,
    pub in_loop: bool,
    /// Whether the step is inside `background`, `react`, `probe` or `reconnect`, whose steps can
    /// run at any later time.
    pub detached: bool,
    pub in_background: bool,
    /// Whether the step is inside one that the params switch off. Such a step may be meant for
    /// another protocol.
    pub ruled_out: bool,
}

impl Compiler<'_> {
    pub(super) fn groups(&mut self, node: &Node) -> Checked<Vec<Arc<Group>>> {
        let mut groups = Vec::new();
        let mut users = 0;
        for entry in node.map("`groups: { voters: { users: 10, steps: … } }`")? {
            let (outside, actions) = (self.names.clone(), self.actions.clone());
            let group = self.group(entry, users)?;
            self.names.kinds = std::mem::replace(&mut self.names, outside).kinds;
            self.actions = actions;
            users = group.users.saturating_add(users);
            if users > MAX_USERS {
                return Err(entry
                    .at
                    .error(format!("a run has at most {MAX_USERS} users"), "ask for fewer"));
            }
            groups.push(Arc::new(group));
        }
        if users == 0 {
            return Err(
                node.error("there are no users", "give a group `users` or `arrive` above zero")
            );
        }
        Ok(groups)
    }

    fn group(&mut self, entry: &Entry, first_id: u64) -> Checked<Group> {
        let fields = Fields::of(&entry.value, &KEYS)?;
        let mut reached = vec![entry.value.clone()];
        if let Some(goose) = fields.get("goose") {
            self.add_own_actions(goose)?;
            reached.extend(self.actions.values().cloned());
        }
        let reached = self.with_called(&Node { at: entry.at, shape: Shape::List(reached.into()) });
        let templates = Shape::List([&reached].into_iter().chain(&self.headers).cloned().collect());
        let templates = Node { at: entry.at, shape: templates };
        let table = fields.get("data").map(|node| self.table(node, &templates)).transpose()?;
        let (users, start, stages) = match fields.get("stages") {
            Some(node) => self.stages(fields, node)?,
            None => self.size(fields).map(|(users, start)| (users, start, Vec::new()))?,
        };
        let is_poisson = self.is_poisson(fields.get("spacing"), start)?;
        if let Some(table) = &table {
            self.check_rows(table, users, fields)?;
        } else if let Some(node) = fields.get("cycle") {
            return Err(node.error("there are no rows to cycle", "give the group a `data` file"));
        }
        let (name, arrives) = (entry.key.to_string(), fields.get("arrive").is_some());
        self.group = Progress { name, users, arrives, ..Progress::default() };
        let headers = self.begin_group(&reached, fields.get("headers"))?;
        let (steps, setup_steps) = self.own_steps(fields)?;
        let driver = fields.get("goose").map(|node| self.driver(node)).transpose()?;
        let reconnect = self.reconnect(fields.get("reconnect"), &steps)?;
        let own_http_connections = match fields.get("http_connections") {
            Some(node) => self.choice(node, "choice", &[("shared", false), ("per_user", true)])?,
            None => false,
        };

        let again = reconnect.iter().map(|it| &it.steps);
        for steps in again.chain([&steps]) {
            stamps::check_held(steps, self.group.devices.len())?;
        }
        Ok(Group {
            start,
            stages,
            is_poisson,
            setup_steps,
            table,
            own_http_connections,
            reconnect,
            driver,
            ..self.end_group(steps, headers, first_id)?
        })
    }

    /// The group's `setup` and `steps` as one list, and how many of them are set-up.
    fn own_steps(&mut self, fields: Fields) -> Checked<(Steps, usize)> {
        let mut setup_steps = 0;
        let steps = self.nested(|compiler, steps| {
            if let Some(node) = fields.get("setup") {
                compiler.group.in_setup = true;
                compiler.add_steps(node, steps)?;
                compiler.group.in_setup = false;
                stamps::refuse_in_setup(steps)?;
                setup_steps = steps.len();
            }
            match (fields.get("steps"), fields.get("goose").or(fields.get("setup"))) {
                (None, Some(_)) => Ok(()),
                _ => compiler.add_steps(fields.need("steps", "[connect: /]")?, steps),
            }
        })?;
        Ok((steps, setup_steps))
    }

    /// Defines the names that a group's templates may use, and returns its headers. `reached` holds
    /// its steps and the actions that they call.
    pub(super) fn begin_group(&mut self, reached: &Node, own: Option<&Node>) -> Checked<Headers> {
        self.names.define("user", Input::User);
        self.names.define("shared", Input::Shared);
        let actions = Value::from_iter(self.actions.keys().cloned());
        let has_setup = !self.names.saved_by_setup.is_empty();
        let optional = [("run", Input::Run), ("actions", Input::Constant(actions))];
        // A param may have one of these names.
        for (name, input) in
            optional.into_iter().chain(has_setup.then_some(("setup", Input::Setup)))
        {
            if !self.names.has(name) {
                self.names.define(name, input);
            }
        }
        self.declare_saved(reached)?;

        let mut headers = Vec::new();
        let common = self.headers.clone();
        for entry in common
            .iter()
            .map(|it| it.map("`headers: { Authorization: … }`"))
            .next()
            .unwrap_or(Ok(&[]))?
        {
            // A header for all groups may use a row, or a saved value, that only some of them have.
            let text = entry.value.scalar().unwrap_or_default();
            if self.has_data && !self.names.has("row") && words(text).any(|word| word == "row") {
                continue;
            }
            for word in words(text) {
                if self.saved_anywhere.iter().any(|it| it == word) && !self.names.has(word) {
                    self.declare(word, entry.at)?;
                }
            }
            let shadowed = self.see_names_of(entry.at);
            headers.push(self.header(entry)?);
            self.restore_names(shadowed);
        }
        headers.extend(self.headers(own)?);
        Ok(headers)
    }

    /// Makes a group of what its steps have shown. Its users start gently, and nothing drives them.
    pub(super) fn end_group(
        &mut self,
        steps: Steps,
        headers: Headers,
        first_id: u64,
    ) -> Checked<Group> {
        let has_connection = self.has_connection();
        let done = std::mem::take(&mut self.group);
        let has_only_history = !has_connection && !done.audits_replies;
        let polling = (0..=Slot::MAX).zip(&done.devices).filter(|(_, it)| it.opened_as.is_none());
        if let Some(at) = done.reads_frames.filter(|_| has_only_history && !done.fetches_history) {
            return Err(at.error(
                "no frame can reach these users",
                "add `connect`, or `audit: true` to an HTTP step",
            ));
        }
        let disconnects = |step: &Step| matches!(step.operation, Operation::Disconnect(_));
        let is_beside = |step: &Step| {
            matches!(step.operation, Operation::React(_) | Operation::Background { .. })
        };
        Ok(Group {
            name: done.name,
            saved: done
                .saved
                .into_iter()
                .map(|(name, initial)| Saved { is_secret: is_secret_name(&name), name, initial })
                .collect(),
            looks_into_frames: !done.wants.is_empty(),
            barriers: done.barriers,
            wants: done.wants,
            connections: done.devices.len() as u64,
            gathers: done.gathers
                || !done.arrives && has_connection && !any_step(&steps, &disconnects),
            polling_devices: polling.map(|(slot, _)| slot).collect(),
            connection_names: done.devices.into_iter().map(|it| it.name).collect(),
            has_refusals: done.has_refusals,
            stays: !done.arrives,
            has_only_history,
            listens_beside: any_step(&steps, &|step| is_beside(step) && step.listens),
            goes_offline: done.goes_offline.is_some(),
            users: done.users,
            first_id,
            steps,
            headers,
            start: Start::Gentle,
            stages: Vec::new(),
            is_poisson: false,
            setup_steps: 0,
            is_setup: false,
            table: None,
            own_http_connections: false,
            reconnect: None,
            driver: None,
        })
    }
}
