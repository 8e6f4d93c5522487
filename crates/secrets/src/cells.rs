//! The cells of a data file, which masking treats as private values.

use std::sync::Arc;

use super::names::is_secret_name;
use super::private::Private;

/// What masking needs to know of a data file.
pub trait Cells: std::fmt::Debug + Send + Sync {
    /// Calls `each` with every cell of the columns whose names pass `chosen`.
    fn each_under(&self, chosen: &dyn Fn(&str) -> bool, each: &mut dyn FnMut(&str));
}

/// Visits the cells of the columns that are named like a secret if `is_credential` is true, and
/// those of the other columns if it is false.
pub(super) fn each_cell(
    table: &Arc<dyn Cells>,
    is_credential: bool,
    each: &mut dyn FnMut(Private),
) {
    table.each_under(&|column| is_secret_name(column) == is_credential, &mut |text| {
        let cell = Private { text, is_credential };
        if cell.is_worth_masking() {
            each(cell);
        }
    });
}
