//! Builds a restaurant's search document from its rows. Most of the time goes into splitting
//! Japanese into words.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use icu_segmenter::WordSegmenter;
use icu_segmenter::options::WordBreakInvariantOptions;
use rustc_hash::FxHashSet;

use super::database::{Connection, Param};
use super::tables::{Id, Row, Table};

/// Every row that belongs to one restaurant, starting with its row in `restaurants`.
pub(crate) struct RestaurantRows(Vec<(Table, Row)>);

pub(crate) struct Document {
    pub name: String,
    /// Each word once, in sorted order.
    pub words: BTreeSet<String>,
    /// A hash of the rows that the document was built from.
    pub fingerprint: u64,
}

impl RestaurantRows {
    /// None if there is no such restaurant.
    pub(crate) fn read(connection: &mut Connection, restaurant: Id) -> Result<Option<Self>> {
        let mut all = Vec::new();
        for table in Table::CONTENT {
            let filter = match table.parent() {
                None => "id = ?".to_owned(),
                Some(Table::Restaurants) => "parent_id = ?".to_owned(),
                Some(via) => format!("parent_id IN (SELECT id FROM {via} WHERE parent_id = ?)"),
            };
            let mut rows =
                connection.rows(table, &format!("WHERE {filter}"), &[Param::Int(restaurant)])?;
            rows.sort_by_key(|row| row.id);
            all.extend(rows.into_iter().map(|row| (table, row)));
            if all.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some(Self(all)))
    }

    /// A hash of the rows. It leaves out `updated_at`, which no document shows.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (table, row) in &self.0 {
            (table, row.id, row.parent_id, &row.text).hash(&mut hasher);
        }
        hasher.finish()
    }

    pub(crate) fn build(&self) -> Document {
        Document {
            name: self.0[0].1.text.clone(),
            words: words(self.0.iter().map(|(_, row)| row.text.as_str())),
            fingerprint: self.fingerprint(),
        }
    }
}

/// The dictionary words of some texts, spelt so that case and the choice of kana do not matter.
pub(crate) fn words<'a>(texts: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let segmenter = WordSegmenter::new_dictionary(WordBreakInvariantOptions::default());
    let mut segments = FxHashSet::default();
    for text in texts {
        let mut start = 0;
        for end in segmenter.segment_str(text) {
            segments.insert(&text[start..end]);
            start = end;
        }
    }
    let is_word = |segment: &&str| segment.chars().any(char::is_alphanumeric);
    let fold = |word: &str| word.chars().flat_map(char::to_lowercase).map(hiragana).collect();
    segments.into_iter().filter(is_word).map(fold).collect()
}

fn hiragana(letter: char) -> char {
    const KANA_DISTANCE: u32 = 'ア' as u32 - 'あ' as u32;
    match letter {
        'ァ'..='ヶ' => char::from_u32(letter as u32 - KANA_DISTANCE).unwrap_or(letter),
        _ => letter,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_splits_into_folded_words() {
        let found = words(["東京の寿司、Probe42x!", "カレー"]);
        assert_eq!(Vec::from_iter(found), ["probe42x", "かれー", "の", "寿司", "東京"]);
    }
}
