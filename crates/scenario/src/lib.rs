//! From a scenario file to checked plans. Nothing here touches the network.

mod bundled;
mod choices;
mod compile;
pub mod data;
mod document;
mod error;
mod estimate;
mod fields;
mod import;
mod needs;
mod params;
pub mod plan;
mod portable;
mod recipe;
mod schema;
pub mod shorten;
pub mod step;
mod suite;
pub mod template;
mod text_file;
pub mod units;
mod value;
pub mod yaml;

use std::path::{Path, PathBuf};

pub use bundled::{STORMS, apis, bundle, bundled};
pub use choices::Choices;
use document::Document;
use error::Checked;
pub use error::{Position, ScenarioError};
use fields::Fields;
pub use import::import;
pub use plan::Plan;
pub use portable::Portable;
pub use schema::schema;
pub use suite::{Stage, Suite};

/// The kind of a stamp that does not name one.
pub const DELIVERY: &str = "delivery";
const MAX_BYTES: u64 = 16 << 20;

/// A scenario's text, before params are applied.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Scenario {
    /// The scenario's name in errors: its path, or its bundled name.
    label: String,
    text: String,
    /// The folder that the paths of its data files are relative to.
    folder: PathBuf,
    /// The API file that it runs against: a path, or a bundled name.
    api: Option<String>,
}

impl Scenario {
    /// Opens the file of that name if there is one, and otherwise a bundled scenario.
    pub fn open(path_or_name: &str) -> Checked<Self> {
        let path = Path::new(path_or_name);
        let is_file = path.exists() && !path.is_dir();
        if !is_file && path.extension().is_none() && !path_or_name.contains('/') {
            return Self::bundled(path_or_name);
        }
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        Ok(Self { folder, ..Self::from_text(path_or_name, text_file::read(path, MAX_BYTES)?) })
    }

    pub fn bundled(name: &str) -> Checked<Self> {
        bundled().find(|scenario| scenario.label == name).ok_or_else(|| {
            let names: Vec<String> = bundled().map(|scenario| scenario.label).collect();
            let known = names.iter().map(String::as_str);
            Position::default().unknown("scenario", name, known).in_file(name, None)
        })
    }

    pub fn from_text(label: &str, text: impl Into<String>) -> Self {
        Self { label: label.to_owned(), text: text.into(), ..Self::default() }
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// Returns None for a bundled scenario.
    pub fn path(&self) -> Option<&Path> {
        Some(Path::new(&self.label)).filter(|path| path.is_file())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// A scenario that calls each action of an API file once.
    pub fn each_action(api: &str) -> Checked<Self> {
        bundled::each_action().with_api(api)
    }

    /// Aims the scenario at the server that an API file describes, in place of its `reference`.
    pub fn with_api(self, api: &str) -> Checked<Self> {
        let scenario = Self { api: Some(api.to_owned()), ..self };
        scenario.read(None, |top, document| document.refuse_unused_params(top))?;
        Ok(scenario)
    }

    /// Whether the file has actions and no groups, and so is no scenario by itself.
    pub fn is_api(&self) -> bool {
        let has_only_actions =
            |top: Fields| top.get("actions").is_some() && top.get("groups").is_none();
        yaml::parse(&self.text)
            .is_ok_and(|root| Fields::of(&root, &document::KEYS).is_ok_and(has_only_actions))
    }

    /// The actions that it `needs`, and that no file defines.
    pub fn missing_actions(&self) -> Checked<Vec<String>> {
        self.read(None, |top, _| needs::missing(top))
    }

    /// Whether it has the param and uses it. An API file brings its params to every storm, even
    /// those that it sets for just one.
    pub fn has_param(&self, name: &str) -> bool {
        let has =
            |top: Fields| Some(top.get("params")?.map("").ok()?.iter().any(|it| &*it.key == name));
        let uses = |top: Fields| suite::usage::words_used(top, true).contains(name);
        self.read(None, |top, _| Ok(has(top) == Some(true) && uses(top))).unwrap_or(false)
    }

    pub fn about(&self) -> Checked<String> {
        self.read(None, |top, _| Ok(suite::describe(top, &self.label).1))
    }

    /// Checks the whole scenario, and makes a plan for each run that the choices ask for.
    pub fn plan(&self, choices: &Choices) -> Checked<Suite> {
        self.read(choices.given.as_deref(), |top, document| {
            suite::plan(top, document, self, choices)
        })
    }

    fn read<T>(
        &self,
        given: Option<&recipe::Given>,
        from_tree: impl FnOnce(Fields, &Document) -> Checked<T>,
    ) -> Checked<T> {
        let mut document = Document::new(self, given);
        let root = document.read(self.api.as_deref());
        let outcome =
            root.and_then(|root| from_tree(Fields::of(&root, &document::KEYS)?, &document));
        outcome.map_err(|error| document.locate(error))
    }
}

#[cfg(test)]
mod tests;
