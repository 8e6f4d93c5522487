//! Charts of a figure over a sequence: round by round, or result by result.

use indexmap::IndexMap;

use super::axis::Axis;
use super::{Chart, Flag, Key, Line, Plot, Points, heights};
use chatstorm_core::format::quantity;
use chatstorm_core::result::Unit;

/// Above this many places, markers would hide the curves.
const MOST_MARKED: usize = 40;

/// Each curve has a value, or None, for each of `places`. A vertical line is drawn before each
/// index in `flagged`.
pub(crate) fn chart(
    title: &str,
    caption: &str,
    unit: Unit,
    places: &[String],
    curves: IndexMap<String, Vec<Option<f64>>>,
    flagged: &[usize],
) -> Option<Chart> {
    let line = |(style, (label, values)): (usize, (String, Vec<Option<f64>>))| {
        let points: Points =
            (1..).zip(values).filter_map(|(at, it)| Some((f64::from(at), it?))).collect();
        let key = Key { label, style };
        if places.len() > MOST_MARKED {
            Line::new(key, vec![points])
        } else {
            Line::marked(key, points)
        }
    };
    let lines: Vec<Line> = curves.into_iter().enumerate().map(line).collect();
    let ticks = (1..=places.len()).map(|nth| (nth as f64, nth.to_string())).collect();
    let x = Axis { range: 0.5..places.len() as f64 + 0.5, logarithmic: false, ticks }.thinned(0.07);
    let y = Axis::fitting(&heights(&lines).collect::<Vec<_>>(), unit);
    let caption = if y.logarithmic { format!("{caption}; log axis") } else { caption.to_owned() };
    let flags: Vec<Flag> = flagged
        .iter()
        .map(|at| Flag { at: *at as f64 + 0.5, label: String::new(), style: 4 })
        .collect();
    let readings =
        super::readings(&lines, &x, |at| places[at as usize - 1].clone(), |it| quantity(it, unit));
    Plot { x, y, lines, flags: &flags, readings }.chart(title.to_owned(), caption)
}
