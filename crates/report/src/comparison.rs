//! A comparison in words, as a table, and as intervals to draw.

use serde::Serialize;

use super::tables::{Cell, Table, Tone, row};
use super::text::counted;
use chatstorm_core::format::{number, quantity};
use chatstorm_core::result::{Answer, Change, Comparison};

pub(crate) fn word(answer: Answer) -> (&'static str, Tone) {
    match answer {
        Answer::Worse => ("Worse", Tone::Bad),
        Answer::Better => ("Better", Tone::Good),
        Answer::NoChange => ("No change", Tone::Good),
        Answer::CannotTell => ("Cannot tell", Tone::Warning),
    }
}

fn percent(share: f64) -> String {
    number(share * 100.0) + "%"
}

pub(crate) fn sentence(it: &Comparison) -> String {
    let with = |answer| it.figures.iter().filter(|figure| figure.answer == answer).count();
    let (all, tolerance) = (counted(it.figures.len() as u64, "figure"), percent(it.tolerance));
    let most = |side: fn(&Change) -> usize| it.figures.iter().map(side).max().unwrap_or(0) as u64;
    let (old, new) = (most(|figure| figure.old.len()), most(|figure| figure.new.len()));
    let rounds = match it.paired {
        true if it.together => format!("in {} of rounds run at once", counted(new, "pair")),
        true => format!("in {} of rounds", counted(new, "pair")),
        false => format!("in {} against {old} stored", counted(new, "round")),
    };
    match it.answer {
        Answer::Worse => format!("{} of {all} got worse, {rounds}.", with(Answer::Worse)),
        Answer::Better => {
            format!("{} of {all} got better by over {tolerance}, {rounds}.", with(Answer::Better))
        }
        Answer::NoChange if with(Answer::CannotTell) > 0 => {
            let open = it.figures.iter().filter(|figure| figure.answer == Answer::CannotTell);
            let open = Vec::from_iter(open.map(|figure| format!("`{}`", name(figure)))).join(", ");
            format!("No p10 or p50 rose by over {tolerance}, {rounds}. Too noisy to bound: {open}.")
        }
        Answer::NoChange => format!("No figure rose by over {tolerance}, {rounds}."),
        Answer::CannotTell if with(Answer::CannotTell) == 0 => {
            "There is too little to compare.".to_owned()
        }
        Answer::CannotTell => {
            let unclear = with(Answer::CannotTell);
            format!(
                "Nothing is shown to be worse, but {unclear} of {all} may have moved by over {tolerance}, {rounds}."
            )
        }
    }
}

/// The reasons for the answer: the figures that decided it, or why the rounds could not.
pub(crate) fn reasons(it: &Comparison) -> Vec<String> {
    let deciding = it
        .figures
        .iter()
        .filter(|figure| figure.answer == it.answer && it.answer != Answer::NoChange);
    let mut reasons: Vec<String> = it.invalid.iter().cloned().chain(deciding.map(story)).collect();
    if it.answer == Answer::CannotTell && it.invalid.is_empty() {
        let advice = match it.figures.iter().all(|figure| figure.interval.is_none()) {
            true => {
                "One round on each side cannot show how much rounds vary. Measure with `--rounds 5`."
            }
            false => "More `--rounds`, longer rounds or a quieter machine would narrow it.",
        };
        reasons.insert(0, advice.to_owned());
    }
    reasons
}

pub(crate) fn caveats(it: &Comparison) -> impl Iterator<Item = String> {
    let method = format!(
        "Old and new are the median round's. A change is a trimmed mean over the rounds, and all its intervals hold together with {} confidence.",
        percent(it.confidence),
    );
    it.notes.iter().cloned().chain([method])
}

pub(crate) fn name(it: &Change) -> String {
    if it.place.is_empty() { it.figure.clone() } else { format!("{}: {}", it.place, it.figure) }
}

