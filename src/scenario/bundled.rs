//! The scenarios that ship inside the binary.

use include_dir::{Dir, include_dir};

use super::Scenario;

static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

pub fn bundled() -> impl Iterator<Item = Scenario> {
    FOLDER.files().filter_map(|file| {
        let name = file.path().to_str()?.strip_suffix(".yaml")?;
        Some(Scenario::from_text(name, file.contents_utf8()?))
    })
}
