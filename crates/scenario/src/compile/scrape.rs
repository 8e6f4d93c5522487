//! `scrape`: which of the server's Prometheus metrics to follow.

use std::sync::LazyLock;

use regex::Regex;

use super::{Compiler, check_figure_name};
use crate::error::Checked;
use crate::fields::Fields;
use crate::plan::{Scrape, Selector};
use crate::units;
use crate::yaml::{Entry, Node};
use chatstorm_core::result::Unit;

pub(super) const KEYS: &[&str] = &["url", "every", "series"];
/// The default series, as Prometheus's client libraries export them. Each is kept only if the
/// server has it.
const USUAL: [(&str, &str); 3] = [
    ("cpu", "process_cpu_seconds_total"),
    ("memory", "process_resident_memory_bytes"),
    ("event_loop_lag", "nodejs_eventloop_lag_seconds"),
];

impl Compiler<'_> {
    pub(super) fn scrape(&mut self, node: &Node) -> Checked<Scrape> {
        let (urls, fields) = match node.map("") {
            Ok(_) => {
                let fields = Fields::of(node, KEYS)?;
                (fields.need("url", "/metrics")?, fields)
            }
            Err(_) => (node, Fields::none(node.at)),
        };
        let series = match fields.get("series") {
            Some(node) => {
                let entries = node.map("`series: { cpu: process_cpu_seconds_total }`")?;
                entries.iter().map(|entry| self.series(entry)).collect::<Checked<_>>()?
            }
            None => {
                USUAL.iter().filter_map(|(name, metric)| selector(name, metric, None)).collect()
            }
        };
        let url = |node: &Node| {
            self.url(node)?;
            self.fixed(node, units::text)
        };
        Ok(Scrape {
            urls: urls.one_or_many().iter().map(url).collect::<Checked<_>>()?,
            every_us: self.fixed_or(fields.get("every"), units::interval, 500_000)?,
            series,
        })
    }

    fn series(&mut self, Entry { key, at, value }: &Entry) -> Checked<Selector> {
        check_figure_name(key, *at)?;
        let (metric, by) = match value.scalar() {
            Some(_) => (value, None),
            None => {
                let fields = Fields::of(value, &["metric", "by"])?;
                (fields.need("metric", "queue_length")?, fields.get("by"))
            }
        };
        let by = by.map(|node| self.fixed(node, units::text)).transpose()?;
        selector(key, &self.fixed(metric, units::text)?, by).ok_or_else(|| {
            metric.error("this is not a metric", r#"write it like 'queries_total{kind="read"}'"#)
        })
    }
}

fn selector(name: &str, source: &str, by: Option<String>) -> Option<Selector> {
    const LABEL: &str = r#" *([A-Za-z0-9_]+) *= *"([^"]*)" *,?"#;
    static SHAPES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [&format!(r"^([A-Za-z0-9_:]+)(\{{({LABEL})*\}})?$"), LABEL]
            .map(|shape| Regex::new(shape).expect("valid"))
    });
    let metric = SHAPES[0].captures(source)?[1].to_owned();
    let unit = match () {
        () if ["_count", "_gcount", "_bucket"].iter().any(|it| metric.ends_with(it)) => Unit::Count,
        () if metric.contains("_seconds") => Unit::Microseconds,
        () if metric.contains("_bytes") => Unit::Bytes,
        () => Unit::Count,
    };
    let labels =
        SHAPES[1].captures_iter(source).map(|label| (label[1].to_owned(), label[2].to_owned()));
    Some(Selector {
        name: name.to_owned(),
        source: source.to_owned(),
        labels: labels.collect(),
        metric,
        by,
        unit,
    })
}
