//! What a scorecard says, as finished text that each format only lays out.

use indexmap::IndexSet;
use serde::Serialize;

use super::{Scorecard, StormOutcome};
use crate::column::grouped;
use crate::summary;
use crate::tables::gates::{result, sides};
use crate::tables::{Cell, Tone};
use crate::text::{as_sentence, counted, listed};
use chatstorm_core::result::{ErrorKind, GateOutcome, Results, Run, Verdict};

const MOST_EXAMPLES: usize = 3;

/// The verdict of the whole checkup.
#[derive(Serialize)]
pub(super) struct Overall {
    pub word: &'static str,
    pub tone: Tone,
    pub sentence: String,
}

#[derive(Serialize)]
pub(super) struct Card<'a> {
    pub name: &'a str,
    pub about: &'a str,
    pub word: &'static str,
    pub tone: Tone,
    /// The path of the storm's own report, from the scorecard's folder.
    pub report: Option<String>,
    /// Why the storm was skipped or is invalid, or what held if it has no budget.
    pub notes: Vec<String>,
    /// Every budget, and any other gate that is broken. The broken ones come first.
    pub checks: Vec<Check>,
    pub examples: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Check {
    pub label: String,
    pub value: String,
    /// Such as "≤ 2 s".
    pub limit: String,
    pub result: Cell,
    pub is_broken: bool,
    /// This and `cure` are empty unless the check is a budget that is broken.
    pub means: String,
    pub cure: String,
}

pub(super) fn word(outcome: &StormOutcome) -> (&'static str, Tone) {
    match outcome {
        StormOutcome::Ran(results) => summary::word(results),
        StormOutcome::Broken(_) => summary::verdict_word(Verdict::Invalid),
        StormOutcome::Skipped(_) => ("Skipped", Tone::Quiet),
        StormOutcome::NotReached => ("Not run", Tone::Quiet),
    }
}

pub(super) fn overall(scorecard: &Scorecard) -> Overall {
    let phrases = [
        ("Fail", "failed"),
        ("Invalid", "could not judge the server"),
        ("Pass", "passed"),
        ("Interrupted", "stopped early"),
        ("Not run", "not run"),
        ("Skipped", "skipped"),
    ];
    let mut parts = Vec::new();
    for (word, phrase) in phrases {
        match scorecard.storms.iter().filter(|(_, outcome)| outcome.word() == word).count() {
            0 => {}
            n if parts.is_empty() => parts.push(format!("{} {phrase}", counted(n as u64, "storm"))),
            n => parts.push(format!("{n} {phrase}")),
        }
    }
    let (word, tone) = summary::verdict_word(scorecard.verdict());
    Overall { word, tone, sentence: as_sentence(&parts.join(", ")) }
}

pub(super) fn cards(scorecard: &Scorecard) -> Vec<Card<'_>> {
    scorecard.storms.iter().map(|(name, outcome)| card(name, outcome)).collect()
}

fn card<'a>(name: &'a str, outcome: &'a StormOutcome) -> Card<'a> {
    let (word, tone) = word(outcome);
    let (notes, checks, examples) = Default::default();
    let bare = Card { name, about: "", word, tone, report: None, notes, checks, examples };
    let note = match outcome {
        StormOutcome::Ran(results) => return of_results(results, bare),
        StormOutcome::Skipped(missing) => {
            let names = Vec::from_iter(missing.iter().map(|action| format!("`{action}`")));
            format!("The API file lacks {}.", listed(&names))
        }
        StormOutcome::Broken(why) => as_sentence(why),
        StormOutcome::NotReached => "The checkup was stopped first.".to_owned(),
    };
    Card { notes: vec![note], ..bare }
}

