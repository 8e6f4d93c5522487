//! Two servers in alternating rounds, so that whatever else the machine does falls on both alike.

use anyhow::Result;

use super::{Interrupt, Observer, Options, describe, label, masked_for, measure, unstarted};
use crate::result::{Comparison, Results, Run, Verdict};
use crate::scenario::Suite;
use crate::verdict::{Flaw, Method, compare, flaw, is_settled, judge_comparison};

const SIDES: [&str; 2] = ["old", "new"];

/// `suites` are the old and the new: one scenario, aimed at two targets. It runs a pair of rounds to
/// warm up, then at most `options.rounds` pairs. An error means that nothing was measured.
pub async fn alternate(
    suites: [&Suite; 2],
    method: &Method,
    options: &Options,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<Results> {
    let mut results = describe(suites[1], options);
    results.command = masked_for(suites[0], results.command);
    let mut old: Vec<Run> = Vec::new();
    let mut notes = Vec::new();
    let mut is_warmup = true;
    let mut round = 0;
    while round < options.rounds {
        let order = if round.is_multiple_of(2) != is_warmup { [0, 1] } else { [1, 0] };
        let mut pair: [Vec<Run>; 2] = Default::default();
        let plans = suites[0].plans().zip(suites[1].plans());
        for (side, plan) in plans.flat_map(|(old, new)| order.map(|side| (side, [old, new][side])))
        {
            let name = match is_warmup {
                true => label(suites[side], plan, 0, 1) + " warm-up",
                false => label(suites[side], plan, round, options.rounds),
            };
            let name = format!("{name}, {}", SIDES[side]);
            match measure(plan, &name, round, options, interrupt, observer).await {
                Ok(run) => pair[side].extend(run),
                Err(error) if is_warmup && pair.iter().all(Vec::is_empty) => return Err(error),
                Err(error) => pair[side].push(unstarted(plan, round, &error)),
            }
        }

        let cannot_go_on = interrupt.initialized() || pair.iter().flatten().any(ends_it);
        let [old_runs, new_runs] = pair;
        if std::mem::take(&mut is_warmup) {
            if !cannot_go_on && !old_runs.iter().chain(&new_runs).any(Run::has_faults) {
                continue;
            }
            notes.push(
                "The warm-up round had faults or was cut short, so it counts as the first.".into(),
            );
        }
        old.extend(old_runs);
        results.runs.extend(new_runs);
        round += 1;
        if cannot_go_on || method.looks_after(round) && is_settled(&compare(&old, &results, method))
        {
            break;
        }
    }

    let mut comparison = compare(&old, &results, method);
    comparison.notes.extend(notes);
    // However many rounds went well, a server that has gone must not pass.
    for (side, runs) in SIDES.iter().zip([&old, &results.runs]) {
        let last = runs.iter().find(|run| ends_it(run) && !run.invalid.is_empty());
        if let Some(run) = last.filter(|_| comparison.invalid.is_empty()) {
            comparison.invalid.push(format!("The {side} side broke off. {}", run.invalid[0]));
        }
    }
    if interrupt.initialized() {
        results.verdict = Verdict::Interrupted;
    }
    judge_comparison(&mut results, Comparison { old_runs: old, ..comparison });
    Ok(results)
}

fn ends_it(run: &Run) -> bool {
    run.stopped_by.is_some() || matches!(flaw(run), Some(Flaw::Unreached | Flaw::Incomplete))
}
