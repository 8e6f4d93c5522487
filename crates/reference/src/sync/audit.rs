//! Checks whether the index matches the database.

use anyhow::Result;
use serde::Serialize;

use super::database::Connection;
use super::document::RestaurantRows;
use super::index::Index;

#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct Audit {
    restaurants: usize,
    /// Restaurants with no document.
    missing: usize,
    /// Documents whose restaurant's rows have changed since they were built.
    stale: usize,
    /// Documents of deleted restaurants, and second copies.
    extra: usize,
}

pub(crate) fn audit(connection: &mut Connection, index: &Index) -> Result<Audit> {
    let mut indexed = index.fingerprints()?;
    let mut audit = Audit::default();
    connection.begin_snapshot()?;
    for id in connection.restaurants()? {
        audit.restaurants += 1;
        let current = RestaurantRows::read(connection, id)?.map(|rows| rows.fingerprint());
        match indexed.get_mut(&id).and_then(Vec::pop) {
            None => audit.missing += 1,
            Some(built) => audit.stale += usize::from(Some(built) != current),
        }
    }
    connection.run("COMMIT")?;
    audit.extra = indexed.values().map(Vec::len).sum();
    Ok(audit)
}

#[cfg(test)]
mod tests {
    use super::super::tables::Table;
    use super::*;

    #[test]
    fn finds_each_kind_of_difference() -> Result<()> {
        let mut connection = Connection::Sqlite(rusqlite::Connection::open_in_memory()?);
        Table::all().try_for_each(|table| connection.create(table))?;
        connection.run(
            "INSERT INTO restaurants VALUES (1, 0, 'a', 0), (2, 0, 'b', 0), (3, 0, 'c', 0);
             INSERT INTO reviews VALUES (7, 2, 'good', 0);
             INSERT INTO photos VALUES (9, 7, 'soup', 0)",
        )?;
        let index = Index::new()?;
        for id in 1..=3 {
            index.put(id, RestaurantRows::read(&mut connection, id)?.map(|rows| rows.build()))?;
        }
        index.refresh()?;
        assert_eq!(audit(&mut connection, &index)?, Audit { restaurants: 3, ..Audit::default() });

        connection.run(
            "UPDATE restaurants SET updated_at = 5 WHERE id = 1;
             UPDATE photos SET text = 'rice';
             DELETE FROM restaurants WHERE id = 3;
             INSERT INTO restaurants VALUES (4, 0, 'd', 0), (5, 0, 'e', 0)",
        )?;
        let expected = Audit { restaurants: 4, missing: 2, stale: 1, extra: 1 };
        assert_eq!(audit(&mut connection, &index)?, expected);
        Ok(())
    }
}
