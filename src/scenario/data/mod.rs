//! Data files: tables as people save them, and their rows as templates see them.

use std::path::Path;
use std::sync::Arc;

use csv::StringRecord;
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use super::error::{Checked, Position};
use super::text_file;

const MAX_BYTES: u64 = 1 << 30;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows are read to find the separator and the header.
const SAMPLE_ROWS: usize = 64;

#[derive(Debug)]
pub struct Table {
    columns: Vec<String>,
    /// Every cell, row after row, and where each ends.
    text: String,
    ends: Vec<u32>,
}

/// A column's name, whatever its case, its outer spaces, and a space or `_` between its words.
fn same_column(header: &str, name: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let letters = name.trim().chars().flat_map(char::to_lowercase);
        letters.map(|letter| if letter == ' ' || letter == '-' { '_' } else { letter })
    }
    header == name || letters(header).eq(letters(name))
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// The separator and the header: the row that names most of the `wanted` columns and, among
/// those, the first full row of the reading that gives most rows the same width.
fn find_header(text: &str, wanted: &[&str]) -> Option<(u8, StringRecord)> {
    let mut best = None;
    for separator in SEPARATORS {
        let records = reader(text, separator).into_records().flatten();
        let sample: Vec<_> = records.filter(|row| filled(row) > 0).take(SAMPLE_ROWS).collect();
        for (index, row) in sample.iter().enumerate() {
            let names = |name: &&&str| row.iter().any(|cell| same_column(cell, name));
            let fitting =
                |below: &&StringRecord| below.len() == row.len() && filled(below) <= filled(row);
            let table_rows = sample[index..].iter().filter(fitting).count();
            let score = (wanted.iter().filter(names).count(), filled(row) > 1, table_rows);
            if best.as_ref().is_none_or(|(best, _, _)| score > *best) {
                best = Some((score, separator, row.clone()));
            }
        }
    }
    best.map(|(_, separator, header)| (separator, header))
}

/// A spreadsheet's row of sums: a word such as "Total", then only numbers and gaps.
fn is_totals(row: &StringRecord) -> bool {
    const LABELS: [&str; 7] =
        ["total", "totals", "subtotal", "grand total", "sum", "summe", "合計"];
    let mut cells = row.iter().map(str::trim).filter(|cell| !cell.is_empty());
    let is_label =
        |cell: &str| LABELS.iter().any(|it| cell.trim_end_matches(':').eq_ignore_ascii_case(it));
    cells.next().is_some_and(is_label) && cells.all(|cell| !cell.contains(char::is_alphabetic))
}

/// A row of units or of dashes, as some tables have under their header.
fn is_subheading(row: &StringRecord) -> bool {
    let is_unit = |cell: &str| {
        cell.chars().all(|letter| "-–=:%".contains(letter))
            || cell.starts_with(['(', '['])
                && cell.ends_with([')', ']'])
                && cell.chars().all(|letter| letter.is_alphabetic() || "()[]%/°$€".contains(letter))
    };
    row.len() > 1 && row.iter().map(str::trim).all(is_unit)
}

impl Table {
    /// `wanted` are the columns that the scenario names, which tell the header from a title.
    pub fn load(path: &Path, wanted: &[&str]) -> Checked<Table> {
        let text = text_file::read(path, MAX_BYTES)?;
        // The cells may be passwords, so the line is not quoted.
        Self::parse(&text, wanted).map_err(|error| error.in_file(&path.display().to_string(), None))
    }

