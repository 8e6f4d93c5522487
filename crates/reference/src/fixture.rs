//! Data sets that are generated once from their description, and kept in the user's cache.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// `$CHATSTORM_CACHE`, or `chatstorm` in the user's cache folder.
pub fn cache_folder() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os("CHATSTORM_CACHE").filter(|folder| !folder.is_empty()) {
        return Ok(folder.into());
    }
    let home = etcetera::choose_base_strategy().context("no home folder; set CHATSTORM_CACHE")?;
    Ok(home.cache_dir().join("chatstorm"))
}

/// Returns the folder that `generate` filled for this `description`, now or in an earlier run.
/// Treat it as read-only. The description is the cache key, so it must cover everything that shapes
/// the data, including the generator's source.
pub fn cached(
    name: &str,
    description: &impl Hash,
    generate: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    cached_in(&cache_folder()?.join("fixtures"), name, description, generate)
}

fn cached_in(
    cache: &Path,
    name: &str,
    description: &impl Hash,
    generate: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    description.hash(&mut hasher);
    let folder = cache.join(format!("{name}-{:016x}", hasher.finish()));
    if folder.is_dir() {
        return Ok(folder);
    }
    let lock = fs::create_dir_all(cache)
        .and_then(|()| File::create(folder.with_extension("lock")))
        .with_context(|| format!("cannot write to {}; set CHATSTORM_CACHE", cache.display()))?;
    lock.lock()?;
    if !folder.is_dir() {
        // Generate under a temporary name, so that a killed run cannot leave half a data set in the
        // cache.
        let partial = folder.with_extension("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        generate(&partial).with_context(|| format!("cannot generate the {name} fixture"))?;
        fs::rename(&partial, &folder)?;
    }
    Ok(folder)
}

/// Copies the files of a cached folder to where a run may change them.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        fs::copy(entry.path(), to.join(entry.file_name()))
            .with_context(|| format!("cannot copy the fixture to {}", to.display()))?;
    }
    Ok(())
}

/// A progress bar on stderr, shown only if that is a terminal. It clears itself when dropped.
pub fn progress(doing: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {eta}");
    ProgressBar::new(steps)
        .with_style(style.expect("the template is valid"))
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn concurrent_starts_generate_each_description_once() {
        let cache = tempfile::tempdir().unwrap();
        let generated = AtomicUsize::new(0);
        let start = |seed: u8| {
            let folder = cached_in(cache.path(), "test", &seed, |folder| {
                generated.fetch_add(1, Ordering::Relaxed);
                Ok(fs::write(folder.join("data"), [seed])?)
            });
            assert_eq!(fs::read(folder.unwrap().join("data")).unwrap(), [seed]);
        };
        std::thread::scope(|scope| {
            for thread in 0..8 {
                scope.spawn(move || start(thread % 2));
            }
        });
        assert_eq!(generated.into_inner(), 2);
    }

    #[test]
    fn what_a_failed_generation_left_is_not_kept() {
        let cache = tempfile::tempdir().unwrap();
        let failed = cached_in(cache.path(), "test", &1, |folder| {
            fs::write(folder.join("half"), "")?;
            anyhow::bail!("the disk is full")
        });
        assert!(failed.is_err());
        let folder = cached_in(cache.path(), "test", &1, |_| Ok(())).unwrap();
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
    }
}
