//! The tables that a restaurant's document is built from. All have the same four columns.

use serde::{Deserialize, Serialize};

pub(crate) type Id = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Table {
    Restaurants,
    /// Other names and spellings of a restaurant.
    Aliases,
    Reviews,
    Menus,
    Photos,
    Dishes,
    /// Not part of any document. A row is written here to learn when the change feed has caught up.
    Heartbeats,
}

impl Table {
    /// Parents come before their children.
    pub const CONTENT: [Table; 6] =
        [Self::Restaurants, Self::Aliases, Self::Reviews, Self::Menus, Self::Photos, Self::Dishes];

    pub fn all() -> impl Iterator<Item = Table> {
        Self::CONTENT.into_iter().chain([Self::Heartbeats])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Restaurants => "restaurants",
            Self::Aliases => "aliases",
            Self::Reviews => "reviews",
            Self::Menus => "menus",
            Self::Photos => "photos",
            Self::Dishes => "dishes",
            Self::Heartbeats => "heartbeats",
        }
    }

    /// The table that `parent_id` points into.
    pub fn parent(self) -> Option<Table> {
        match self {
            Self::Restaurants | Self::Heartbeats => None,
            Self::Aliases | Self::Reviews | Self::Menus => Some(Self::Restaurants),
            Self::Photos => Some(Self::Reviews),
            Self::Dishes => Some(Self::Menus),
        }
    }

    pub fn children(self) -> impl Iterator<Item = Table> {
        Self::CONTENT.into_iter().filter(move |table| table.parent() == Some(self))
    }

    /// Finds a row's restaurant, using `parent_of` to look up the row in between, if any. Returns
    /// None if that row has been deleted, in which case the event for that deletion covers the
    /// restaurant.
    pub fn restaurant_of(
        self,
        row: Link,
        parent_of: impl FnOnce(Table, Id) -> anyhow::Result<Option<Id>>,
    ) -> anyhow::Result<Option<Id>> {
        match self.parent() {
            None => Ok(Some(row.id)),
            Some(Self::Restaurants) => Ok(Some(row.parent_id)),
            Some(between) => parent_of(between, row.parent_id),
        }
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub id: Id,
    /// 0 in a table that has no parent.
    pub parent_id: Id,
    pub text: String,
    /// Microseconds since 1970.
    pub updated_at: i64,
}

/// A row's place in the tree, without its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub id: Id,
    pub parent_id: Id,
}

impl Row {
    pub fn link(&self) -> Link {
        Link { id: self.id, parent_id: self.parent_id }
    }
}
