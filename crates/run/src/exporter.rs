//! The figures so far, for Prometheus to scrape while the load runs.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use indexmap::IndexMap;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use chatstorm_core::result::{
    Delivery, Distribution, ErrorKind, Figures, Metric, Reconnects, Run, Traffic,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(10);
/// The previous run is shown beside the current one, so that Prometheus can scrape its final
/// figures.
const RUNS_SHOWN: usize = 2;

struct Live {
    lane: u8,
    run: Run,
    users: u64,
}

const USERS: Metric = Metric::gauge("users", "Users running or connected");
const ERRORS: Metric = Metric::counter("errors", "Failed steps");

type Label = Option<(&'static str, String)>;

/// Every metric but the latencies, each once, in the order of the page.
fn metrics() -> impl Iterator<Item = Metric> {
    fn of<Of: Figures>() -> impl Iterator<Item = Metric> {
        Of::FIELDS.iter().filter_map(|field| field.metric)
    }
    let mut of_run = Vec::from_iter(of::<Traffic>().chain(of::<Reconnects>()));
    of_run.sort_by_key(|metric| metric.label.is_some());
    let all = [USERS].into_iter().chain(of_run).chain([ERRORS]).chain(of::<Delivery>());
    IndexMap::<_, _>::from_iter(all.map(|metric| (metric.name, metric))).into_values()
}

impl Live {
    /// The run's values of the metric with this name, by label.
    fn values(&self, name: &str) -> IndexMap<Label, u64> {
        let (run, mut values) = (&self.run, IndexMap::new());
        if name == USERS.name {
            values.insert(None, self.users);
        } else if name == ERRORS.name {
            for kind in ErrorKind::ALL {
                values.insert(Some(("kind", kind.to_string())), run.errors.of_kind(kind));
            }
        }
        add_fields(&mut values, name, None, &run.traffic);
        add_fields(&mut values, name, None, &run.reconnects);
        for (kind, audit) in run.audits() {
            add_fields(&mut values, name, Some(kind), audit);
        }
        values
    }
}

/// Adds the fields of `counts` that are exported as the metric `name`. The counts of an audit are
/// labelled with their `kind` of stamp.
fn add_fields<Of: Figures>(
    values: &mut IndexMap<Label, u64>,
    name: &str,
    kind: Option<&str>,
    counts: &Of,
) {
    for field in Of::FIELDS {
        let Some(metric) = field.metric.filter(|metric| metric.name == name) else { continue };
        let label = kind.map(|kind| ("kind", kind)).or(metric.label);
        let label = label.map(|(label, value)| (label, value.to_owned()));
        *values.entry(label).or_default() += field.count(counts);
    }
}

#[derive(Clone, Default)]
pub struct Exporter {
    /// The latest figures of each run, keyed by the run's label.
    runs: Arc<Mutex<IndexMap<String, Live>>>,
    /// Runs in one lane follow each other. Each side of a comparison has its own lane.
    lane: u8,
}

impl Exporter {
    /// An exporter that shares this page, for runs that happen at the same time as this exporter's.
    pub fn beside(&self) -> Self {
        Self { lane: self.lane + 1, ..self.clone() }
    }

    pub fn show(&self, label: &str, run: &Run, users: u64) {
        let mut runs = self.runs.lock().expect("never poisoned");
        runs.shift_remove(label);
        runs.insert(label.to_owned(), Live { lane: self.lane, run: run.clone(), users });
        let mut ours = (0..runs.len()).rev().filter(|index| runs[*index].lane == self.lane);
        if let Some(oldest) = ours.nth(RUNS_SHOWN) {
            runs.shift_remove_index(oldest);
        }
    }

    fn page(&self) -> String {
        let (mut registry, mut page) = (Registry::with_prefix("chatstorm"), String::new());
        registry.register_collector(Box::new(self.clone()));
        text::encode(&mut page, &registry).expect("writing to memory cannot fail");
        page
    }

    /// Serves `/metrics` until the local tokio runtime shuts down.
    pub async fn serve(self, listener: TcpListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The process is probably out of file descriptors, so wait and leave them to the
                // users.
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            };
            let exporter = self.clone();
            let answer = service_fn(move |request: hyper::Request<_>| {
                let response = match request.uri().path() {
                    "/metrics" => Response::builder()
                        .header("content-type", OPEN_METRICS)
                        .body(exporter.page()),
                    _ => Response::builder()
                        .status(StatusCode::NOT_FOUND)
                        .body("See /metrics\n".into()),
                };
                std::future::ready(Ok::<_, Infallible>(response.expect("the header is valid")))
            });
            let exchange = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), answer);
            tokio::task::spawn_local(tokio::time::timeout(SCRAPE_TIMEOUT, exchange));
        }
    }
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Exporter")
    }
}

impl Collector for Exporter {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let runs = self.runs.lock().expect("never poisoned");
        for Metric { name, help, is_gauge, .. } in metrics() {
            let kind = if is_gauge { MetricType::Gauge } else { MetricType::Counter };
            let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
            for (run, live) in runs.iter() {
                for (label, value) in live.values(name) {
                    let labels: Vec<_> = [("run", run.clone())].into_iter().chain(label).collect();
                    let mut series = metric.encode_family(&labels)?;
                    match kind {
                        MetricType::Counter => {
                            series.encode_counter::<NoLabelSet, _, u64>(&value, None)?
                        }
                        _ => series.encode_gauge(&(value as i64))?,
                    }
                }
            }
        }
        let help = "Timed from when each thing was due";
        let mut metric =
            encoder.encode_descriptor("latency_seconds", help, None, MetricType::Histogram)?;
        for (run, live) in runs.iter() {
            for (name, it) in &live.run.latency {
                let labels = [("run", run.as_str()), ("latency", name)];
                let mut series = metric.encode_family(&labels)?;
                series.encode_histogram::<NoLabelSet>(
                    it.sum_us as f64 / 1e6,
                    it.count,
                    &buckets(it),
                    None,
                )?;
            }
        }
        Ok(())
    }
}

/// The histogram's buckets, from 100 µs to 70 s: each upper bound in seconds, with the number of
/// samples between it and the previous bound.
fn buckets(latency: &Distribution) -> Vec<(f64, u64)> {
    let bounds =
        (1..7).flat_map(|power| [10, 15, 20, 30, 50, 70].map(|digits| digits * 10u64.pow(power)));
    let bounds_us: Vec<u64> = bounds.collect();
    let mut counts = vec![0; bounds_us.len() + 1];
    for bucket in latency.samples().histogram().iter_recorded() {
        let us = bucket.value_iterated_to().min(latency.max_us);
        counts[bounds_us.partition_point(|bound| *bound < us)] += bucket.count_at_value();
    }
    bounds_us.iter().map(|us| *us as f64 / 1e6).chain([f64::INFINITY]).zip(counts).collect()
}
