//! The measurements and the verdict of one run of one variant.

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::{
    Counter, Delivery, Distribution, Errors, FaultExample, GateOutcome, Params, Probe, Reconnects,
    Recorded, Series, Timeline, Traces, Traffic, Verdict, Worker, merge_by_name,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub variant: String,
    pub round: u32,
    pub verdict: Verdict,
    pub duration_us: u64,
    /// The latencies by name, leaving out any with no samples. A kind of stamp such as `delivery`
    /// also has `delivery_last`, with one sample per message: the time until its last receiver had
    /// it.
    pub latency: IndexMap<String, Distribution>,
    pub delivery: Delivery,
    /// The audit of each kind of stamp other than `delivery`.
    pub kinds: IndexMap<String, Delivery>,
    pub counters: IndexMap<String, Counter>,
    pub probes: IndexMap<String, Probe>,
    pub errors: Errors,
    pub reconnects: Reconnects,
    pub traffic: Traffic,
    pub generator: Generator,
    pub gates: Vec<GateOutcome>,
    /// Why the verdict is `invalid`: what was seen, and what to try.
    pub invalid: Vec<String>,
    /// Caveats that a reader of the figures should know.
    pub notes: Vec<String>,
    /// At most one example of each fault, for each kind of stamp and each counter.
    pub faults: Vec<FaultExample>,
    /// Users started.
    pub users: u64,
    pub params: Params,
    /// A URL, or "reference chat" for a bundled service.
    pub target: String,
    /// Whether the target was on this machine, and so shared its cores with the generator.
    pub local_target: bool,
    pub protocol: String,
    pub server: IndexMap<String, Series>,
    pub timeline: Timeline,
    /// RFC 3339, in UTC: the start of the timeline.
    #[serde(default)]
    pub started_at: String,
    /// Samples that ended within this time of the start are on the timeline, but not in `latency`.
    #[serde(default)]
    pub warmup_us: u64,
    /// The `stop_unless` gate that ended the run early, with its values at that moment.
    #[serde(default)]
    pub stopped_by: Option<GateOutcome>,
    #[serde(default)]
    pub traces: Traces,
    /// Empty for a run on one machine.
    #[serde(default)]
    pub workers: Vec<Worker>,
    /// The figures that `record` steps gave, by name.
    #[serde(default)]
    pub recorded: IndexMap<String, Recorded>,
    /// Why the set-up or the tear-down failed, in whole sentences. It makes the run invalid.
    #[serde(default)]
    pub setup_failure: Option<String>,
    /// A family is a set of counters whose names one template makes at run time. This maps each
    /// family to the names of its members in `counters`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub counter_families: IndexMap<String, IndexSet<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generator {
    pub cpu_us: u64,
    pub peak_rss_bytes: u64,
    /// The worst p99 among `lag`.
    pub lag_p99_us: u64,
    pub max_lag_us: u64,
    pub threads: usize,
    /// One for each thread.
    pub lag: Vec<Lag>,
    /// The largest error that differences between clocks can cause in a latency measured from one
    /// machine to another.
    #[serde(default)]
    pub clock_uncertainty_us: u64,
}

/// How late one thread was in starting steps, and in waking for a fixed periodic tick. The two are
/// judged separately, so that many punctual samples of one cannot hide the other's delay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lag {
    pub steps: Distribution,
    pub ticks: Distribution,
}

impl Generator {
    pub const DEFAULT_MAX_LAG_US: u64 = 250_000;

    /// The step lag and the tick lag of each thread.
    pub fn lags(&self) -> impl Iterator<Item = &Distribution> {
        self.lag.iter().flat_map(|lag| [&lag.steps, &lag.ticks])
    }

    /// The worst lag of any thread at a quantile from 0 to 1.
    pub fn lag_at(&self, quantile: f64) -> u64 {
        self.lags().map(|lag| lag.samples().quantile_us(quantile)).max().unwrap_or(0)
    }

    fn merge(&mut self, other: &Generator) {
        self.cpu_us += other.cpu_us;
        self.peak_rss_bytes = self.peak_rss_bytes.max(other.peak_rss_bytes);
        self.lag_p99_us = self.lag_p99_us.max(other.lag_p99_us);
        self.clock_uncertainty_us = self.clock_uncertainty_us.max(other.clock_uncertainty_us);
        self.lag.extend_from_slice(&other.lag);
    }
}

