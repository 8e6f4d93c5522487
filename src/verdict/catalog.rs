//! The names that a rule may use.

use super::RuleError;
use super::syntax::UNITS;
use super::term::{Source, Statistic, Term};
use crate::result::{Counter, Delivery, ErrorKind, Probe, Results, Run, Series, Unit};
use crate::suggest::nearest;

/// First segments of figures, which no step, counter or variant may take as its name.
pub const RESERVED: &[&str] =
    &["counters", "errors", "generator", "kinds", "probes", "reconnects", "server", "traffic"];

type Field<Of, Value> = (&'static str, fn(&Of) -> Value);

const COUNTS: &[Field<Run, u64>] = &[
    ("users", |run| run.users),
    ("errors.total", |run| run.errors.total),
    ("traffic.connections", |run| run.traffic.connections),
    ("traffic.frames_in", |run| run.traffic.frames_in),
    ("traffic.frames_out", |run| run.traffic.frames_out),
    ("traffic.requests", |run| run.traffic.requests),
    ("traffic.sockets", |run| run.traffic.sockets),
    ("reconnects.total", |run| run.reconnects.total),
    ("reconnects.drops", |run| run.reconnects.drops),
    ("reconnects.failed_attempts", |run| run.reconnects.failed_attempts),
    ("reconnects.recovered", |run| run.reconnects.recovered),
    ("reconnects.gave_up", |run| run.reconnects.gave_up),
];
const SIZES: &[Field<Run, u64>] = &[
    ("traffic.bytes_in", |run| run.traffic.bytes_in),
    ("traffic.bytes_out", |run| run.traffic.bytes_out),
    ("generator.peak_rss", |run| run.generator.peak_rss_bytes),
];
const TIMES: &[Field<Run, u64>] = &[
    ("duration", |run| run.duration_us),
    ("generator.cpu", |run| run.generator.cpu_us),
    ("generator.lag_p99", |run| run.generator.lag_p99_us),
];
const AUDIT: &[Field<Delivery, u64>] = &[
    ("published", |audit| audit.published),
    ("unconfirmed", |audit| audit.unconfirmed),
    ("expected", |audit| audit.expected),
    ("delivered", |audit| audit.delivered),
    ("lost", |audit| audit.lost),
    ("duplicated", |audit| audit.duplicated),
    ("reordered", |audit| audit.reordered),
    ("misdelivered", |audit| audit.misdelivered),
];
const COUNTER: &[Field<Counter, f64>] = &[
    ("sent", |counter| counter.sent as f64),
    ("unconfirmed", |counter| counter.unconfirmed as f64),
    ("behind", |counter| counter.behind as f64),
    ("ahead", |counter| counter.ahead as f64),
    ("watchers", |counter| counter.watchers as f64),
    ("from", |counter| counter.from as f64),
];
const PROBE: &[Field<Probe, u64>] = &[
    ("written", |probe| probe.written),
    ("shown", |probe| probe.shown),
    ("never_shown", |probe| probe.never_shown),
    ("polls", |probe| probe.polls),
];
const SERIES: &[Field<Series, Option<f64>>] = &[
    ("total", |series| series.total),
    ("max", |series| Some(series.max)),
    ("mean", |series| Some(series.mean)),
    ("last", |series| Some(series.last)),
];
/// Any other percentile is understood too; these are the ones to suggest.
const STATISTICS: &[(&str, Statistic)] = &[
    ("p99", Statistic::Quantile(0.99)),
    ("p50", Statistic::Quantile(0.5)),
    ("p90", Statistic::Quantile(0.9)),
    ("p999", Statistic::Quantile(0.999)),
    ("min", Statistic::Min),
    ("mean", Statistic::Mean),
    ("max", Statistic::Max),
];

/// The names that a scenario can produce.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub variants: Vec<String>,
    /// All of them: those of steps, kinds, counters and probes, and the built-in ones.
    pub latencies: Vec<String>,
    /// Every kind of stamp that it sends, `delivery` included.
    pub kinds: Vec<String>,
    pub counters: Vec<String>,
    pub probes: Vec<String>,
    pub server: Vec<(String, Unit)>,
}

/// What the audit of a kind of stamp is called in a rule.
pub fn audit_name(kind: &str) -> String {
    if kind == "delivery" { kind.to_owned() } else { format!("kinds.{kind}") }
}

impl Catalog {
    /// The names that any of the runs did produce.
    pub fn of(results: &Results) -> Self {
        Self::of_runs(results.runs.iter())
    }

