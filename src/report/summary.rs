//! The first lines of every report: the verdict, its reasons, the findings and the caveats.

use indexmap::IndexSet;
use serde::Serialize;

use super::column::Column;
use super::finding::{Finding, findings};
use super::headline::Headline;
use super::soundness;
use super::tables::gates::{self, Judged};
use super::text::counted;
use crate::format::{count, duration};
use crate::result::{Generator, Results, Verdict};

const MOST_REASONS: usize = 6;

#[derive(Serialize)]
pub struct Summary {
    pub verdict: Verdict,
    /// "Pass".
    pub word: &'static str,
    pub sentence: String,
    pub reasons: Vec<String>,
    pub findings: Vec<Finding>,
    pub caveats: Vec<String>,
}

pub fn summary(results: &Results, columns: &[Column], headlines: &[Headline]) -> Summary {
    let gates = gates::all(results, columns);
    let with = |holds| gates.iter().filter(|gate| gate.outcome.holds == holds).count() as u64;
    let (held, failed, skipped) = (with(Some(true)), with(Some(false)), with(None));
    let judged = counted(held + failed, "gate");
    let skipped = if skipped > 0 { format!("; {} skipped", count(skipped)) } else { String::new() };
    let (word, sentence) = match results.verdict {
        Verdict::Pass => ("Pass", format!("{} of {judged} held{skipped}.", count(held))),
        Verdict::Fail => ("Fail", format!("{} of {judged} failed{skipped}.", count(failed))),
        Verdict::Invalid => ("Invalid", "These figures cannot judge the server.".to_owned()),
        Verdict::Interrupted => {
            ("Interrupted", "The run was stopped early, so these figures are partial.".to_owned())
        }
    };
    Summary {
        verdict: results.verdict,
        word,
        sentence,
        reasons: reasons(results, columns, &gates),
        findings: [findings(headlines, columns), soundness::findings(columns)].concat(),
        caveats: caveats(results, columns),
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
    for column in columns {
        for round in &column.rounds {
            reasons.extend(round.invalid.iter().map(|why| placed(&column.label_of(round), why)));
        }
    }
    // A gate that fails in a run that was cut short or is invalid is no reason for anything.
    let failed = gates.iter().filter(|gate| gate.trusted && gate.outcome.holds == Some(false));
    reasons
        .extend(failed.map(|gate| {
            placed(&gate.place, &format!("`{}` {}.", gate.outcome.rule, gate.story()))
        }));
    if reasons.len() > MOST_REASONS + 1 {
        let more = reasons.split_off(MOST_REASONS).len();
        reasons.push(format!("And {more} more."));
    }
    reasons
}

fn caveats(results: &Results, columns: &[Column]) -> Vec<String> {
    let mut caveats = IndexSet::new();
    if let Some(rounds) = columns.iter().map(|column| column.rounds.len()).max().filter(|n| *n > 1)
    {
        let even = columns.iter().all(|column| column.rounds.len() == rounds);
        let rounds = if even { rounds.to_string() } else { format!("up to {rounds}") };
        caveats.insert(format!(
            "Figures cover {rounds} rounds: histograms are merged and counts are summed."
        ));
    }
    for run in &results.runs {
        caveats.extend(run.notes.iter().cloned());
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
