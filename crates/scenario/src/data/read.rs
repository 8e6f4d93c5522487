//! Reads CSV files as people really save them: with any usual separator, and perhaps titles,
//! comments or totals.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use csv::StringRecord;

use super::{Table, same_column};
use crate::error::{Checked, Position};
use crate::text_file;

const MAX_BYTES: u64 = 1 << 30;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows are read to find the separator and the header.
const SAMPLE_ROWS: usize = 64;

/// The column names that a scenario uses. They help to tell the header from a title or a row of
/// data.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Columns {
    /// The names that are used as fields of `row`.
    pub wanted: BTreeSet<String>,
    /// The names that are used as fields of other values, which may have come from `rows`.
    pub possible: BTreeSet<String>,
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Trims a cell, and removes quotes that follow a space. A CSV reader keeps those as text, but
/// whoever typed `a, "b"` meant them as quotes.
fn unpadded(cell: &str) -> Cow<'_, str> {
    let quoted = cell.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let quoted = quoted.filter(|_| cell.starts_with(' '));
    quoted.map_or(cell.trim().into(), |inner| inner.replace("\"\"", "\"").into())
}

/// Whether a cell spans several lines because its quote is never closed. The CSV reader accepts
/// that without an error.
fn has_open_quote(row: &StringRecord, typed: &str) -> bool {
    let mut long = row.iter().filter(|cell| cell.contains(['\r', '\n']));
    long.any(|cell| !typed.contains(&format!("\"{}\"", cell.replace('"', "\"\""))))
}

/// Whether a line is a comment: it starts with `#` or `//` and a space, or has nothing but those
/// characters. `typed` is the row as it stands in the file, since a cell in quotes is never a
/// comment.
fn is_comment(typed: &str) -> bool {
    let line = typed.trim_start();
    let rest = line.trim_start_matches(['#', '/']);
    let is_marked = line.starts_with('#') || line.starts_with("//");
    is_marked && (rest.trim().is_empty() || rest.starts_with(' '))
}

/// Whether this column's name suggests channels, tags or colours. Those often start with `#`, and
/// must not be taken for comments.
fn holds_channels(column: &str) -> bool {
    ["chan", "room", "topic", "tag", "colo"].iter().any(|it| column.to_lowercase().contains(it))
}

fn start(row: &StringRecord) -> usize {
    row.position().map_or(0, |at| at.byte() as usize)
}

