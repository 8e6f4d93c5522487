//! From measurements and gates to a verdict.

use indexmap::IndexMap;

use super::invalid::{Flaw, clocks_decide, flaw, invalid_reasons, lag_explains};
use super::{Catalog, Gate, defaults};
use chatstorm_core::format;
use chatstorm_core::result::{GateOutcome, Results, Run, Verdict};

/// Fills in a run's `gates`, `invalid` and `verdict`. An interrupted run keeps that verdict.
pub fn judge_run(run: &mut Run, gates: &[Gate], catalog: &Catalog) {
    // The gate that stopped the run counts as failed, even if it holds on the final figures.
    let outcome = |gate: &Gate| match (gate.outcome(|_| run), &run.stopped_by) {
        (at_the_end, Some(then)) if at_the_end.rule == then.rule => {
            // The uncertainty of the clocks is known only at the end of the run.
            GateOutcome { within_clocks: at_the_end.within_clocks, ..then.clone() }
        }
        (at_the_end, _) => at_the_end,
    };
    let own = gates.iter().filter(|gate| gate.applies_to(run)).map(outcome);
    let defaults = defaults::gates(run, gates, catalog);
    let defaults =
        defaults.iter().map(|gate| GateOutcome { default: true, ..gate.outcome(|_| run) });
    run.gates = own.chain(defaults).collect();
    run.invalid = invalid_reasons(run);
    if run.verdict != Verdict::Interrupted {
        run.verdict =
            if run.invalid.is_empty() { verdict_of(&run.gates) } else { Verdict::Invalid };
    }
}

/// The first `stop_unless` gate that fails on the figures so far. A gate that has no value yet does
/// not fail.
pub fn reason_to_stop(so_far: &Run, gates: &[Gate]) -> Option<GateOutcome> {
    let stopping = gates.iter().filter(|gate| gate.stops && gate.applies_to(so_far));
    let mut outcomes = stopping.map(|gate| gate.outcome(|_| so_far));
    let failed = outcomes.find(|outcome| outcome.has_failed() && outcome.note.is_none())?;
    let note = format!("which stopped the run after {}", format::duration(so_far.duration_us));
    Some(GateOutcome { note: Some(note), ..failed })
}

/// Fills in the gates across variants and the overall verdict, once every run has been judged.
/// Interrupted results keep that verdict.
pub fn judge(results: &mut Results, gates: &[Gate]) {
    results.gates = across_variants(results, gates);
    if results.verdict != Verdict::Interrupted {
        results.verdict = overall(results);
    }
}

/// The worst verdict of the runs and the gates across variants. A server that failed one run and is
/// unreachable in the next has died under load, so the verdict is `Fail` and not `Invalid`.
pub fn overall(results: &Results) -> Verdict {
    let mut worst = None;
    for run in &results.runs {
        let has_died = worst == Some(Verdict::Fail) && flaw(run) == Some(Flaw::Unreached);
        worst = worst.max(Some(if has_died { Verdict::Fail } else { run.verdict }));
    }
    match worst.unwrap_or(Verdict::Invalid) {
        Verdict::Pass if lag_explains(&results.gates) || clocks_decide(&results.gates) => {
            Verdict::Invalid
        }
        worst => worst.max(verdict_of(&results.gates)),
    }
}

fn verdict_of(gates: &[GateOutcome]) -> Verdict {
    if gates.iter().any(GateOutcome::has_failed) { Verdict::Fail } else { Verdict::Pass }
}

fn across_variants(results: &Results, gates: &[Gate]) -> Vec<GateOutcome> {
    let rounds = results.rounds();
    let mut by_sweep_value: IndexMap<Option<String>, IndexMap<&str, &Run>> = IndexMap::new();
    for rounds in &rounds {
        let at = format::swept(results.sweep.as_deref(), &rounds.merged.params);
        let at = at.map(|at| format!("at {at}"));
        by_sweep_value.entry(at).or_default().insert(&rounds.merged.variant, &rounds.merged);
    }

    let mut outcomes = Vec::new();
    for gate in gates {
        let variants = gate.variants();
        let skipped = |variant: &str| GateOutcome {
            note: Some(format!("the variant {variant} did not run")),
            ..gate.unjudged()
        };
        let ran = |variant: &str| results.runs.iter().any(|run| run.variant == variant);
        if let Some(left_out) = variants.iter().find(|variant| !ran(variant)) {
            outcomes.push(skipped(left_out));
        } else if variants.len() > 1 {
            for (at, runs) in &by_sweep_value {
                let outcome = match variants.iter().find(|variant| !runs.contains_key(**variant)) {
                    Some(unfinished) => skipped(unfinished),
                    None => gate.outcome(|term| runs[term.variant.as_deref().unwrap_or_default()]),
                };
                let note =
                    at.iter().chain(&outcome.note).cloned().reduce(|at, why| at + ": " + &why);
                outcomes.push(GateOutcome { note, ..outcome });
            }
        }
    }
    outcomes
}
