//! Compares old runs with new ones. Each round counts as one observation, because the samples
//! within a round are not independent.

use std::collections::HashSet;

use super::invalid::flaw;
use super::ratio::{Estimator, shift};
use super::syntax::in_word;
use super::{Catalog, Figure, answer, breaches, defaults};
use chatstorm_core::format;
use chatstorm_core::result::{Answer, Change, Comparison, ErrorKind, Results, Run, Unit};

const CONFIDENCE: f64 = 0.95;
const TRIM: f64 = 0.2;
const FIRST_LOOK: u32 = 4;
const CPU_METRIC: &str = "process_cpu_seconds_total";
/// The percentiles to compare, each with whether it is secondary. Noise only adds time, so a low
/// percentile reveals a slower server even when bursts of noise hide it in the others. On a shared
/// machine the p99 mostly measures those bursts, so it is secondary.
const PERCENTILES: [(&str, bool); 3] = [("p10", false), ("p50", false), ("p99", true)];
/// Latencies that usually measure a scenario's set-up and not its subject: `http`, `connect` and
/// the parts of `connect`.
pub const SET_UP: [&str; 6] =
    ["http", "connect", "connect_dns", "connect_tcp", "connect_tls", "connect_upgrade"];

#[derive(Clone, Debug)]
pub struct Method {
    pub tolerance: f64,
    /// The figures to compare. Empty means the p10, p50 and p99 of the main latencies.
    pub figures: Vec<String>,
    /// The maximum number of pairs, if the rounds run in pairs. None if the sides were measured
    /// separately.
    pub most_pairs: Option<u32>,
    /// Whether both rounds of a pair run at once.
    pub together: bool,
}

impl Method {
    /// Whether to judge the rounds after this many pairs (a "look"). Early looks come after even
    /// numbers only, when each side has gone first equally often.
    pub fn looks_after(&self, pairs: u32) -> bool {
        Some(pairs) == self.most_pairs || pairs >= FIRST_LOOK && pairs.is_multiple_of(2)
    }

    /// The error probability allowed for one figure at one look. Every figure and every look is
    /// another chance to be wrong, so the total is divided among them. The last look gets half,
    /// since an unclear earlier look costs only time.
    fn risk(&self, figures: usize, pairs: u32) -> f64 {
        let most = self.most_pairs.unwrap_or(0);
        let share = match (1..most).filter(|n| self.looks_after(*n)).count() {
            0 => 1.0,
            _ if pairs >= most => 0.5,
            earlier => 0.5 / earlier as f64,
        };
        (1.0 - CONFIDENCE) * share / figures.max(1) as f64
    }
}

/// A figure that is yet to be judged.
struct Evidence {
    change: Change,
    /// The share of the rounds to discard at each extreme.
    trim: f64,
    /// Each pair's ratio from [`shift`], which is steadier than the ratio of the two values. Only a
    /// p50 has these.
    shifts: Option<Vec<f64>>,
}

/// The valid old and new rounds of one variant at one value of the sweep.
struct Sides<'a> {
    place: String,
    paired: bool,
    old: Vec<&'a Run>,
    new: Vec<&'a Run>,
}

