//! The index of words, and beside it one of every three characters in a row, which finds any part
//! of a word that is long enough.

use tantivy::query::{BooleanQuery, Query};

use super::keywords::{Fields, all_keywords};
use super::{Keyword, words};

const GRAM: usize = 3;

pub fn split(text: &str) -> Vec<&str> {
    let starts: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    starts.windows(GRAM + 1).map(|ends| &text[ends[0]..ends[GRAM]]).collect()
}

/// A keyword under three characters has no trigram, which leaves only the words to match.
pub fn query(keywords: &[Keyword], fields: Fields) -> Box<dyn Query> {
    let by_trigrams = all_keywords(keywords, fields.trigrams, split);
    Box::new(BooleanQuery::union(vec![words::query(keywords, fields), by_trigrams]))
}
