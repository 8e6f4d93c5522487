//! `latency.csv` and `timeline.csv`, for a spreadsheet. Rounds are not merged.

use super::column::every_run;
use super::soundness::shortfall;
use super::text::visible;
use chatstorm_core::format;
use chatstorm_core::result::{Distribution, Figures, Results, Run, Traffic};

const WHOSE: [&str; 5] = ["scenario", "side", "variant", "sweep", "round"];
const LATENCY: [&str; 9] =
    ["latency", "count", "min_us", "mean_us", "p50_us", "p90_us", "p99_us", "p999_us", "max_us"];

type Row = Vec<String>;

/// A row for each latency of each run, with the number of samples that are missing from it.
pub fn latency_csv(results: &Results) -> String {
    sheet(results, &["verdict", "errors", "missing"], |run| {
        let row = |name: &str| {
            let missing = shortfall(run, name).map_or(String::new(), |(n, ..)| n.to_string());
            let verdict = format!("{:?}", run.verdict).to_lowercase();
            [
                vec![verdict, run.errors.total.to_string(), missing],
                figures(name, run.latency.get(name)),
            ]
            .concat()
        };
        // A kind of stamp whose messages were all lost has no samples, but still needs a row.
        let audited = run.audits().map(|(kind, _)| kind);
        let others = run.counters.keys().chain(run.probes.keys()).chain(run.latency.keys());
        let mut names: indexmap::IndexSet<&str> =
            audited.chain(others.map(String::as_str)).collect();
        names.extend(names.is_empty().then_some(""));
        names.into_iter().map(row).collect()
    })
}

/// A row for each latency of each interval. The interval's counts appear only on its first row, so
/// that summing a column gives the right total.
pub fn timeline_csv(results: &Results) -> String {
    let traffic = || Traffic::FIELDS.iter().filter(|field| field.is_in_csv);
    let head = ["start_us", "interval_us", "users"]
        .into_iter()
        .chain(traffic().map(|field| field.name))
        .chain(["errors"]);
    sheet(results, &Vec::from_iter(head), |run| {
        let width_us = run.timeline.interval_us;
        let mut rows = Vec::new();
        for (it, index) in run.timeline.intervals.iter().zip(0..) {
            let time = [width_us.saturating_mul(index), width_us].map(|us| us.to_string());
            let counts = [it.users]
                .into_iter()
                .chain(traffic().map(|field| field.count(&it.traffic)))
                .chain([it.errors]);
            let mut counts: Row = counts.map(|count| count.to_string()).collect();
            let sampled = it.latency.iter().map(|(name, latency)| figures(name, Some(latency)));
            for figures in sampled.chain(it.latency.is_empty().then(|| figures("", None))) {
                rows.push([&time[..], &counts, &figures].concat());
                counts.fill(String::new());
            }
        }
        rows
    })
}

fn figures(name: &str, latency: Option<&Distribution>) -> Row {
    let mut row = vec![text(name), latency.map_or(0, |it| it.count).to_string()];
    let times = latency
        .map(|it| [it.min_us, it.mean_us, it.p50_us, it.p90_us, it.p99_us, it.p999_us, it.max_us]);
    row.extend(times.map(|times| times.map(|us| us.to_string())).unwrap_or_default());
    row
}

fn sheet(results: &Results, own: &[&str], rows: impl Fn(&Run) -> Vec<Row>) -> String {
    // Quotes keep text in one cell where a spreadsheet splits at semicolons.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let mut write = |row: Row| writer.write_record(row).expect("every row is as long as the head");
    write(WHOSE.iter().chain(own).chain(&LATENCY).map(|word| word.to_string()).collect());
    for (side, run) in every_run(results) {
        let swept = results.sweep.as_ref().and_then(|param| run.params.get(param));
        let swept = swept.map(format::param).unwrap_or_default();
        let mut whose =
            [&results.scenario, side.unwrap_or_default(), &run.variant, &swept].map(text).to_vec();
        whose.push(run.round.to_string());
        rows(run).into_iter().for_each(|row| write([whose.clone(), row].concat()));
    }
    String::from_utf8(writer.into_inner().expect("writing to memory cannot fail"))
        .expect("all text")
}

/// Puts an apostrophe before anything that a spreadsheet could take for a formula. A spreadsheet
/// may split lines at other separators than ours, so text after a comma or semicolon is protected
/// too.
fn text(text: &str) -> String {
    let mut cell = String::new();
    let mut may_start = true;
    for letter in visible(text).chars() {
        if may_start && "=+-@＝＋－＠".contains(letter) {
            cell.push('\'');
        }
        may_start = ";,".contains(letter) || may_start && (letter.is_whitespace() || letter == '"');
        cell.push(letter);
    }
    cell
}