impl Sides<'_> {
    fn change(&self, figure: &str, unit: Unit, read: impl Fn(&Run) -> Option<f64>) -> Change {
        let values = |runs: &[&Run]| runs.iter().filter_map(|run| read(run)).collect();
        let pairs =
            self.old.iter().zip(&self.new).filter_map(|(old, new)| read(old).zip(read(new)));
        let (old, new) = match self.paired {
            true => pairs.unzip(),
            false => (values(&self.old), values(&self.new)),
        };
        Change {
            figure: figure.into(),
            place: self.place.clone(),
            unit,
            old,
            new,
            ..Change::default()
        }
    }

    fn named(&self, name: &str, catalog: &Catalog) -> Change {
        let figure = Figure::parse(name, catalog).ok();
        let unit = figure.as_ref().map_or(Unit::Count, Figure::unit);
        self.change(name, unit, |run| figure.as_ref()?.value(run))
    }

    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.old.iter().chain(&self.new).copied()
    }

    /// The errors and faults that occurred on either side.
    fn faults(&self, catalog: &Catalog) -> Vec<Change> {
        let kinds = ErrorKind::ALL.into_iter();
        let errors = kinds.filter(|kind| self.runs().any(|run| run.errors.of_kind(*kind) > 0));
        let names = errors.map(|kind| format!("errors.{kind}")).chain(defaults::faults(catalog));
        let stopped = |run: &Run| Some(f64::from(run.stopped_by.is_some()));
        let stops = self.change("runs stopped by a gate", Unit::Count, stopped);
        let all = names.map(|name| self.named(&name, catalog)).chain([stops]);
        all.filter(|it| it.old.iter().chain(&it.new).any(|count| *count > 0.0)).collect()
    }

    /// The figures to compare by default, each with whether it is secondary.
    fn main_figures(&self, catalog: &Catalog, new: &Results) -> Vec<(String, bool)> {
        let gates = self.new.iter().flat_map(|run| &run.gates).map(|gate| &gate.rule);
        let rules = gates.chain(new.headlines.iter().map(|it| &it.figure));
        let words: HashSet<&str> = rules.flat_map(|rule| rule.split(|c| !in_word(c))).collect();
        let rank = |name: &String| {
            let kind = name.strip_suffix("_first").or(name.strip_suffix("_last"));
            match name.as_str() {
                name if words.contains(name) => 0,
                "http" | "connect" => 1,
                name if SET_UP.contains(&name) => 2,
                _ if kind.is_some_and(|kind| catalog.kinds.iter().any(|it| it == kind)) => 2,
                _ => 0,
            }
        };
        let first = catalog.latencies.iter().map(rank).min();
        let names = catalog.latencies.iter().filter(|name| Some(rank(name)) == first);
        let figures = |name| PERCENTILES.map(|(it, secondary)| (format!("{name}.{it}"), secondary));
        names.flat_map(figures).collect()
    }

    /// If the figure is a latency's p50, the factor by which all its samples moved in each pair.
    fn shifts(&self, figure: &str) -> Option<Vec<f64>> {
        let name = figure.strip_suffix(".p50").filter(|_| self.paired)?;
        let pairs = self.old.iter().zip(&self.new);
        let both = pairs.filter_map(|(old, new)| old.latency.get(name).zip(new.latency.get(name)));
        Some(Vec::from_iter(both.map(|(old, new)| shift(old, new)))).filter(|it| !it.is_empty())
    }

    /// The server's CPU time for each request or frame that it was sent, if both sides report it.
    fn cpu_figure(&self) -> Option<String> {
        let (name, _) = self.new[0].server.iter().find(|(_, it)| it.metric == CPU_METRIC)?;
        let has_it = |run: &Run| run.server.get(name).is_some_and(|it| it.total > Some(0.0));
        let figure = format!("server.{name}.total / (traffic.requests + traffic.frames_out)");
        self.runs().all(has_it).then_some(figure)
    }
}

