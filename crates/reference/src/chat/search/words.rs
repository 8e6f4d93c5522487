//! The `words` design: an index of dictionary words. Japanese has no spaces, so users often search
//! for a part of a word, and that finds nothing here.

use std::sync::LazyLock;

use icu_segmenter::{WordSegmenter, WordSegmenterBorrowed};
use tantivy::query::Query;

use super::Keyword;
use super::keywords::{Fields, all_keywords};

static SEGMENTER: LazyLock<WordSegmenterBorrowed> =
    LazyLock::new(|| WordSegmenter::new_dictionary(Default::default()));

pub(crate) fn split(text: &str) -> Vec<&str> {
    let breaks: Vec<usize> = SEGMENTER.segment_str(text).collect();
    let segments = breaks.windows(2).map(|ends| &text[ends[0]..ends[1]]);
    segments.filter(|segment| segment.chars().any(char::is_alphanumeric)).collect()
}

pub(crate) fn query(keywords: &[Keyword], fields: Fields) -> Box<dyn Query> {
    all_keywords(keywords, fields.words, split)
}
