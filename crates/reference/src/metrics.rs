//! `/metrics` for Prometheus: the process's CPU, memory and event-loop lag, and a service's own.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::{SysconfVar, sysconf};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep_until};

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const LAG_TICK: Duration = Duration::from_millis(10);
/// How long a lag sample is kept. This is longer than a scrape interval, so that no stall is missed
/// between two scrapes.
const LAG_WINDOW: Duration = Duration::from_secs(1);

/// Serves `registry` at `/metrics`, with the process's own figures added.
pub fn router(mut registry: Registry, lag: LoopLag) -> Router {
    registry.register_collector(Box::new(Process { lag }));
    let registry = Arc::new(registry);
    let scrape = async move || {
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("writing to a string cannot fail");
        ([(CONTENT_TYPE, OPEN_METRICS)], page)
    };
    Router::new().route("/metrics", get(scrape))
}

/// Recent samples of how late the watched event loops fired their timers.
#[derive(Clone, Debug, Default)]
pub struct LoopLag(Arc<Mutex<VecDeque<(Instant, Duration)>>>);

impl LoopLag {
    /// Starts sampling the current runtime.
    pub fn watch(&self) -> Self {
        let samples = self.0.clone();
        tokio::spawn(async move {
            loop {
                let due = Instant::now() + LAG_TICK;
                sleep_until(due).await;
                let now = Instant::now();
                let mut samples = samples.lock().unwrap();
                while samples.pop_front_if(|(at, _)| now - *at > LAG_WINDOW).is_some() {}
                samples.push_back((now, now - due));
            }
        });
        self.clone()
    }

    fn worst(&self) -> Duration {
        self.0.lock().unwrap().iter().map(|(_, lag)| *lag).max().unwrap_or_default()
    }
}

#[derive(Debug)]
struct Process {
    lag: LoopLag,
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut put = |name: &str, help: &str, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        if let Some(seconds) = cpu_seconds() {
            put("process_cpu_seconds", "User and system CPU time.", &ConstCounter::new(seconds))?;
        }
        if let Some(bytes) = resident_bytes() {
            put("process_resident_memory_bytes", "Resident memory.", &ConstGauge::new(bytes))?;
        }
        let lag = ConstGauge::new(self.lag.worst().as_secs_f64());
        put("event_loop_lag_seconds", "The latest that a timer fired in the last second.", &lag)
    }
}

fn cpu_seconds() -> Option<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF).ok()?;
    Some((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// None where there is no `/proc`.
fn resident_bytes() -> Option<i64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: i64 = statm.split(' ').nth(1)?.parse().ok()?;
    Some(pages * sysconf(SysconfVar::PAGE_SIZE).ok()??)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_blocked_loop_shows_as_lag() {
        let lag = LoopLag::default().watch();
        tokio::task::yield_now().await;
        std::thread::sleep(LAG_TICK + Duration::from_millis(50));
        while lag.worst().is_zero() {
            tokio::task::yield_now().await;
        }
        assert!(lag.worst() >= Duration::from_millis(50));
    }
}
