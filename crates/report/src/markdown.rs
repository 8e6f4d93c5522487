//! `summary.md`, for a pull request or a CI job's page.

use super::brief;
use super::column::columns;
use super::summary::summary;
use super::tables::{Cell, Table, Tone, faults};
use super::text::{code_spans, command_line, visible};
use chatstorm_core::result::Results;

pub fn markdown(results: &Results) -> String {
    let columns = columns(results);
    let summary = summary(results, &columns);
    let list =
        |items: Vec<String>| items.iter().map(|item| format!("- {item}\n")).collect::<String>();

    let mut blocks = vec![
        format!("## {}: {}\n", escaped(&results.scenario), summary.word),
        format!("{}\n", prose(&summary.sentence)),
        list(summary.reasons.iter().map(|reason| prose(reason)).collect()),
    ];
    let findings = summary
        .findings
        .iter()
        .map(|it| format!("**{}**: {}\n", escaped(it.label.trim()), escaped(&it.text)));
    blocks.extend(findings);
    blocks.extend(brief::tables(results, &columns).iter().map(table));
    for example in faults::examples(&columns) {
        blocks.push(format!("**{}**: {}\n", escaped(&example.title), prose(&example.story)));
        blocks.extend(example.frame.map(|frame| fenced(&frame)));
        blocks.extend(example.mend.map(|mend| format!("Try: {}\n", prose(&mend))));
    }
    blocks.push(list(summary.caveats.iter().map(|caveat| prose(caveat)).collect()));
    if !results.command.is_empty() {
        blocks.push(fenced(&command_line(&results.command)));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let alignment = |at| if at < table.text_columns { "---" } else { "--:" }.to_owned();
    let cell = |cell: &Cell| match cell.tone {
        Tone::Bad | Tone::Warning => format!("**{}**", escaped(&cell.text)),
        _ => escaped(&cell.text),
    };
    format!(
        "### {}\n\n{}{}{}",
        table.title,
        line(table.head.iter().map(|word| escaped(word)).collect()),
        line((0..table.head.len()).map(alignment).collect()),
        table.rows.iter().map(|row| line(row.iter().map(cell).collect())).collect::<String>(),
    )
}

/// A code block whose fence is longer than any run of backticks in the text.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", visible(text))
}

/// Escapes a sentence but keeps its `code` spans. A span that a lax Markdown renderer could take
/// for an HTML tag becomes escaped plain text.
pub(crate) fn prose(text: &str) -> String {
    let piece = |(text, code): (&str, bool)| match escaped(text) {
        plain if !code || plain.contains("&lt;") => plain,
        _ => format!("`{}`", visible(text)),
    };
    code_spans(text).into_iter().map(piece).collect()
}

/// Escapes only the characters that could start markup, so that the file also reads well
/// unrendered.
pub(crate) fn escaped(text: &str) -> String {
    let text = visible(text);
    let mut out = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let opens_line = || before.trim_start().chars().all(|c| c.is_ascii_digit());
        let special = match c {
            '\\' | '`' | '[' | ']' | '|' | '~' | '&' | '#' | '$' | '@' => true,
            '<' => !after.starts_with([' ', '=']),
            '*' => opens_line() || !(before.ends_with(' ') && after.starts_with(' ')),
            '_' => {
                !(before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric))
            }
            '>' | '-' | '+' => before.trim_start().is_empty(),
            ':' => after.starts_with("//"),
            '.' | ')' => before.ends_with("www") || (after.starts_with(' ') && opens_line()),
            _ => false,
        };
        match c {
            '<' if special => out.push_str("&lt;"),
            _ if special => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}
