//! A headline figure along the swept param, as a curve for each variant.

use indexmap::IndexSet;

use super::axis::{Axis, bounds};
use super::{Chart, Line, Plot, heights, readings};
use crate::column::{Column, grouped};
use crate::headline::Headline;
use crate::text::{shortened, visible};
use chatstorm_core::format::quantity;

pub(crate) fn chart(headline: &Headline, param: &str, columns: &[Column]) -> Option<Chart> {
    let values: IndexSet<&str> = columns.iter().filter_map(|it| it.value.as_deref()).collect();
    let (places, x) = places(&values);
    let curve = |variant: Vec<&Column>| {
        let point = |column: &&Column| {
            let place = places[values.get_index_of(column.value.as_deref()?)?];
            Some((place, headline.value(column).filter(|_| column.is_trusted())?))
        };
        Line::marked(variant[0], variant.iter().filter_map(point).collect())
    };
    let variants = grouped(columns, |column| column.style).into_iter();
    let lines: Vec<Line> = variants.filter(|it| headline.compares(it[0])).map(curve).collect();

    let y = Axis::fitting(&heights(&lines).collect::<Vec<_>>(), headline.unit());
    let mut caption = format!("By {param}{}", if y.logarithmic { "; log axis" } else { "" });
    if !columns.iter().all(Column::is_trusted) {
        caption += "; invalid and partial runs are left out";
    }
    let place =
        |at| format!("{param}={}", values[places.iter().position(|it| *it == at).unwrap_or(0)]);
    let readings = readings(&lines, &x, place, |value| quantity(value, headline.unit()));
    Plot { x, y, lines, flags: &[], readings }.chart(headline.label.clone(), caption)
}

/// Numeric values are placed to scale, on a log axis if their range is wide. Other values are
/// spaced evenly.
fn places(values: &IndexSet<&str>) -> (Vec<f64>, Axis) {
    let number = |value: &&str| value.parse().ok().filter(|number: &f64| number.is_finite());
    let numbers: Option<Vec<f64>> = values.iter().map(number).collect();
    let numeric = numbers.is_some();
    let places = numbers.unwrap_or_else(|| (0..values.len()).map(|index| index as f64).collect());
    let (low, high) = bounds(places.iter().copied());
    let logarithmic = numeric && low > 0.0 && high >= low * 8.0;
    let margin = if high > low { (high - low) / 25.0 } else { 1.0 };
    let range = if logarithmic { low / 1.15..high * 1.15 } else { low - margin..high + margin };
    let labels = values.iter().map(|value| shortened(&visible(value), 10));
    let mut ticks: Vec<(f64, String)> = places.iter().copied().zip(labels).collect();
    ticks.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let longest = ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
    (places, Axis { range, logarithmic, ticks }.thinned(0.022 * (longest + 1) as f64))
}
