use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::say;
use crate::report;
use crate::result::Results;
use crate::run::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Stored result.json files, or the folders that hold them
    #[arg(required = true, value_name = "RESULT.json")]
    results: Vec<PathBuf>,
    /// Where to write; by default, beside each result
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn main(args: Args) -> Result<u8> {
    let load = |path: &PathBuf| {
        let file = if path.is_dir() { path.join("result.json") } else { path.clone() };
        let results =
            Results::load(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok((file, results))
    };
    let loaded = args.results.iter().map(load).collect::<Result<Vec<_>>>()?;
    let mut written: Vec<&Path> = Vec::new();
    for (file, results) in &loaded {
        let beside =
            file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let folder = args.out.as_deref().unwrap_or(beside);
        let name = match written.iter().filter(|earlier| **earlier == folder).count() {
            0 => "report.html".to_owned(),
            earlier => format!("report-{}.html", earlier + 1),
        };
        written.push(folder);
        say(&Output::at(folder)?.write(&name, &report::html(results))?.display().to_string());
    }
    Ok(0)
}
