//! `report.html`: one file that needs no script and no network.

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use serde::Serialize;

use super::column::{Column, audits, by_sweep_value, columns, latency_names};
use super::finding::comparable;
use super::headline::{Headline, headlines};
use super::plot::timeline::{MarkKey, Timelines};
use super::plot::{self, Chart, STYLES};
use super::soundness::missing;
use super::summary::summary;
use super::tables::{faults, figures, gates, setup};
use super::text::{code_spans, command_line, visible};
use crate::format::number;
use crate::result::Results;

pub fn html(results: &Results) -> String {
    let columns = columns(results);
    let headlines = headlines(results, &columns);
    let groups = by_sweep_value(&columns);
    let (featured, others) = latencies(&headlines, &columns);
    let details: Vec<Detail> =
        groups.iter().map(|group| detail(group, &featured, &others)).collect();
    let swept = results.sweep.as_ref().filter(|_| groups.len() > 1);
    let (mut curves, mut cards) = (Vec::new(), Vec::new());
    for headline in &headlines {
        match swept {
            Some(param) => curves.extend(plot::sweep::chart(headline, param, &columns)),
            None => {
                let compared = groups.iter().map(|group| headline.among(group));
                cards.extend(compared.filter(|it| !it.is_empty()).map(|it| card(headline, &it)));
            }
        }
    }
    let page = context! {
        scenario => results.scenario.as_str(),
        about => results.about.as_str(),
        started_at => results.started_at.as_str(),
        command => command_line(&results.command),
        has_variants => groups.iter().any(|group| group.len() > 1),
        has_rounds => results.runs.len() > columns.len(),
        styles => Serde(&STYLES),
        summary => Serde(summary(results, &columns, &headlines)),
        cards => Serde(cards),
        curves => Serde(curves),
        details => Serde(details),
        examples => Serde(faults::examples(&columns)),
        tables => context! {
            latency => Serde(figures::latency(&columns)),
            traffic => Serde(figures::traffic(&columns)),
            server => Serde(figures::server(&columns)),
            gates => Serde(gates::table(results, &columns)),
            defaults => Serde(gates::defaults_that_held(results, &columns)),
            audit => Serde(figures::audit(&columns)),
            counters => Serde(figures::counters(&columns)),
            probes => Serde(figures::probes(&columns)),
            reconnects => Serde(figures::reconnects(&columns)),
            errors => Serde(figures::errors(&columns)),
            generator => Serde(setup::generator(&columns)),
            params => Serde(setup::params(results, &columns)),
            circumstances => Serde(setup::circumstances(results, &columns)),
        },
    };
    render(page).expect("the templates fit the page's data")
}

fn render(page: Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => {
            minijinja::escape_formatter(out, state, &visible(text).into())
        }
        _ => minijinja::escape_formatter(out, state, value),
    });
    environment.add_filter("code_spans", |text: &str| Value::from(Serde(code_spans(text))));
    // The ending of a template's name turns on escaping.
    environment.add_template("page.html", include_str!("page/page.html"))?;
    environment.add_template("parts.html", include_str!("page/parts.html"))?;
    environment.add_template("page.css", include_str!("page/page.css"))?;
    environment.get_template("page.html")?.render(page)
}

/// The latencies that the headlines read (or else the first), and the rest.
fn latencies(headlines: &[Headline], columns: &[Column]) -> (Vec<String>, Vec<String>) {
    let names = latency_names(columns);
    let mut read: Vec<&str> = headlines.iter().flat_map(Headline::latencies).collect();
    if read.is_empty() {
        read.extend(names.first().map(String::as_str));
    }
    names.iter().cloned().partition(|name| read.contains(&name.as_str()))
}

/// The charts of the variants at one value of the sweep.
#[derive(Serialize)]
struct Detail {
    at: Option<String>,
    distributions: Vec<Chart>,
    other_names: String,
    other_distributions: Vec<Chart>,
    timelines: Vec<Chart>,
    other_timelines: Vec<Chart>,
    marks: Vec<MarkKey>,
}

fn detail(columns: &[&Column], featured: &[String], others: &[String]) -> Detail {
    let distributions = |names: &[String]| {
        names.iter().flat_map(|name| plot::latency::charts(name, columns)).collect()
    };
    let timelines = Timelines::new(columns);
    let median = |name: &String| timelines.latency(name, "p50", |it| it.p50_us);
    let tail = |name: &String| timelines.latency(name, "p99", |it| it.p99_us);
    let latencies = featured.iter().flat_map(|name| [median(name), tail(name)]).flatten();
    Detail {
        at: columns[0].at.clone(),
        distributions: distributions(featured),
        other_names: others.join(", "),
        other_distributions: distributions(others),
        timelines: latencies.chain(timelines.load()).chain(timelines.server()).collect(),
        other_timelines: others.iter().filter_map(tail).collect(),
        marks: timelines.marks,
    }
}

/// A headline figure, as a bar for each variant.
#[derive(Serialize)]
struct Card {
    label: String,
    figure: String,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    variant: String,
    style: usize,
    value: String,
    /// Of the longest bar.
    percent: f64,
    /// To the lowest value.
    ratio: Option<String>,
    warning: Option<String>,
}

fn card(headline: &Headline, columns: &[&Column]) -> Card {
    let (low, high) = plot::bounds(columns.iter().filter_map(|column| headline.value(column)));
    let bar = |column: &&Column| {
        let value = headline.value(column).unwrap_or(0.0);
        let loss = |name| missing(&column.run, name).filter(|(_, any)| *any).map(|(loss, _)| loss);
        let kinds = audits(&column.run).map(|(kind, _)| kind);
        let loss = headline.latencies().into_iter().chain(kinds).find_map(loss);
        let doubt =
            (!column.is_trusted()).then(|| format!("{:?}", column.run.verdict).to_lowercase());
        Bar {
            variant: column.run.variant.clone(),
            style: column.style,
            value: headline.shown(column),
            percent: if high > 0.0 { (1000.0 * value.max(0.0) / high).round() / 10.0 } else { 0.0 },
            ratio: (comparable(columns) && low > 0.0 && value > low).then(|| number(value / low)),
            warning: doubt.into_iter().chain(loss).reduce(|doubt, loss| format!("{doubt}, {loss}")),
        }
    };
    Card {
        label: headline.label.clone(),
        figure: headline.name.clone(),
        bars: columns.iter().map(bar).collect(),
    }
}