pub(crate) fn story(it: &Change) -> String {
    let whose = if it.place.is_empty() { String::new() } else { format!("{}: ", it.place) };
    let [old, new] = sides(it);
    if it.is_gate {
        return format!(
            "{whose}`{}` failed in {new} new rounds, and in {old} old ones.",
            it.figure
        );
    }
    let size = match (it.ratio, it.interval) {
        _ if it.is_new_fault => " over all rounds".to_owned(),
        (Some(ratio), Some(_)) => format!(": {} ({})", change(ratio), interval(it)),
        (Some(ratio), None) => format!(": {}", change(ratio)),
        (None, _) => String::new(),
    };
    format!("{whose}`{}` went from {old} to {new}{size}.", it.figure)
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// The text for the old and the new side: usually the median round's value. For a new fault it is
/// the total, and for a gate the number of rounds that broke it.
fn sides(it: &Change) -> [String; 2] {
    if it.is_gate {
        let broke = |side: &[f64]| side.iter().filter(|mark| **mark > 0.0).count();
        return [&it.old, &it.new].map(|side| format!("{} of {}", broke(side), side.len()));
    }
    let typical = |values: &Vec<f64>| {
        if it.is_new_fault { Some(values.iter().sum()) } else { median(values.clone()) }
    };
    [&it.old, &it.new]
        .map(|side| typical(side).map_or("no value".to_owned(), |value| quantity(value, it.unit)))
}

/// A ratio as a change, such as "+25%", "−3.1%" or "12×".
fn change(ratio: f64) -> String {
    let percent = (ratio - 1.0) * 100.0;
    match percent.abs() {
        _ if ratio >= 3.0 => format!("{}×", number(ratio)),
        size if size < 0.05 => "0%".to_owned(),
        // A tenth of a point matters close to the tolerance.
        size if size < 20.0 => format!("{percent:+.1}%").replace('-', "−"),
        _ => format!("{percent:+.0}%").replace('-', "−"),
    }
}

/// The word that is shown in place of a ratio, for a new fault or a broken gate.
fn unmeasured(it: &Change) -> Option<&'static str> {
    it.is_new_fault.then_some("new").or(it.is_gate.then_some("fails"))
}

fn interval(it: &Change) -> String {
    it.interval
        .map_or("–".to_owned(), |(low, high)| format!("{} to {}", change(low), change(high)))
}

pub(crate) fn table(comparison: &Comparison) -> Table {
    let mut table =
        Table::new("Comparison", &["answer", "figure"], &["old", "new", "change", "interval"]);
    for it in &comparison.figures {
        let (word, tone) = word(it.answer);
        let size = it.ratio.map_or(unmeasured(it).unwrap_or("–").to_owned(), change);
        let [old, new] = sides(it);
        table.rows.push(row![
            Cell::toned(word.to_lowercase(), tone),
            name(it),
            old,
            new,
            size,
            interval(it)
        ]);
    }
    table
}

/// A forest plot: every figure's interval on one log scale. Positions are percentages of the plot's
/// width.
#[derive(Serialize)]
pub(crate) struct Forest {
    /// Where the tolerance begins and ends.
    band: (f64, f64),
    ticks: Vec<(f64, String)>,
    rows: Vec<Whisker>,
}

#[derive(Serialize)]
struct Whisker {
    name: String,
    word: String,
    tone: Tone,
    change: String,
    story: String,
    at: Option<f64>,
    span: Option<(f64, f64)>,
}

pub(crate) fn forest(comparison: &Comparison) -> Forest {
    let most = 1.0 + comparison.tolerance;
    // The scale is wide enough for every estimate, though an interval may run off it.
    let ratios = comparison.figures.iter().filter_map(|it| it.ratio);
    let reach =
        ratios.map(|ratio| ratio.ln().abs() * 1.3).fold(0.05f64.max(most.ln() * 4.0), f64::max);
    let place = |ratio: f64| (500.0 + 500.0 * (ratio.ln() / reach).clamp(-1.0, 1.0)).round() / 10.0;
    let whisker = |it: &Change| Whisker {
        name: name(it),
        word: word(it.answer).0.to_lowercase(),
        tone: word(it.answer).1,
        change: it.ratio.map_or(unmeasured(it).unwrap_or("").to_owned(), change),
        story: story(it).replace('`', ""),
        at: it.ratio.map(place),
        span: it.interval.map(|(low, high)| (place(low), place(high))),
    };
    let ticks = [-0.8, -0.4, 0.0, 0.4, 0.8].map(|share: f64| (share * reach).exp());
    Forest {
        band: (place(1.0 / most), place(most)),
        ticks: ticks.iter().map(|ratio| (place(*ratio), change(*ratio))).collect(),
        rows: comparison.figures.iter().map(whisker).collect(),
    }
}
