//! Did it get worse? The round is the unit of evidence, since the samples of one are not independent.

use std::collections::HashSet;

use super::doubts::flaw;
use super::ratio::Estimator;
use super::syntax::in_word;
use super::{Catalog, Figure, defaults};
use crate::format;
use crate::result::{Answer, Change, Comparison, ErrorKind, Results, Run, Unit, Verdict};

const CONFIDENCE: f64 = 0.95;
const TRIM: f64 = 0.2;
const FIRST_LOOK: u32 = 4;
/// Noise only adds time, so a low percentile shows a slower server through bursts that hide it in
/// the others.
const PERCENTILES: [&str; 3] = ["p10", "p50", "p99"];
/// Latencies that mostly time the set-up of what a scenario is about, and then the parts of `connect`.
pub const SET_UP: [&str; 6] =
    ["http", "connect", "connect_dns", "connect_tcp", "connect_tls", "connect_upgrade"];

#[derive(Clone, Debug)]
pub struct Method {
    pub tolerance: f64,
    /// Empty means the p10, p50 and p99 of the main latencies.
    pub figures: Vec<String>,
    /// For rounds in pairs, how many there may be. None for runs that were made apart.
    pub most_pairs: Option<u32>,
}

impl Method {
    /// Whether the rounds so far may be judged. Only after an even number has each side gone first
    /// as often as the other.
    pub fn looks_after(&self, pairs: u32) -> bool {
        Some(pairs) == self.most_pairs || pairs >= FIRST_LOOK && pairs.is_multiple_of(2)
    }

    /// Each figure and each look is one more chance to be wrong, so they share the risk.
    fn risk(&self, figures: usize) -> f64 {
        let looks = (1..=self.most_pairs.unwrap_or(0)).filter(|n| self.looks_after(*n)).count();
        (1.0 - CONFIDENCE) / (figures.max(1) * looks.max(1)) as f64
    }

    fn answer(&self, interval: Option<(f64, f64)>) -> Answer {
        let most = 1.0 + self.tolerance;
        match interval {
            Some((low, _)) if low > most => Answer::Worse,
            Some((_, high)) if high < 1.0 / most => Answer::Better,
            Some((low, high)) if low >= 1.0 / most && high <= most => Answer::NoChange,
            _ => Answer::CannotTell,
        }
    }
}

/// The rounds that count, of one variant at one value of the sweep.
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

    /// Those that either side had.
    fn faults(&self, catalog: &Catalog) -> Vec<Change> {
        let kinds = ErrorKind::ALL.into_iter();
        let errors = kinds.filter(|kind| self.runs().any(|run| run.errors.of_kind(*kind) > 0));
        let names = errors.map(|kind| format!("errors.{kind}")).chain(defaults::faults(catalog));
        let stopped = |run: &Run| Some(f64::from(run.stopped_by.is_some()));
        let stops = self.change("runs stopped by a gate", Unit::Count, stopped);
        let all = names.map(|name| self.named(&name, catalog)).chain([stops]);
        all.filter(|it| it.old.iter().chain(&it.new).any(|count| *count > 0.0)).collect()
    }

    fn main_figures(&self, catalog: &Catalog, new: &Results) -> Vec<String> {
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
        names.flat_map(|name| PERCENTILES.map(|it| format!("{name}.{it}"))).collect()
    }
}

/// Sets the runs of `new` against `old`. It leaves `old_runs` for the caller to fill.
pub fn compare(old: &[Run], new: &Results, method: &Method) -> Comparison {
    let paired = method.most_pairs.is_some();
    let (mut invalid, mut notes) = (Vec::new(), Vec::new());
    // Each with the share of its rounds to trim. A fault in a few rounds is no outlier.
    let mut changes: Vec<(Change, f64)> = Vec::new();
    let mut new_faults = Vec::new();
    for sides in places(old, new, paired, &mut invalid, &mut notes) {
        let catalog = Catalog::of_runs(sides.runs());
        let figures = match method.figures.is_empty() {
            true => sides.main_figures(&catalog, new),
            false => method.figures.clone(),
        };
        changes.extend(figures.iter().map(|name| (sides.named(name, &catalog), TRIM)));
        for fault in sides.faults(&catalog) {
            if fault.old.iter().all(|count| *count == 0.0) {
                new_faults.push(Change { is_new_fault: true, answer: Answer::Worse, ..fault });
            } else if !figures.contains(&fault.figure) {
                changes.push((fault, 0.0));
            }
        }
    }

    let risk = method.risk(changes.len());
    let judge = |(change, trim): (Change, f64)| {
        let estimate = Estimator { paired, trim, risk }.ratio(&change.old, &change.new);
        let (ratio, interval) = estimate.map_or((None, None), |(ratio, it)| (Some(ratio), it));
        Change { ratio, interval, answer: method.answer(interval), ..change }
    };
    let figures: Vec<Change> =
        new_faults.into_iter().chain(changes.into_iter().map(judge)).collect();
    Comparison {
        answer: overall(&figures, method.tolerance, invalid.is_empty()),
        tolerance: method.tolerance,
        confidence: CONFIDENCE,
        paired,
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

fn overall(figures: &[Change], tolerance: f64, is_valid: bool) -> Answer {
    let any = |answer| figures.iter().any(|it| it.answer == answer);
    let looks_worse = |it: &Change| it.ratio.is_none_or(|ratio| ratio > 1.0 + tolerance);
    match () {
        () if any(Answer::Worse) => Answer::Worse,
        () if !is_valid || figures.is_empty() => Answer::CannotTell,
        () if any(Answer::Better) && !figures.iter().any(looks_worse) => Answer::Better,
        () if any(Answer::CannotTell) => Answer::CannotTell,
        () => Answer::NoChange,
    }
}

/// Whether more rounds are not worth their time.
pub fn is_settled(comparison: &Comparison) -> bool {
    // A fault that comes now and then may yet come on the old side too.
    let is_sure = |it: &Change| !it.is_new_fault || it.new.iter().all(|count| *count > 0.0);
    let cannot_be_worse =
        |it: &Change| it.interval.is_some_and(|(_, high)| high <= 1.0 + comparison.tolerance);
    match comparison.answer {
        Answer::Worse => {
            comparison.figures.iter().any(|it| it.answer == Answer::Worse && is_sure(it))
        }
        Answer::Better | Answer::NoChange => comparison.figures.iter().all(cannot_be_worse),
        Answer::CannotTell => !comparison.invalid.is_empty(),
    }
}

/// Stores the comparison, and gives the results its verdict.
pub fn judge_comparison(results: &mut Results, comparison: Comparison) {
    let verdict = match comparison.answer {
        Answer::Worse => Verdict::Fail,
        _ if !comparison.invalid.is_empty() => Verdict::Invalid,
        _ => Verdict::Pass,
    };
    let keeps_own = comparison.with_gates || results.verdict == Verdict::Interrupted;
    results.verdict = if keeps_own { results.verdict.max(verdict) } else { verdict };
    results.comparison = Some(comparison);
}
