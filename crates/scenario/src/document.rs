//! A scenario and the files that it includes, merged into one tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use chatstorm_support::suggest::nearest;

use super::error::{Checked, Position, ScenarioError};
use super::fields::{Fields, same_key};
use super::recipe::Given;
use super::template::words;
use super::yaml::{self, Entry, Node, Shape};
use super::{MAX_BYTES, Scenario, bundled, text_file};

/// The top-level keys of a scenario.
pub(crate) const KEYS: [&str; 24] = [
    "groups",
    "name",
    "about",
    "params",
    "target",
    "protocol",
    "variants",
    "gates",
    "stop_unless",
    "warmup",
    "headlines",
    "sweep",
    "drain",
    "max_lag",
    "scrape",
    "include",
    "actions",
    "headers",
    "setup",
    "teardown",
    "needs",
    "budgets",
    "over_budget",
    "reference",
];
/// What `include` and `--api` take from a file.
const BROUGHT: [&str; 5] = ["actions", "params", "headers", "protocol", "target"];
/// Where two files both have one of these, the entries are merged by name.
const MERGED: [&str; 5] = ["actions", "params", "headers", "headlines", "budgets"];
const MAX_FILES: usize = 64;

#[derive(Clone)]
pub(crate) struct File {
    pub label: String,
    text: String,
    /// The folder that its own paths are relative to.
    pub folder: PathBuf,
    /// None for the scenario itself, and for a bundled file.
    pub path: Option<PathBuf>,
}

/// The files that have been read. A [`Position`] has an index into them.
pub(crate) struct Document<'a> {
    pub files: Vec<File>,
    /// The index of the file that `--api` names. The files after it are those that it includes.
    pub api: Option<usize>,
    given: Option<&'a Given>,
    /// The files whose includes are being read, outermost first.
    open: Vec<PathBuf>,
}

impl<'a> Document<'a> {
    pub(crate) fn new(scenario: &Scenario, given: Option<&'a Given>) -> Self {
        let Scenario { label, text, folder, .. } = scenario.clone();
        let open = Vec::from_iter(Path::new(&label).canonicalize());
        Self { files: vec![File { label, text, folder, path: None }], api: None, given, open }
    }

    /// Names the file that an error is in, and quotes its line.
    pub(crate) fn locate(&self, error: ScenarioError) -> ScenarioError {
        let file = &self.files[usize::from(error.at().file)];
        error.in_file(&file.label, Some(&file.text))
    }

    /// Reads the scenario. On top of it goes the API file, or without one its own `reference`.
    pub(crate) fn read(&mut self, api: Option<&str>) -> Checked<Node> {
        let root = yaml::parse(&self.files[0].text)?;
        let own = self.with_includes(&root, &KEYS)?;
        let top = match (api, Fields::of(&root, &KEYS)?.get("reference")) {
            (Some(api), _) => {
                self.api = Some(self.files.len());
                self.included(api, Path::new(""), Position::default())?
            }
            (None, Some(section)) => self.with_includes(section, &KEYS[..KEYS.len() - 1])?,
            (None, None) => Vec::new(),
        };
        let mut entries = overlay(own, top)?;
        entries.retain(|entry| !same_key(&entry.key, "reference"));
        Ok(Node { at: root.at, shape: Shape::Map(entries.into()) })
    }

    /// Refuses a param of the API file that neither it nor any storm uses. That is most likely a
    /// misspelt budget, which would leave the default in force.
    pub(crate) fn refuse_unused_params(&self, top: Fields) -> Checked<()> {
        let storms = Vec::from_iter(bundled::bundled());
        let texts = self.files.iter().map(|it| &*it.text).chain(storms.iter().map(Scenario::text));
        let all = Vec::from_iter(texts.flat_map(words));
        let params = top.get("params").and_then(|node| node.map("").ok()).unwrap_or_default();
        let is_unused = |param: &&Entry| {
            self.api.is_some_and(|api| usize::from(param.at.file) >= api)
                && all.iter().filter(|word| **word == &*param.key).count() < 2
        };
        let Some(unused) = params.iter().find(is_unused) else { return Ok(()) };
        let budgets = BTreeSet::from_iter(all.iter().copied().filter(|it| it.starts_with("max_")));
        let mend = match nearest(&unused.key, budgets.into_iter().filter(|it| *it != &*unused.key))
        {
            Some(near) => format!("did you mean `{near}`?"),
            None => "remove it, or check its name against the storm's own params".to_owned(),
        };
        Err(unused
            .at
            .error(format!("no action and no storm uses the param `{}`", unused.key), mend))
    }

    /// The entries of a mapping, on top of those that its `include` brings.
    fn with_includes(&mut self, node: &Node, keys: &[&str]) -> Checked<Vec<Entry>> {
        let (fields, mut below) = (Fields::of(node, keys)?, Vec::new());
        for name in fields.get("include").map_or(&[][..], Node::one_or_many) {
            let text = name.scalar().filter(|it| !name.is_null() && !it.contains("{{"));
            let text = text.ok_or_else(|| {
                name.error("this is not the name of a file", "write it like `include: api.yaml`")
            })?;
            let folder = self.files[usize::from(name.at.file)].folder.clone();
            below = overlay(below, self.included(text, &folder, name.at)?)?;
        }
        let own = node.map("")?.iter().filter(|entry| !same_key(&entry.key, "include"));
        overlay(below, own.cloned().collect())
    }

