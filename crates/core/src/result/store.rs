//! Reading and writing stored results.

use std::io::{self, Write};
use std::path::Path;

use serde::Deserialize;

use super::{FORMAT, Results};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a result.json that chatstorm wrote")]
    Damaged(#[from] serde_json::Error),
    #[error("it has format {0}, and this chatstorm reads format {FORMAT}; upgrade chatstorm")]
    Newer(u32),
}

impl Results {
    pub fn load(path: &Path) -> Result<Results, LoadError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let bytes = std::fs::read(path)?;
        // PowerShell saves UTF-16, or UTF-8 with a byte-order mark.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        match serde_json::from_str::<Header>(&text)?.format {
            newer if newer > FORMAT => Err(LoadError::Newer(newer)),
            _ => Ok(serde_json::from_str(&text)?),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }
}

/// Writes a temporary file and renames it, so that a reader never sees a partly written result.
pub fn write_atomically(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file =
        tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
