//! The folder that a run's files go into.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use chatstorm_core::result::{Results, write_atomically};
use chatstorm_report as report;

type Render = fn(&Results) -> String;

const REPORTS: [(&str, Render); 6] = [
    (SUMMARY, report::markdown),
    ("junit.xml", report::junit),
    ("latency.csv", report::latency_csv),
    ("timeline.csv", report::timeline_csv),
    ("latency.hlog", report::interval_log),
    (PAGE, report::html),
];

const RESULT: &str = "result.json";
const SUMMARY: &str = "summary.md";
const PAGE: &str = "report.html";

pub struct Output {
    folder: PathBuf,
}

impl Output {
    /// Creates the folder and tests that it is writable, so that a finished run is not lost because
    /// its files cannot be written.
    pub fn at(folder: &Path) -> Result<Self> {
        let probe = || {
            std::fs::create_dir_all(folder)?;
            std::io::Write::write_all(&mut tempfile::tempfile_in(folder)?, &[0; 4096])
        };
        probe().with_context(|| {
            format!("cannot write to {}; choose another folder with --out", folder.display())
        })?;
        Ok(Self { folder: folder.to_owned() })
    }

    /// A new folder under `reports/`, named for the scenario and the time.
    pub fn fresh(scenario: &str) -> Result<Self> {
        let name: String = scenario
            .chars()
            .take(40)
            .map(|letter| if letter.is_alphanumeric() { letter } else { '-' })
            .collect();
        let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let stem =
            format!("reports/{name}-{}", time.replace(['-', ':', 'Z'], "").replace('T', "-"));
        let _ = std::fs::create_dir_all("reports");
        let names = (1..).map(|nth| if nth == 1 { stem.clone() } else { format!("{stem}-{nth}") });
        let is_ours = |name: &String| {
            !std::fs::create_dir(name)
                .is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists)
        };
        Self::at(Path::new(&names.into_iter().find(is_ours).expect("the names never end")))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        write_atomically(&path, text)
            .with_context(|| format!("cannot write {}; make room, or use --out", path.display()))?;
        Ok(path)
    }

    /// Whether writing a result into `folder` would replace `stored`, which is a result file or the
    /// folder that holds one.
    pub fn would_replace(folder: &Path, stored: &Path) -> bool {
        let stored = if stored.is_dir() { stored.join(RESULT) } else { stored.to_owned() };
        let [ours, theirs] = [folder.join(RESULT), stored].map(|path| path.canonicalize().ok());
        ours.is_some() && ours == theirs
    }

    /// Removes an earlier run's files. Otherwise, if this run is killed, the old verdict could be
    /// mistaken for its own.
    pub fn clear(&self) {
        let _ = std::fs::remove_file(self.folder.join(RESULT));
        self.clear_reports();
    }

    fn clear_reports(&self) {
        REPORTS.iter().for_each(|(name, _)| _ = std::fs::remove_file(self.folder.join(name)));
    }

    /// Returns the path of the HTML report.
    pub fn write_all(&self, results: &Results) -> Result<PathBuf> {
        let mut last = self.write(RESULT, &results.to_json())?;
        // Remove old reports first, so that a full disk cannot leave one beside the new result.
        self.clear_reports();
        for (name, render) in REPORTS {
            last = self.write(name, &render(results))?;
        }
        Ok(last)
    }

    /// A folder within this one, for one storm of a checkup.
    pub fn inside(&self, name: &str) -> Result<Self> {
        Self::at(&self.folder.join(name))
    }

    /// Removes an earlier run's files from a folder within this one, and then the folder if it has
    /// nothing else.
    pub fn clear_inside(&self, name: &str) {
        let inner = Self { folder: self.folder.join(name) };
        inner.clear();
        inner.abandon();
    }

    /// Returns the path of the HTML report.
    pub fn write_scorecard(&self, scorecard: &report::Scorecard) -> Result<PathBuf> {
        self.write(SUMMARY, &scorecard.markdown())?;
        self.write(PAGE, &scorecard.html())
    }

    /// Removes the folder if nothing was put in it.
    pub fn abandon(self) {
        let _ = std::fs::remove_dir(self.folder);
    }
}
