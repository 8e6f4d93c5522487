//! `chatstorm report`: writes the HTML reports of stored results, and their trend.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::say;
use chatstorm_core::result::Results;
use chatstorm_report as report;
use chatstorm_run::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Stored result.json files, or the folders that hold them; several also give trend.html
    #[arg(required = true, value_name = "RESULT.json")]
    results: Vec<PathBuf>,
    /// Where to write; by default, beside each result, and the trend beside the last
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Reads a result from a file, or from `result.json` in a folder. Also returns the folder that
/// holds it.
pub fn load(path: &Path) -> Result<(PathBuf, Results)> {
    let file = if path.is_dir() { path.join("result.json") } else { path.to_owned() };
    let results =
        Results::load(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    Ok((folder.unwrap_or(Path::new(".")).to_owned(), results))
}

pub fn main(args: Args) -> Result<u8> {
    let loaded = args.results.iter().map(|path| load(path)).collect::<Result<Vec<_>>>()?;
    let write = |folder: &Path, name: &str, page: String| {
        Output::at(folder)?.write(name, &page).map(|path| say(&path.display().to_string()))
    };
    let mut written: Vec<&Path> = Vec::new();
    for (beside, results) in &loaded {
        let folder = args.out.as_deref().unwrap_or(beside);
        let name = match written.iter().filter(|earlier| **earlier == folder).count() {
            0 => "report.html".to_owned(),
            earlier => format!("report-{}.html", earlier + 1),
        };
        written.push(folder);
        write(folder, &name, report::html(results))?;
    }
    if let [_, .., last] = written[..] {
        let names = args.results.iter().map(|path| path.display().to_string());
        let all: Vec<_> = names.zip(loaded.iter().map(|(_, results)| results)).collect();
        write(last, "trend.html", report::trend(&all))?;
    }
    Ok(0)
}
