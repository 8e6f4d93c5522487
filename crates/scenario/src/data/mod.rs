//! A data file's rows, as templates see them.

mod read;

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

pub use self::read::{Columns, text_of_file};

#[derive(Debug)]
pub struct Table {
    columns: Vec<String>,
    /// The text of every cell, row after row. `ends` has the offset at which each cell ends.
    text: String,
    ends: Vec<u32>,
}

/// Compares column names, ignoring case, outer spaces, and whether a space, `-` or `_` separates
/// the words.
fn same_column(header: &str, name: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let letters = name.trim().chars().flat_map(char::to_lowercase);
        letters.map(|letter| if letter == ' ' || letter == '-' { '_' } else { letter })
    }
    header == name || letters(header).eq(letters(name))
}

impl Table {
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

    /// The cells of the columns whose names are `chosen`.
    pub fn cells_under(&self, chosen: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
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

impl chatstorm_secrets::Cells for Table {
    fn each_under(&self, chosen: &dyn Fn(&str) -> bool, each: &mut dyn FnMut(&str)) {
        self.cells_under(chosen).for_each(each);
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
