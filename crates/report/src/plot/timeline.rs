//! Latency, throughput, users and the server's own series, all on one time axis.

use indexmap::IndexSet;
use serde::Serialize;

use super::axis::{Axis, bounds, short};
use super::{Chart, Flag, Key, Line, Plot, Points, STYLES, heat, heights, readings};
use crate::column::{Column, grouped};
use crate::text::shortened;
use chatstorm_core::format::{duration, quantity};
use chatstorm_core::result::{Distribution, Interval, Point, Series, Unit};

const MOST_MARKS: usize = 20;

type Rate = (&'static str, Unit, fn(&Interval) -> u64);
const RATES: [Rate; 7] = [
    ("Frames received", Unit::Count, |it| it.traffic.frames_in),
    ("Frames sent", Unit::Count, |it| it.traffic.frames_out),
    ("Bytes received", Unit::Bytes, |it| it.traffic.bytes_in),
    ("HTTP requests", Unit::Count, |it| it.traffic.requests),
    ("Connections opened", Unit::Count, |it| it.traffic.connections),
    ("Errors", Unit::Count, |it| it.errors),
    ("Connections dropped", Unit::Count, |it| it.drops),
];

/// The key to a numbered mark above the charts.
#[derive(Serialize)]
pub(crate) struct MarkKey {
    text: String,
    when: String,
}

pub(crate) struct Timelines<'a> {
    columns: &'a [&'a Column<'a>],
    time: Axis,
    flags: Vec<Flag>,
    pub marks: Vec<MarkKey>,
}

impl<'a> Timelines<'a> {
    pub(crate) fn new(columns: &'a [&'a Column<'a>]) -> Self {
        let end = columns.iter().map(|column| end_us(column)).max().unwrap_or(0);
        let marks = columns.iter().flat_map(|&column| {
            column.run.timeline.marks.iter().take(MOST_MARKS).map(move |mark| (column, mark))
        });
        let mut this =
            Self { columns, time: Axis::elapsed(end), flags: Vec::new(), marks: Vec::new() };
        for (alike, number) in grouped(marks, |(_, mark)| mark.text.clone()).into_iter().zip(1u32..)
        {
            let mut when = Vec::new();
            for (column, mark) in &alike {
                this.flags.push(Flag {
                    at: mark.at_us as f64,
                    label: number.to_string(),
                    style: column.style,
                });
                let whose = if columns.len() > 1 {
                    format!(" in “{}”", column.run.variant)
                } else {
                    String::new()
                };
                when.push(duration(mark.at_us) + &whose);
            }
            this.marks.push(MarkKey { text: alike[0].1.text.clone(), when: when.join(", ") });
        }
        this
    }

    pub(crate) fn latency(
        &self,
        name: &str,
        word: &str,
        figure: fn(&Distribution) -> u64,
    ) -> Option<Chart> {
        let lines = self.lines(|column| {
            let value = |it: &Interval| it.latency.get(name).filter(|it| it.count > 0).map(figure);
            let points: Vec<_> =
                intervals(column).map(|(at, it)| Some((at, value(it)? as f64))).collect();
            points
                .split(Option::is_none)
                .map(|stretch| stretch.iter().flatten().copied().collect())
                .collect()
        });
        let y = Axis::log(heights(&lines), Unit::Microseconds);
        self.plot(y, lines, Unit::Microseconds).chart(
            format!("{name}: {word}"),
            "Of the samples that ended in each interval; log axis",
        )
    }

    pub(crate) fn heat_maps(&self, name: &str) -> Vec<Chart> {
        heat::maps(name, self.columns, &self.time, &self.flags)
    }

    /// Charts of the number of users, and of each kind of throughput that was not zero.
    pub(crate) fn load(&self) -> Vec<Chart> {
        let rates = RATES.iter().map(|&(title, unit, field)| {
            (title, "Per second", unit, self.lines(|column| vec![per_second(column, field)]))
        });
        let users = self.lines(|column| {
            vec![intervals(column).map(|(at, it)| (at, it.users as f64)).collect()]
        });
        let all = rates.chain([("Users", "Running or connected", Unit::Count, users)]);
        let busy = all.filter(|(.., lines)| heights(lines).any(|height| height > 0.0));
        busy.filter_map(|(title, caption, unit, lines)| {
            self.linear(lines, unit).chart(title.into(), caption)
        })
        .collect()
    }

    pub(crate) fn server(&self) -> Vec<Chart> {
        let names: IndexSet<&String> =
            self.columns.iter().flat_map(|it| it.run.server.keys()).collect();
        let mut charts = Vec::new();
        for name in names {
            let all: Vec<(&Column, &Series)> = self
                .columns
                .iter()
                .filter_map(|&it| Some((it, it.run.server.get(name)?)))
                .collect();
            let lines = all
                .iter()
                .map(|&(column, series)| Line::new(column, vec![plotted(&series.points)]));
            let plot = self.linear(lines.collect(), all[0].1.unit);
            charts.extend(plot.chart(format!("Server: {name}"), caption(all[0].1)));
            charts
                .extend(all.iter().filter_map(|(column, series)| self.parts(name, column, series)));
        }
        charts
    }