impl Run {
    /// Adds another run's measurements: counts are summed and histograms added. What describes
    /// the run (its variant, params, gates and notes) stays this one's.
    pub fn merge(&mut self, other: &Run) {
        self.verdict = self.verdict.max(other.verdict);
        self.duration_us += other.duration_us;
        self.users += other.users;
        merge_by_name(&mut self.latency, &other.latency, Distribution::merge);
        self.delivery.merge(&other.delivery);
        merge_by_name(&mut self.kinds, &other.kinds, Delivery::merge);
        merge_by_name(&mut self.counters, &other.counters, Counter::merge);
        merge_by_name(&mut self.counter_families, &other.counter_families, |ours, theirs| {
            ours.extend(theirs.iter().cloned());
        });
        merge_by_name(&mut self.probes, &other.probes, Probe::merge);
        merge_by_name(&mut self.recorded, &other.recorded, Recorded::merge);
        merge_by_name(&mut self.server, &other.server, Series::merge);
        other.errors.groups.iter().for_each(|group| self.errors.add(group));
        other.faults.iter().for_each(|example| self.add_fault(example.clone()));
        self.reconnects.merge(&other.reconnects);
        self.traffic.merge(&other.traffic);
        self.generator.merge(&other.generator);
        self.timeline.merge(&other.timeline);
        self.traces.merge(&other.traces);
    }

    /// Whether both runs are rounds of the same variant with the same params.
    pub fn is_round_of(&self, other: &Run) -> bool {
        self.variant == other.variant && self.params == other.params
    }

    /// The audit of a kind of stamp, `delivery` included.
    pub fn audit(&self, kind: &str) -> Delivery {
        match kind {
            "delivery" => self.delivery,
            other => self.kinds.get(other).copied().unwrap_or_default(),
        }
    }

    /// The counter with this name or, if it names a family, the sum of the family's members.
    pub fn counter(&self, name: &str) -> Option<Counter> {
        let members =
            self.counter_families.get(name).into_iter().flatten().filter(|it| *it != name);
        let all = members.map(String::as_str).chain([name]).filter_map(|it| self.counters.get(it));
        all.copied().reduce(|mut sum, counter| {
            sum.merge(&counter);
            sum
        })
    }

    /// Each counter with its name. The members of a family are summed into one entry.
    pub fn counter_totals(&self) -> impl Iterator<Item = (&str, Counter)> {
        let is_apart = |name: &&String| {
            let mut families = self.counter_families.iter();
            !families.any(|(family, members)| family == *name || members.contains(*name))
        };
        let names = self.counters.keys().filter(is_apart).chain(self.counter_families.keys());
        names.filter_map(|name| Some((name.as_str(), self.counter(name)?)))
    }

    /// The audit of each kind of stamp that the run sent or received.
    pub fn audits(&self) -> impl Iterator<Item = (&str, &Delivery)> {
        let others = self.kinds.iter().map(|(kind, audit)| (kind.as_str(), audit));
        let all = [("delivery", &self.delivery)].into_iter().chain(others);
        all.filter(|(_, audit)| **audit != Delivery::default())
    }

    /// If this latency measures a kind of stamp, as `delivery_last` does, returns that kind's
    /// audit.
    pub fn audit_behind(&self, latency: &str) -> Option<&Delivery> {
        let of_kind = |kind: &str| {
            latency.strip_prefix(kind).is_some_and(|end| ["", "_first", "_last"].contains(&end))
        };
        self.audits().find(|(kind, _)| of_kind(kind)).map(|(_, audit)| audit)
    }

    /// Whether this latency starts at one user and ends at another.
    pub fn is_between_users(&self, latency: &str) -> bool {
        latency == "outage"
            || self.counter(latency).is_some()
            || self.audit_behind(latency).is_some()
    }

    pub fn lost_workers(&self) -> impl Iterator<Item = (&Worker, &str)> {
        self.workers.iter().filter_map(|worker| Some((worker, worker.lost.as_deref()?)))
    }

    /// Whether any step failed, or anything did not arrive as it should.
    pub fn has_faults(&self) -> bool {
        let never_shown = self.probes.values().any(|probe| probe.never_shown > 0);
        self.errors.total > 0 || !self.faults.is_empty() || never_shown
    }

    /// Stores the example, unless the run already has one of the same fault for the same kind of
    /// stamp or counter.
    pub fn add_fault(&mut self, new: FaultExample) {
        if !self.faults.iter().any(|old| (old.fault, &old.of) == (new.fault, &new.of)) {
            self.faults.push(new);
        }
    }
}
