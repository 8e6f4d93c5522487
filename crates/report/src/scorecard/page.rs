//! A scorecard as `report.html` and as `summary.md`.

use minijinja::context;
use minijinja::value::Serde;

use super::Scorecard;
use super::card::{Card, Check, cards, overall};
use crate::html::render;
use crate::markdown::{escaped, fenced, prose};
use crate::tables::Tone;
use crate::text::command_line;
use chatstorm_core::format;

impl Scorecard {
    pub fn html(&self) -> String {
        let first = self.results().next();
        let page = context! {
            subject => self.subject(),
            overall => Serde(overall(self)),
            cards => Serde(cards(self)),
            command => command_line(&self.command),
            started_at => first.map_or("", |it| it.started_at.as_str()),
            machine => first.map(|it| format::machine(&it.machine)),
            is_local => self.results().flat_map(|it| &it.runs).any(|run| run.local_target),
        };
        render("scorecard.html", page)
    }

    pub fn markdown(&self) -> String {
        let (cards, overall) = (cards(self), overall(self));
        let head =
            "| storm | result | check | figure | budget |\n| --- | --- | --- | --: | --- |\n";
        let mut blocks = vec![
            format!("## Checkup of {}: {}\n", escaped(self.subject()), overall.word),
            format!("{}\n", overall.sentence),
            head.to_owned() + &cards.iter().flat_map(rows).collect::<String>(),
        ];
        blocks.extend(cards.iter().flat_map(explanation));
        blocks.push(fenced(&command_line(&self.command)));
        blocks.join("\n")
    }
}

fn strong(text: &str, is_strong: bool) -> String {
    if is_strong { format!("**{}**", escaped(text)) } else { escaped(text) }
}

fn is_troubled(card: &Card) -> bool {
    matches!(card.tone, Tone::Bad | Tone::Warning)
}

fn rows(card: &Card) -> Vec<String> {
    let name = match &card.report {
        Some(path) => format!("[{}]({path})", escaped(card.name)),
        None => escaped(card.name),
    };
    let mut heading = Some(format!("{name} | {}", strong(card.word, is_troubled(card))));
    let mut row = |cells: [String; 3]| {
        format!("| {} | {} |\n", heading.take().unwrap_or(" | ".to_owned()), cells.join(" | "))
    };
    if card.checks.is_empty() {
        // A reason may quote a server, so it goes below the table, where a bar cannot end a cell.
        let note = if is_troubled(card) { String::new() } else { prose(&card.notes.join(" ")) };
        return vec![row([note, String::new(), String::new()])];
    }
    let cells = |it: &Check| {
        let figure = if it.is_broken {
            format!("{}, {}", it.value, it.result.text)
        } else {
            it.value.clone()
        };
        [escaped(&it.label), strong(&figure, it.is_broken), escaped(&it.limit)]
    };
    card.checks.iter().map(cells).map(row).collect()
}

/// The blocks that say what went wrong in a storm, if anything did.
fn explanation(card: &Card) -> Vec<String> {
    let notes = card.notes.iter().filter(|_| is_troubled(card));
    let mut blocks = Vec::from_iter(notes.map(|note| prose(note) + "\n"));
    for check in card.checks.iter().filter(|check| !check.means.is_empty()) {
        blocks.push(format!("**{}**: {}\n", escaped(check.label.trim()), prose(&check.means)));
        blocks.extend((!check.cure.is_empty()).then(|| format!("Cure: {}\n", prose(&check.cure))));
    }
    blocks.extend(card.examples.iter().map(|example| format!("Example: {}\n", prose(example))));
    if !blocks.is_empty() {
        blocks.insert(0, format!("### {}\n", escaped(card.name)));
    }
    blocks
}
