//! Groups: who the users are, when they start, and what all their steps share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::Value;
use regex::Regex;

use super::Compiler;
use crate::scenario::data::Table;
use crate::scenario::error::{Checked, Position};
use crate::scenario::fields::{Fields, same_key};
use crate::scenario::plan::{Group, Reconnect, Saved, Start, Want};
use crate::scenario::step::{Action, Steps};
use crate::scenario::template::Input;
use crate::scenario::yaml::{Entry, Node, Shape};
use crate::scenario::{params, units};
use crate::secrets::is_secret_name;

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
pub(super) const RECONNECT_KEYS: &[&str] = &["steps", "backoff", "attempts"];
/// A stamp holds its sender in 32 bits.
const MAX_USERS: u64 = u32::MAX as u64;

/// Data files, read once however many variants use them.
pub struct Tables {
    pub(super) folder: PathBuf,
    loaded: HashMap<PathBuf, Arc<Table>>,
}

impl Tables {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), loaded: HashMap::new() }
    }
}

/// What is known so far of the group whose steps are being read.
#[derive(Default)]
pub struct Progress {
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
    /// The first step that needs frames.
    pub reads_frames: Option<Position>,
    /// Which top-level step is being read, and how far inside it.
    pub top_step: u32,
    pub depth: u32,
    pub in_loop: bool,
    /// Inside `background`, `react`, `probe` or `reconnect`, which outlive their place in the steps.
    pub detached: bool,
    pub in_background: bool,
    /// Inside a step that the params switch off, which may be meant for another protocol.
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
            users += group.users;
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
        if let (Some(table), Some(node)) = (&table, fields.get("data")) {
            let rows = table.row_count() as u64;
            if rows < users
                && (rows == 0 || !self.fixed_or(fields.get("cycle"), units::flag, false)?)
            {
                let cause = format!("there are {users} users, and the data file has {rows} rows");
                return Err(node.error(cause, "add rows, or set `cycle: true` to use them again"));
            }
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
        let reconnect =
            fields.get("reconnect").map(|node| self.reconnect(node, &steps)).transpose()?.flatten();
        let own_http_connections = self.own_http_connections(fields.get("http_connections"))?;

        let done = std::mem::take(&mut self.group);
        if let Some(at) =
            done.reads_frames.filter(|_| done.connections.is_empty() && !done.audits_replies)
        {
            return Err(at.error(
                "no frame can reach these users",
                "add `connect`, or `audit: true` to an HTTP step",
            ));
        }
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
            gathers: done.gathers,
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

    fn size(&mut self, fields: Fields) -> Checked<(u64, Start)> {
        fields.one_of(&["users", "for"])?;
        fields.one_of(&["arrive", "ramp"])?;
        match fields.one_of(&["users", "arrive"])? {
            Some(("users", node)) => {
                let ramp =
                    fields.get("ramp").map(|node| self.fixed(node, units::duration)).transpose()?;
                Ok((self.fixed(node, units::count)?, ramp.map_or(Start::Gentle, Start::Spread)))
            }
            Some((_, node)) => {
                let per_second = self.fixed(node, units::rate)?;
                let length_us = self.fixed(fields.need("for", "10s")?, units::duration)?;
                // Every arrival that is due before the end, allowing for the rate's rounding.
                let users = (per_second * length_us as f64 / 1e6 - 1e-6).ceil();
                Ok((users as u64, Start::Spread((users * 1e6 / per_second).round() as u64)))
            }
            None => Err(fields.at.error(
                "this group has no size",
                "add `users: 10`, or `arrive: 10/s` with `for: 10s`",
            )),
        }
    }

    fn table(&mut self, node: &Node, group: &Node) -> Checked<Arc<Table>> {
        static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?-u:\b)row(?:\.([A-Za-z0-9_]+)|\[['"]([^'"]+)['"]\])"#).expect("valid")
        });
        let path = self.fixed(node, units::text).map(|name| self.tables.folder.join(name))?;
        if !path.exists() {
            let cause = format!("there is no file {}", path.display());
            return Err(node.error(cause, "give the path from the scenario's own folder"));
        }
        if !self.tables.loaded.contains_key(&path) {
            let mut wanted = Vec::new();
            group.each_scalar(&mut |text| {
                let found = COLUMN.captures_iter(text);
                wanted.extend(
                    found
                        .filter_map(|found| found.get(1).or(found.get(2)))
                        .map(|name| name.as_str()),
                );
            });
            self.tables.loaded.insert(path.clone(), Arc::new(Table::load(&path, &wanted)?));
        }
        let table = self.tables.loaded[&path].clone();
        self.names.define_rows(&table);
        Ok(table)
    }

    /// Finds every `save` and `set` first: in a loop, a value may be used above the step that saves it.
    fn declare_saved(&mut self, node: &Node) -> Checked<()> {
        const HOLD_STEPS: [&str; 7] =
            ["steps", "background", "pick", "reconnect", "write", "read", "goose"];
        let entries = match &node.shape {
            Shape::Scalar { .. } => return Ok(()),
            Shape::List(items) => {
                return items.iter().try_for_each(|item| self.declare_saved(item));
            }
            Shape::Map(entries) => entries,
        };
        for Entry { key, value, .. } in entries.iter() {
            if same_key(key, "save") || same_key(key, "set") {
                for saved in value.map("`save: { token: $.token }`")? {
                    params::check_name(&saved.key, saved.at)?;
                    let slot = self.group.saved.entry(saved.key.to_string());
                    let param = match self.names.define(&saved.key, Input::Saved(slot.index())) {
                        Some(Input::Constant(param)) => Some(param),
                        _ => None,
                    };
                    slot.or_insert(param);
                }
            } else if same_key(key, "actions") {
                value
                    .map("")
                    .unwrap_or_default()
                    .iter()
                    .try_for_each(|action| self.declare_saved(&action.value))?;
            } else if HOLD_STEPS.iter().any(|holder| same_key(key, holder)) {
                self.declare_saved(value)?;
            }
        }
        Ok(())
    }

    fn own_http_connections(&mut self, node: Option<&Node>) -> Checked<bool> {
        let Some(node) = node else { return Ok(false) };
        match self.fixed(node, units::text)? {
            choice if same_key(&choice, "per_user") => Ok(true),
            choice if same_key(&choice, "shared") => Ok(false),
            choice => Err(node.at.unknown("choice", &choice, ["shared", "per_user"])),
        }
    }

    fn reconnect(&mut self, node: &Node, steps: &Steps) -> Checked<Option<Reconnect>> {
        let fields = match node.scalar() {
            Some(_) if !node.is_null() && !self.fixed(node, units::flag)? => return Ok(None),
            Some(_) => Fields::none(node.at),
            None => Fields::of(node, RECONNECT_KEYS)?,
        };
        let connect = steps.iter().position(|step| matches!(step.action, Action::Connect(_)));
        let steps = match (fields.get("steps"), connect) {
            (Some(node), _) => self.detached(|compiler| compiler.steps(node))?,
            (None, Some(first)) => {
                let listens = |step: &crate::scenario::step::Step| {
                    matches!(
                        step.action,
                        Action::Listen(_) | Action::Subscribe(_) | Action::Watch(_)
                    )
                };
                let last = steps.iter().rposition(listens).unwrap_or(first).max(first);
                // These are still in force, or have been passed for good.
                let once = |action: &Action| {
                    matches!(
                        action,
                        Action::Barrier { .. }
                            | Action::Background(_)
                            | Action::React(_)
                            | Action::Mark(_)
                    )
                };
                steps[first..=last].iter().filter(|step| !once(&step.action)).cloned().collect()
            }
            (None, None) => {
                return Err(node.error(
                    "there is no `connect` step to repeat",
                    "add one, or give `reconnect` its own `steps`",
                ));
            }
        };
        Ok(Some(Reconnect {
            backoff_us: self.fixed_or(
                fields.get("backoff"),
                units::duration_range,
                (100_000, 5_000_000),
            )?,
            attempts: self.fixed_or(fields.get("attempts"), units::count, 20)?,
            steps,
        }))
    }
}
