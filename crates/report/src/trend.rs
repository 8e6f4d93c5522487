//! `trend.html`: stored results in the order in which they ran, a section for each scenario.

use indexmap::{IndexMap, IndexSet};
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use super::column::{grouped, main_latency};
use super::comparison::median;
use super::headline::{Headline, usual};
use super::html::render;
use super::plot::{Chart, sequence};
use super::summary::word;
use super::tables::{Cell, Table, Tone, row};
use super::text::{counted, listed};
use chatstorm_core::format;
use chatstorm_core::result::{Params, Results, Run, Unit};
use chatstorm_verdict::{Catalog, flaw};

/// A result, and the path that it was read from.
type Stored<'a> = (String, &'a Results);

#[derive(Serialize)]
struct Section {
    scenario: String,
    span: String,
    charts: Vec<Chart>,
    table: Table,
}

pub fn trend(all: &[Stored]) -> String {
    let mut all: Vec<&Stored> = all.iter().collect();
    all.sort_by_key(|(_, results)| {
        (&results.started_at, results.runs.first().map(|run| &run.started_at))
    });
    let alike = grouped(all, |(_, it)| (&it.scenario, it.capacity.as_ref().map(|it| &it.param)));
    let sections: Vec<Section> = alike.iter().map(|stored| section(stored)).collect();
    render("trend.html", context! { sections => Serde(sections) })
}

fn section(stored: &[&Stored]) -> Section {
    let all: Vec<&Results> = stored.iter().map(|(_, results)| *results).collect();
    let (first, last) = (all[0], all[all.len() - 1]);
    let changes: Vec<Vec<String>> =
        (0..all.len()).map(|at| changes(all[at.saturating_sub(1)], all[at])).collect();
    let flags: Vec<usize> = (0..all.len()).filter(|at| !changes[*at].is_empty()).collect();
    let names: Vec<String> =
        all.iter().zip(1..).map(|(it, nth)| format!("{nth}: {}", it.started_at)).collect();
    let chart = |title: &str, caption: &str, unit, curves| {
        sequence::chart(title, caption, unit, &names, curves, &flags)
    };

    let charts = match &last.capacity {
        Some(search) => {
            let holds = all.iter().map(|it| Some(it.capacity.as_ref()?.holds? as f64)).collect();
            let curves = [(search.param.clone(), holds)].into();
            Vec::from_iter(chart(
                "Capacity",
                "The largest value at which the gates held, by result",
                Unit::Count,
                curves,
            ))
        }
        None => {
            let caption = "The median of the valid rounds, by result";
            let headlines = headlines(&all);
            headlines
                .iter()
                .filter_map(|it| chart(&it.label, caption, it.unit(), curves(it, &all)))
                .collect()
        }
    };

    let mut table = Table::new(
        "Results",
        &["result", "started", "verdict", "file", "what changed"],
        &["lost", "errors"],
    );
    for (((path, results), changes), nth) in stored.iter().zip(changes).zip(1u64..) {
        let total = |of: fn(&Run) -> u64| Cell::fault(results.runs.iter().map(of).sum());
        let (word, tone) = word(results);
        let (verdict, changes) =
            (Cell::toned(word, tone), Cell::toned(listed(&changes), Tone::Warning));
        let mut row = row![nth, results.started_at.as_str(), verdict, path.as_str(), changes];
        row.extend([
            total(|run| run.audits().map(|(_, it)| it.lost).sum()),
            total(|run| run.errors.total),
        ]);
        table.rows.push(row);
    }
    let span = format!(
        "{}, from {} to {}",
        counted(all.len() as u64, "result"),
        first.started_at,
        last.started_at
    );
    Section { scenario: last.scenario.clone(), span, charts, table }
}

/// The headlines of the newest result that measured anything, plus losses and errors if any result
/// had them.
fn headlines(all: &[&Results]) -> Vec<Headline> {
    let Some(newest) = all.iter().rfind(|results| main_latency(results).is_some()) else {
        return Vec::new();
    };
    let mut headlines = usual(newest);
    for (label, name) in [("lost", "delivery.lost"), ("errors", "errors.total")] {
        let fault = Headline::new(label, name, &Catalog::of(newest));
        let any = all.iter().flat_map(|it| &it.runs).any(|run| fault.of(run) > Some(0.0));
        headlines.extend(any.then_some(fault));
    }
    headlines
}

fn place(results: &Results, run: &Run) -> String {
    format::place(&run.variant, results.sweep.as_deref(), &run.params)
}

fn curves(headline: &Headline, all: &[&Results]) -> IndexMap<String, Vec<Option<f64>>> {
    let places: IndexSet<String> =
        all.iter().flat_map(|it| it.runs.iter().map(|run| place(it, run))).collect();
    let value = |name: &str, results: &Results| {
        let rounds =
            results.runs.iter().filter(|run| place(results, run) == name && flaw(run).is_none());
        median(rounds.filter_map(|run| headline.of(run)).collect())
    };
    places
        .into_iter()
        .map(|name| (name.clone(), all.iter().map(|it| value(&name, it)).collect()))
        .collect()
}

/// What changed between two results other than the server, and so may explain a step in the curves.
fn changes(before: &Results, now: &Results) -> Vec<String> {
    let mut changes = IndexSet::new();
    changes.extend((before.load != now.load).then(|| "the scenario".to_owned()));
    let inputs = before.inputs.as_ref().zip(now.inputs.as_ref());
    changes.extend(inputs.filter(|(a, b)| a != b).map(|_| "the `env` values or data".to_owned()));
    changes.extend(before.machine.differs_from(&now.machine).then(|| "the machine".to_owned()));
    for run in &now.runs {
        let earlier = before.runs.iter().find(|it| place(before, it) == place(now, run));
        let earlier: &Params = earlier.map_or(&run.params, |it| &it.params);
        let differing = run.params.iter().filter(|(name, value)| earlier.get(*name) != Some(value));
        changes.extend(differing.map(|(name, value)| format!("{name}={}", format::param(value))));
    }
    changes.into_iter().collect()
}
