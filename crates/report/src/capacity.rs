//! A capacity search in words, and its trials as a table.

use super::column::main_latency;
use super::soundness::missing;
use super::tables::gates::explained;
use super::tables::{Cell, Table, Tone, row};
use super::text::{counted, listed, visible};
use chatstorm_core::format::{self, count, duration};
use chatstorm_core::result::{Capacity, Results, Trial, TrialOutcome, Verdict};

/// The param and its value, with the unit that the runs gave it, as in "rate=200/s".
fn setting(results: &Results, it: &Capacity, value: u64) -> String {
    let first = results.runs.first().and_then(|run| run.params.get(&it.param)).map(format::param);
    let unit =
        first.as_deref().unwrap_or_default().trim_start_matches(|c: char| c.is_ascii_digit());
    format!("{}={}{unit}", it.param, count(value))
}

pub(crate) fn sentence(results: &Results, it: &Capacity) -> String {
    let at = |value| setting(results, it, value);
    let trials = counted(it.trials.len() as u64, "trial");
    match (it.holds, it.fails, it.generator_limit) {
        _ if results.verdict == Verdict::Interrupted => {
            format!("The search was stopped after {trials}.")
        }
        (_, _, Some(limit)) => format!(
            "The generator reached its own limit at {}, so the server's capacity is not known.",
            at(limit)
        ),
        (_, Some(fails), _) if !it.confirmed => {
            format!("The gates failed at {}, and the server did not come back.", at(fails))
        }
        (Some(holds), Some(fails), _) => {
            format!(
                "The gates hold at {} and fail at {}. Each was confirmed, in {trials} in all.",
                at(holds),
                at(fails)
            )
        }
        (Some(holds), None, _) => {
            format!(
                "The gates still hold at {}. Raise --to, since the limit lies beyond it.",
                at(holds)
            )
        }
        (None, Some(fails), _) => {
            format!("The gates fail even at {}, the lowest value.", at(fails))
        }
        (None, None, _) => format!("No boundary was confirmed in {trials}."),
    }
}

/// The gates that failed at the boundary, or the reason why no boundary was found.
pub(crate) fn reasons(results: &Results, it: &Capacity) -> Vec<String> {
    let unjudged = it.trials.last().filter(|last| last.outcome == TrialOutcome::Unjudged);
    let mut reasons = Vec::new();
    for trial in it.at_boundary().chain(unjudged) {
        let broke = trial.broke.iter().map(explained);
        let at = setting(results, it, trial.value);
        reasons.extend(broke.chain(trial.invalid.clone()).map(|text| format!("At {at}: {text}")));
        if !trial.broke.is_empty() && trial.broke.iter().all(|gate| gate.within_lag) {
            reasons.push(
                "The generator's own lag may account for that, so the server may hold more.".into(),
            );
        }
    }
    if results.verdict == Verdict::Invalid && it.generator_limit.is_none() && unjudged.is_none() {
        reasons.push(
            "Trials at one value kept disagreeing. Try longer trials, or a longer `--rest`.".into(),
        );
    }
    reasons
}

fn outcome(trial: &Trial) -> Cell {
    match trial.outcome {
        TrialOutcome::Held => Cell::toned("held", Tone::Good),
        TrialOutcome::Failed => Cell::toned("failed", Tone::Bad),
        TrialOutcome::GeneratorLimit => Cell::toned("too much for the generator", Tone::Warning),
        TrialOutcome::Unjudged => Cell::toned("not judged", Tone::Warning),
    }
}

fn broken(trial: &Trial) -> String {
    listed(&trial.broke.iter().map(|gate| gate.rule.clone()).collect::<Vec<_>>())
}

/// A trial as one line, such as "users=320: failed errors.total == 0".
pub fn trial_line(param: &str, trial: &Trial) -> String {
    visible(
        format!("{param}={}: {} {}", trial.value, outcome(trial).text, broken(trial)).trim_end(),
    )
}

pub(crate) fn table(results: &Results, it: &Capacity) -> Table {
    let mut table = Table::new(
        "Trials",
        &["trial", "at", "gates", "broke"],
        &["worst p99", "missing", "errors"],
    );
    let main = main_latency(results).unwrap_or_default();
    for (trial, nth) in it.trials.iter().zip(1u64..) {
        let runs = results.runs_of(trial);
        let p99 = runs.iter().filter_map(|run| Some(run.latency.get(&main)?.p99_us)).max();
        let loss = runs.iter().filter_map(|run| missing(run, &main)).max_by_key(|(_, any)| *any);
        let mut row = row![nth, setting(results, it, trial.value), outcome(trial), broken(trial)];
        row.push(p99.map_or("–".to_owned(), duration).into());
        row.push(loss.map_or(Cell::default(), |(text, any)| {
            Cell::toned(text, if any { Tone::Bad } else { Tone::Quiet })
        }));
        row.push(Cell::fault(runs.iter().map(|run| run.errors.total).sum()));
        table.rows.push(row);
    }
    table
}
