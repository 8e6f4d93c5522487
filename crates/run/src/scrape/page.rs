//! The chosen metrics of one scraped page, in Prometheus's text format or in OpenMetrics.

use std::collections::HashMap;
use std::sync::LazyLock;

use prometheus_parse::{Sample, Scrape};
use regex::Regex;

/// Bounds the memory for one page, since a parsed sample takes about 500 bytes.
pub(crate) const MAX_SAMPLES: usize = 100_000;

pub(crate) struct Page {
    pub samples: Vec<Sample>,
    /// What `# TYPE` says of each family that a chosen metric may belong to.
    types: HashMap<String, String>,
}

impl Page {
    pub(crate) fn read(text: &str, metrics: &[&str]) -> Result<Self, String> {
        // Matches a sample's line up to the end of its value. The rest is cut off, because the
        // library drops a line that has an exemplar or a timestamp in seconds.
        static SAMPLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"^[^ \t{]+[ \t]*(?:\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\})?[ \t]*[^ \t]+"#)
                .expect("valid")
        });
        let (mut types, mut wanted) = (HashMap::new(), Vec::new());
        for line in text.lines().map(str::trim) {
            if let Some(comment) = line.strip_prefix('#') {
                let mut words = comment.split_whitespace();
                if let [Some("TYPE"), Some(family), Some(kind)] = [(); 3].map(|()| words.next())
                    && metrics.iter().any(|metric| metric.starts_with(family))
                {
                    types.insert(family.to_owned(), kind.to_ascii_lowercase());
                }
            } else if line.split([' ', '\t', '{']).next().is_some_and(|it| metrics.contains(&it)) {
                if wanted.len() == MAX_SAMPLES {
                    return Err(format!(
                        "the page has over {MAX_SAMPLES} samples of the chosen metrics"
                    ));
                }
                wanted.push(SAMPLE.find(line).map_or(line, |sample| sample.as_str()));
            }
        }
        // The `# TYPE` lines are withheld, so that the library parses a histogram's lines as plain
        // samples.
        let lines = wanted.iter().map(|line| Ok(line.to_string()));
        let samples = Scrape::parse(lines).map_err(|error| error.to_string())?.samples;
        // A sum without the unreadable line would be wrong, so the scrape fails, as it does in
        // Prometheus.
        if samples.len() < wanted.len() {
            return Err("a line of a chosen metric is not in Prometheus's format".into());
        }
        Ok(Self { samples, types })
    }

    /// Whether the metric is a Prometheus counter. Its `# TYPE` line decides; if there is none, the
    /// ending of its name does.
    pub(crate) fn is_counter(&self, metric: &str) -> bool {
        let type_of = |family: &str| self.types.get(family).map(String::as_str);
        let (family, suffix) = metric.rsplit_once('_').unwrap_or_default();
        match (type_of(metric), type_of(family), suffix) {
            (Some("counter"), ..) => true,
            (Some(own), ..) if !["untyped", "unknown"].contains(&own) => false,
            (_, Some("histogram"), "bucket") => true,
            (_, Some("gaugehistogram"), _) => false,
            _ => ["total", "count", "sum"].contains(&suffix),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_outranks_a_name() {
        for (comment, metric, is_counter) in [
            ("# TYPE open_count gauge", "open_count", false),
            ("#  TYPE\treceived counter", "received", true),
            ("# TYPE sent counter", "sent_total", true),
            ("# TYPE sent counter", "sent_created", false),
            ("# TYPE wait histogram", "wait_bucket", true),
            ("# TYPE wait summary", "wait_count", true),
            ("# TYPE wait summary", "wait", false),
            ("# TYPE queue gaugehistogram", "queue_bucket", false),
            ("# TYPE jobs gauge\n# TYPE jobs_total counter", "jobs_total", true),
            ("# TYPE jobs gauge", "jobs_total", true),
            ("# TYPE sent_total untyped", "sent_total", true),
            ("# HELP depth counter", "depth", false),
        ] {
            let page = Page::read(comment, &[metric]).unwrap();
            assert_eq!(page.is_counter(metric), is_counter, "{comment}");
        }
    }

    #[test]
    fn no_line_of_a_chosen_metric_is_passed_over() {
        let text = "q 1 # {id=\"a\"} 9\n  q{a=\"} # \\\"\"} 2 1.5e9 # {id=\"b\"} 9 1.5\nq {a=\"b\",}\t3 17\nqq 4";
        let samples = Page::read(text, &["q"]).unwrap().samples;
        let values = Vec::from_iter(samples.into_iter().map(|sample| sample.value));
        assert_eq!(values, [1.0, 2.0, 3.0].map(prometheus_parse::Value::Untyped));
        assert!(Page::read("q 1\nq{a=b} 2", &["q"]).is_err());
    }
}
