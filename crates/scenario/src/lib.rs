//! From a scenario file to checked plans. Nothing here touches the network.

mod bundled;
mod choices;
mod compile;
pub mod data;
mod error;
mod estimate;
mod fields;
mod import;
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

pub use bundled::{bundle, bundled};
pub use choices::Choices;
pub use error::ScenarioError;
use error::{Checked, Position};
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
        Self { label: label.to_owned(), text: text.into(), folder: PathBuf::new() }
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

    pub fn about(&self) -> Checked<String> {
        self.read(|root| Ok(suite::describe(root, &self.label)?.1))
    }

    /// Checks the whole scenario, and makes a plan for each run that the choices ask for.
    pub fn plan(&self, choices: &Choices) -> Checked<Suite> {
        self.read(|root| suite::plan(root, self, choices))
    }

    fn read<T>(&self, from_tree: impl FnOnce(&yaml::Node) -> Checked<T>) -> Checked<T> {
        let outcome = yaml::parse(&self.text).and_then(|root| from_tree(&root));
        outcome.map_err(|error| error.in_file(&self.label, Some(&self.text)))
    }
}

#[cfg(test)]
mod tests;