/// Compares the runs of `new` with `old`. The caller must fill in `old_runs`.
pub fn compare(old: &[Run], new: &Results, method: &Method) -> Comparison {
    let paired = method.most_pairs.is_some();
    let (mut invalid, mut notes) = (Vec::new(), Vec::new());
    let mut changes: Vec<Evidence> = Vec::new();
    // New faults and broken gates, which need no interval.
    let mut plain = breaches::across_variants(old, new);
    for sides in places(old, new, paired, &mut invalid, &mut notes) {
        let catalog = Catalog::of_runs(sides.runs());
        let mut figures = Vec::from_iter(method.figures.iter().map(|name| (name.clone(), false)));
        if figures.is_empty() {
            figures = sides.main_figures(&catalog, new);
            // CPU time drifts with the machine's speed, which only rounds that run at once share.
            figures.extend(sides.cpu_figure().filter(|_| method.together).map(|it| (it, true)));
        }
        changes.extend(figures.iter().map(|(name, is_secondary)| Evidence {
            change: Change { is_secondary: *is_secondary, ..sides.named(name, &catalog) },
            trim: TRIM,
            shifts: sides.shifts(name),
        }));
        plain.extend(breaches::of_rounds(&sides.old, &sides.new, &catalog, &sides.place));
        for fault in sides.faults(&catalog) {
            if fault.old.iter().all(|count| *count == 0.0) {
                plain.push(Change { is_new_fault: true, answer: Answer::Worse, ..fault });
            } else if figures.iter().all(|(name, _)| *name != fault.figure) {
                // Nothing is trimmed, because a fault in a few rounds is real and not an outlier.
                changes.push(Evidence { change: fault, trim: 0.0, shifts: None });
            }
        }
    }

    for name in &method.figures {
        let has_both = |it: &Change| it.figure == *name && !it.old.is_empty() && !it.new.is_empty();
        if invalid.is_empty() && !changes.iter().any(|it| has_both(&it.change)) {
            invalid.push(format!("`{name}` has no value on one side or both."));
        }
    }

    if invalid.is_empty() && changes.is_empty() && plain.is_empty() {
        invalid.push("Neither side has a latency to compare.".to_owned());
    }

    let pairs = new.runs.iter().map(|run| run.round.saturating_add(1)).max().unwrap_or(0);
    let risk = method.risk(changes.len(), pairs);
    let judge = |Evidence { change, trim, shifts }| {
        let estimator = Estimator { paired, trim, risk };
        let estimate = match shifts {
            Some(shifts) => estimator.ratio(&vec![1.0; shifts.len()], &shifts),
            None => estimator.ratio(&change.old, &change.new),
        };
        let (ratio, interval) = estimate.map_or((None, None), |(ratio, it)| (Some(ratio), it));
        let change = Change { ratio, interval, ..change };
        Change { answer: answer::of_figure(&change, method.tolerance), ..change }
    };
    let figures: Vec<Change> = plain.into_iter().chain(changes.into_iter().map(judge)).collect();
    Comparison {
        answer: answer::overall(&figures, method.tolerance, invalid.is_empty()),
        tolerance: method.tolerance,
        confidence: CONFIDENCE,
        paired,
        together: method.together,
        figures,
        invalid,
        notes,
        ..Comparison::default()
    }
}

fn places<'a>(
    old: &'a [Run],
    new: &'a Results,
    paired: bool,
    invalid: &mut Vec<String>,
    notes: &mut Vec<String>,
) -> Vec<Sides<'a>> {
    let mut firsts: Vec<&Run> = Vec::new();
    for run in &new.runs {
        if !firsts.iter().any(|first| first.is_round_of(run)) {
            firsts.push(run);
        }
    }
    let mut places = Vec::new();
    for first in &firsts {
        let place = format::place(&first.variant, new.sweep.as_deref(), &first.params);
        let place = if firsts.len() > 1 { place } else { String::new() };
        let of = if place.is_empty() { String::new() } else { format!(" of {place}") };

        let mut sound = |side: &str, runs: &'a [Run]| {
            let rounds = runs.iter().filter(|run| run.is_round_of(first));
            let (sound, flawed): (Vec<&Run>, Vec<&Run>) = rounds.partition(|it| flaw(it).is_none());
            if let Some(example) = flawed.first() {
                let why = example.invalid.first().map_or("It was interrupted.", String::as_str);
                let (left_out, all) = (flawed.len(), flawed.len() + sound.len());
                let text = format!("Left out {left_out} of {all} {side} rounds{of}. {why}");
                if left_out > sound.len() { invalid.push(text) } else { notes.push(text) }
            }
            sound
        };
        let (mut old, mut new) = (sound("old", old), sound("new", &new.runs));
        if paired {
            old.retain(|old| new.iter().any(|new| new.round == old.round));
            new.retain(|new| old.iter().any(|old| new.round == old.round));
        }
        if !old.is_empty() && !new.is_empty() {
            places.push(Sides { place, paired, old, new });
        } else if invalid.is_empty() {
            invalid.push(format!("No round{of} is whole and valid on both sides."));
        }
    }
    if firsts.is_empty() {
        invalid.push("No round was run.".to_owned());
    }
    places
}
