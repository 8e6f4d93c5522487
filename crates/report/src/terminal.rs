//! The summary for standard output.

use unicode_width::UnicodeWidthStr;

use super::brief;
use super::column::columns;
use super::summary::summary;
use super::tables::{Cell, Table, Tone, faults};
use super::text::visible;
use chatstorm_core::result::Results;

/// `colour` allows ANSI colours; no other control character but the line feed is ever written.
pub fn terminal(results: &Results, colour: bool) -> String {
    let columns = columns(results);
    let summary = summary(results, &columns);
    let paint = Paint(colour);

    let mut blocks: Vec<Vec<String>> =
        brief::tables(results, &columns).iter().map(|it| paint.table(it)).collect();
    let mut examples = Vec::new();
    for example in faults::examples(&columns) {
        examples.push(format!(
            "{}: {}",
            paint.toned(&example.title, Tone::Bad),
            visible(&example.story)
        ));
        examples.extend(example.frame.map(|frame| format!("  frame: {}", visible(&frame))));
        examples.extend(example.mend.map(|mend| format!("  try: {}", visible(&mend))));
    }
    blocks.push(examples);
    blocks.push(summary.caveats.iter().map(|caveat| paint.toned(caveat, Tone::Quiet)).collect());

    // The last lines are the ones that stay on the screen.
    let findings = summary.findings.iter().map(|finding| {
        let label = if finding.bad {
            paint.toned(&finding.label, Tone::Bad)
        } else {
            paint.bold(&finding.label)
        };
        format!("{label}: {}", visible(&finding.text))
    });
    blocks.push(findings.collect());
    let word = paint.toned(&summary.word.to_uppercase(), summary.tone);
    let mut verdict =
        vec![format!("{word} {}: {}", paint.bold(&results.scenario), visible(&summary.sentence))];
    verdict.extend(summary.reasons.iter().map(|reason| format!("  {}", visible(reason))));
    blocks.push(verdict);

    blocks.retain(|block| !block.is_empty());
    blocks.iter().map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

/// Makes text safe to print, and colours it if the flag is set.
pub(crate) struct Paint(pub bool);

impl Paint {
    fn with(&self, text: &str, code: &str) -> String {
        let text = visible(text);
        if self.0 && !text.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text }
    }

    pub(crate) fn bold(&self, text: &str) -> String {
        self.with(text, "1")
    }

    pub(crate) fn toned(&self, text: &str, tone: Tone) -> String {
        match tone {
            Tone::Plain => visible(text),
            Tone::Good => self.with(text, "1;32"),
            Tone::Bad => self.with(text, "1;31"),
            Tone::Warning => self.with(text, "1;33"),
            Tone::Quiet => self.with(text, "2"),
        }
    }

    fn table(&self, table: &Table) -> Vec<String> {
        let head: Vec<Cell> =
            table.head.iter().map(|word| Cell::toned(word, Tone::Quiet)).collect();
        let rows = || [&head].into_iter().chain(&table.rows);
        let width = |cell: &Cell| visible(&cell.text).width();
        let widths: Vec<usize> = (0..head.len())
            .map(|at| rows().map(|row| width(&row[at])).max().unwrap_or(0))
            .collect();
        let line = |row: &Vec<Cell>| {
            let cells = row.iter().enumerate().map(|(at, cell)| {
                let (text, gap) =
                    (self.toned(&cell.text, cell.tone), " ".repeat(widths[at] - width(cell)));
                if at < table.text_columns {
                    format!("  {text}{gap}")
                } else {
                    format!("  {gap}{text}")
                }
            });
            cells.collect::<String>().trim_end().to_owned()
        };
        [self.bold(table.title)].into_iter().chain(rows().map(line)).collect()
    }
}
