//! `report.html`: one file that needs no script and no network.

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use serde::Serialize;

use super::column::{Column, by_sweep_value, columns, grouped, latency_names};
use super::finding::comparable;
use super::headline::{Headline, headlines, usual};
use super::plot::timeline::{MarkKey, Timelines};
use super::plot::{self, Chart, STYLES};
use super::soundness::missing;
use super::summary::summary;
use super::tables::{faults, figures, gates, setup, traces};
use super::text::{code_spans, command_line, visible};
use super::{capacity, comparison};
use chatstorm_core::format::number;
use chatstorm_core::result::{Change, Results};

pub fn html(results: &Results) -> String {
    let columns = columns(results);
    let headlines = headlines(results);
    let groups = match results.comparison {
        Some(_) => grouped(&columns, |it| (&it.value, &it.rounds[0].variant)),
        None => by_sweep_value(&columns),
    };
    let (featured, others) = latencies(&usual(results), &columns);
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
    curves.extend(results.capacity.iter().flat_map(|it| plot::capacity::charts(results, it)));
    let compared = results.comparison.iter().flat_map(|it| &it.figures);
    let page = context! {
        forest => Serde(results.comparison.as_ref().map(comparison::forest)),
        changes => Serde(results.comparison.as_ref().map(comparison::table)),
        rounds => Serde(compared.filter_map(rounds).collect::<Vec<_>>()),
        trials => Serde(results.capacity.as_ref().map(|it| capacity::table(results, it))),
        scenario => results.scenario.as_str(),
        about => results.about.as_str(),
        started_at => results.started_at.as_str(),
        command => command_line(&results.command),
        has_variants => groups.iter().any(|group| group.len() > 1),
        has_rounds => columns.iter().any(|column| column.rounds.len() > 1),
        summary => Serde(summary(results, &columns)),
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
            slowest => Serde(traces::slowest(&columns)),
            lost => Serde(traces::lost(&columns)),
            counters => Serde(figures::counters(&columns)),
            probes => Serde(figures::probes(&columns)),
            recorded => Serde(figures::recorded(&columns)),
            reconnects => Serde(figures::reconnects(&columns)),
            errors => Serde(figures::errors(&columns)),
            generator => Serde(setup::generator(&columns)),
            workers => Serde(setup::workers(&columns)),
            params => Serde(setup::params(results, &columns)),
            circumstances => Serde(setup::circumstances(results, &columns)),
        },
    };
    render("page.html", page)
}

/// One figure of a comparison, round by round.
fn rounds(it: &Change) -> Option<Chart> {
    let most = Some(it.old.len().max(it.new.len())).filter(|most| *most > 1)?;
    let places: Vec<String> = (1..=most).map(|nth| format!("{nth} of {most}")).collect();
    let side =
        |name: &str, values: &[f64]| (name.to_owned(), values.iter().copied().map(Some).collect());
    let sides = [side("old", &it.old), side("new", &it.new)].into();
    plot::sequence::chart(
        &comparison::name(it),
        "In each round that counts",
        it.unit,
        &places,
        sides,
        &[],
    )
}

pub(super) fn render(template: &str, page: Value) -> String {
    let rendered = environment().and_then(|it| it.get_template(template)?.render(page));
    rendered.expect("the templates fit the page's data")
}

fn environment() -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.add_global("styles", Value::from(Serde(&STYLES)));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => {
            minijinja::escape_formatter(out, state, &visible(text).into())
        }
        _ => minijinja::escape_formatter(out, state, value),
    });
    environment.add_filter("code_spans", |text: &str| Value::from(Serde(code_spans(text))));
    // minijinja escapes HTML in a template whose name ends in `.html`.
    environment.add_template("page.html", include_str!("page/page.html"))?;
    environment.add_template("parts.html", include_str!("page/parts.html"))?;
    environment.add_template("page.css", include_str!("page/page.css"))?;
    environment.add_template("scorecard.html", include_str!("page/scorecard.html"))?;
    environment.add_template("scorecard.css", include_str!("page/scorecard.css"))?;
    environment.add_template("trend.html", include_str!("page/trend.html"))?;
    Ok(environment)
}

