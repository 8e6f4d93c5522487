//! A change to one row, in Debezium's envelope.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sync::tables::{Id, Row, Table};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    pub before: Option<Row>,
    pub after: Option<Row>,
    pub source: Origin,
    pub op: Op,
    /// When the change was captured.
    pub ts_ms: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub table: Table,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Op {
    #[serde(rename = "c")]
    Create,
    #[serde(rename = "u")]
    Update,
    #[serde(rename = "d")]
    Delete,
    /// A row that is part of a snapshot, and not a change.
    #[serde(rename = "r")]
    Read,
}

impl Event {
    pub(crate) fn new(table: Table, before: Option<Row>, after: Option<Row>) -> Self {
        let op = match (&before, &after) {
            (None, _) => Op::Create,
            (_, None) => Op::Delete,
            _ => Op::Update,
        };
        let ts_ms = jiff::Timestamp::now().as_millisecond();
        Self { before, after, source: Origin { table }, op, ts_ms }
    }

    pub(crate) fn changes_only_the_timestamp(&self) -> bool {
        let both = self.before.as_ref().zip(self.after.as_ref());
        both.is_some_and(|(before, after)| {
            before.link() == after.link() && before.text == after.text
        })
    }

    /// The restaurants that the change affects. There are two if the row moved from one to another.
    pub(crate) fn restaurants(
        &self,
        mut parent_of: impl FnMut(Table, Id) -> Result<Option<Id>>,
    ) -> Result<BTreeSet<Id>> {
        let mut links: Vec<_> = self.before.iter().chain(&self.after).map(Row::link).collect();
        links.dedup();
        let restaurant = |link| self.source.table.restaurant_of(link, &mut parent_of).transpose();
        links.into_iter().filter_map(restaurant).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(parent_id: Id, text: &str, updated_at: i64) -> Option<Row> {
        Some(Row { id: 5, parent_id, text: text.to_owned(), updated_at })
    }

    #[test]
    fn is_written_as_debezium_writes_it() {
        let event = Event { ts_ms: 9, ..Event::new(Table::Reviews, row(1, "good", 2), None) };
        let expected = json!({
            "before": { "id": 5, "parent_id": 1, "text": "good", "updated_at": 2 }, "after": null,
            "source": { "table": "reviews" }, "op": "d", "ts_ms": 9,
        });
        assert_eq!(serde_json::to_value(event).unwrap(), expected);
    }

    #[test]
    fn a_moved_photo_changes_the_restaurants_of_both_reviews() {
        let moved = Event::new(Table::Photos, row(1, "a", 0), row(2, "a", 1));
        let restaurants = moved.restaurants(|table, review| {
            assert_eq!(table, Table::Reviews);
            Ok(Some(review * 10))
        });
        assert_eq!(restaurants.unwrap(), BTreeSet::from([10, 20]));
        assert!(!moved.changes_only_the_timestamp());
    }
}
