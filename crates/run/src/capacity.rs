//! Runs a capacity search: finds the largest value of a param at which the gates hold.

use std::time::Duration;

use anyhow::Result;

use super::search::{MOST_TRIALS, Search};
use super::{Interrupt, Observer, Options, describe, execute, masked_for, preflight};
use chatstorm_core::result::{Capacity, GateOutcome, Results, Trial, TrialOutcome, Verdict};
use chatstorm_scenario::Suite;
use chatstorm_secrets::MASK;
use chatstorm_verdict::{Flaw, flaw};

pub struct Range<'a> {
    pub param: &'a str,
    pub from: u64,
    pub to: u64,
    /// How long the server gets to recover from a trial that did not hold.
    pub rest: Duration,
    pub suite_at: &'a dyn Fn(u64) -> Result<Suite>,
}

/// Runs trials until the boundary is confirmed or the search gives up. An error means that nothing
/// was measured.
pub async fn find_capacity(
    range: &Range<'_>,
    options: &Options,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<Results> {
    let lowest = (range.suite_at)(range.from)?;
    let mut results = describe(&lowest, options);
    let mut search = Search::new(range.from, range.to);
    let mut trials: Vec<Trial> = Vec::new();
    let mut gates_across: Vec<Vec<GateOutcome>> = Vec::new();
    while let Some(value) = search.next().filter(|_| trials.len() < MOST_TRIALS) {
        if trials.last().is_some_and(|last| last.outcome != TrialOutcome::Held) {
            let _ = tokio::time::timeout(range.rest, interrupt.wait()).await;
        }
        if interrupt.initialized() {
            break;
        }
        let first = results.runs.len();
        let (mut part, outcome, invalid) = match attempt(range, value, options, interrupt, observer)
            .await
        {
            Ok(part) => {
                let (outcome, invalid) = outcome_of(&part);
                (part, outcome, invalid)
            }
            Err((_, error)) if trials.is_empty() => return Err(error),
            Err((outcome, error)) => {
                (Results::default(), outcome, masked_for(&lowest, vec![format!("{error:#}")]).pop())
            }
        };
        let gates = part.runs.iter().flat_map(|run| &run.gates).chain(&part.gates);
        let mut broke: Vec<GateOutcome> = Vec::new();
        for gate in gates.filter(|gate| gate.is_broken() && outcome == TrialOutcome::Failed) {
            broke.extend(broke.iter().all(|known| known.rule != gate.rule).then(|| gate.clone()));
        }
        let earlier = trials.iter().filter(|trial| trial.value == value).count() as u32;
        for run in &mut part.runs {
            run.round += earlier * options.rounds;
            // Runs are told apart by their params, so the value must be visible even if the param's
            // name looks like a secret, as `max_tokens` does.
            if let Some(masked) = run.params.get_mut(range.param).filter(|it| **it == MASK) {
                *masked = value.into();
            }
        }
        results.runs.extend(part.runs);
        gates_across.push(part.gates);
        trials.push(Trial { value, outcome, broke, invalid, runs: first..results.runs.len() });
        observer.tried(range.param, &trials[trials.len() - 1]);
        if outcome == TrialOutcome::Unjudged {
            break;
        }
        search.record(value, outcome == TrialOutcome::Held);
    }

    let (capacity, verdict) = conclude(range.param, &search, trials);
    results.gates = capacity.boundary.iter().flat_map(|at| gates_across[*at].clone()).collect();
    results.verdict = if interrupt.initialized() { Verdict::Interrupted } else { verdict };
    results.capacity = Some(capacity);
    Ok(results)
}

async fn attempt(
    range: &Range<'_>,
    value: u64,
    options: &Options,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<Results, (TrialOutcome, anyhow::Error)> {
    let unjudged = |error| (TrialOutcome::Unjudged, error);
    let suite = (range.suite_at)(value).map_err(unjudged)?;
    preflight(&suite, options).map_err(|error| (TrialOutcome::GeneratorLimit, error))?;
    execute(&suite, options, interrupt, observer).await.map_err(unjudged)
}

/// A trial counts as failed even if its gates failed by less than the generator's lag. It
/// also does if it is only over budget, since a budget is the limit that a search looks for.
fn outcome_of(part: &Results) -> (TrialOutcome, Option<String>) {
    let mut gates = part.runs.iter().flat_map(|run| &run.gates).chain(&part.gates);
    let is_over_budget = gates.any(GateOutcome::is_over_budget);
    match part.runs.iter().find_map(|run| Some((flaw(run)?, run.invalid.first().cloned()))) {
        _ if part.verdict == Verdict::Interrupted => (TrialOutcome::Unjudged, None),
        _ if part.verdict == Verdict::Fail => (TrialOutcome::Failed, None),
        Some((Flaw::Generator, why)) => (TrialOutcome::GeneratorLimit, why),
        Some((_, why)) => (TrialOutcome::Unjudged, why),
        None if part.verdict == Verdict::Pass && !is_over_budget => (TrialOutcome::Held, None),
        None => (TrialOutcome::Failed, None),
    }
}

fn conclude(param: &str, search: &Search, trials: Vec<Trial>) -> (Capacity, Verdict) {
    let (under, over) = search.bracket();
    let with = |value: Option<u64>, outcome| {
        let alike = |at: &usize| Some(trials[*at].value) == value && trials[*at].outcome == outcome;
        (0..trials.len()).filter(alike).collect::<Vec<_>>()
    };
    let (failed, limited) =
        (with(over, TrialOutcome::Failed), with(over, TrialOutcome::GeneratorLimit));
    let is_limited = limited.len() >= failed.len().max(1);
    let sides = [with(under, TrialOutcome::Held), if is_limited { limited } else { failed }];
    let confirmed = search.next().is_none();
    // A server that fails one trial and is gone at the next has died under load.
    let last_two: Vec<_> = trials.iter().rev().take(2).map(|trial| trial.outcome).collect();
    let died = last_two == [TrialOutcome::Unjudged, TrialOutcome::Failed];
    let verdict = match (under, confirmed) {
        _ if is_limited => Verdict::Invalid,
        (Some(_), true) => Verdict::Pass,
        (None, true) => Verdict::Fail,
        (_, false) if died => Verdict::Fail,
        (_, false) => Verdict::Invalid,
    };
    let capacity = Capacity {
        param: param.to_owned(),
        holds: under.filter(|_| verdict != Verdict::Invalid),
        fails: over.filter(|_| verdict != Verdict::Invalid),
        generator_limit: over.filter(|_| is_limited),
        confirmed,
        boundary: sides.iter().filter_map(|side| side.last().copied()).collect(),
        trials,
    };
    (capacity, verdict)
}
