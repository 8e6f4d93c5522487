//! The first lines of every report: the verdict, its reasons, the findings and the caveats.

use indexmap::IndexSet;
use serde::Serialize;

use super::column::Column;
use super::finding::{Finding, findings};
use super::headline::headlines;
use super::tables::Tone;
use super::tables::gates::{self, Judged};
use super::text::counted;
use super::{capacity, comparison, soundness};
use chatstorm_core::format::{count, duration};
use chatstorm_core::result::{GateOutcome, Generator, Results, Verdict};

const MOST_REASONS: usize = 6;

#[derive(Serialize)]
pub(crate) struct Summary {
    /// The verdict as a word, such as "Pass".
    pub word: &'static str,
    pub tone: Tone,
    pub sentence: String,
    pub reasons: Vec<String>,
    pub findings: Vec<Finding>,
    pub caveats: Vec<String>,
}

pub(crate) fn word(results: &Results) -> (&'static str, Tone) {
    match (results.verdict, &results.comparison) {
        (Verdict::Pass | Verdict::Fail, Some(it)) if !it.with_gates => comparison::word(it.answer),
        (Verdict::Pass, _) if results.capacity.is_some() => ("Capacity", Tone::Good),
        (verdict, _) => verdict_word(verdict),
    }
}

pub(crate) fn verdict_word(verdict: Verdict) -> (&'static str, Tone) {
    match verdict {
        Verdict::Pass => ("Pass", Tone::Good),
        Verdict::Fail => ("Fail", Tone::Bad),
        Verdict::Invalid => ("Invalid", Tone::Warning),
        Verdict::Interrupted => ("Interrupted", Tone::Warning),
    }
}

pub(crate) fn summary(results: &Results, columns: &[Column]) -> Summary {
    let gates = gates::all(results, columns);
    let (sentence, mut reasons) = match (&results.capacity, &results.comparison) {
        (Some(it), _) => (capacity::sentence(results, it), capacity::reasons(results, it)),
        (_, Some(it)) if results.verdict > Verdict::Fail && !it.with_gates => {
            (sentence(results, &gates), comparison::reasons(it))
        }
        (_, Some(it)) if !it.with_gates => (comparison::sentence(it), comparison::reasons(it)),
        (_, Some(it)) => {
            let (own, answer) =
                (sentence(results, &gates), comparison::word(it.answer).0.to_lowercase());
            let both =
                format!("{own} Against the baseline: {answer}. {}", comparison::sentence(it));
            (both, [reasons(results, columns, &gates), comparison::reasons(it)].concat())
        }
        _ => (sentence(results, &gates), reasons(results, columns, &gates)),
    };
    if reasons.len() > MOST_REASONS + 1 {
        let more = reasons.split_off(MOST_REASONS).len();
        reasons.push(format!("And {more} more."));
    }
    let (word, tone) = word(results);
    Summary {
        word,
        tone,
        sentence,
        reasons,
        findings: [findings(&headlines(results), columns), soundness::findings(columns)].concat(),
        caveats: caveats(results, columns),
    }
}

fn sentence(results: &Results, gates: &[Judged]) -> String {
    let that =
        |is: fn(&GateOutcome) -> bool| gates.iter().filter(|it| is(it.outcome)).count() as u64;
    let (held, failed) = (that(|it| it.holds == Some(true)), that(GateOutcome::has_failed));
    let (over, skipped) = (that(GateOutcome::is_over_budget), that(|it| it.holds.is_none()));
    let judged = counted(held + failed + over, "gate");
    let others = [(over, "over budget by design"), (skipped, "skipped")].into_iter();
    let others: String =
        others.filter(|(n, _)| *n > 0).map(|(n, what)| format!("; {} {what}", count(n))).collect();
    match results.verdict {
        Verdict::Invalid => "These figures cannot judge the server.".to_owned(),
        Verdict::Interrupted => {
            "The run was stopped early, so these figures are partial.".to_owned()
        }
        _ if failed > 0 => format!("{} of {judged} failed{others}.", count(failed)),
        _ => format!("{} of {judged} held{others}.", count(held)),
    }
}

fn reasons(results: &Results, columns: &[Column], gates: &[Judged]) -> Vec<String> {
    let mut reasons = Vec::new();
    if columns.is_empty() {
        reasons.push("No variant got as far as running.".to_owned());
    }
    let placed = |place: &str, text: &str| match results.runs.len() {
        1 => text.to_owned(),
        _ => format!("{place}: {text}"),
    };
    for column in columns.iter().filter(|column| !column.is_old) {
        for round in &column.rounds {
            reasons.extend(round.invalid.iter().map(|why| placed(&column.label_of(round), why)));
        }
    }
    // Gates that failed in an interrupted or invalid run did not decide the verdict, so they are
    // left out.
    let mut broken = Vec::from_iter(gates.iter().filter(|it| it.trusted && it.outcome.is_broken()));
    broken.sort_by_key(|gate| gate.outcome.excused);
    reasons.extend(broken.iter().map(|gate| placed(&gate.place, &gates::explained(gate.outcome))));
    reasons
}

fn caveats(results: &Results, columns: &[Column]) -> Vec<String> {
    let mut caveats = IndexSet::new();
    if let Some(it) = &results.comparison {
        caveats.extend(comparison::caveats(it));
        let gates = results.runs.iter().flat_map(|run| &run.gates).filter(|_| !it.with_gates);
        let failed = gates.filter(|gate| gate.has_failed() && !gate.default);
        let shared = failed.filter(|gate| it.figures.iter().all(|it| it.figure != gate.rule));
        caveats.extend(shared.map(|gate| {
            format!(
                "`{}` failed on the new side, and the old side did not clearly do better.",
                gate.rule
            )
        }));
    }
    if let Some(rounds) = columns.iter().map(|column| column.rounds.len()).max().filter(|n| *n > 1)
    {
        let even = columns.iter().all(|column| column.rounds.len() == rounds);
        let rounds = if even { rounds.to_string() } else { format!("up to {rounds}") };
        caveats.insert(format!(
            "Figures cover {rounds} rounds: histograms are merged and counts are summed."
        ));
    }
    for run in columns.iter().flat_map(|column| &column.rounds) {
        caveats.extend(run.notes.iter().cloned());
        if run.warmup_us > 0 {
            caveats.insert(format!(
                "Samples that ended in the first {} are warmup: they are in the charts over time, and in no percentile. Errors and the audit cover the whole run.",
                duration(run.warmup_us),
            ));
        }
        if run.local_target {
            let cores = counted(results.machine.cores as u64, "core");
            caveats.insert(format!(
                "The target shared this machine's {cores} with the generator, so each may have slowed the other."
            ));
        }
        if run.generator.max_lag_us > Generator::DEFAULT_MAX_LAG_US {
            caveats.insert(format!(
                "`max_lag` was raised from {} to {}, so latencies may hold that much of the generator's own delay.",
                duration(Generator::DEFAULT_MAX_LAG_US),
                duration(run.generator.max_lag_us),
            ));
        }
        for (name, probe) in run.probes.iter().filter(|(_, probe)| probe.shown > 0) {
            caveats.insert(format!(
                "`{name}` was polled every {}, so a write may have shown up to that much (and one read) sooner than measured.",
                duration(probe.interval_us),
            ));
        }
    }
    caveats.into_iter().collect()
}
