//! The gates that the new side of a comparison breaks more often than the old.

use indexmap::IndexSet;
use serde_json::Number;

use super::invalid::flaw;
use super::{Catalog, Gate};
use chatstorm_core::format;
use chatstorm_core::result::{Answer, Change, GateOutcome, Results, Run};

/// The accepted probability, for each gate, of calling the new side worse when the servers are
/// equal.
const RISK: f64 = 0.01;
/// If a figure stays this factor away from its limit, noise is not expected to push it over.
const ROOM: f64 = 2.0;

/// Finds such gates in the rounds of one variant. Default gates are left out, because their figures
/// are compared as faults.
pub(crate) fn of_rounds(old: &[&Run], new: &[&Run], catalog: &Catalog, place: &str) -> Vec<Change> {
    let own = new.iter().flat_map(|run| &run.gates).filter(|gate| !gate.default);
    let changes = broken_rules(own).into_iter().filter_map(|rule| {
        // Stored results may be older than the gate, and then the gate is judged on them now.
        let gate = Gate::parse(rule, catalog).ok();
        let outcome = |run: &&Run| {
            let stored = run.gates.iter().find(|it| it.rule == rule).cloned();
            stored.or_else(|| Some(gate.as_ref()?.outcome(|_| run)))
        };
        let [old, new] = [old, new].map(|runs| Vec::from_iter(runs.iter().filter_map(outcome)));
        change(rule, place, &old, &new)
    });
    changes.collect()
}

/// Finds such gates among the gates across variants, by judging them on each round separately.
pub(crate) fn across_variants(old: &[Run], new: &Results) -> Vec<Change> {
    let catalog = Catalog::of_runs(old.iter().chain(&new.runs));
    let at = |run: &Run| format::swept(new.sweep.as_deref(), &run.params).unwrap_or_default();
    let mut changes = Vec::new();
    for place in IndexSet::<String>::from_iter(new.runs.iter().map(at)) {
        let is_here = |gate: &&GateOutcome| {
            let at = gate.note.as_deref().and_then(|note| note.strip_prefix("at "));
            at.is_none_or(|at| at.split(": ").next() == Some(&place))
        };
        for rule in broken_rules(new.gates.iter().filter(is_here)) {
            let gate = Gate::parse(rule, &catalog).ok();
            let outcomes = |runs: &[Run]| -> Vec<GateOutcome> {
                let sound = || runs.iter().filter(|run| at(run) == place && flaw(run).is_none());
                let outcome = |round: u32| {
                    let of = |variant: &str| {
                        sound().find(|run| run.round == round && run.variant == variant)
                    };
                    let gate = gate.as_ref()?;
                    gate.variants().into_iter().all(|variant| of(variant).is_some()).then(|| {
                        gate.outcome(|term| of(term.variant.as_deref().unwrap_or("")).expect("ran"))
                    })
                };
                let rounds = IndexSet::<u32>::from_iter(sound().map(|run| run.round));
                rounds.into_iter().filter_map(outcome).collect()
            };
            changes.extend(change(rule, &place, &outcomes(old), &outcomes(&new.runs)));
        }
    }
    changes
}

fn broken_rules<'a>(gates: impl Iterator<Item = &'a GateOutcome>) -> IndexSet<&'a str> {
    gates.filter(|gate| gate.has_failed()).map(|gate| gate.rule.as_str()).collect()
}

/// Compares one gate's outcomes. Returns None unless the new side broke the gate in a larger share
/// of its rounds.
fn change(rule: &str, place: &str, old: &[GateOutcome], new: &[GateOutcome]) -> Option<Change> {
    let [old_broke, new_broke] = [old, new].map(|it| it.iter().filter(|it| it.is_broken()).count());
    if new_broke * old.len() <= old_broke * new.len() {
        return None;
    }
    let is_explained = |gate: &GateOutcome| gate.within_lag || gate.within_clocks;
    let is_real = new.iter().any(|gate| gate.is_broken() && !is_explained(gate));
    let answer = match old_broke {
        _ if chance((old_broke, old.len()), (new_broke, new.len())) <= RISK => Answer::Worse,
        0 if is_real && (new_broke == new.len() || old.iter().all(has_room)) => Answer::Worse,
        0 => Answer::CannotTell,
        // Both sides break it now and then.
        _ => return None,
    };
    let marks = |side: &[GateOutcome]| side.iter().map(|it| f64::from(it.is_broken())).collect();
    let (figure, place) = (rule.to_owned(), place.to_owned());
    let (old, new) = (marks(old), marks(new));
    Some(Change { figure, place, is_gate: true, old, new, answer, ..Change::default() })
}

/// Whether the gate held by a margin that noise would not cross. An exact gate, such as `sent ==
/// 100`, always counts, since it has no near misses.
fn has_room(gate: &GateOutcome) -> bool {
    let [value, limit] = [&gate.value, &gate.limit].map(|it| it.as_ref().and_then(Number::as_f64));
    value
        .zip(limit)
        .is_some_and(|(value, limit)| value == limit || value.max(limit) >= value.min(limit) * ROOM)
}

/// Fisher's exact test: if the sides were alike, the probability that at least this many of the
/// broken rounds would be on the new side. Each argument is (broken rounds, all rounds).
fn chance((old_broke, old): (usize, usize), (new_broke, new): (usize, usize)) -> f64 {
    let log_choose = |n: usize, k: usize| -> f64 {
        (0..k).map(|i| ((n - i) as f64 / (i + 1) as f64).ln()).sum()
    };
    let broke = old_broke + new_broke;
    let exactly = |k: usize| {
        (log_choose(new, k) + log_choose(old, broke - k) - log_choose(old + new, broke)).exp()
    };
    (new_broke..=broke.min(new)).map(exactly).sum()
}

#[cfg(test)]
mod tests {
    /// There are 70 ways to choose four rounds from eight. One picks all four new rounds, and 16
    /// more pick three of them.
    #[test]
    fn the_chance_is_that_of_fishers_test() {
        assert!((super::chance((0, 4), (4, 4)) - 1.0 / 70.0).abs() < 1e-12);
        assert!((super::chance((1, 4), (3, 4)) - 17.0 / 70.0).abs() < 1e-12);
    }
}
