//! The settings of the `sync` service.

use std::time::Duration;

use anyhow::{Result, ensure};
use url::Url;

use super::fixture::Dataset;
use crate::settings::Settings;

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Aggregated,
    Batch,
    Cdc,
}

const DESIGNS: [(&str, Choice); 3] =
    [("aggregated", Choice::Aggregated), ("batch", Choice::Batch), ("cdc", Choice::Cdc)];
const INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(86_400);

pub struct Config {
    pub design: Choice,
    pub dataset: Dataset,
    pub index_starts_full: bool,
    pub builders: usize,
    pub partitions: usize,
    pub scan_every: Duration,
    pub merge_window: Duration,
    pub refresh_every: Duration,
    pub restart_after: Duration,
    pub mariadb: Option<Url>,
    pub kafka: Option<Url>,
}

impl Config {
    pub fn read(settings: &mut Settings) -> Result<Self> {
        let mut dataset = Dataset::described();
        dataset.restaurants =
            settings.number("restaurants", dataset.restaurants, 1..=10_000_000)?;
        dataset.top_reviews = settings.number("top_reviews", dataset.top_reviews, 0..=1_000_000)?;
        let config = Self {
            design: settings.choice("design", &DESIGNS)?,
            index_starts_full: settings.choice("index", &[("full", true), ("empty", false)])?,
            builders: settings.number("builders", 2, 1..=256)?,
            partitions: settings.number("partitions", 4, 1..=256)?,
            scan_every: interval(settings, "scan_every", 3000)?,
            merge_window: interval(settings, "merge_window", 250)?,
            refresh_every: interval(settings, "refresh_every", 250)?,
            restart_after: interval(settings, "restart_after", 1000)?,
            mariadb: settings.url("mariadb", &["mysql"])?,
            kafka: settings.url("kafka", &["kafka"])?,
            dataset,
        };
        let Self { builders, partitions, .. } = config;
        ensure!(
            config.design != Choice::Aggregated || builders <= partitions,
            "{builders} builders cannot share {partitions} partitions, as each has one builder; \
             raise `partitions`"
        );
        let has_login = |url: &Url| !url.username().is_empty() || url.password().is_some();
        ensure!(
            !config.kafka.as_ref().is_some_and(has_login),
            "the setting `kafka` takes no login"
        );
        Ok(config)
    }
}

fn interval(settings: &mut Settings, key: &'static str, default_ms: u64) -> Result<Duration> {
    let interval = settings.duration(key, Duration::from_millis(default_ms))?;
    ensure!(INTERVALS.contains(&interval), "the setting `{key}` must be from 1ms to 24h");
    Ok(interval)
}
