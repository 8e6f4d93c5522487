//! Every gate of every run, and how it came out.

use serde_json::Number;

use super::{Cell, Table, Tone, row};
use crate::column::{Column, grouped};
use crate::text::as_sentence;
use chatstorm_core::format::{number, quantity};
use chatstorm_core::result::{Budget, GateOutcome, Results, Unit, Verdict};

pub(crate) const ACROSS: &str = "across variants";

pub(crate) struct Judged<'a> {
    pub outcome: &'a GateOutcome,
    /// The variant, value of the sweep and round.
    pub place: String,
    /// Whether the runs that the gate was judged on are complete and valid.
    pub trusted: bool,
    column: Option<&'a Column<'a>>,
}

/// Every judged gate. Empty if a comparison alone gives the verdict.
pub(crate) fn all<'a>(results: &'a Results, columns: &'a [Column]) -> Vec<Judged<'a>> {
    if results.comparison.as_ref().is_some_and(|it| !it.with_gates) {
        return Vec::new();
    }
    let columns = || columns.iter().filter(|column| !column.is_old);
    let trusted = columns().all(Column::is_trusted) && results.verdict != Verdict::Interrupted;
    let across = |outcome| Judged { outcome, place: ACROSS.to_owned(), trusted, column: None };
    let mut all: Vec<Judged> = results.gates.iter().map(across).collect();
    for column in columns() {
        for round in &column.rounds {
            let (place, trusted) = (column.label_of(round), round.verdict <= Verdict::Fail);
            let judged =
                |outcome| Judged { outcome, place: place.clone(), trusted, column: Some(column) };
            all.extend(round.gates.iter().map(judged));
        }
    }
    all
}

impl Judged<'_> {
    pub(crate) fn story(&self) -> String {
        story(self.outcome)
    }

    fn is_routine(&self) -> bool {
        self.outcome.default && self.outcome.holds == Some(true)
    }
}

/// The outcome in words, such as "failed: 310 ms against 250 ms".
pub(crate) fn story(outcome: &GateOutcome) -> String {
    let both = (outcome.value.is_some() && outcome.limit.is_some())
        .then(|| sides(outcome).join(" against "));
    let details: Vec<String> = both.into_iter().chain(outcome.note.clone()).collect();
    format!("{}: {}", result(outcome, true).text, details.join(", "))
}

/// A broken gate in whole sentences. A budget also says what that means, and the cure.
pub(crate) fn explained(outcome: &GateOutcome) -> String {
    match &outcome.budget {
        Some(budget) => {
            let opening = as_sentence(&format!("{}, {}", budget.label, story(outcome)));
            [opening].into_iter().chain(advice(budget)).collect::<Vec<_>>().join(" ")
        }
        None if outcome.excused => format!("`{}` is {}.", outcome.rule, story(outcome)),
        None => format!("`{}` {}.", outcome.rule, story(outcome)),
    }
}

fn advice(Budget { means, cure, .. }: &Budget) -> impl Iterator<Item = String> {
    let cure = if cure.is_empty() { String::new() } else { format!("Cure: {cure}") };
    [as_sentence(means), as_sentence(&cure)].into_iter().filter(|text| !text.is_empty())
}

pub(crate) fn result(outcome: &GateOutcome, trusted: bool) -> Cell {
    match outcome.holds {
        None => Cell::toned("skipped", Tone::Quiet),
        Some(true) => Cell::toned("held", if trusted { Tone::Good } else { Tone::Quiet }),
        Some(false) if outcome.excused => Cell::toned("over budget", Tone::Warning),
        Some(false) if outcome.within_lag => Cell::toned("failed within the lag", Tone::Warning),
        Some(false) => Cell::toned("failed", Tone::Bad),
    }
}

/// The value and the limit, with more digits where rounding would make them look equal.
pub(crate) fn sides(GateOutcome { value, limit, unit, .. }: &GateOutcome) -> [String; 2] {
    let shown = |show: &dyn Fn(f64) -> String| {
        [value, limit]
            .map(|side| side.as_ref().and_then(Number::as_f64).map_or("–".to_owned(), show))
    };
    match shown(&|value| quantity(value, *unit)) {
        [left, right] if left == right && value != limit => shown(&|value| match unit {
            Unit::Count => value.to_string(),
            Unit::Microseconds => number(value) + " µs",
            Unit::Bytes => number(value) + " B",
        }),
        rounded => rounded,
    }
}

/// The scenario's own gates, and the default ones that failed. Failures come first.
pub(crate) fn table(results: &Results, columns: &[Column]) -> Table {
    let mut gates = all(results, columns);
    gates.retain(|gate| !gate.is_routine());
    gates.sort_by_key(|gate| (!gate.outcome.has_failed(), !gate.outcome.is_broken()));
    of("Gates", &gates)
}

pub(crate) fn defaults_that_held(results: &Results, columns: &[Column]) -> Table {
    let mut gates = all(results, columns);
    gates.retain(Judged::is_routine);
    of("Default gates that held", &gates)
}

fn of(title: &'static str, gates: &[Judged]) -> Table {
    let mut table = Table::new(title, &["result", "gate", "where"], &["value", "against"]);
    let by_rule = grouped(gates, |gate| {
        (gate.outcome.has_failed(), gate.outcome.is_broken(), &gate.outcome.rule)
    });
    for gate in by_rule.concat() {
        let note = gate.outcome.note.as_ref();
        let place = note.map_or(gate.place.clone(), |note| format!("{} ({note})", gate.place));
        let place = Cell { style: gate.column.map(|column| column.style), ..place.into() };
        let [value, limit] = sides(gate.outcome);
        let rule = &gate.outcome.rule;
        let budget = gate.outcome.budget.as_ref();
        table.rows.push(row![
            result(gate.outcome, gate.trusted),
            budget.map_or(rule.clone(), |it| format!("{}: {rule}", it.label)),
            place,
            value,
            limit
        ]);
    }
    table
}
