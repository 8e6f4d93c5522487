//! Builds the query for a list of keywords. Both designs use it, with their own way to split text.

use tantivy::Term;
use tantivy::query::{BooleanQuery, EmptyQuery, PhraseQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption};

use super::Keyword;

#[derive(Clone, Copy)]
pub(crate) struct Fields {
    pub id: Field,
    pub room: Field,
    pub words: Field,
    pub trigrams: Field,
}

/// Cuts lower-case text into the terms of a field.
pub(crate) type Split = fn(&str) -> Vec<&str>;

/// Builds a query that matches when every keyword, in one of its spellings, appears as consecutive
/// terms of the field.
pub(crate) fn all_keywords(keywords: &[Keyword], field: Field, split: Split) -> Box<dyn Query> {
    let phrase = |spelling: &String| -> Box<dyn Query> {
        let term = |text| Term::from_field_text(field, text);
        let mut terms: Vec<Term> = split(spelling).into_iter().map(term).collect();
        match terms.len() {
            0 => Box::new(EmptyQuery),
            1 => Box::new(TermQuery::new(terms.remove(0), IndexRecordOption::Basic)),
            _ => Box::new(PhraseQuery::new(terms)),
        }
    };
    let any_spelling = |keyword: &Keyword| -> Box<dyn Query> {
        Box::new(BooleanQuery::union(keyword.iter().map(phrase).collect()))
    };
    Box::new(BooleanQuery::intersection(keywords.iter().map(any_spelling).collect()))
}
