//! A scorecard on one screen of a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Scorecard;
use super::card::{Card, Check, cards, overall};
use crate::tables::Tone;
use crate::terminal::Paint;
use crate::text::visible;

const COLUMNS: usize = 100;
/// This leaves room for the line that names the report.
const MOST_LINES: usize = 38;
const NAME_WIDTH: usize = 14;
const VALUE_WIDTH: usize = 10;
const LIMIT_WIDTH: usize = 11;
const RESULT_WIDTH: usize = "over budget".len();

/// How much is said of each storm.
#[derive(Clone, Copy)]
struct Detail {
    lines_for_a_text: usize,
    checks: usize,
    explained: usize,
    examples: usize,
}

/// From the most to the least. The first that fits on the screen is used.
const DETAILS: [Detail; 5] = [
    Detail { lines_for_a_text: 4, checks: usize::MAX, explained: usize::MAX, examples: 2 },
    Detail { lines_for_a_text: 2, checks: 5, explained: 2, examples: 1 },
    Detail { lines_for_a_text: 2, checks: 4, explained: 1, examples: 1 },
    Detail { lines_for_a_text: 1, checks: 3, explained: 1, examples: 1 },
    Detail { lines_for_a_text: 1, checks: 2, explained: 1, examples: 1 },
];

impl Scorecard {
    /// `colour` allows ANSI colours; no other control character but the line feed is ever written.
    pub fn terminal(&self, colour: bool) -> String {
        let (cards, overall, paint) = (cards(self), overall(self), Paint(colour));
        let mut lines = Vec::new();
        for detail in DETAILS {
            let layout = Layout::new(&cards, detail, &paint);
            lines = cards.iter().flat_map(|card| layout.card(card)).collect();
            let word = overall.word.to_uppercase();
            let verdict = format!("{}: {}", self.subject(), overall.sentence);
            lines.push(String::new());
            lines.extend(layout.hanging(
                paint.toned(&word, overall.tone) + " ",
                word.len() + 1,
                &verdict,
                2,
            ));
            if lines.len() <= MOST_LINES {
                break;
            }
        }
        lines.join("\n") + "\n"
    }
}

struct Layout<'a> {
    detail: Detail,
    paint: &'a Paint,
    word_width: usize,
    /// The width of the verdict and the name, with the gaps after them.
    indent: usize,
    label_width: usize,
}

impl<'a> Layout<'a> {
    fn new(cards: &[Card], detail: Detail, paint: &'a Paint) -> Self {
        let word_width = cards.iter().map(|card| card.word.len()).max().unwrap_or(0);
        let indent = word_width + 2 + NAME_WIDTH + 1;
        let labels =
            cards.iter().flat_map(|card| &card.checks).map(|it| visible(&it.label).width());
        let room = COLUMNS - indent - (VALUE_WIDTH + 1) - (LIMIT_WIDTH + 2) - (RESULT_WIDTH + 1);
        Self { detail, paint, word_width, indent, label_width: labels.max().unwrap_or(0).min(room) }
    }

    fn card(&self, card: &Card) -> Vec<String> {
        let Self { detail, paint, indent, .. } = *self;
        let word = paint.toned(&padded(&card.word.to_uppercase(), self.word_width), card.tone);
        let mut heading = Some(format!("{word}  {} ", paint.bold(&padded(card.name, NAME_WIDTH))));
        let mut start = || heading.take().unwrap_or_else(|| " ".repeat(indent));
        let checks = &card.checks[..card.checks.len().min(detail.checks)];
        let mut lines = Vec::from_iter(checks.iter().map(|check| start() + &self.check(check)));
        if !card.notes.is_empty() || lines.is_empty() {
            let most = detail.lines_for_a_text + 2;
            lines.extend(self.hanging(start(), indent, &card.notes.join(" "), most));
        }

        let explained = checks.iter().filter(|it| !it.means.is_empty()).take(detail.explained);
        let advice = explained.flat_map(|check| [("means", &check.means), ("cure", &check.cure)]);
        let examples = card.examples.iter().take(detail.examples).map(|text| ("example", text));
        for (title, text) in advice.chain(examples).filter(|(_, text)| !text.is_empty()) {
            let title = format!("{}{title:<9}", " ".repeat(self.word_width + 2));
            let start = paint.toned(&title, Tone::Quiet);
            lines.extend(self.hanging(start, title.len(), text, detail.lines_for_a_text));
        }
        lines
    }

    fn check(&self, check: &Check) -> String {
        let tone = if check.is_broken { check.result.tone } else { Tone::Plain };
        let value = format!("{:>VALUE_WIDTH$}", cut(&check.value, VALUE_WIDTH));
        let result =
            if check.is_broken { cut(&check.result.text, RESULT_WIDTH) } else { String::new() };
        let line = format!(
            "{} {}  {} {}",
            padded(&check.label, self.label_width),
            self.paint.toned(&value, tone),
            padded(&check.limit, LIMIT_WIDTH),
            self.paint.toned(&result, tone),
        );
        line.trim_end().to_owned()
    }

    /// The text in at most `most` lines. The first follows `start`, which is `indent` columns wide.
    fn hanging(&self, start: String, indent: usize, text: &str, most: usize) -> Vec<String> {
        let starts = [start].into_iter().chain(std::iter::repeat(" ".repeat(indent)));
        starts
            .zip(wrapped(text, COLUMNS - indent, most))
            .map(|(start, line)| start + &line)
            .collect()
    }
}

/// The offset of the first character that does not fit in `width` columns, if there is one.
fn overflow(text: &str, width: usize) -> Option<usize> {
    let mut used = 0;
    let mut letters = text.char_indices();
    let first = letters.find(|(_, letter)| {
        used += letter.width().unwrap_or(0);
        used > width
    });
    first.map(|(at, _)| at)
}

fn cut(text: &str, width: usize) -> String {
    let text = visible(text);
    match overflow(&text, width).and(overflow(&text, width.saturating_sub(1))) {
        Some(end) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn padded(text: &str, width: usize) -> String {
    let text = cut(text, width);
    let gap = " ".repeat(width.saturating_sub(text.width()));
    text + &gap
}

/// Breaks at spaces where it can. The last line is cut short if the text needs more.
fn wrapped(text: &str, width: usize, most: usize) -> Vec<String> {
    let text = visible(text);
    let (mut rest, mut lines) = (text.trim(), Vec::new());
    while let Some(end) = overflow(rest, width).filter(|_| lines.len() + 1 < most) {
        let end =
            if rest[end..].starts_with(' ') { end } else { rest[..end].rfind(' ').unwrap_or(end) };
        lines.push(rest[..end].to_owned());
        rest = rest[end..].trim_start();
    }
    lines.push(cut(rest, width));
    lines
}