    pub(super) fn of_runs<'a>(runs: impl Iterator<Item = &'a Run>) -> Self {
        let mut names = Self { kinds: vec!["delivery".to_owned()], ..Self::default() };
        for run in runs {
            add_new(&mut names.latencies, run.latency.keys().cloned());
            add_new(&mut names.kinds, run.kinds.keys().cloned());
            add_new(&mut names.counters, run.counters.keys().cloned());
            add_new(&mut names.probes, run.probes.keys().cloned());
            add_new(&mut names.server, run.server.iter().map(|(name, it)| (name.clone(), it.unit)));
        }
        names
    }

    pub(super) fn term(&self, name: &str) -> Result<Term, RuleError> {
        let of_variant = |variant: &String| {
            let term = self.find(after(name, variant)?)?;
            Some(Term { variant: Some(variant.clone()), ..term })
        };
        let found = self.find(name).or_else(|| self.variants.iter().find_map(of_variant));
        found.ok_or_else(|| {
            RuleError::new(format!("this scenario has no figure `{name}`"), self.mend(name))
        })
    }

    fn find(&self, name: &str) -> Option<Term> {
        let percentile = |latency: &String| {
            let source =
                Source::Latency(latency.clone(), Statistic::percentile(after(name, latency)?)?);
            Some(Term { name: name.to_owned(), variant: None, unit: Unit::Microseconds, source })
        };
        // `typing.lost` is short for `kinds.typing.lost`.
        let named = |term: &Term| term.name == name || after(&term.name, "kinds") == Some(name);
        self.terms().into_iter().find(named).or_else(|| self.latencies.iter().find_map(percentile))
    }

    fn terms(&self) -> Vec<Term> {
        let mut terms = Vec::new();
        let mut add = |name: String, unit, source| {
            terms.push(Term { name, variant: None, unit, source });
        };
        for name in &self.latencies {
            for &(word, statistic) in STATISTICS {
                let source = Source::Latency(name.clone(), statistic);
                add(format!("{name}.{word}"), Unit::Microseconds, source);
            }
            add(format!("{name}.count"), Unit::Count, Source::SampleCount(name.clone()));
        }
        for (fields, unit) in
            [(COUNTS, Unit::Count), (SIZES, Unit::Bytes), (TIMES, Unit::Microseconds)]
        {
            for &(name, field) in fields {
                add(name.to_owned(), unit, Source::Run(field));
            }
        }
        for kind in ErrorKind::ALL {
            add(format!("errors.{kind}"), Unit::Count, Source::Errors(kind));
        }
        for kind in &self.kinds {
            for &(word, field) in AUDIT {
                let source = Source::Audit(kind.clone(), field);
                add(format!("{}.{word}", audit_name(kind)), Unit::Count, source);
            }
        }
        for name in &self.counters {
            for &(word, field) in COUNTER {
                add(
                    format!("counters.{name}.{word}"),
                    Unit::Count,
                    Source::Counter(name.clone(), field),
                );
            }
        }
        for name in &self.probes {
            for &(word, field) in PROBE {
                add(
                    format!("probes.{name}.{word}"),
                    Unit::Count,
                    Source::Probe(name.clone(), field),
                );
            }
        }
        for (name, unit) in &self.server {
            for &(word, field) in SERIES {
                add(format!("server.{name}.{word}"), *unit, Source::Server(name.clone(), field));
            }
        }
        terms
    }

    fn mend(&self, name: &str) -> String {
        let variant = self.variants.iter().find(|variant| after(name, variant).is_some());
        let figure = variant.and_then(|variant| after(name, variant)).unwrap_or(name);
        let minus_after_figure = |(at, _)| self.term(&name[..at]).is_ok();
        if name.match_indices('-').any(minus_after_figure) {
            return "put spaces around a minus sign, since names may hold hyphens".to_owned();
        }
        if name.starts_with(|c: char| c.is_ascii_digit()) && self.nearest(name).is_none() {
            return format!("if it is a number, {UNITS}");
        }
        if figure.starts_with("delivery.") && !self.kinds.iter().any(|kind| kind == "delivery") {
            return "`delivery` measures stamps: send `{{ stamp(\"room\") }}` in a message"
                .to_owned();
        }
        if let Some(known) = self.nearest(name) {
            return format!("did you mean `{known}`?");
        }
        let start = |term: Term| term.name.rsplit_once('.').map(|(start, _)| start.to_owned());
        let mut starts = Vec::new();
        add_new(&mut starts, self.terms().into_iter().filter_map(start));
        format!("its figures start with {}", starts.join(", "))
    }

    fn nearest(&self, name: &str) -> Option<String> {
        let mut plain: Vec<String> = self.terms().into_iter().map(|term| term.name).collect();
        // A slip in the latency's name must not change which percentile was asked for.
        let percentile = name.rfind(".p").map(|at| &name[at + 1..]);
        if let Some(word) = percentile.filter(|word| Statistic::percentile(word).is_some()) {
            plain.extend(self.latencies.iter().map(|latency| format!("{latency}.{word}")));
        }
        // `votes.sent` and `frames_in` lack only their first segment.
        let ending = format!(".{name}");
        if let Some(whole) = plain.iter().find(|known| known.ends_with(&ending)) {
            return Some(whole.clone());
        }
        let with_variant = |variant| plain.iter().map(move |name| format!("{variant}.{name}"));
        let qualified: Vec<String> = self.variants.iter().flat_map(with_variant).collect();
        nearest(name, plain.iter().chain(&qualified).map(String::as_str)).map(str::to_owned)
    }
}

/// What follows `first` and a dot.
fn after<'a>(name: &'a str, first: &str) -> Option<&'a str> {
    name.strip_prefix(first)?.strip_prefix('.')
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl Iterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
