//! Random edits to the `sync` service, and a model that knows what a search must then find.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::service::Service;

/// Each table, and the one that its rows hang from.
const TABLES: [(&str, Option<&str>); 6] = [
    ("restaurants", None),
    ("aliases", Some("restaurants")),
    ("reviews", Some("restaurants")),
    ("menus", Some("restaurants")),
    ("photos", Some("reviews")),
    ("dishes", Some("menus")),
];

type Key = (&'static str, i64);

struct Row {
    parent: Option<Key>,
    /// Its text is a word that no other row ever had.
    word: u32,
}

pub struct Model<'a> {
    service: &'a Service,
    random: Xoshiro256PlusPlus,
    rows: BTreeMap<Key, Row>,
    words: u32,
}

impl<'a> Model<'a> {
    pub fn new(service: &'a Service, seed: u64) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { service, random, rows: BTreeMap::new(), words: 0 }
    }

    /// Up to `edits` edits, with a builder killed somewhere among them.
    pub async fn edit_and_kill(&mut self, edits: u32) {
        let edits = self.random.random_range(1..=edits);
        let kill_at = self.random.random_range(0..edits);
        for edit in 0..edits {
            if edit == kill_at {
                self.service.call(0, "POST /kill-builder", Value::Null).await;
            }
            self.edit().await;
            if self.random.random_ratio(1, 4) {
                tokio::time::sleep(Duration::from_millis(self.random.random_range(1..15))).await;
            }
        }
        // The edits may have cancelled out, and a builder dies only with work in hand.
        self.insert(TABLES[0]).await;
    }

    async fn edit(&mut self) {
        let chosen = self.rows.keys().copied().choose(&mut self.random);
        let (Some(key), action @ 0..5) = (chosen, self.random.random_range(0..10)) else {
            let table = *TABLES.choose(&mut self.random).unwrap();
            return self.insert(table).await;
        };
        let (method, body) = match (action, self.rows[&key].parent) {
            (0, _) => {
                self.remove(key);
                ("DELETE", Value::Null)
            }
            (1, _) => ("PATCH", json!({})),
            (2 | 3, Some((table, _))) => {
                let parent = self.any_row_of(table).unwrap();
                self.rows.get_mut(&key).unwrap().parent = Some(parent);
                ("PATCH", json!({ "parent_id": parent.1 }))
            }
            _ => {
                self.words += 1;
                self.rows.get_mut(&key).unwrap().word = self.words;
                ("PATCH", json!({ "text": text(self.words) }))
            }
        };
        self.service.call(0, &format!("{method} /{}/{}", key.0, key.1), body).await;
    }

    async fn insert(&mut self, (table, parent_table): (&'static str, Option<&str>)) {
        let parent = parent_table.and_then(|table| self.any_row_of(table));
        if parent.is_some() == parent_table.is_some() {
            self.words += 1;
            let body = json!({ "parent_id": parent.map(|key| key.1), "text": text(self.words) });
            let id = self.service.call(0, &format!("POST /{table}"), body).await["id"].as_i64();
            self.rows.insert((table, id.unwrap()), Row { parent, word: self.words });
        }
    }

    fn any_row_of(&mut self, table: &str) -> Option<Key> {
        self.rows.keys().copied().filter(|key| key.0 == table).choose(&mut self.random)
    }

    fn remove(&mut self, key: Key) {
        self.rows.remove(&key);
        while let Some((&child, _)) = self.rows.iter().find(|(_, row)| row.parent == Some(key)) {
            self.remove(child);
        }
    }

    fn restaurant_of(&self, key: Key) -> i64 {
        self.rows[&key].parent.map_or(key.1, |parent| self.restaurant_of(parent))
    }

    /// Every word ever written finds the restaurant that has it now, and nothing else.
    pub async fn check_searches(&self, case: &str) {
        for word in 1..=self.words {
            let holders = self.rows.iter().filter(|(_, row)| row.word == word);
            let expected: Vec<_> = holders.map(|(key, _)| self.restaurant_of(*key)).collect();
            assert_eq!(
                search(self.service, &format!("word{word}")).await,
                expected,
                "{case}: word{word}"
            );
        }
    }
}

fn text(word: u32) -> String {
    format!("\"寿司\"; 🍣 it's Word{word}です")
}

pub async fn search(service: &Service, query: &str) -> Vec<i64> {
    let found = service.call(0, &format!("GET /search?q={query}"), Value::Null).await;
    found["hits"].as_array().unwrap().iter().map(|hit| hit["id"].as_i64().unwrap()).collect()
}
