//! The `filesort` design: `ORDER BY` has no matching index, so every page reads and sorts every
//! row.

use super::{Answer, Listing, ORDER, Table};

pub(crate) async fn page(table: &Table, offset: u32, size: u32) -> Answer<Vec<Listing>> {
    let sql = format!("SELECT * FROM {{table}} ORDER BY {ORDER} LIMIT ? OFFSET ?");
    table.select(&sql, vec![size.into(), offset.into()]).await
}
