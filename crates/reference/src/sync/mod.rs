//! `sync`: keeps a search index of restaurants in step with their database.
//!
//! ```text
//! batch:       database ─ scan ──────────────────────────────────────────► builder  ─► index
//! cdc:         database ─ changes ─► topic per table ────────────────────► builder  ─► index
//! aggregated:  database ─ changes ─► topic per table ─► keyed partitions ─► builders ─► index
//! ```

mod aggregated;
mod api;
mod audit;
mod batch;
mod builder;
mod cdc;
mod changes;
mod config;
mod database;
mod document;
mod editor;
mod fixture;
mod index;
mod log;
mod metrics;
mod tables;
mod threads;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::{Handle, Runtime};

use self::changes::{Commits, Feed};
use self::config::Choice;
pub use self::config::Config;
use self::database::Database;
use self::editor::Editor;
use self::index::Index;
use self::log::{Kafka, Log};
use self::metrics::Metrics;
use self::threads::Threads;
use super::Service;
use super::host::Host;
use super::mariadb::empty_database;
use super::metrics::LoopLag;

/// A way of getting changes into the index. Both methods return once the index has been given every
/// document.
trait Design: Send + Sync {
    /// Waits until the writes made so far have reached the index, without making that happen
    /// sooner.
    fn catch_up(&self) -> Result<()>;
    fn reindex(&self) -> Result<()>;
}

/// The components that every design uses.
pub struct Parts {
    database: Database,
    commits: Commits,
    index: Index,
    threads: Threads,
    metrics: Metrics,
}

struct Pipeline {
    parts: Arc<Parts>,
    editor: Arc<Editor>,
    design: Arc<dyn Design>,
}

impl Service for Config {
    fn run(self: Box<Self>, host: Host) -> Result<()> {
        let (runtime, scratch) = (Runtime::new()?, tempfile::tempdir()?);
        let pipeline = Pipeline::start(&self, scratch.path(), runtime.handle())?;
        let registry = pipeline.parts.metrics.registry();
        let served = runtime.block_on(async {
            let scraped = super::metrics::router(registry, LoopLag::default().watch());
            host.serve(api::router(pipeline).merge(scraped)).await
        });
        // Shut down without waiting for requests, since one may be waiting for a whole re-index.
        runtime.shutdown_background();
        served
    }
}

impl Pipeline {
    fn start(config: &Config, scratch: &Path, runtime: &Handle) -> Result<Self> {
        let log = match &config.kafka {
            Some(url) => Log::Kafka(Kafka::connect(url, runtime.clone())?),
            None => Log::Memory,
        };
        let metrics = Metrics::default();
        let parts = Arc::new(Parts {
            database: fill_database(config, scratch, runtime)?,
            commits: Commits::default(),
            index: Index::new()?,
            threads: Threads::new(
                config.restart_after,
                metrics.kills.clone(),
                metrics.failures.clone(),
            ),
            metrics,
        });
        if config.index_starts_full {
            builder::build_everything(&parts)?;
        }
        let (shared, pause) = (parts.clone(), config.refresh_every);
        parts.threads.keep_running("refresh", move || {
            loop {
                std::thread::sleep(pause);
                shared.index.refresh()?;
            }
        })?;

        let editor = Arc::new(Editor::new(parts.clone()));
        let feed = || Feed::start(&parts, &editor, &log);
        let design: Arc<dyn Design> = match config.design {
            Choice::Batch => batch::Batch::start(&parts, config.scan_every)?,
            Choice::Cdc => cdc::Cdc::start(&parts, feed()?)?,
            Choice::Aggregated => {
                let keyed = log.topic("keyed", config.partitions, &parts.metrics)?;
                aggregated::Aggregated::start(
                    &parts,
                    feed()?,
                    keyed,
                    config.builders,
                    config.merge_window,
                )?
            }
        };
        Ok(Self { parts, editor, design })
    }
}

fn fill_database(config: &Config, scratch: &Path, runtime: &Handle) -> Result<Database> {
    let Some(url) = &config.mariadb else {
        config.dataset.copy_sqlite(scratch)?;
        return Ok(Database::Sqlite(scratch.join(fixture::SQLITE_FILE)));
    };
    let options = runtime.block_on(empty_database(url, "chatstorm_sync"))?;
    let database = Database::MariaDb { options, runtime: runtime.clone() };
    config.dataset.load(&mut database.connect()?)?;
    Ok(database)
}