fn of_results<'a>(results: &'a Results, bare: Card<'a>) -> Card<'a> {
    let is_trusted = results.verdict <= Verdict::Fail;
    let of_runs = || results.runs.iter().flat_map(|run| &run.gates);
    let gates = Vec::from_iter(of_runs().chain(&results.gates).filter(|it| it.holds.is_some()));
    // The figures of a run that is invalid or partial decide nothing, so its own report has them.
    let shown = gates.iter().filter(|it| is_trusted && (it.budget.is_some() || it.is_broken()));
    // A storm with several runs shows each gate once, from a run that broke it if one did.
    let worst = |alike: Vec<&&'a GateOutcome>| {
        alike.into_iter().copied().min_by_key(|it| (!it.has_failed(), !it.is_broken()))
    };
    let mut shown = Vec::from_iter(grouped(shown, |it| &it.rule).into_iter().filter_map(worst));
    shown.sort_by_key(|it| (!it.has_failed(), !it.is_broken()));

    let refused =
        |run: &Run| [ErrorKind::Refused, ErrorKind::Status].map(|it| run.errors.of_kind(it));
    let refusals: u64 = results.runs.iter().flat_map(refused).sum();
    let notes = match results.verdict {
        Verdict::Interrupted => vec!["It was stopped early, so its figures are partial.".into()],
        Verdict::Pass if shown.is_empty() => {
            vec![format!("{} held.", counted(gates.len() as u64, "gate"))]
        }
        Verdict::Fail if refusals > 0 => vec![format!(
            "The server refused {}, which may be the cause of any other failure here.",
            counted(refusals, "request")
        )],
        _ => distinct(results.runs.iter().flat_map(|run| run.invalid.clone())),
    };
    let failed = results.runs.iter().filter(|run| run.verdict == Verdict::Fail);
    let mut examples = distinct(failed.flat_map(examples));
    examples.truncate(MOST_EXAMPLES);
    Card {
        about: &results.about,
        report: Some(format!("{}/report.html", bare.name)),
        notes,
        checks: shown.into_iter().map(check).collect(),
        examples,
        ..bare
    }
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    IndexSet::<String>::from_iter(texts).into_iter().collect()
}

fn check(gate: &GateOutcome) -> Check {
    const SIGNS: [(&str, &str); 6] =
        [("<=", "≤"), (">=", "≥"), ("==", "="), ("!=", "≠"), ("<", "<"), (">", ">")];
    let relation = SIGNS.into_iter().find_map(|(written, sign)| {
        gate.rule.split_once(written).map(|(left, _)| (left.trim(), sign))
    });
    let (figure, sign) = relation.unwrap_or((&gate.rule, ""));
    let label = gate.budget.as_ref().map_or(figure, |budget| &budget.label);
    let [value, limit] = sides(gate);
    let advice = gate.budget.as_ref().filter(|_| gate.is_broken());
    let (means, cure) = match (advice, &gate.note) {
        // The budget's own words would blame a figure that was never measured.
        (Some(_), Some(why)) if gate.value.is_none() => {
            (format!("It could not be measured: {why}."), String::new())
        }
        (Some(budget), _) => (as_sentence(&budget.means), as_sentence(&budget.cure)),
        (None, _) => Default::default(),
    };
    Check {
        label: label.to_owned(),
        value: if gate.value.is_some() { value } else { "no value".to_owned() },
        limit: format!("{sign} {limit}"),
        result: result(gate, true),
        is_broken: gate.is_broken(),
        means,
        cure,
    }
}

/// The first error of each kind and the story of each fault. Those that a failed budget names come
/// first. Errors come before faults, because an error often causes one.
fn examples(run: &Run) -> Vec<String> {
    let is_named = |figure: &str| {
        let mut budgets = run.gates.iter().filter(|it| it.has_failed() && it.budget.is_some());
        budgets.any(|gate| gate.rule.contains(figure))
    };
    let errors = grouped(&run.errors.groups, |group| group.kind).into_iter().map(|alike| {
        (
            format!("errors.{}", alike[0].kind),
            format!("{}. At {}.", alike[0].example.trim_end_matches('.'), alike[0].step),
        )
    });
    let faults = run.faults.iter().map(|it| {
        (format!("{}.{}", it.of, format!("{:?}", it.fault).to_lowercase()), it.story.clone())
    });
    let mut all = Vec::from_iter(errors.chain(faults));
    all.sort_by_key(|(figure, _)| !is_named(figure));
    all.into_iter().map(|(_, example)| example).collect()
}
