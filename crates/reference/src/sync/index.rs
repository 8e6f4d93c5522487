//! The search index: tantivy, in memory. Changes become searchable at the next refresh.

use std::collections::HashMap;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result};
use serde::Serialize;
use tantivy::collector::{Count, TopDocs};
use tantivy::indexer::UserOperation;
use tantivy::query::{BooleanQuery, Query, TermQuery};
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, STORED, STRING, Schema, Value};
use tantivy::{IndexReader, IndexWriter, Order, ReloadPolicy, TantivyDocument, Term, doc};

use super::document::{Document, words};
use super::tables::Id;

const PAGE: usize = 20;
const WRITER_MEMORY_BYTES: usize = 64 << 20;

pub(crate) struct Index {
    id: Field,
    name: Field,
    word: Field,
    fingerprint: Field,
    writer: RwLock<IndexWriter>,
    reader: IndexReader,
    changed: AtomicBool,
}

#[derive(Serialize)]
pub(crate) struct Found {
    total: usize,
    hits: Vec<Hit>,
}

#[derive(Serialize)]
struct Hit {
    id: Id,
    name: String,
    /// The words of the query, all of which the indexed document holds.
    matched: Vec<String>,
}

impl Index {
    pub(crate) fn new() -> Result<Self> {
        let mut schema = Schema::builder();
        let id = schema.add_i64_field("id", INDEXED | FAST);
        let name = schema.add_text_field("name", STORED);
        let word = schema.add_text_field("word", STRING);
        let fingerprint = schema.add_u64_field("fingerprint", FAST);
        let index = tantivy::Index::create_in_ram(schema.build());
        let writer = RwLock::new(index.writer_with_num_threads(1, WRITER_MEMORY_BYTES)?);
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self { id, name, word, fingerprint, writer, reader, changed: AtomicBool::new(false) })
    }

    /// Replaces a restaurant's document, or deletes it if `document` is None.
    pub(crate) fn put(&self, id: Id, document: Option<Document>) -> Result<()> {
        let mut operations = vec![UserOperation::Delete(Term::from_field_i64(self.id, id))];
        if let Some(Document { name, words, fingerprint }) = document {
            let mut entry = doc!(self.id => id, self.name => name, self.fingerprint => fingerprint);
            words.iter().for_each(|word| entry.add_text(self.word, word));
            operations.push(UserOperation::Add(entry));
        }
        let writer = self.writer.read().expect("no refresh panics");
        writer.run(operations)?;
        self.changed.store(true, SeqCst);
        Ok(())
    }

    pub(crate) fn refresh(&self) -> Result<()> {
        let mut writer = self.writer.write().expect("no refresh panics");
        if self.changed.swap(false, SeqCst) {
            writer.commit()?;
            self.reader.reload()?;
        }
        Ok(())
    }

    /// Finds the restaurants that have every word of the query, in order of id.
    pub(crate) fn search(&self, query: &str) -> Result<Found> {
        let matched = Vec::from_iter(words([query]));
        let has = |word: &String| -> Box<dyn Query> {
            let term = Term::from_field_text(self.word, word);
            Box::new(TermQuery::new(term, IndexRecordOption::Basic))
        };
        let query = BooleanQuery::intersection(matched.iter().map(has).collect());
        let page = TopDocs::with_limit(PAGE).order_by_fast_field::<Id>("id", Order::Asc);
        let searcher = self.reader.searcher();
        let (total, page) = searcher.search(&query, &(Count, page))?;
        let hit = |(id, address): (Option<Id>, _)| {
            let stored: TantivyDocument = searcher.doc(address)?;
            let name = stored.get_first(self.name).and_then(|name| name.as_str());
            let (id, name) = id.zip(name).context("a document lacks its id or name")?;
            Ok(Hit { id, name: name.to_owned(), matched: matched.clone() })
        };
        Ok(Found { total, hits: page.into_iter().map(hit).collect::<Result<_>>()? })
    }

    /// The fingerprints of every searchable document, by restaurant. A correct index has exactly
    /// one for each.
    pub(crate) fn fingerprints(&self) -> Result<HashMap<Id, Vec<u64>>> {
        let mut found = HashMap::<_, Vec<_>>::new();
        for segment in self.reader.searcher().segment_readers() {
            let ids = segment.fast_fields().i64("id")?;
            let fingerprints = segment.fast_fields().u64("fingerprint")?;
            for document in segment.doc_ids_alive() {
                let id = ids.first(document).context("a document lacks its id")?;
                found.entry(id).or_default().extend(fingerprints.first(document));
            }
        }
        Ok(found)
    }
}
