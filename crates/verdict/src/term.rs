//! One named number of a run, and how it is read.

use chatstorm_core::result::{
    Counter, Delivery, Distribution, ErrorKind, Field, Generator, Probe, Reconnects, Recorded, Run,
    Series, Traffic, Unit,
};

#[derive(Clone, Debug)]
pub(crate) struct Term {
    /// The canonical name, without the variant, however the rule spelled it.
    pub name: String,
    pub variant: Option<String>,
    pub unit: Unit,
    /// Whether the name was written with a unit, as in `p99_us`. A bare number beside it then has
    /// that unit.
    pub names_its_unit: bool,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Run(fn(&Run) -> u64),
    Errors(ErrorKind),
    Traffic(&'static Field<Traffic>),
    Reconnects(&'static Field<Reconnects>),
    Audit(String, &'static Field<Delivery>),
    Counter(String, &'static Field<Counter>),
    Probe(String, &'static Field<Probe>),
    Server(String, fn(&Series) -> Option<f64>),
    Recorded(String, Statistic),
    /// A sum or a count, which is 0 if nothing was recorded.
    RecordedTotal(String, fn(&Recorded) -> f64),
    SampleCount(String),
    Latency(String, Statistic),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Statistic {
    Min,
    Mean,
    Max,
    /// From 0 to 1.
    Quantile(f64),
}

impl Statistic {
    /// Reads `p95`, `p99.9` and `p999`.
    pub(crate) fn percentile(word: &str) -> Option<Self> {
        let digits = word.strip_prefix('p')?;
        if !digits.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return None;
        }
        // Moving the decimal point in the text gives exactly 0.999, which 99.9 / 100 does not.
        let nines = digits.starts_with("99") && !digits.contains('.');
        let quantile = if nines { format!("0.{digits}") } else { format!("{digits}e-2") };
        quantile.parse().ok().filter(|quantile| *quantile <= 1.0).map(Self::Quantile)
    }

    fn of(self, latency: &Distribution) -> u64 {
        match self {
            Self::Min | Self::Quantile(0.0) => latency.min_us,
            Self::Mean => latency.mean_us,
            Self::Max | Self::Quantile(1.0) => latency.max_us,
            Self::Quantile(quantile) => latency.samples().quantile_us(quantile),
        }
    }

    fn of_recorded(self, recorded: &Recorded) -> Option<f64> {
        match self {
            Self::Min => recorded.quantile(0.0),
            Self::Mean => recorded.mean(),
            Self::Max => recorded.quantile(1.0),
            Self::Quantile(quantile) => recorded.quantile(quantile),
        }
    }

    fn worst_lag(self, generator: &Generator) -> u64 {
        generator.lags().map(|lag| self.of(lag)).max().unwrap_or(0)
    }
}

impl Term {
    pub(crate) fn new(name: String, unit: Unit, source: Source) -> Self {
        Self { name, variant: None, unit, names_its_unit: false, source }
    }

    /// Reads the figure from a run. An error says why the run has no such value.
    pub(crate) fn read(&self, run: &Run) -> Result<f64, String> {
        Ok(match &self.source {
            Source::Run(field) => field(run) as f64,
            Source::Errors(kind) => run.errors.of_kind(*kind) as f64,
            Source::Traffic(field) => field.value(&run.traffic),
            Source::Reconnects(field) => field.value(&run.reconnects),
            Source::Audit(kind, field) => field.value(&run.audit(kind)),
            Source::Counter(name, field) => run.counter(name).map_or(0.0, |it| field.value(&it)),
            Source::Probe(name, field) => run.probes.get(name).map_or(0.0, |it| field.value(it)),
            Source::Recorded(name, statistic) => {
                let value = run.recorded.get(name).and_then(|it| statistic.of_recorded(it));
                value.ok_or_else(|| format!("{name} was never recorded"))?
            }
            Source::RecordedTotal(name, total) => run.recorded.get(name).map_or(0.0, total),
            Source::SampleCount(name) => run.latency.get(name).map_or(0, |it| it.count) as f64,
            Source::Latency(name, statistic) => {
                let latency = run.latency.get(name).filter(|latency| latency.count > 0);
                statistic.of(latency.ok_or_else(|| format!("{name} has no samples"))?) as f64
            }
            Source::Server(name, field) => {
                let series = run.server.get(name).filter(|series| !series.points.is_empty());
                let series = series.ok_or_else(|| format!("the server never reported {name}"))?;
                field(series).ok_or_else(|| format!("{name} is a gauge, which has no total"))?
            }
        })
    }

    /// Whether the figure has a value while the run is still in progress.
    pub(crate) fn is_known_so_far(&self) -> bool {
        match self.source {
            Source::Counter(..) | Source::Server(..) => false,
            Source::Traffic(field) => field.is_live,
            Source::Reconnects(field) => field.is_live,
            Source::Audit(_, field) => field.is_live,
            Source::Probe(_, field) => field.is_live,
            Source::Run(_) => !self.name.starts_with("generator."),
            _ => true,
        }
    }

    /// The largest error that the workers' clocks can cause in the figure.
    pub(crate) fn uncertainty(&self, run: &Run) -> f64 {
        match &self.source {
            Source::Latency(name, _) if run.is_between_users(name) => {
                run.generator.clock_uncertainty_us as f64
            }
            _ => 0.0,
        }
    }

    /// Like `read`, but subtracts from a latency the generator's lag at the same percentile.
    pub(crate) fn read_without_lag(&self, run: &Run) -> Result<f64, String> {
        let value = self.read(run)?;
        Ok(match self.source {
            Source::Latency(_, statistic) => {
                (value - statistic.worst_lag(&run.generator) as f64).max(0.0)
            }
            _ => value,
        })
    }
}
