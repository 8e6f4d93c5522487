//! The `index` design: a composite index in the order of the list.

use super::{Answer, Listing, ORDER, Table};

pub(crate) async fn install(table: &Table) -> Answer<()> {
    let sql = format!("CREATE INDEX list_order ON {{table}} ({ORDER})");
    table.execute(&sql, Vec::new()).await.map(drop)
}

/// A subquery finds the page's ids in the index alone. If asked for whole rows at a deep offset,
/// MariaDB would ignore the index and sort the table.
pub(crate) async fn page(table: &Table, offset: u32, size: u32) -> Answer<Vec<Listing>> {
    let ids = format!("SELECT id FROM {{table}} ORDER BY {ORDER} LIMIT ? OFFSET ?");
    let sql = format!("SELECT * FROM ({ids}) AS page JOIN {{table}} USING (id) ORDER BY {ORDER}");
    table.select(&sql, vec![size.into(), offset.into()]).await
}
