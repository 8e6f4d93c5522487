//! Groups: who the users are, and what all their steps share.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;

use super::Compiler;
use crate::error::{Checked, Position};
use crate::fields::Fields;
use crate::plan::{Group, Saved, Want};
use crate::step::{Action, Step, any_step};
use crate::template::Input;
use crate::yaml::{Entry, Node};
use chatstorm_secrets::is_secret_name;

pub(super) const KEYS: [&str; 13] = [
    "steps",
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
#[derive(Default)]
pub(crate) struct Progress {
    pub name: String,
    pub users: u64,
    pub arrives: bool,
    pub saved: IndexMap<String, Option<Value>>,
    /// The unnamed connection is "".
    pub connections: Vec<String>,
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
            let outside = self.names.clone();
            let group = self.group(entry, users)?;
            self.names.kinds = std::mem::replace(&mut self.names, outside).kinds;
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
        let table = fields.get("data").map(|node| self.table(node, &entry.value)).transpose()?;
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
        self.names.define("user", Input::User);
        self.names.define("shared", Input::Shared);
        self.declare_saved(&entry.value)?;

        let headers = self.headers(fields.get("headers"))?;
        let steps = match (fields.get("steps"), fields.get("goose")) {
            (None, Some(_)) => Arc::from([]),
            _ => self.steps(fields.need("steps", "[connect: /]")?)?,
        };
        let driver = fields.get("goose").map(|node| self.driver(node)).transpose()?;
        let reconnect = self.reconnect(fields.get("reconnect"), &steps)?;
        let own_http_connections = match fields.get("http_connections") {
            Some(node) => self.choice(node, "choice", &[("shared", false), ("per_user", true)])?,
            None => false,
        };

        let done = std::mem::take(&mut self.group);
        let has_only_history = done.connections.is_empty() && !done.audits_replies;
        if let Some(at) = done.reads_frames.filter(|_| has_only_history && !done.fetches_history) {
            return Err(at.error(
                "no frame can reach these users",
                "add `connect`, or `audit: true` to an HTTP step",
            ));
        }
        let disconnects = |step: &Step| matches!(step.action, Action::Disconnect(_));
        let is_beside =
            |step: &Step| matches!(step.action, Action::React(_) | Action::Background(_));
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
            connections: done.connections.len() as u64,
            gathers: done.gathers
                || !arrives && !done.connections.is_empty() && !any_step(&steps, &disconnects),
            connection_names: done.connections,
            stays: !arrives,
            has_only_history,
            listens_beside: any_step(&steps, &|step| is_beside(step) && step.listens),
            goes_offline: done.goes_offline.is_some(),
            users,
            first_id,
            start,
            stages,
            is_poisson,
            steps,
            table,
            headers,
            own_http_connections,
            reconnect,
            driver,
        })
    }
}
