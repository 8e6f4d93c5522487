//! Full-text search in a user's own rooms. Hits are ordered newest first, not by relevance.

mod index;
mod keywords;
mod words;
mod words_or_trigrams;

use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use axum::extract::{Query, State};
use axum::routing::get;
use axum::{Json, Router};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::db::{self, Queries};
use super::event::Message;
use super::fixture::Shape;
use super::user::User;
use super::{Answer, Shared, rooms};
use crate::fixture;
use crate::refusal::Refusal;
use index::{Indexer, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Design {
    Words,
    WordsOrTrigrams,
}

pub(crate) const DESIGNS: &[(&str, Option<Design>)] = &[
    ("off", None),
    ("words", Some(Design::Words)),
    ("words-or-trigrams", Some(Design::WordsOrTrigrams)),
];

const MAX_QUERY_CHARS: usize = 200;

/// One search term, as its alternative spellings in lower case. A message must contain one of them.
type Keyword = Vec<String>;

pub(crate) struct Search {
    reader: Reader,
    indexer: Mutex<Option<IndexerThread>>,
}

struct IndexerThread {
    /// Dropping this sender ends the thread.
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Search {
    /// Copies the fixture's index into `folder`, and keeps it in step with the database there.
    pub(crate) fn open(
        design: Design,
        shape: &Shape,
        refresh: Duration,
        folder: &Path,
    ) -> Result<Self> {
        let company = shape.folder()?;
        let sources = [
            include_str!("index.rs"),
            include_str!("words.rs"),
            include_str!("words_or_trigrams.rs"),
        ];
        let description = (&company, design, sources, tantivy::version_string());
        let built = fixture::cached("chat-search", &description, |index| {
            let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
            let db = Connection::open_with_flags(company.join(db::FILE), flags)?;
            Indexer::open(design, index)?.build(&db)
        })?;
        let own_copy = folder.join(format!("search-{}", std::process::id()));
        fixture::copy(&built, &own_copy)?;
        let mut indexer = Indexer::open(design, &own_copy)?;
        let reader = indexer.reader();
        let db = db::connect(&folder.join(db::FILE))?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(refresh) == Err(mpsc::RecvTimeoutError::Timeout) {
                indexer.catch_up(&db, &indicatif::ProgressBar::hidden())?;
            }
            indexer.close()
        });
        Ok(Self { reader, indexer: Mutex::new(Some(IndexerThread { stop, thread })) })
    }

    /// Stops the indexer, and waits until nothing more will be written to the index's folder.
    pub(crate) fn stop(&self) -> Result<()> {
        let Some(IndexerThread { stop, thread }) = self.indexer.lock().unwrap().take() else {
            return Ok(());
        };
        drop(stop);
        thread.join().expect("the indexer panicked")
    }
}

/// A keyword that is someone's login also stands for their full name.
fn keywords(db: &Connection, query: &str) -> rusqlite::Result<Vec<Keyword>> {
    let spellings = |word: &str| {
        let name: Option<(String,)> = db.first("SELECT name FROM users WHERE login = ?", [word])?;
        Ok([word.to_owned()].into_iter().chain(name.map(|(name,)| name.to_lowercase())).collect())
    };
    query.to_lowercase().split_whitespace().map(spellings).collect()
}

pub(crate) fn routes() -> Router<Shared> {
    Router::new().route("/search", get(search))
}

#[derive(Deserialize)]
struct Terms {
    q: String,
}

async fn search(
    State(chat): State<Shared>,
    User(user): User,
    Query(Terms { q }): Query<Terms>,
) -> Answer<Json<Value>> {
    let off = || Refusal::not_found("search is off; start the service with search=words");
    let reader = chat.search.as_ref().ok_or_else(off)?.reader.clone();
    if !(1..=MAX_QUERY_CHARS).contains(&q.trim().chars().count()) {
        return Err(Refusal::bad_request(format!("`q` has 1 to {MAX_QUERY_CHARS} characters")));
    }
    let find = move |db: &Connection| {
        let (total, newest) = reader.find(&keywords(db, &q)?, &rooms::of(db, user)?)?;
        let mut hits: Vec<Message> = Vec::new();
        for id in newest {
            // The row is missing if the message was deleted after the index's last refresh.
            hits.extend(db.first::<Message>("SELECT * FROM messages WHERE id = ?", [id])?);
        }
        Ok((total, hits))
    };
    let (total, hits) = chat.db.read(find).await?;
    chat.counters.search_hits.inc_by(total as u64);
    Ok(Json(json!({ "total": total, "hits": hits })))
}