/// Splits the latencies into those to feature and the rest. Those that the headlines read are
/// featured, or else the first one.
fn latencies(headlines: &[Headline], columns: &[Column]) -> (Vec<String>, Vec<String>) {
    let names = latency_names(columns);
    let mut read: Vec<&str> = headlines.iter().flat_map(Headline::latencies).collect();
    if read.is_empty() {
        read.extend(names.first().map(String::as_str));
    }
    names.iter().cloned().partition(|name| read.contains(&name.as_str()))
}

/// The charts of the variants at one value of the sweep, or of one variant's old and new side.
#[derive(Serialize)]
struct Detail {
    title: String,
    distributions: Vec<Chart>,
    other_names: String,
    other_distributions: Vec<Chart>,
    timelines: Vec<Chart>,
    other_timelines: Vec<Chart>,
    marks: Vec<MarkKey>,
}

/// The title of a collapsible section, such as "At rooms=10". In a comparison it also names the
/// variant.
fn fold_title(columns: &[&Column]) -> String {
    let Column { at, rounds, is_old, .. } = columns[0];
    match (at, is_old.then_some(&rounds[0].variant)) {
        (Some(at), Some(variant)) => format!("{variant} at {at}"),
        (Some(at), None) => format!("At {at}"),
        (None, _) => rounds[0].variant.clone(),
    }
}

fn detail(columns: &[&Column], featured: &[String], others: &[String]) -> Detail {
    let distributions = |names: &[String]| {
        names.iter().flat_map(|name| plot::latency::charts(name, columns)).collect()
    };
    let timelines = Timelines::new(columns);
    let median = |name: &String| timelines.latency(name, "p50", |it| it.p50_us);
    let tail = |name: &String| timelines.latency(name, "p99", |it| it.p99_us);
    let latencies = featured.iter().flat_map(|name| [median(name), tail(name)]).flatten();
    let heat_maps = featured.iter().flat_map(|name| timelines.heat_maps(name));
    Detail {
        title: fold_title(columns),
        distributions: distributions(featured),
        other_names: others.join(", "),
        other_distributions: distributions(others),
        timelines: latencies
            .chain(heat_maps)
            .chain(timelines.load())
            .chain(timelines.server())
            .collect(),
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
    /// The bar's length, as a percentage of the longest bar.
    percent: f64,
    /// The ratio of this value to the lowest one.
    ratio: Option<String>,
    warning: Option<String>,
}

fn card(headline: &Headline, columns: &[&Column]) -> Card {
    let (low, high) = plot::bounds(columns.iter().filter_map(|column| headline.value(column)));
    let bar = |column: &&Column| {
        let value = headline.value(column).unwrap_or(0.0);
        let loss = |name| missing(&column.run, name).filter(|(_, any)| *any).map(|(loss, _)| loss);
        let kinds = column.run.audits().map(|(kind, _)| kind);
        let loss = headline.latencies().into_iter().chain(kinds).find_map(loss);
        let verdict =
            (!column.is_trusted()).then(|| format!("{:?}", column.run.verdict).to_lowercase());
        Bar {
            variant: column.run.variant.clone(),
            style: column.style,
            value: headline.shown(column),
            percent: if high > 0.0 { (1000.0 * value.max(0.0) / high).round() / 10.0 } else { 0.0 },
            ratio: (comparable(columns) && low > 0.0 && value > low).then(|| number(value / low)),
            warning: verdict
                .into_iter()
                .chain(loss)
                .reduce(|verdict, loss| format!("{verdict}, {loss}")),
        }
    };
    Card {
        label: headline.label.clone(),
        figure: headline.name.clone(),
        bars: columns.iter().map(bar).collect(),
    }
}
