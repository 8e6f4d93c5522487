//! The tantivy index: catching up with the database, and finding messages in it.

use std::path::Path;

use anyhow::Result;
use indicatif::ProgressBar;
use rusqlite::Connection;
use tantivy::collector::{Count, TopDocs};
use tantivy::directory::MmapDirectory;
use tantivy::query::{BooleanQuery, TermSetQuery};
use tantivy::schema::{FAST, INDEXED, Schema, TEXT};
use tantivy::tokenizer::{PreTokenizedString, Token};
use tantivy::{Index, IndexReader, IndexWriter, Order, ReloadPolicy, TantivyDocument, Term};

use super::keywords::Fields;
use super::{Design, Keyword, words, words_or_trigrams};
use crate::chat::db::Queries;
use crate::chat::event::Message;
use crate::chat::{MessageId, RoomId};
use crate::fixture::progress;

const HITS: usize = 20;
const WRITER_MEMORY: usize = 100 << 20;

#[derive(Clone)]
pub(crate) struct Reader {
    design: Design,
    fields: Fields,
    index: IndexReader,
}

impl Reader {
    /// Returns how many messages match, and the ids of the newest ones.
    pub(crate) fn find(
        &self,
        keywords: &[Keyword],
        rooms: &[RoomId],
    ) -> Result<(usize, Vec<MessageId>)> {
        let text = match self.design {
            Design::Words => words::query(keywords, self.fields),
            Design::WordsOrTrigrams => words_or_trigrams::query(keywords, self.fields),
        };
        let rooms = rooms.iter().map(|&room| Term::from_field_u64(self.fields.room, room.into()));
        let query = BooleanQuery::intersection(vec![text, Box::new(TermSetQuery::new(rooms))]);
        let newest = TopDocs::with_limit(HITS).order_by_u64_field("id", Order::Desc);
        let (total, newest) = self.index.searcher().search(&query, &(Count, newest))?;
        Ok((total, newest.into_iter().filter_map(|(id, _)| id?.try_into().ok()).collect()))
    }
}

pub(crate) struct Indexer {
    writer: IndexWriter,
    reader: Reader,
    /// The ids of the last message and the last deletion that were indexed. They are stored with
    /// each commit.
    reached: (MessageId, i64),
}

impl Indexer {
    pub(crate) fn open(design: Design, folder: &Path) -> Result<Self> {
        let mut schema = Schema::builder();
        let fields = Fields {
            id: schema.add_u64_field("id", INDEXED | FAST),
            room: schema.add_u64_field("room", INDEXED),
            words: schema.add_text_field("words", TEXT),
            trigrams: schema.add_text_field("trigrams", TEXT),
        };
        let index = Index::open_or_create(MmapDirectory::open(folder)?, schema.build())?;
        let reached =
            index.load_metas()?.payload.as_deref().map(serde_json::from_str).transpose()?;
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self {
            writer: index.writer_with_num_threads(1, WRITER_MEMORY)?,
            reader: Reader { design, fields, index: reader },
            reached: reached.unwrap_or_default(),
        })
    }

    pub(crate) fn reader(&self) -> Reader {
        self.reader.clone()
    }

    pub(crate) fn build(mut self, db: &Connection) -> Result<()> {
        let messages: u32 = db.query_row("SELECT count(*) FROM messages", [], |row| row.get(0))?;
        self.catch_up(db, &progress("Indexing messages", messages.into()))?;
        self.close()
    }

    pub(crate) fn close(self) -> Result<()> {
        Ok(self.writer.wait_merging_threads()?)
    }

    /// Makes every post and deletion so far visible to searches.
    pub(crate) fn catch_up(&mut self, db: &Connection, progress: &ProgressBar) -> Result<()> {
        let before = self.reached;
        let mut newer = db.prepare_cached("SELECT * FROM messages WHERE id > ? ORDER BY id")?;
        for message in newer.query_map([before.0], |row| Message::try_from(row))? {
            let message = message?;
            self.writer.add_document(self.document(&message))?;
            self.reached.0 = message.id;
            progress.inc(1);
        }
        let deletions = "SELECT id, message FROM deletions WHERE id > ? ORDER BY id";
        for (deletion, message) in db.all::<(i64, MessageId)>(deletions, [before.1])? {
            self.writer.delete_term(Term::from_field_u64(self.reader.fields.id, message.into()));
            self.reached.1 = deletion;
        }
        if self.reached != before {
            let mut commit = self.writer.prepare_commit()?;
            commit.set_payload(&serde_json::to_string(&self.reached)?);
            commit.commit()?;
            self.reader.index.reload()?;
        }
        Ok(())
    }

    fn document(&self, message: &Message) -> TantivyDocument {
        let (fields, text) = (self.reader.fields, message.text.to_lowercase());
        let mut document = TantivyDocument::new();
        document.add_u64(fields.id, message.id.into());
        document.add_u64(fields.room, message.room.into());
        document.add_pre_tokenized_text(fields.words, tokens(words::split(&text)));
        if self.reader.design == Design::WordsOrTrigrams {
            document
                .add_pre_tokenized_text(fields.trigrams, tokens(words_or_trigrams::split(&text)));
        }
        document
    }
}

fn tokens(terms: Vec<&str>) -> PreTokenizedString {
    let token = |(position, term): (usize, &str)| Token {
        position,
        text: term.to_owned(),
        position_length: 1,
        offset_from: 0,
        offset_to: 0,
    };
    let tokens = terms.into_iter().enumerate().map(token).collect();
    PreTokenizedString { text: String::new(), tokens }
}