    fn included(&mut self, name: &str, folder: &Path, at: Position) -> Checked<Vec<Entry>> {
        let file = self.load(name, folder, at)?;
        let identity = file.path.as_ref().map(|it| it.canonicalize().unwrap_or(it.clone()));
        if identity.as_ref().is_some_and(|it| self.open.contains(it)) {
            return Err(at.error(format!("{name} includes itself"), "remove this `include`"));
        }
        if self.files.len() == MAX_FILES {
            return Err(at.error(format!("over {MAX_FILES} files are included"), "merge some"));
        }
        let index = self.files.len();
        self.files.push(file);
        let root = yaml::parse_file(&self.files[index].text, index as u16)?;
        let is_brought = |entry: &Entry| BROUGHT.iter().any(|key| same_key(&entry.key, key));
        let is_harmless =
            |it: &Entry| ["include", "name", "about"].iter().any(|key| same_key(&it.key, key));
        // Another scenario may be included for its actions, but in a file that exists only to be
        // included, any other key would silently do nothing.
        if Fields::of(&root, &KEYS)?.get("groups").is_none()
            && let Some(idle) = root.map("")?.iter().find(|it| !is_brought(it) && !is_harmless(it))
        {
            return Err(idle.at.error(
                format!("`{}` has no effect in an included file", idle.key),
                format!("move it to the scenario; this file gives only {}", BROUGHT.join(", ")),
            ));
        }
        let depth = self.open.len();
        self.open.extend(identity);
        let mut entries = self.with_includes(&root, &KEYS)?;
        self.open.truncate(depth);
        entries.retain(is_brought);
        Ok(entries)
    }

    /// Reads the file of that name if there is one, and otherwise a bundled API file.
    fn load(&self, name: &str, folder: &Path, at: Position) -> Checked<File> {
        let path = folder.join(name);
        let given = self.given.and_then(|given| given.files.get(&path)).cloned();
        // A bundled scenario has no folder, so a file in the current one must not change it.
        let is_on_disk = self.given.is_none() && path.exists() && !path.is_dir();
        let is_bundled_name = path.extension().is_none() && !name.contains('/');
        if given.is_none() && is_bundled_name && (at.line > 0 || !is_on_disk) {
            let found = bundled::apis().find(|(known, _)| *known == name);
            match found {
                Some((_, text)) => {
                    let (label, text) = (name.to_owned(), text.to_owned());
                    return Ok(File { label, text, folder: PathBuf::new(), path: None });
                }
                None if is_on_disk => {}
                None => return Err(at.unknown("API file", name, bundled::apis().map(|it| it.0))),
            }
        }
        let label = path.display().to_string();
        let text = match given {
            Some(text) => text,
            None if is_on_disk || at.line == 0 => text_file::read(&path, MAX_BYTES)?,
            None => {
                let mend = "give the path from the folder of the file that includes it";
                return Err(at.error(format!("there is no file {label}"), mend));
            }
        };
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        Ok(File { label, text, folder, path: Some(path) })
    }
}

/// Puts the entries of `top` over those of `below`.
fn overlay(mut below: Vec<Entry>, top: Vec<Entry>) -> Checked<Vec<Entry>> {
    for entry in top {
        let is = |key: &str| same_key(&entry.key, key);
        let Some(old) = below.iter_mut().find(|old| is(&old.key)) else {
            below.push(entry);
            continue;
        };
        let shape = if MERGED.into_iter().any(is) {
            let example = format!("`{}: {{ name: … }}`", entry.key);
            let mut merged = old.value.map(&example)?.to_vec();
            for new in entry.value.map(&example)? {
                let is_same = |it: &&mut Entry| {
                    it.key == new.key || is("headers") && it.key.eq_ignore_ascii_case(&new.key)
                };
                match merged.iter_mut().find(is_same) {
                    Some(same) => *same = new.clone(),
                    None => merged.push(new.clone()),
                }
            }
            Shape::Map(if is("params") { in_order_of_use(merged) } else { merged }.into())
        } else if is("gates") {
            let gates = [&old.value, &entry.value].into_iter().filter(|it| !it.is_null());
            Shape::List(gates.flat_map(Node::one_or_many).cloned().collect())
        } else {
            entry.value.shape.clone()
        };
        *old = Entry { value: Node { at: entry.value.at, shape }, ..entry };
    }
    Ok(below)
}

/// A param may use only those above it, and one that replaces another takes its place. So this
/// moves each param below those that it uses.
fn in_order_of_use(mut pending: Vec<Entry>) -> Vec<Entry> {
    let mut ordered = Vec::new();
    while !pending.is_empty() {
        let is_ready = |param: &Entry| {
            let mut is_ready = true;
            param.value.each_scalar(&mut |text| {
                let is_pending =
                    |word| word != &*param.key && pending.iter().any(|it| &*it.key == word);
                is_ready &= !text.contains("{{") || !words(text).any(is_pending);
            });
            is_ready
        };
        ordered.push(pending.remove(pending.iter().position(is_ready).unwrap_or(0)));
    }
    ordered
}
