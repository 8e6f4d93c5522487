//! The names that a rule may use.

use super::RuleError;
use super::term::{Source, Statistic, Term};
use chatstorm_core::result::{ErrorKind, Field, Figures, Recorded, Results, Run, Series, Unit};

/// The words that start built-in figures. No step, counter or variant may have one as its name.
pub const RESERVED: &[&str] =
    &["counters", "errors", "generator", "kinds", "probes", "reconnects", "server", "traffic"];

type Reader<Of, Value> = (&'static str, fn(&Of) -> Value);

/// The figures of a run that are not among the counts of `result/counts.rs`.
const COUNTS: &[Reader<Run, u64>] =
    &[("users", |run| run.users), ("errors.total", |run| run.errors.total)];
const SIZES: &[Reader<Run, u64>] = &[("generator.peak_rss", |run| run.generator.peak_rss_bytes)];
const TIMES: &[Reader<Run, u64>] = &[
    ("duration", |run| run.duration_us),
    ("generator.cpu", |run| run.generator.cpu_us),
    ("generator.lag_p99", |run| run.generator.lag_p99_us),
];
const SERIES: &[Reader<Series, Option<f64>>] = &[
    ("total", |series| series.total),
    ("max", |series| Some(series.max)),
    ("mean", |series| Some(series.mean)),
    ("last", |series| Some(series.last)),
];
const TOTALS: &[Reader<Recorded, f64>] = &[("sum", |it| it.sum), ("count", |it| it.count as f64)];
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
    /// Every latency: those of steps, kinds of stamp, counters and probes, and the built-in ones.
    pub latencies: Vec<String>,
    /// Every kind of stamp that the scenario sends, `delivery` included.
    pub kinds: Vec<String>,
    /// The counters with a fixed name, and the family name of those that are named at run time.
    pub counters: Vec<String>,
    /// The fixed prefixes of the counter names that are made at run time.
    pub counter_prefixes: Vec<String>,
    pub probes: Vec<String>,
    /// The names that `record` steps give values to.
    pub recorded: Vec<String>,
    pub server: Vec<(String, Unit)>,
}

/// What the audit of a kind of stamp is called in a rule.
pub(crate) fn audit_name(kind: &str) -> String {
    if kind == "delivery" { kind.to_owned() } else { format!("kinds.{kind}") }
}

impl Catalog {
    /// The names that the runs of a result actually produced.
    pub fn of(results: &Results) -> Self {
        Self::of_runs(results.runs.iter())
    }

