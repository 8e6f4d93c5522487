//! Tables of finished text, which each format only lays out.

pub(crate) mod faults;
pub(crate) mod figures;
pub(crate) mod gates;
pub(crate) mod setup;
pub(crate) mod traces;

use serde::Serialize;

use super::column::{Column, grouped};
use chatstorm_core::format::count;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    /// The style sheet's class for this tone is `doubtful`.
    #[serde(rename = "doubtful")]
    Warning,
    Quiet,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Cell {
    pub text: String,
    pub tone: Tone,
    /// The style of the chart line to draw beside the text, if the cell names a variant.
    pub style: Option<usize>,
}

impl Cell {
    pub(crate) fn toned(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone, style: None }
    }

    /// A count that should be 0.
    pub(crate) fn fault(n: u64) -> Self {
        Self::toned(count(n), if n > 0 { Tone::Bad } else { Tone::Quiet })
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::toned(text, Tone::Plain)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<u64> for Cell {
    fn from(n: u64) -> Self {
        count(n).into()
    }
}

impl From<&Column<'_>> for Cell {
    fn from(column: &Column) -> Self {
        Self { style: Some(column.style), ..column.label().into() }
    }
}

#[derive(Serialize)]
pub(crate) struct Table {
    pub title: &'static str,
    pub head: Vec<String>,
    /// How many leading columns hold words. The rest hold numbers, and are aligned to the right.
    pub text_columns: usize,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub(crate) fn new(title: &'static str, words: &[&str], numbers: &[&str]) -> Self {
        let head = words.iter().chain(numbers).map(|word| word.to_string()).collect();
        Self { title, head, text_columns: words.len(), rows: Vec::new() }
    }

    /// Groups the rows by their first cell, and drops the variant column if there is only one
    /// variant.
    fn tidied(mut self, columns: &[Column]) -> Self {
        self.rows = grouped(self.rows, |row| row[0].text.clone()).concat();
        self.without_lone_variant(columns)
    }

    fn without_lone_variant(mut self, columns: &[Column]) -> Self {
        if let ([_], Some(at)) = (columns, self.head.iter().position(|word| *word == "variant")) {
            self.head.remove(at);
            self.rows.iter_mut().for_each(|row| drop(row.remove(at)));
            self.text_columns -= 1;
        }
        self
    }
}

/// A row from anything that can become a cell.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::tables::Cell::from($cell)),*] };
}
pub(super) use row;