    fn parse(text: &str, wanted: &[&str]) -> Checked<Table> {
        let text = text_file::unfenced(text);
        let empty = || Position::default().error("the file is empty", "add a header and rows");
        let (separator, header) = find_header(text, wanted).ok_or_else(empty)?;
        let start = |row: &StringRecord| row.position().map_or(0, |at| at.byte() as usize);
        let line_of = |row: &StringRecord| {
            let rest = text[start(row)..].trim_start_matches(['\r', '\n']);
            Position { line: text[..text.len() - rest.len()].lines().count() as u32 + 1, column: 0 }
        };
        let columns: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
        for name in wanted {
            if columns.iter().filter(|column| same_column(column, name)).count() > 1 {
                return Err(
                    line_of(&header).error(format!("two columns are named `{name}`"), "rename one")
                );
            }
        }
        let is_wanted = |column: &String| wanted.iter().any(|name| same_column(column, name));
        let needed = columns.iter().rposition(is_wanted).map_or(0, |last| last + 1);
        // Only a file that pads its header pads its cells; elsewhere a space is part of the value.
        let padded = filled(&header) > 1
            && header.iter().skip(1).all(|name| name.is_empty() || name.starts_with(' '));

        let mut table =
            Table { columns, text: String::with_capacity(text.len()), ends: Vec::new() };
        let (mut rows, mut row) = (reader(text, separator), StringRecord::new());
        while rows.read_record(&mut row).expect("any text in memory can be read") {
            if start(&row) <= start(&header) || filled(&row) == 0 || row == header {
                continue;
            }
            if table.ends.is_empty() && is_subheading(&row) {
                continue;
            }
            match is_totals(&row) {
                true if filled(&row) < filled(&header) => continue,
                true if text[rows.position().byte() as usize..].trim().is_empty() => {
                    let mend = "remove it; if it is a user's, move it up";
                    return Err(
                        line_of(&row).error("the last row looks like a row of totals", mend)
                    );
                }
                _ => {}
            }
            if row.len() < needed
                || row.iter().skip(header.len()).any(|cell| !cell.trim().is_empty())
            {
                return Err(line_of(&row).error(
                    format!("this row has {} cells, and the header has {}", row.len(), header.len()),
                    "fill the row or remove it, and put quotes round a cell that holds the separator",
                ));
            }
            for cell in row.iter().chain(std::iter::repeat("")).take(header.len()) {
                table.text.push_str(if padded { cell.trim() } else { cell });
                table.ends.push(table.text.len() as u32);
            }
        }
        Ok(table)
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_column(column, name))
    }

    pub fn row_count(&self) -> usize {
        self.ends.len() / self.columns.len()
    }

    fn cell(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize]
    }

    /// Every cell, with its column's name.
    pub fn cells(&self) -> impl Iterator<Item = (&str, &str)> {
        let columns = self.columns.iter().map(String::as_str).cycle();
        columns.zip((0..self.ends.len()).map(|index| self.cell(index)))
    }

    /// The cells of the columns whose names are `chosen`.
    pub fn cells_under(&self, chosen: fn(&str) -> bool) -> impl Iterator<Item = &str> {
        let width = self.columns.len();
        let columns = (0..width).filter(move |column| chosen(&self.columns[*column]));
        columns
            .flat_map(move |first| (first..self.ends.len()).step_by(width))
            .map(|at| self.cell(at))
    }

    pub fn row(self: &Arc<Self>, index: usize) -> Value {
        Value::from_object(Row { table: self.clone(), first_cell: index * self.columns.len() })
    }
}

impl Object for Table {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        key.as_usize().filter(|index| *index < self.row_count()).map(|index| self.row(index))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.row_count())
    }
}

#[derive(Debug)]
struct Row {
    table: Arc<Table>,
    first_cell: usize,
}

impl Object for Row {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(self.table.cell(self.first_cell + self.table.column(key.as_str()?)?).into())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let named = self.table.columns.iter().filter(|name| !name.is_empty());
        Enumerator::Values(named.map(Value::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, wanted: &[&str]) -> Vec<String> {
        let table = Arc::new(Table::parse(text, wanted).unwrap());
        let cell = |row, name| table.row(row).get_attr(name).unwrap().to_string();
        (0..table.row_count()).map(|row| cell(row, "name") + "/" + &cell(row, "pin_code")).collect()
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        for text in [
            "name,pin_code\nann,00123\nbob,\"1,5\"\n",
            "NAME;Pin Code\r\nann;00123\r\n;\r\n\r\nbob;1,5\r\n",
            "Users, March\n\nname\tpin_code\nann\t00123\nbob\t1,5",
            "sep=;\nExport;;\n; name ;pin_code\n;ann;00123\n;bob;1,5\n",
            "```csv\nname,pin_code\nann,00123\nbob,\"1,5\"\n```\n",
            "name;pin_code;age\n;-;(years)\nann;00123;7\nbob;1,5;8\nTotal:;;15\n",
            "| name | pin_code |\n|---|:--|\n| ann | 00123 |\n| bob | 1,5 |\n",
            "name | pin_code\nann | 00123\nname | pin_code\nbob | 1,5\n",
        ] {
            assert_eq!(read(text, &["name", "pin_code"]), ["ann/00123", "bob/1,5"], "{text}");
            assert_eq!(read(text, &[]), ["ann/00123", "bob/1,5"], "{text}, with no hint");
        }
    }

    #[test]
    fn a_full_row_that_may_be_totals_is_refused_only_at_the_end() {
        assert_eq!(read("name,pin_code\nTotal,12\nann,7\n", &[]), ["Total/12", "ann/7"]);
        let error = Table::parse("name,age\nann,7\nTotal,7\n", &[]).unwrap_err();
        assert!(error.in_file("t", None).to_string().starts_with("t:3: the last row looks"));
    }

    #[test]
    fn a_row_of_another_width_is_refused_by_its_line() {
        for text in ["a,b\n1,2\n\n1,2,3\n", "a,b\r\n1,2\r\n\r\nend\r\n"] {
            let error = Table::parse(text, &["b"]).unwrap_err().in_file("t.csv", None).to_string();
            assert!(error.starts_with("t.csv:4: this row has"), "{error}");
        }
    }
}
