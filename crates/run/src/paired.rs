//! Compares two live servers under the same load, so that background noise on the machine affects
//! both alike.
//!
//! If possible, both servers are loaded at once, one a few milliseconds behind the other. They then
//! meet the same bursts of noise, but do not work at the same instant. Otherwise they take turns.

use std::time::Duration;

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::preflight::fits_twice;
use super::{
    Interrupt, Observer, Options, describe, judge_stages, label, masked_for, measure, unstarted,
};
use chatstorm_core::result::{Comparison, Results, Run, Verdict};
use chatstorm_scenario::plan::Start;
use chatstorm_scenario::{Plan, Suite};
use chatstorm_verdict::{
    Flaw, Method, Side, compare, crowding, flaw, is_settled, judge_comparison,
};

const SIDES: [&str; 2] = ["old", "new"];
/// The usual delay between the sides. It is longer than most servers spend on one request, and far
/// shorter than a burst of noise.
const STAGGER_US: u64 = 25_000;

/// The old side's runs, and the new side's.
type Pair = [Vec<Run>; 2];

struct PairedRuns<'a> {
    suites: [&'a Suite; 2],
    options: &'a Options,
    interrupt: &'a Interrupt,
    observers: [&'a mut dyn Observer; 2],
}

/// Compares the two `suites`, old and new, which are one scenario aimed at two targets. One pair of
/// rounds warms the servers up, and at most `options.rounds` pairs follow. An error means that
/// nothing was measured.
pub async fn compare_live<'a>(
    suites: [&'a Suite; 2],
    mut method: Method,
    options: &'a Options,
    interrupt: &'a Interrupt,
    observers: [&'a mut dyn Observer; 2],
) -> Result<Results> {
    let mut runner = PairedRuns { suites, options, interrupt, observers };
    let mut results = describe(suites[1], options);
    results.command = masked_for(suites[0], results.command);
    let mut notes = Vec::new();
    if let Some(why) = must_take_turns(suites[1], options).filter(|_| method.together) {
        method.together = false;
        notes.push(format!("The sides took turns, because {why}."));
    }

    let mut warm_up = runner.pair(None, false).await?;
    let is_over =
        |pair: &Pair| interrupt.initialized() || pair.iter().flatten().any(ends_comparison);
    let (mut sides, mut rounds) = (Pair::default(), 0);
    if is_over(&warm_up) || warm_up.iter().flatten().any(Run::has_faults) {
        (sides, rounds, method.together) = (warm_up.clone(), 1, false);
        notes.push(
            "The warm-up round had faults or was cut short, so it counts as the first, and the \
             sides took turns."
                .to_owned(),
        );
    }
    let judged = |[old, new]: &Pair, method: &Method| {
        let mut results = Results { runs: new.clone(), ..results.clone() };
        judge_stages(&mut results, suites[1]);
        (compare(old, &results, method), results)
    };
    while rounds < options.rounds && !is_over(&sides) {
        let pair = runner.pair(Some(rounds), method.together).await?;
        sides.iter_mut().zip(pair).for_each(|(side, runs)| side.extend(runs));
        rounds += 1;
        let looks = method.looks_after(rounds);
        if method.together && !interrupt.initialized() {
            let crowded = |alone: &Pair, is_enough| {
                let side = |side: usize| Side { alone: &alone[side], together: &sides[side] };
                crowding([0, 1].map(side), is_enough)
            };
            // The sides seem to slow each other, but the machine may just have become busier since
            // the warm-up. To find out, run each side alone again.
            if crowded(&warm_up, false).is_none() && crowded(&warm_up, looks).is_some() {
                let is_sound =
                    |it: &Pair| !is_over(it) && !it.iter().flatten().any(Run::has_faults);
                warm_up = runner.pair(None, false).await.ok().filter(is_sound).unwrap_or(warm_up);
            }
            if let Some(why) = crowded(&warm_up, looks).filter(|_| !interrupt.initialized()) {
                (sides, rounds, method.together) = (Pair::default(), 0, false);
                notes.push(format!(
                    "With both sides loaded at once, {why}. So the rounds began again, in turns."
                ));
                continue;
            }
        }
        if looks && is_settled(&judged(&sides, &method).0) {
            break;
        }
    }

    let (mut comparison, mut results) = judged(&sides, &method);
    comparison.notes.extend(notes);
    // However many rounds went well, a comparison that was cut short must not pass.
    for (side, runs) in SIDES.iter().zip(&sides) {
        let why = runs.iter().filter(|run| ends_comparison(run)).find_map(|run| {
            let stop = run.stopped_by.as_ref().map(|gate| format!("`{}` stopped it.", gate.rule));
            run.invalid.first().cloned().or(stop)
        });
        if let Some(why) = why.filter(|_| comparison.invalid.is_empty()) {
            comparison.invalid.push(format!("The {side} side broke off. {why}"));
        }
    }
    if interrupt.initialized() {
        results.verdict = Verdict::Interrupted;
    }
    let [old_runs, _] = sides;
    judge_comparison(&mut results, Comparison { old_runs, ..comparison });
    Ok(results)
}

impl PairedRuns<'_> {
    /// One round of every plan on both sides. No `round` means the warm-up.
    async fn pair(&mut self, round: Option<u32>, together: bool) -> Result<Pair> {
        let Self { suites, options, interrupt, .. } = *self;
        let number = round.unwrap_or(0);
        let order = if round.is_some_and(|it| it.is_multiple_of(2)) { [0, 1] } else { [1, 0] };
        let mut pair = Pair::default();
        for (old, new) in suites[0].plans().zip(suites[1].plans()) {
            let plans = [old, new];
            let run = async |side: usize, observer: &mut dyn Observer| {
                let name = match round {
                    Some(round) => label(suites[side], plans[side], round, options.rounds),
                    None => label(suites[side], plans[side], 0, 1) + " warm-up",
                };
                let name = format!("{name}, {}", SIDES[side]);
                measure(plans[side], &name, number, options, interrupt, observer).await
            };
            let [first, second] = self.observers.get_disjoint_mut(order).expect("two sides");
            let outcomes = if together {
                let later = async {
                    tokio::time::sleep(stagger(new, options.seed ^ u64::from(number))).await;
                    run(order[1], *second).await
                };
                tokio::join!(run(order[0], *first), later).into()
            } else {
                [run(order[0], *first).await, run(order[1], *second).await]
            };
            for (side, outcome) in order.into_iter().zip(outcomes) {
                match outcome {
                    Ok(run) => pair[side].extend(run),
                    Err(error) if round.is_none() && pair.iter().all(Vec::is_empty) => {
                        return Err(error);
                    }
                    Err(error) => pair[side].push(unstarted(plans[side], number, &error)),
                }
            }
        }
        Ok(pair)
    }
}

/// How far one side runs behind the other. If users arrive evenly, each arrival falls halfway
/// between two of the other side's. Otherwise the delay is random, so that it cannot line up with
/// an interval in the scenario.
fn stagger(plan: &Plan, seed: u64) -> Duration {
    let largest = plan.groups.iter().max_by_key(|group| group.users);
    let gap_us = largest.and_then(|group| match group.start {
        Start::Spread(over_us) if group.stages.is_empty() && !group.is_poisson => {
            over_us.checked_div(group.users).filter(|gap_us| *gap_us > 0)
        }
        _ => None,
    });
    Duration::from_micros(match gap_us {
        Some(gap_us) => (STAGGER_US / gap_us * gap_us + gap_us / 2).min(2 * STAGGER_US),
        None => SmallRng::seed_from_u64(seed).random_range(STAGGER_US / 2..STAGGER_US * 3 / 2),
    })
}

/// The reason why two runs of this scenario cannot happen at once, if there is one.
fn must_take_turns(suite: &Suite, options: &Options) -> Option<&'static str> {
    suite.plans().find_map(|plan| match () {
        () if options.cluster.is_some() => Some("workers do one run at a time"),
        () if plan.groups.iter().any(|it| it.driver.is_some()) => {
            Some("Goose does one run at a time")
        }
        () if plan.runs_programs => Some("a program that `exec` runs could disturb both"),
        () if plan.scrapes_elsewhere() => Some("both scrape the same address"),
        () if !fits_twice(plan, options) => Some("this machine cannot hold the users of both"),
        () => None,
    })
}

fn ends_comparison(run: &Run) -> bool {
    run.stopped_by.is_some() || matches!(flaw(run), Some(Flaw::Unreached | Flaw::Incomplete))
}
