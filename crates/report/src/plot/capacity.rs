//! Latency against load, over the trials of a capacity search.

use super::axis::{Axis, bounds};
use super::{Chart, Flag, Line, Plot, Points, heights, readings};
use crate::column::{grouped, main_latency};
use crate::comparison::median;
use crate::plot::Key;
use chatstorm_core::format::{number, quantity};
use chatstorm_core::result::{Capacity, Distribution, Results, Run, Unit};
use chatstorm_verdict::flaw;

pub(crate) fn charts(results: &Results, search: &Capacity) -> Vec<Chart> {
    let main = main_latency(results).unwrap_or_default();
    let latency = |word: &str, of: fn(&Distribution) -> u64| {
        let read = |run: &Run| Some(of(run.latency.get(&main)?) as f64);
        chart(results, search, format!("{main} {word} against load"), Unit::Microseconds, &read)
    };
    let count = |title: &str, of: fn(&Run) -> u64| {
        let any = results.runs.iter().any(|run| of(run) > 0);
        let read = |run: &Run| Some(of(run) as f64);
        chart(results, search, format!("{title} against load"), Unit::Count, &read).filter(|_| any)
    };
    let charts = [
        latency("p50", |it| it.p50_us),
        latency("p99", |it| it.p99_us),
        count("Errors", |run| run.errors.total),
        count("Lost deliveries", |run| run.audits().map(|(_, audit)| audit.lost).sum()),
    ];
    charts.into_iter().flatten().collect()
}

fn chart(
    results: &Results,
    search: &Capacity,
    title: String,
    unit: Unit,
    read: &dyn Fn(&Run) -> Option<f64>,
) -> Option<Chart> {
    let all =
        search.trials.iter().flat_map(|it| results.runs_of(it).iter().map(|run| (it.value, run)));
    let curve = |(style, variant): (usize, Vec<(u64, &Run)>)| {
        let key = Key { label: variant[0].1.variant.clone(), style };
        let point = |alike: Vec<(u64, &Run)>| {
            let sound = alike.iter().filter(|(_, run)| flaw(run).is_none());
            Some((alike[0].0 as f64, median(sound.filter_map(|(_, run)| read(run)).collect())?))
        };
        let points: Points =
            grouped(variant, |(value, _)| *value).into_iter().filter_map(point).collect();
        Line::marked(key, points)
    };
    let lines: Vec<Line> =
        grouped(all, |(_, run)| &run.variant).into_iter().enumerate().map(curve).collect();

    let (low, high) = bounds(search.trials.iter().map(|trial| trial.value as f64));
    let x = Axis::log([low, high].into_iter(), Unit::Count);
    let y = Axis::fitting(&heights(&lines).collect::<Vec<_>>(), unit);
    let flag = |holds: u64| Flag {
        at: holds as f64,
        label: format!("holds {}", number(holds as f64)),
        style: 4,
    };
    let flags = Vec::from_iter(search.holds.map(flag));
    let axes = if y.logarithmic { "log axes" } else { "on a log axis" };
    let mut caption = format!("By {}, {axes}", search.param);
    if results.runs.iter().any(|run| flaw(run).is_some()) {
        caption += "; invalid trials are left out";
    }
    let readings = readings(
        &lines,
        &x,
        |at| format!("{}={}", search.param, number(at)),
        |it| quantity(it, unit),
    );
    Plot { x, y, lines, flags: &flags, readings }.chart(title, caption)
}
