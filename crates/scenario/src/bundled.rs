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

pub fn bundled() -> impl Iterator<Item = Scenario> {
    let ours = FOLDER.files().filter_map(|file| {
        let name = file.path().to_str()?.strip_suffix(".yaml")?;
        Some(Scenario::from_text(name, file.contents_utf8()?))
    });
    OWN.get().cloned().into_iter().chain(ours)
}
