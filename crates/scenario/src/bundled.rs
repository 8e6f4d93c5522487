//! The scenarios that ship inside the binary.

use std::sync::OnceLock;

use include_dir::{Dir, include_dir};

use super::Scenario;

static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

static OWN: OnceLock<Scenario> = OnceLock::new();

/// Adds the scenario of a program that is built on this library. It is listed before chatstorm's
/// own.
pub fn bundle(name: &str, text: String) {
    OWN.get_or_init(|| Scenario::from_text(name, text));
}

/// The storms that run against any server through an API file, in the order of a checkup.
pub const STORMS: [&str; 6] =
    ["all-hands", "poll-burst", "giant-like", "morning-storm", "catch-up", "room-churn"];

/// The name and the text of each YAML file in a folder.
fn files(folder: &'static Dir) -> impl Iterator<Item = (&'static str, &'static str)> {
    folder.files().filter_map(|file| {
        Some((file.path().file_name()?.to_str()?.strip_suffix(".yaml")?, file.contents_utf8()?))
    })
}

/// The name and the text of each bundled API file.
pub fn apis() -> impl Iterator<Item = (&'static str, &'static str)> {
    files(FOLDER.get_dir("api").expect("it is bundled"))
}

/// The scenario that calls each action of an API file once.
pub(crate) fn each_action() -> Scenario {
    Scenario::from_text("each-action", include_str!("each-action.yaml"))
}

pub fn bundled() -> impl Iterator<Item = Scenario> {
    let ours = files(&FOLDER).map(|(name, text)| Scenario::from_text(name, text));
    OWN.get().cloned().into_iter().chain(ours)
}
