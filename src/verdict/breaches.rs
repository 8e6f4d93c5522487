//! The gates that the new side of a comparison breaks more often than the old.

use indexmap::IndexSet;
use serde_json::Number;

use super::invalid::flaw;
use super::{Catalog, Gate};
use crate::format;
use crate::result::{Answer, Change, GateOutcome, Results, Run};

/// The most that equal servers may risk being called worse for one gate.
const RISK: f64 = 0.01;
/// A figure that stays this factor away from its limit is not one that noise carries over it.
const ROOM: f64 = 2.0;

/// Those among the gates of one variant's rounds. The default gates are compared as faults.
pub fn of_rounds(old: &[&Run], new: &[&Run], catalog: &Catalog, place: &str) -> Vec<Change> {
    let own = new.iter().flat_map(|run| &run.gates).filter(|gate| !gate.default);
    let changes = broken_rules(own).into_iter().filter_map(|rule| {
        // Stored results may be older than the gate.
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

/// Those among the gates across variants, which are judged here on each round by itself.
pub fn across_variants(old: &[Run], new: &Results) -> Vec<Change> {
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

fn is_broken(gate: &GateOutcome) -> bool {
    gate.holds == Some(false)
}

fn broken_rules<'a>(gates: impl Iterator<Item = &'a GateOutcome>) -> IndexSet<&'a str> {
    gates.filter(|gate| is_broken(gate)).map(|gate| gate.rule.as_str()).collect()
}

/// None unless the new side broke it in a larger share of its rounds.
fn change(rule: &str, place: &str, old: &[GateOutcome], new: &[GateOutcome]) -> Option<Change> {
    let [old_broke, new_broke] = [old, new].map(|it| it.iter().filter(|it| is_broken(it)).count());
    if new_broke * old.len() <= old_broke * new.len() {
        return None;
    }
    let is_explained = |gate: &GateOutcome| gate.within_lag || gate.within_clocks;
    let is_real = new.iter().any(|gate| is_broken(gate) && !is_explained(gate));
    let answer = match old_broke {
        _ if chance((old_broke, old.len()), (new_broke, new.len())) <= RISK => Answer::Worse,
        0 if is_real && (new_broke == new.len() || old.iter().all(has_room)) => Answer::Worse,
        0 => Answer::CannotTell,
        // Both sides break it now and then.
        _ => return None,
    };
    let marks = |side: &[GateOutcome]| side.iter().map(|it| f64::from(is_broken(it))).collect();
    let (figure, place) = (rule.to_owned(), place.to_owned());
    let (old, new) = (marks(old), marks(new));
    Some(Change { figure, place, is_gate: true, old, new, answer, ..Change::default() })
}

/// An exact gate, such as `sent == 100`, has no near misses.
fn has_room(gate: &GateOutcome) -> bool {
    let [value, limit] = [&gate.value, &gate.limit].map(|it| it.as_ref().and_then(Number::as_f64));
    value
        .zip(limit)
        .is_some_and(|(value, limit)| value == limit || value.max(limit) >= value.min(limit) * ROOM)
}

/// Fisher's exact test: the chance that at least this many of all the broken rounds would be new
/// ones, were the sides alike. Each side is its broken rounds and all its rounds.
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
    /// Four of four is 1 of the 70 ways to choose four rounds from eight, and three is 16 more.
    #[test]
    fn the_chance_is_that_of_fishers_test() {
        assert!((super::chance((0, 4), (4, 4)) - 1.0 / 70.0).abs() < 1e-12);
        assert!((super::chance((1, 4), (3, 4)) - 17.0 / 70.0).abs() < 1e-12);
    }
}
