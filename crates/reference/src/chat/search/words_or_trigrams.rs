//! The `words-or-trigrams` design: adds an index of every three consecutive characters, which finds
//! any part of a word that is at least that long.

use tantivy::query::{BooleanQuery, Query};

use super::keywords::{Fields, all_keywords};
use super::{Keyword, words};

const GRAM: usize = 3;

pub(crate) fn split(text: &str) -> Vec<&str> {
    let starts: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    starts.windows(GRAM + 1).map(|ends| &text[ends[0]..ends[GRAM]]).collect()
}

/// A keyword of under three characters has no trigram, so only the index of words can match it.
pub(crate) fn query(keywords: &[Keyword], fields: Fields) -> Box<dyn Query> {
    let by_trigrams = all_keywords(keywords, fields.trigrams, split);
    Box::new(BooleanQuery::union(vec![words::query(keywords, fields), by_trigrams]))
}
