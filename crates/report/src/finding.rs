//! What the headline figures showed, in words.

use serde::Serialize;

use super::column::{Column, by_sweep_value, grouped};
use super::headline::Headline;
use super::text::listed;
use chatstorm_core::format::{number, quantity};
use chatstorm_core::result::Unit;

/// Below this ratio, two measurements are called alike.
const ALIKE: f64 = 1.05;

#[derive(Clone, Serialize)]
pub(crate) struct Finding {
    pub label: String,
    pub text: String,
    /// Whether the finding reports a fault.
    pub bad: bool,
}

pub(crate) fn findings(headlines: &[Headline], columns: &[Column]) -> Vec<Finding> {
    let has_value = |it: &&Headline| columns.iter().any(|column| it.value(column).is_some());
    let measured = headlines.iter().filter(has_value);
    let [only] = columns else {
        return measured.map(|headline| finding(headline, columns)).collect();
    };
    let figures = measured.map(|it| format!("{} came to {}", it.label, it.shown(only)));
    let figures: Vec<String> = figures.collect();
    let finding =
        Finding { label: "measured".to_owned(), text: listed(&figures) + ".", bad: false };
    Vec::from_iter((!figures.is_empty()).then_some(finding))
}

fn finding(headline: &Headline, columns: &[Column]) -> Finding {
    let sweep = by_sweep_value(columns);
    let mut sentences = Vec::new();
    if let Some(last) = sweep.last().filter(|last| last.len() > 1) {
        let at = last[0].at.as_ref().map_or(String::new(), |at| format!("at {at}, "));
        sentences.push(format!("{at}{}.", compared(headline, &headline.among(last))));
    }
    if sweep.len() > 1 {
        sentences.push(trends(headline, columns, sentences.is_empty()));
    }
    Finding {
        label: headline.label.clone(),
        text: sentences.join(" ").trim().to_owned(),
        bad: false,
    }
}

/// Whether a ratio between these columns means anything. Counts are summed over rounds, so each
/// column needs the same number of complete, valid rounds.
pub(crate) fn comparable(columns: &[&Column]) -> bool {
    columns.iter().all(|it| it.is_trusted() && it.rounds.len() == columns[0].rounds.len())
}

fn compared(headline: &Headline, columns: &[&Column]) -> String {
    let name = |column: &Column| format!("“{}”", column.run.variant);
    let with_value = |column: &Column| format!("{} ({})", name(column), headline.shown(column));
    let mut ranked: Vec<(f64, &Column)> =
        columns.iter().filter_map(|&column| Some((headline.value(column)?, column))).collect();
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let whole = ranked.len() == columns.len() && comparable(columns);
    let shown = |value| quantity(value, headline.unit());
    let everywhere = match headline.variants[..] {
        [] => "every variant".to_owned(),
        _ => listed(&columns.iter().map(|column| name(column)).collect::<Vec<_>>()),
    };
    match ranked[..] {
        [(high, _), .., (low, _)] if whole && high == low => {
            format!("{} in {everywhere}", shown(low))
        }
        [(high, _), .., (low, _)] if whole && high < low * ALIKE => {
            format!("about the same in {everywhere}, from {} to {}", shown(low), shown(high))
        }
        [(high, highest), ref between @ .., (low, lowest)] if whole && low > 0.0 => {
            let (verb, measure) = match headline.unit() {
                Unit::Count => ("has", "many"),
                Unit::Microseconds => ("takes", "long"),
                Unit::Bytes => ("has", "much"),
            };
            let between: Vec<String> =
                between.iter().map(|(_, column)| with_value(column)).collect();
            format!(
                "{} {verb} {}× as {measure} as {}, {} against {}{}{}",
                name(highest),
                number(high / low),
                name(lowest),
                shown(high),
                shown(low),
                if between.is_empty() { "" } else { "; in between: " },
                listed(&between),
            )
        }
        _ => listed(&columns.iter().map(|column| with_value(column)).collect::<Vec<_>>()),
    }
}

/// How each variant changed from the first value of the sweep to the last.
fn trends(headline: &Headline, columns: &[Column], alone: bool) -> String {
    let (start, end) = (&columns[0], &columns[columns.len() - 1]);
    let trend = |variant: Vec<&Column>| {
        let variant = headline.among(&variant);
        let first = *variant.iter().find(|column| column.value == start.value)?;
        let last = *variant.iter().find(|column| column.value == end.value)?;
        let ratio = match headline.value(first).zip(headline.value(last)) {
            Some((from, to)) if from > 0.0 && comparable(&[first, last]) => {
                format!(" ({}×)", number(to / from))
            }
            _ => String::new(),
        };
        let (from, to) = (headline.shown(first), headline.shown(last));
        let change = if from == to {
            format!("stays at {to}")
        } else {
            format!("goes from {from} to {to}{ratio}")
        };
        Some(format!("“{}” {change}", first.run.variant))
    };
    let trends: Vec<String> =
        grouped(columns, |it| it.style).into_iter().filter_map(trend).collect();
    match start.at.as_ref().zip(end.value.as_ref()) {
        Some((from, to)) if !trends.is_empty() => {
            let opening = if alone { "between" } else { "Between" };
            format!("{opening} {from} and {to}, {}.", listed(&trends))
        }
        _ => String::new(),
    }
}