fn first_line(text: &str) -> &str {
    text.trim_start_matches(['\r', '\n']).split(['\r', '\n']).next().unwrap_or_default()
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// Finds the separator and the header. The header is the row that has most of the scenario's column
/// names. A tie goes to a row that is no comment, has several cells, and has the most rows of its
/// own width below it.
fn find_header(text: &str, named: &Columns) -> Option<(u8, StringRecord)> {
    let mut best = None;
    for separator in SEPARATORS {
        let records = reader(text, separator).into_records().flatten();
        let is_remark = |row: &StringRecord| is_comment(first_line(&text[start(row)..]));
        // A header may look like a comment, as in `# id,name`, so a few are kept as candidates.
        let mut remarks = 0;
        let records = records.filter(|row| {
            remarks += usize::from(is_remark(row));
            filled(row) > 0 && (remarks <= SAMPLE_ROWS / 2 || !is_remark(row))
        });
        let sample: Vec<_> = records.take(SAMPLE_ROWS).collect();
        for (index, row) in sample.iter().enumerate() {
            let has = |name: &&String| row.iter().any(|cell| same_column(&unpadded(cell), name));
            let fitting =
                |below: &&StringRecord| below.len() == row.len() && filled(below) <= filled(row);
            let table_rows = sample[index..].iter().filter(fitting).count();
            let names = [&named.wanted, &named.possible].map(|it| it.iter().filter(has).count());
            let score = (names, !is_remark(row), filled(row) > 1, table_rows);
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

pub fn text_of_file(path: &Path) -> Checked<String> {
    text_file::read(path, MAX_BYTES)
}

impl Table {
    pub fn read(path: &Path, text: &str, named: &Columns) -> Checked<Table> {
        // The error does not quote the line, because its cells may be passwords.
        Self::parse(text, named).map_err(|error| error.in_file(&path.display().to_string(), None))
    }

    fn parse(text: &str, named: &Columns) -> Checked<Table> {
        let text = text_file::unfenced(text);
        let empty = || Position::default().error("the file is empty", "add a header and rows");
        let (separator, header) = find_header(text, named).ok_or_else(empty)?;
        let line_of = |row: &StringRecord| {
            let rest = text[start(row)..].trim_start_matches(['\r', '\n']);
            let before = text[..text.len() - rest.len()].replace("\r\n", "\n");
            Position {
                line: before.matches(['\r', '\n']).count() as u32 + 1,
                ..Position::default()
            }
        };
        let columns: Vec<String> = header.iter().map(|name| unpadded(name).into_owned()).collect();
        for name in &named.wanted {
            if columns.iter().filter(|column| same_column(column, name)).count() > 1 {
                return Err(
                    line_of(&header).error(format!("two columns are named `{name}`"), "rename one")
                );
            }
        }
        let is_wanted = |column: &String| named.wanted.iter().any(|name| same_column(column, name));
        let needed = columns.iter().rposition(is_wanted).map_or(0, |last| last + 1);
        // Cells are trimmed only if the header has spaces after its separators too. Otherwise a
        // space is part of the value.
        let padded = filled(&header) > 1
            && header.iter().skip(1).all(|name| name.is_empty() || name.starts_with(' '));

        let mut table =
            Table { columns, text: String::with_capacity(text.len()), ends: Vec::new() };
        let (mut rows, mut row) = (reader(text, separator), StringRecord::new());
        // These track the first row that starts with `#` or `//`, and whether any row does not.
        let (mut marked, mut has_unmarked) = (None, false);
        while rows.read_record(&mut row).expect("any text in memory can be read") {
            if start(&row) <= start(&header) || filled(&row) == 0 || row == header {
                continue;
            }
            if has_open_quote(&row, &text[start(&row)..rows.position().byte() as usize]) {
                let mend = r#"close it; a cell that starts with a quote is written """so""#;
                return Err(line_of(&row).error("a quote opens here and takes in later rows", mend));
            }
            let line = first_line(&text[start(&row)..]).trim_start();
            let is_marked = line.starts_with('#') || line.starts_with("//");
            if is_comment(line) || is_marked && row.len() == 1 && needed > 1 {
                continue;
            }
            match is_marked {
                true if marked.is_none() => marked = Some(line_of(&row)),
                _ => has_unmarked |= !is_marked,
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
                    "fill the row or remove it, and quote a cell that holds the separator, with no space before the quote",
                ));
            }
            for cell in row.iter().chain(std::iter::repeat("")).take(header.len()) {
                table.text.push_str(&if padded { unpadded(cell) } else { cell.into() });
                table.ends.push(table.text.len() as u32);
            }
        }
        match marked.filter(|_| has_unmarked && !holds_channels(&table.columns[0])) {
            Some(line) => Err(line.error(
                "this line may be a row, or a comment",
                "for a comment, put a space after its `#` or `//`; for a row, quote its first cell",
            )),
            None => Ok(table),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn parse(text: &str, wanted: &[&str]) -> Checked<Table> {
        let wanted = wanted.iter().map(|name| name.to_string()).collect();
        Table::parse(text, &Columns { wanted, ..Columns::default() })
    }

    fn read(text: &str, wanted: &[&str]) -> Vec<String> {
        let table = Arc::new(parse(text, wanted).unwrap());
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
            "name; \"pin_code\"\n\"ann\"; \"00123\"\nbob; 1,5\n",
            "name | pin_code\nann | 00123\nname | pin_code\nbob | 1,5\n",
        ] {
            assert_eq!(read(text, &["name", "pin_code"]), ["ann/00123", "bob/1,5"], "{text}");
            assert_eq!(read(text, &[]), ["ann/00123", "bob/1,5"], "{text}, with no hint");
        }
    }

    #[test]
    fn a_comment_is_no_user_and_a_line_that_may_be_one_is_refused() {
        for text in [
            "name,pin_code\nann,1\n# bob left, so ask\n#gone\n  // eve,3\n####\n\"# 2\",2\n",
            "# name, pin_code and more\r\nname,pin_code\r\n# a,b,c\r\nann,1\r\n\"# 2\",2\r\n",
            "# id,name,pin_code\n1,ann,1\n2,# 2,2\n",
        ] {
            assert_eq!(read(text, &["name", "pin_code"]), ["ann/1", "# 2/2"], "{text}");
        }
        let notes = "# a note\n".repeat(100);
        assert_eq!(parse(&format!("{notes}name\nann\n# bob\n"), &[]).unwrap().row_count(), 1);
        for data in ["room,n\n#general,1\nlobby,2\n", "name,n\n#a,1\n#b,2\n", "#,n\n1,1\n2,2\n"] {
            assert_eq!(parse(data, &["n"]).unwrap().row_count(), 2, "{data}");
        }
        let error = parse("name,pin\nann,1\n#bob,2\n", &[]).unwrap_err().in_file("t", None);
        assert!(error.to_string().starts_with("t:3: this line may be a row, or a comment"));
    }

    #[test]
    fn a_full_row_that_may_be_totals_is_refused_only_at_the_end() {
        assert_eq!(read("name,pin_code\nTotal,12\nann,7\n", &[]), ["Total/12", "ann/7"]);
        let error = parse("name,age\nann,7\nTotal,7\n", &[]).unwrap_err();
        assert!(error.in_file("t", None).to_string().starts_with("t:3: the last row looks"));
    }

    #[test]
    fn a_stray_quote_does_not_swallow_the_rows_below() {
        assert_eq!(
            read("name,pin_code\nann,\"1\r\n\"\"2\"\nb\"b,3", &[]),
            ["ann/1\r\n\"2", "b\"b/3"]
        );
        for text in ["a,b\n1,\"2\n3,4\n", "a,b\n1,\"2\n3,4\"5\n6,7\n"] {
            let error = parse(text, &["b"]).unwrap_err().in_file("t.csv", None).to_string();
            assert!(error.starts_with("t.csv:2: a quote opens"), "{error}");
        }
    }

    #[test]
    fn a_row_of_another_width_is_refused_by_its_line() {
        for text in ["a,b\n1,2\n\n1,2,3\n", "a,b\r\n1,2\r\n\r\nend\r\n", "a,b\r1,2\r\r3\r"] {
            let error = parse(text, &["b"]).unwrap_err().in_file("t.csv", None).to_string();
            assert!(error.starts_with("t.csv:4: this row has"), "{error}");
        }
    }
}