    pub(super) fn of_runs<'a>(runs: impl Iterator<Item = &'a Run>) -> Self {
        let mut names = Self { kinds: vec!["delivery".to_owned()], ..Self::default() };
        for run in runs {
            add_new(&mut names.variants, [run.variant.clone()].into_iter());
            add_new(&mut names.latencies, run.latency.keys().cloned());
            add_new(&mut names.kinds, run.kinds.keys().cloned());
            add_new(&mut names.counters, run.counter_totals().map(|(name, _)| name.to_owned()));
            add_new(&mut names.probes, run.probes.keys().cloned());
            add_new(&mut names.recorded, run.recorded.keys().cloned());
            add_new(&mut names.server, run.server.iter().map(|(name, it)| (name.clone(), it.unit)));
        }
        names
    }

    pub(super) fn term(&self, name: &str) -> Result<Term, RuleError> {
        self.find_in_any_variant(name).ok_or_else(|| {
            RuleError::new(format!("this scenario has no figure `{name}`"), self.mend(name))
        })
    }

    pub(super) fn find_in_any_variant(&self, name: &str) -> Option<Term> {
        let find = |name: &str| {
            self.find(name)
                .or_else(|| self.find_as_stored(name))
                .or_else(|| self.find_in_family(name))
        };
        let of_variant = |variant: &String| {
            let term = find(after(name, variant)?)?;
            Some(Term { variant: Some(variant.clone()), ..term })
        };
        find(name).or_else(|| self.variants.iter().find_map(of_variant))
    }

    fn find(&self, name: &str) -> Option<Term> {
        let percentile = |latency: &String| {
            let source =
                Source::Latency(latency.clone(), Statistic::percentile(after(name, latency)?)?);
            Some(Term::new(name.to_owned(), Unit::Microseconds, source))
        };
        let recorded = |figure: &String| {
            let statistic = Statistic::percentile(after(after(name, "recorded")?, figure)?)?;
            let source = Source::Recorded(figure.clone(), statistic);
            Some(Term::new(name.to_owned(), Unit::Count, source))
        };
        // `typing.lost` is short for `kinds.typing.lost`.
        let named = |term: &Term| term.name == name || after(&term.name, "kinds") == Some(name);
        (self.terms().into_iter().find(named))
            .or_else(|| self.latencies.iter().find_map(percentile))
            .or_else(|| self.recorded.iter().find_map(recorded))
    }

    /// A figure of one counter that gets its name at run time.
    fn find_in_family(&self, name: &str) -> Option<Term> {
        let (counter, _) = after(name, "counters").unwrap_or(name).split_once('.')?;
        let names = vec![counter.to_owned()];
        let member = Self { latencies: names.clone(), counters: names, ..Self::default() };
        member.find(name).filter(|_| self.counter_prefixes.iter().any(|it| counter.starts_with(it)))
    }

    fn find_as_stored(&self, name: &str) -> Option<Term> {
        let (plain, unit) = without_stored_parts(name);
        let term = self.find(plain).filter(|term| unit.is_none_or(|unit| unit == term.unit))?;
        let is_latency = matches!(term.source, Source::Latency(..) | Source::SampleCount(_));
        (is_latency || after(name, "latency").is_none())
            .then_some(Term { names_its_unit: unit.is_some(), ..term })
    }

    /// Every figure that a rule may name. Of two equally near names, the earlier is suggested.
    pub(super) fn terms(&self) -> Vec<Term> {
        let mut terms = Vec::new();
        for name in &self.latencies {
            for &(word, statistic) in STATISTICS {
                let source = Source::Latency(name.clone(), statistic);
                terms.push(Term::new(format!("{name}.{word}"), Unit::Microseconds, source));
            }
            let source = Source::SampleCount(name.clone());
            terms.push(Term::new(format!("{name}.count"), Unit::Count, source));
        }
        terms.extend(run_terms(COUNTS, Unit::Count));
        terms.extend(field_terms("traffic", Source::Traffic));
        terms.extend(field_terms("reconnects", Source::Reconnects));
        terms.extend(run_terms(SIZES, Unit::Bytes));
        terms.extend(run_terms(TIMES, Unit::Microseconds));
        for kind in ErrorKind::ALL {
            terms.push(Term::new(format!("errors.{kind}"), Unit::Count, Source::Errors(kind)));
        }
        for kind in &self.kinds {
            terms.extend(field_terms(&audit_name(kind), |it| Source::Audit(kind.clone(), it)));
        }
        for name in &self.counters {
            let prefix = format!("counters.{name}");
            terms.extend(field_terms(&prefix, |it| Source::Counter(name.clone(), it)));
        }
        for name in &self.probes {
            let prefix = format!("probes.{name}");
            terms.extend(field_terms(&prefix, |it| Source::Probe(name.clone(), it)));
        }
        for name in &self.recorded {
            let statistics =
                STATISTICS.iter().map(|&(word, it)| (word, Source::Recorded(name.clone(), it)));
            let totals =
                TOTALS.iter().map(|&(word, it)| (word, Source::RecordedTotal(name.clone(), it)));
            terms.extend(statistics.chain(totals).map(|(word, source)| {
                Term::new(format!("recorded.{name}.{word}"), Unit::Count, source)
            }));
        }
        for (name, unit) in &self.server {
            for &(word, read) in SERIES {
                let source = Source::Server(name.clone(), read);
                terms.push(Term::new(format!("server.{name}.{word}"), *unit, source));
            }
        }
        terms
    }
}

fn run_terms(readers: &[Reader<Run, u64>], unit: Unit) -> impl Iterator<Item = Term> {
    readers.iter().map(move |&(name, read)| Term::new(name.to_owned(), unit, Source::Run(read)))
}

/// A term named `prefix.FIELD` for each field of `Of` that gates can use.
fn field_terms<Of: Figures>(
    prefix: &str,
    source: impl Fn(&'static Field<Of>) -> Source,
) -> impl Iterator<Item = Term> {
    Of::in_gates().map(move |it| Term::new(format!("{prefix}.{}", it.name), it.unit, source(it)))
}

/// Turns the spelling of `result.json`, such as `latency.delivery.p99_us`, into the plain name
/// `delivery.p99` and the unit that the ending gave.
pub(super) fn without_stored_parts(name: &str) -> (&str, Option<Unit>) {
    let name = after(name, "latency").unwrap_or(name);
    let endings = [("_us", Unit::Microseconds), ("_bytes", Unit::Bytes)];
    let stripped = |(ending, unit)| Some((name.strip_suffix(ending)?, Some(unit)));
    endings.into_iter().find_map(stripped).unwrap_or((name, None))
}

/// The rest of `name` after `first` and a dot, if `name` starts so.
pub(super) fn after<'a>(name: &'a str, first: &str) -> Option<&'a str> {
    name.strip_prefix(first)?.strip_prefix('.')
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl Iterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
