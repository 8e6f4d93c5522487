//! Where a new scenario is written.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{say, tell};

#[derive(clap::Args)]
pub struct Destination {
    /// The file to write, or - for stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Destination {
    pub const STDOUT: &str = "-";

    pub fn write(&self, scenario: &str, default: &str) -> Result<()> {
        let path = self.out.as_deref().unwrap_or(Path::new(default));
        if path == Self::STDOUT {
            say(scenario.trim_end());
            return Ok(());
        }
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).create_new(!self.force);
        let (file, path) = (options.open(path), path.display());
        if file.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            bail!("{path} exists; choose another name with --out, or replace it with --force");
        }
        file.and_then(|mut file| file.write_all(scenario.as_bytes()))
            .with_context(|| format!("cannot write {path}"))?;
        tell(&format!("Wrote {path}. Try it with `chatstorm debug {path}`."));
        Ok(())
    }
}
