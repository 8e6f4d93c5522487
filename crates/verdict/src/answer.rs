//! Turns the ratios and intervals of a comparison into its answer and its verdict.

use chatstorm_core::format::number;
use chatstorm_core::result::{Answer, Change, Comparison, Generator, Results, Unit, Verdict};

/// If every round of one side is this many times every round of the other, the change is gross: it
/// counts without a confidence interval.
const GROSS: f64 = 3.0;
/// A busy machine can multiply a short time, so a gross change must also add this much.
const GROSS_US: f64 = 10_000.0;
/// An estimated ratio above this does not pass, even if there are too few rounds to prove it.
const ALARMING: f64 = 1.5;
/// After this many pairs, the comparison may end although a secondary figure is still undecided.
const PAIRS_FOR_SECONDARY: usize = 8;

pub(crate) fn of_figure(it: &Change, tolerance: f64) -> Answer {
    let most = 1.0 + tolerance;
    let least_step = match it.unit {
        Unit::Microseconds if it.is_secondary => Generator::DEFAULT_MAX_LAG_US as f64,
        Unit::Microseconds => GROSS_US,
        Unit::Count | Unit::Bytes => 10.0,
    };
    let dwarfs = |large: &[f64], small: &[f64]| {
        let lowest = large.iter().copied().reduce(f64::min);
        let highest = small.iter().copied().reduce(f64::max);
        lowest.zip(highest).is_some_and(|(lowest, highest)| {
            lowest > highest * GROSS * most && lowest - highest > least_step
        })
    };
    match it.interval {
        Some((low, _)) if low > most => Answer::Worse,
        Some((_, high)) if high < 1.0 / most => Answer::Better,
        // The figure is shown not to be worse, and its estimate is not better either.
        Some((_, high)) if high <= most && it.ratio >= Some(1.0 / most) => Answer::NoChange,
        _ if dwarfs(&it.new, &it.old) => Answer::Worse,
        _ if dwarfs(&it.old, &it.new) => Answer::Better,
        _ => Answer::CannotTell,
    }
}

fn looks_worse(it: &Change, tolerance: f64) -> bool {
    it.ratio.is_none_or(|ratio| ratio > 1.0 + tolerance)
}

/// Whether the figure is probably worse, although the rounds do not prove it.
fn is_suspect(it: &Change, tolerance: f64) -> bool {
    let has_risen = it.interval.is_some_and(|(low, _)| low > 1.0);
    let is_alarming = !it.is_secondary && it.ratio.is_some_and(|ratio| ratio > ALARMING);
    it.answer == Answer::CannotTell && looks_worse(it, tolerance) && (has_risen || is_alarming)
}

pub(crate) fn overall(figures: &[Change], tolerance: f64, is_valid: bool) -> Answer {
    let with = |answer| figures.iter().filter(move |it| it.answer == answer);
    let counts = |it: &&Change| {
        !it.is_secondary
            || is_suspect(it, tolerance)
            || it.ratio.is_some_and(|ratio| ratio > ALARMING.max(1.0 + tolerance))
    };
    let open: Vec<&Change> = with(Answer::CannotTell).filter(counts).collect();
    match () {
        () if with(Answer::Worse).count() > 0 => Answer::Worse,
        () if !is_valid || figures.is_empty() => Answer::CannotTell,
        () if open.iter().any(|it| looks_worse(it, tolerance)) => Answer::CannotTell,
        () if with(Answer::Better).count() > 0 => Answer::Better,
        () if !open.is_empty() => Answer::CannotTell,
        () => Answer::NoChange,
    }
}

/// Whether the answer is clear enough to stop running rounds.
pub fn is_settled(comparison: &Comparison) -> bool {
    // An occasional fault may yet appear on the old side too, so a fault settles the answer only if
    // every new round had it.
    let is_sure =
        |it: &Change| !(it.is_new_fault || it.is_gate) || it.new.iter().all(|count| *count > 0.0);
    let tolerance = comparison.tolerance;
    let is_harmless = |it: &Change| {
        it.interval.is_some_and(|(_, high)| high <= 1.0 + tolerance)
            || matches!(it.answer, Answer::Better | Answer::NoChange)
            || it.is_secondary && it.new.len() >= PAIRS_FOR_SECONDARY && !looks_worse(it, tolerance)
    };
    let may_be_better = |it: &Change| {
        !it.is_secondary && it.interval.is_some_and(|(low, _)| low < 1.0 / (1.0 + tolerance))
    };
    match comparison.answer {
        Answer::NoChange if comparison.figures.iter().any(may_be_better) => false,
        Answer::Worse => {
            comparison.figures.iter().any(|it| it.answer == Answer::Worse && is_sure(it))
        }
        Answer::Better | Answer::NoChange => comparison.figures.iter().all(is_harmless),
        Answer::CannotTell => !comparison.invalid.is_empty(),
    }
}

/// Stores the comparison, and gives the results its verdict.
pub fn judge_comparison(results: &mut Results, mut comparison: Comparison) {
    let suspect = comparison.figures.iter().find(|it| is_suspect(it, comparison.tolerance));
    if let Some(it) = suspect.filter(|_| comparison.answer == Answer::CannotTell) {
        comparison.invalid.push(format!(
            "`{}` seems to be {} times what it was, but the rounds are too few or vary too much \
             to be sure. Measure both sides with more `--rounds`.",
            it.figure,
            number(it.ratio.unwrap_or_default()),
        ));
    }
    let verdict = match comparison.answer {
        Answer::Worse => Verdict::Fail,
        _ if !comparison.invalid.is_empty() => Verdict::Invalid,
        _ => Verdict::Pass,
    };
    results.verdict = match results.verdict {
        Verdict::Interrupted => Verdict::Interrupted,
        // A failed gate fails the result, whatever the comparison with the baseline says.
        Verdict::Fail if comparison.with_gates => Verdict::Fail,
        own if comparison.with_gates => own.max(verdict),
        _ => verdict,
    };
    results.comparison = Some(comparison);
}
