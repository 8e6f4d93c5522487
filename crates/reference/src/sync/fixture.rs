//! The restaurants of `fixtures/restaurants.json`. A restaurant's id is its rank in popularity.

use std::path::Path;

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;

use super::database::{Connection, Param, open_sqlite};
use super::tables::{Id, Row, Table};
use crate::fixture::{cached, copy, progress};
use crate::mariadb::ROWS_PER_INSERT;

const DESCRIPTION: &str = include_str!("../../fixtures/restaurants.json");
pub(crate) const SQLITE_FILE: &str = "restaurants.sqlite";

#[derive(Deserialize)]
pub struct Dataset {
    pub restaurants: u32,
    /// How many reviews the most popular restaurant has. The one of rank n has this many, divided
    /// by n to the power of `review_skew`.
    pub top_reviews: u32,
    seed: u64,
    review_skew: f64,
    sentences_per_review: [usize; 2],
    reviews_per_photo: u32,
    dishes_per_menu: [usize; 2],
    places: Vec<String>,
    houses: Vec<String>,
    dishes: Vec<String>,
    menus: Vec<String>,
    openings: Vec<String>,
    verdicts: Vec<String>,
}

impl Dataset {
    pub fn described() -> Self {
        serde_json::from_str(DESCRIPTION).expect("the bundled description is valid")
    }

    /// Puts a writable copy of the database into `folder`, named `SQLITE_FILE`.
    pub fn copy_sqlite(&self, folder: &Path) -> Result<()> {
        let sources = [DESCRIPTION, include_str!("fixture.rs"), include_str!("database.rs")];
        let original =
            cached("restaurants", &(sources, self.restaurants, self.top_reviews), |to| {
                self.load(&mut Connection::Sqlite(open_sqlite(&to.join(SQLITE_FILE))?))
            })?;
        copy(&original, folder)
    }

    pub fn load(&self, connection: &mut Connection) -> Result<()> {
        Table::all().try_for_each(|table| connection.create(table))?;
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let progress = progress("Writing restaurants", self.restaurants.into());
        connection.write_together(|connection| {
            let mut loader = Loader { connection, tables: Default::default() };
            for rank in 1..=self.restaurants {
                self.add_restaurant(rank, &mut random, &mut loader)?;
                progress.inc(1);
            }
            Table::CONTENT.into_iter().try_for_each(|table| loader.flush(table))
        })
    }

    fn add_restaurant(
        &self,
        rank: u32,
        random: &mut Xoshiro256PlusPlus,
        loader: &mut Loader,
    ) -> Result<()> {
        let [place, house, dish] =
            [&self.places, &self.houses, &self.dishes].map(|words| pick(words, random));
        let restaurant = loader.add(Table::Restaurants, 0, format!("{dish} {house}"))?;
        loader.add(Table::Aliases, restaurant, format!("{house} {place}店"))?;

        let menu = loader.add(Table::Menus, restaurant, pick(&self.menus, random).to_owned())?;
        for _ in 0..random.random_range(self.dishes_per_menu[0]..=self.dishes_per_menu[1]) {
            let text =
                format!("{} {}円", pick(&self.dishes, random), random.random_range(3..40) * 100);
            loader.add(Table::Dishes, menu, text)?;
        }

        let reviews = (f64::from(self.top_reviews) / f64::from(rank).powf(self.review_skew)).ceil();
        for _ in 0..reviews as u32 {
            let length =
                random.random_range(self.sentences_per_review[0]..=self.sentences_per_review[1]);
            let text = (0..length).map(|_| self.sentence(random)).collect();
            let review = loader.add(Table::Reviews, restaurant, text)?;
            if random.random_ratio(1, self.reviews_per_photo) {
                loader.add(Table::Photos, review, self.sentence(random))?;
            }
        }
        Ok(())
    }

    fn sentence(&self, random: &mut Xoshiro256PlusPlus) -> String {
        let [opening, dish, verdict] =
            [&self.openings, &self.dishes, &self.verdicts].map(|words| pick(words, random));
        format!("{opening}{dish}{verdict}。")
    }
}

fn pick<'a>(words: &'a [String], random: &mut Xoshiro256PlusPlus) -> &'a str {
    words.choose(random).map_or("", String::as_str)
}

/// Inserts many rows at a time.
struct Loader<'a> {
    connection: &'a mut Connection,
    /// For each table, its last id and the rows not yet inserted.
    tables: std::collections::HashMap<Table, (Id, Vec<Row>)>,
}

impl Loader<'_> {
    fn add(&mut self, table: Table, parent_id: Id, text: String) -> Result<Id> {
        let (last, rows) = self.tables.entry(table).or_default();
        *last += 1;
        let id = *last;
        rows.push(Row { id, parent_id, text, updated_at: 0 });
        if rows.len() == ROWS_PER_INSERT {
            self.flush(table)?;
        }
        Ok(id)
    }

    fn flush(&mut self, table: Table) -> Result<()> {
        let rows = std::mem::take(&mut self.tables.entry(table).or_default().1);
        if rows.is_empty() {
            return Ok(());
        }
        let places = vec!["(?, ?, ?, ?)"; rows.len()].join(",");
        let values = rows.iter().flat_map(|row| {
            [
                Param::Int(row.id),
                Param::Int(row.parent_id),
                Param::Text(&row.text),
                Param::Int(row.updated_at),
            ]
        });
        self.connection
            .execute(&format!("INSERT INTO {table} VALUES {places}"), &Vec::from_iter(values))
    }
}