    /// One variant's series, split by label. Only the highest are drawn, one for each line style.
    fn parts(&self, name: &str, column: &Column, series: &Series) -> Option<Chart> {
        let peak = |points: &[Point]| bounds(points.iter().map(|point| point.1)).1;
        let mut parts: Vec<_> = series.parts.iter().collect();
        let mut caption = caption(series);
        if parts.len() > STYLES.len() {
            caption += &format!("; the {} highest of {}", STYLES.len(), parts.len());
            parts.sort_by(|(_, a), (_, b)| peak(b).total_cmp(&peak(a)));
        }
        let lines = parts.iter().zip(0..STYLES.len()).map(|((label, points), style)| {
            Line::new(Key { label: shortened(label, 40), style }, vec![plotted(points)])
        });
        let title = format!("Server: {name} by label, in “{}”", column.run.variant);
        self.linear(lines.collect(), series.unit).chart(title, caption)
    }

    fn lines(&self, stretches: impl Fn(&Column) -> Vec<Points>) -> Vec<Line> {
        self.columns.iter().map(|&column| Line::new(column, stretches(column))).collect()
    }

    fn linear(&self, lines: Vec<Line>, unit: Unit) -> Plot<'_> {
        self.plot(Axis::linear(heights(&lines), |value| short(value, unit)), lines, unit)
    }

    fn plot(&self, y: Axis, lines: Vec<Line>, unit: Unit) -> Plot<'_> {
        let readings =
            readings(&lines, &self.time, |at| duration(at as u64), |it| quantity(it, unit));
        Plot { x: self.time.clone(), y, lines, flags: &self.flags, readings }
    }
}

fn end_us(column: &Column) -> u64 {
    column.rounds.iter().map(|round| round.duration_us).max().unwrap_or(0)
}

/// Each interval, with the time at its middle.
fn intervals<'a>(column: &'a Column) -> impl Iterator<Item = (f64, &'a Interval)> {
    let (timeline, end) = (&column.run.timeline, end_us(column) as f64);
    let middle = move |index: usize| ((index as f64 + 0.5) * timeline.interval_us as f64).min(end);
    timeline.intervals.iter().enumerate().map(move |(index, interval)| (middle(index), interval))
}

/// Merged rounds are summed, and a round ends part-way through an interval, so a count is divided
/// by the time that the rounds really spent there.
fn per_second(column: &Column, field: fn(&Interval) -> u64) -> Points {
    let width = column.run.timeline.interval_us;
    let mut sums: Vec<(f64, u64, u64)> = Vec::new();
    for ((at, interval), index) in intervals(column).zip(0..) {
        let spent =
            |duration_us: u64| duration_us.saturating_sub(width.saturating_mul(index)).min(width);
        let spent_us: u64 = column.rounds.iter().map(|round| spent(round.duration_us)).sum();
        match sums.last_mut() {
            // A very short last interval would show as a spike.
            Some((_, n, us)) if spent_us < width / 2 => {
                (*n, *us) = (*n + field(interval), *us + spent_us)
            }
            _ => sums.push((at, field(interval), spent_us)),
        }
    }
    sums.into_iter().map(|(at, n, us)| (at, n as f64 * 1e6 / us.max(1) as f64)).collect()
}

fn plotted(points: &[Point]) -> Points {
    points
        .iter()
        .filter(|point| point.1.is_finite())
        .map(|&Point(at, value)| (at as f64, value))
        .collect()
}

fn caption(series: &Series) -> String {
    let per = match (series.total, series.unit) {
        (None, _) => "",
        (Some(_), Unit::Microseconds) => ", per second (for CPU time, 1 s is one core)",
        (Some(_), _) => ", per second",
    };
    format!("{}{per}", series.metric)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::column::columns;
    use chatstorm_core::result::{Results, Run};

    #[test]
    fn a_steady_rate_stays_level_over_rounds_of_unequal_length() {
        let round = |ms: u64| {
            let mut run = Run { duration_us: ms * 1000, ..Run::default() };
            (0..ms).for_each(|at| {
                run.timeline.add(at * 1000, &Interval { errors: 1, ..Interval::default() })
            });
            run
        };
        let results = Results { runs: vec![round(250), round(410)], ..Results::default() };
        let rates = per_second(&columns(&results)[0], |interval| interval.errors);
        assert_eq!(rates, [50e3, 150e3, 250e3, 350e3].map(|at| (at, 1000.0)));
    }
}
